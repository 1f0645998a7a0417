"""Turns a fitted recipe's scores into verdicts on named devices."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from typing import Any

import numpy as np

from emitprint.errors import UsageError
from emitprint.io.frames import Frames, is_set
from emitprint.judging.addresses import Owners, find_alerts, sent_by_owner
from emitprint.judging.screening import only, screen
from emitprint.judging.verdicts import KNOWN, UNCONFIRMED, UNKNOWN, UNUSABLE, Verdicts, without_samples
from emitprint.openset import grouped
from emitprint.openset.scores import Scores
from emitprint.recipes.recipe import Recipe

log = logging.getLogger(__name__)

FUSIONS = ("file", "group", "claimed")
UNMEASURABLE = "its features cannot be measured"
_FIRST_LABEL = np.array(0)


class Judge:
    """A recipe with the name, standing and addresses of each label."""

    def __init__(
        self, recipe: Recipe, names: Sequence[Any], confirmed: Sequence[bool], owners: Owners
    ) -> None:
        self.recipe = recipe
        self.owners = owners
        # The last entry answers for label -1.
        self._names = np.array([*names, None], object)
        self._standing = np.array([*(KNOWN if sure else UNCONFIRMED for sure in confirmed), UNKNOWN], object)

    def scores(self, frames: Frames, fuse: str | None = None) -> tuple[Frames, Scores]:
        """`frames` with a reason on the rows that cannot be judged, and a score for each other row."""
        check_fusion(fuse)
        frames, usable = screen(frames)
        count = np.count_nonzero(usable)
        if not count:
            return frames, _blank(len(usable))
        sound = frames if count == len(usable) else frames[usable]
        scores = self.recipe.score(sound)
        if fuse:
            scores = self._fused(sound, scores, fuse)
        if sound is not frames:
            scores = _placed(scores, usable, _blank(len(usable)))
        if np.count_nonzero(measured := scores.nearest >= _FIRST_LABEL) < count:
            frames = frames.with_columns(reason=np.where(usable & ~measured, UNMEASURABLE, frames.reason))
        return frames, scores

    def verdicts(self, frames: Frames, scores: Scores, explain: bool = False) -> Verdicts:
        judged = scores.nearest >= 0
        matched = np.where(scores.accepted, scores.nearest, -1)
        explanation = np.full(len(frames), None, object)
        if explain and judged.any():
            deviations = self.recipe.explain(frames[judged], scores.nearest[judged])
            explanation[judged] = np.fromiter(deviations, object)
        return Verdicts(
            without_samples(frames),
            verdict=np.where(judged, self._standing[matched], np.array(UNUSABLE, object)),
            device=self._names[matched],
            nearest=self._names[scores.nearest],
            score=scores.score.astype(np.float64),
            alert=find_alerts(self.owners, frames.claimed, matched, judged),
            explanation=explanation,
        )

    def _fused(self, frames: Frames, single: Scores, fuse: str) -> Scores:
        if fuse == "file":
            members, keys = np.ones(len(frames), bool), (frames.source, frames.part)
        elif fuse == "group":
            members, keys = is_set(frames.group), (frames.source, frames.group)
        else:
            # Packets that do not match an address's owner stay apart, so genuine ones cannot outvote them.
            genuine = sent_by_owner(
                self.owners, frames.claimed, np.where(single.accepted, single.nearest, -1)
            )
            members, keys = is_set(frames.claimed), (frames.claimed, genuine)
        if not members.any():
            log.warning("%s: no burst has a %r to fuse by, so each is judged alone", frames.source[0], fuse)
        members &= single.nearest >= 0
        if not members.any():
            return single
        groups = grouped.numbered(*(key[members] for key in keys))
        nearest, score, accepted = (
            column[groups] for column in self.recipe.fuse(only(frames, members), groups)
        )
        if fuse == "claimed":
            suspect = ~genuine & np.array([address in self.owners for address in frames.claimed])
            cleared = sent_by_owner(self.owners, frames.claimed[members], nearest)
            accepted = accepted & ~(suspect[members] & cleared)
        return _placed(Scores(nearest, score, accepted), members, single)


def check_fusion(fuse: str | None) -> None:
    if fuse is not None and fuse not in FUSIONS:
        raise UsageError(f"bursts can be fused by {', '.join(FUSIONS)}, not by {fuse!r}")


def _blank(rows: int) -> Scores:
    return Scores(np.full(rows, -1), np.full(rows, np.nan), np.zeros(rows, bool))


def _placed(part: Scores, rows: np.ndarray, among: Scores) -> Scores:
    whole = Scores(*(column.copy() for column in among))
    for column, values in zip(whole, part, strict=True):
        column[rows] = values
    return whole
