"""What enrolled frames that were held out say of a judge, and of themselves."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from emitprint.openset import grouped
from emitprint.openset.waveform.judge import Evidence, Judge, Labelled
from emitprint.openset.waveform.sessions import FEWEST_TO_HOLD_OUT, Sessions

_STRAY_ODDS = -6.0
_STRAY_SPREADS = 5.0
_MOST_STRAYS = 0.4  # of a device's frames
_FEWEST_TO_SCREEN = 4


class Trial(NamedTuple):
    """A judge, and rows that it was fitted without."""

    judge: Judge
    held: Labelled
    rows: np.ndarray

    @property
    def evidence(self) -> Evidence:
        return self.judge.evidence(self.held.measured)

    def at(self, chosen: np.ndarray) -> Trial:
        return Trial(self.judge, self.held.at(chosen), self.rows[chosen])

    def like(self, final: Judge, factor: float, sessions: Sessions) -> Trial:
        """Widened as the `final` judge is, with a drift that is what the held-out rows have still to meet."""
        judge = self.judge.widened(factor)
        shift = judge.gallery.shift.copy()
        shift[0] = max(shift[0], final.gallery.shift[0])  # a few receivers may by chance be tuned alike
        if sessions.paths >= FEWEST_TO_HOLD_OUT:
            to_come = judge.daily
        else:
            to_come = judge.drift if sessions.are_held_out else shift
        return self._replace(judge=replace(judge, gallery=replace(judge.gallery, shift=shift), drift=to_come))


def optimism(trials: list[Trial]) -> float:
    """How many times more the held-out frames scatter than their judges expected."""
    ratios = []
    for trial in trials:
        gallery = trial.judge.gallery
        squares = np.square(gallery.sigmas(trial.evidence.points, trial.held.labels))
        ratios.append(np.average(squares[:, 1:], axis=1, weights=gallery.weights[1:]))
    return _typical(np.concatenate([[], *ratios]))


def scatter_on_new_paths(trial: Trial) -> float:
    """How many times more the frames of held-out devices scatter within a session than their judge expects.

    Each path shapes the noise in its own way, and a whitening has learned only those that it met.
    """
    points, sessions = trial.evidence.points, grouped.numbered(trial.held.sessions)
    sizes = np.bincount(sessions)[sessions]
    means = points.pooled(sessions, sessions.max() + 1).position[sessions]
    squares = np.square(points.position - means) / points.variance
    ratio = np.average(squares[:, 1:], axis=1, weights=trial.judge.gallery.weights[1:])[sizes > 1]
    return _typical(ratio / (1 - 1 / sizes[sizes > 1]))


def strays(trials: list[Trial], labels: np.ndarray) -> np.ndarray:
    """A mask of the rows that are far less like their own device than its frames usually are."""
    odds = np.full(len(labels), np.nan)
    for trial in trials:
        evidence = trial.evidence
        own = trial.judge.odds(evidence, trial.held.labels[:, None])[:, 0] - evidence.foreign
        odds[trial.rows] = np.fmax(odds[trial.rows], own)
    if np.isnan(odds).all():
        return np.zeros(len(labels), bool)
    count = labels.max() + 1
    below = grouped.quantiles(odds[:, None], labels, count)[labels, 0] - odds
    far = (odds < _STRAY_ODDS) & (below > _STRAY_SPREADS * 1.48 * np.nanmedian(np.abs(below)))
    sizes = np.bincount(labels)
    return far & ((np.bincount(labels, far) <= _MOST_STRAYS * sizes) & (sizes >= _FEWEST_TO_SCREEN))[labels]


def _typical(ratios: np.ndarray) -> float:
    """Drawn towards 1 where they are few."""
    if not len(ratios):
        return 1.0
    return float(max(np.median(ratios) * 1.05, 0.7) ** (len(ratios) / (len(ratios) + 2)))
