"""The default recipe's half for bursts whose bits differ: physical features, judged with physical priors."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from emitprint.discovery.physical import find_strangers
from emitprint.encoders.physical.features import Modulation
from emitprint.encoders.physical.table import Measurements, measure, usual_tuning
from emitprint.errors import EmitprintError, UsageError
from emitprint.io.frames import Frames, is_set
from emitprint.openset import grouped
from emitprint.openset.physical.matching import closest_states, compare, match
from emitprint.openset.physical.profiles import Profiles, Summaries, makes, profiles_of, summarise
from emitprint.openset.physical.receivers import ReceiverOffset, corrected, sole_receivers
from emitprint.openset.physical.reporting import confusable_pairs, deviations, separation
from emitprint.openset.physical.states import find_states, occasions_of
from emitprint.openset.physical.threshold import GROUP_SIZES, thresholds_for
from emitprint.openset.scores import Scores
from emitprint.recipes.recipe import MIN_GROUP, Deviation, Enrolment, Findings, Recipe, Settings

_REFIT_UP_TO = 2000  # frames; a larger enrolment is extended without measuring it again


@dataclass(frozen=True)
class PhysicalRecipe(Recipe):
    state_version = 2

    tuning: float | None  # what a frame of unknown frequency is taken to be tuned to
    enrolled: Summaries  # as their receivers heard them
    heard_on: list[str | None]  # the receiver of each, if it had only one
    profiles: Profiles  # from `enrolled`, less the offsets of `receivers`
    thresholds: np.ndarray  # for each of `GROUP_SIZES`
    set_aside: np.ndarray
    receivers: dict[str, ReceiverOffset] = field(default_factory=dict)

    @classmethod
    def fit(cls, enrolment: Enrolment, settings: Settings) -> Self:
        frames, tuning = enrolment.frames, usual_tuning(enrolment.frames)
        bursts, occasions = measure(frames, tuning), occasions_of(frames)
        states = find_states(bursts, enrolment.labels, occasions)
        kept = states >= 0
        if not kept.any():
            raise EmitprintError("no burst to enrol is long and clear enough to measure its carrier")
        bursts, states, occasions = bursts[kept], states[kept], occasions[kept]
        receivers = frames.receiver[kept]
        seen = summarise(bursts, states, occasions, enrolment.labels[kept])
        profiles = profiles_of(seen)
        levels = [occasions, grouped.numbered(frames.day[kept]), grouped.numbered(receivers)]
        thresholds = thresholds_for(
            settings.frr, bursts, profiles, states, levels, np.random.default_rng(settings.seed)
        )
        return cls(
            tuning, seen, sole_receivers(receivers, states), profiles, thresholds, np.flatnonzero(~kept)
        )

    @property
    def threshold(self) -> float:
        return float(self.thresholds[0])

    def extended(self, enrolment: Enrolment, settings: Settings, first_new: int) -> Self:
        new = enrolment.labels >= first_new
        if len(new) <= _REFIT_UP_TO and not new.all():
            return self.fit(enrolment, settings)._with_receivers(self.receivers)
        frames, labels = enrolment.frames[new], enrolment.labels[new]
        bursts, occasions = measure(frames, self.tuning), occasions_of(frames)
        states = find_states(bursts, labels, occasions)
        kept = states >= 0
        if not kept.any():
            return self
        seen = self.enrolled.joined(summarise(bursts[kept], states[kept], occasions[kept], labels[kept]))
        heard_on = self.heard_on + sole_receivers(frames.receiver[kept], states[kept])
        return replace(self, enrolled=seen, heard_on=heard_on)._with_receivers(self.receivers)

    def embed(self, frames: Frames) -> np.ndarray:
        """Features in units of a device's own variation, compressed so that other makes stay on the map."""
        used = np.isfinite(self.profiles.scale).any(axis=0)
        centre, scale = self.profiles.seen.centre[:, used], self.profiles.scale[:, used]
        bursts = self._measure(frames)
        noise = np.hypot(np.nanmedian(scale, axis=0), bursts.errors[:, used])
        sigmas = np.nan_to_num((bursts.values[:, used] - np.nanmedian(centre, axis=0)) / noise)
        return (20 * np.arcsinh(sigmas / 20)).astype(np.float32)

    def score(self, frames: Frames) -> Scores:
        return self._judge(self._measure(frames))

    def fuse(self, frames: Frames, groups: np.ndarray) -> Scores:
        """Judge each group's mean features. That averages noise away, but not the drift its bursts share."""
        bursts, count = self._measure(frames), int(groups.max()) + 1
        fused = Scores(np.full(count, -1), np.full(count, np.nan), np.zeros(count, bool))
        rows = np.flatnonzero(bursts.modulation != Modulation.NONE)
        if len(rows):
            rows = rows[_of_leading_design(bursts[rows], groups[rows])]
            members = grouped.numbered(groups[rows])
            seen = summarise(bursts[rows], members, rows, groups[rows])
            for column, judged in zip(
                fused, self._judge(seen.as_bursts(), np.bincount(members)), strict=True
            ):
                column[seen.labels] = judged
        return fused

    def cluster(self, unknown: Frames, enrolment: Enrolment, settings: Settings) -> np.ndarray:
        return find_strangers(self._measure(unknown), unknown, self.profiles, self.threshold, MIN_GROUP)

    def findings(self) -> Findings:
        return Findings(
            set_aside=self.set_aside.tolist(),
            separation=separation(self.profiles),
            confusable=confusable_pairs(self.profiles, self.threshold),
        )

    def explain(self, frames: Frames, labels: np.ndarray) -> list[list[Deviation]]:
        bursts = self._measure(frames)
        listed = deviations(bursts, self.profiles, closest_states(bursts, self.profiles, labels))
        return [[Deviation(*parts) for parts in row] for row in listed]

    def calibrated(self, sample: Enrolment) -> Self:
        names, bursts = sample.frames.receiver, measure(sample.frames, self.tuning)
        profiles = profiles_of(self.enrolled)
        chosen = closest_states(bursts, profiles, sample.labels)
        usable = (chosen >= 0) & compare(bursts, profiles, chosen).same_design()
        enrolled_elsewhere = np.array(self.heard_on, object)[chosen] != names
        offsets = dict(self.receivers)
        for name in np.unique(names[is_set(names)]).tolist():
            rows = usable & (names == name)
            if not rows.any():
                raise UsageError(
                    f"no burst from receiver {name!r} is of the same make as the device it is labelled with"
                )
            since_enrolment = not (rows & enrolled_elsewhere).any()
            rows &= enrolled_elsewhere | since_enrolment
            offset = ReceiverOffset.learned(bursts[rows], profiles, chosen[rows])
            offsets[name] = replace(offset, since_enrolment=since_enrolment)
        return self._with_receivers(offsets)

    def _with_receivers(self, offsets: dict[str, ReceiverOffset]) -> Self:
        """Devices that were enrolled through a calibrated receiver lose its offset too."""
        lasting = {name: offset for name, offset in offsets.items() if not offset.since_enrolment}
        centre = corrected(self.enrolled.centre, np.array(self.heard_on, object), lasting)
        return replace(self, profiles=profiles_of(replace(self.enrolled, centre=centre)), receivers=offsets)

    def _measure(self, frames: Frames) -> Measurements:
        bursts = measure(frames, self.tuning)
        return replace(bursts, values=corrected(bursts.values, frames.receiver, self.receivers))

    def _judge(self, bursts: Measurements, sizes: np.ndarray | int = 1) -> Scores:
        nearest, score = match(bursts, self.profiles)
        # Shifted so that one threshold, and one ranking, serves groups of every size.
        score -= np.interp(-1 / sizes, -1 / np.array(GROUP_SIZES), self.thresholds) - self.threshold
        return Scores(
            np.where(nearest < 0, -1, self.profiles.seen.labels[nearest]), score, score <= self.threshold
        )


def _of_leading_design(bursts: Measurements, groups: np.ndarray) -> np.ndarray:
    """Which bursts are of their group's commonest design; those that carry no symbols hardly count."""
    designs = makes(bursts, groups)
    votes = np.bincount(designs, np.where(bursts.keyed, 1, 0.01))
    return np.isin(designs, grouped.heaviest(votes, groups[grouped.first_rows(designs)]))
