"""Scores for enrolled frames that were held out, and the thresholds that follow from them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from emitprint.openset import grouped
from emitprint.openset.scores import budget_threshold
from emitprint.openset.waveform.gallery import Points
from emitprint.openset.waveform.judge import Evidence, Judge, Labelled

ENOUGH_HELD_OUT = 100  # frames; with fewer, thresholds also lean on frames drawn from the fitted model
_GROUP_SIZES = (1, 2, 3, 5, 10, 20, 40)
_DRAWS = 3000
_DRIFT_TAILS = 5
_FLATTERY = 2.0  # a centre errs by this many times its variance, since its noise helped to choose directions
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

    def widened(self, factor: float, other_sessions: bool) -> Trial:
        """Rows from the judge's own sessions have the whole shift still to come, not just the drift."""
        judge = self.judge.widened(factor)
        return self._replace(judge=judge if other_sessions else replace(judge, drift=judge.gallery.shift))


@dataclass(frozen=True)
class Thresholds:
    sizes: np.ndarray  # of fused groups, rising from 1
    limits: np.ndarray

    def for_sizes(self, sizes: np.ndarray) -> np.ndarray:
        return np.interp(np.log(sizes), np.log(self.sizes), self.limits)


def optimism(trials: list[Trial]) -> float:
    """How many times more the held-out frames scatter than their judges expected."""
    ratios = []
    for trial in trials:
        gallery = trial.judge.gallery
        squares = np.square(gallery.sigmas(trial.evidence.points, trial.held.labels))
        ratios.append(np.average(squares[:, 1:], axis=1, weights=gallery.weights[1:]))
    if not ratios:
        return 1.0
    ratio = np.concatenate(ratios)
    return float(max(np.median(ratio) * 1.05, 0.7) ** (len(ratio) / (len(ratio) + 2)))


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


def thresholds(
    trials: list[Trial], judge: Judge, usual: Points, frr: float, rng: np.random.Generator
) -> Thresholds:
    """For each group size, the score that a share `frr` of genuine groups will exceed after drifting.

    `usual` is a sample of the enrolment as `judge` sees it.
    """
    held = sum(len(trial.rows) for trial in trials)
    cases = [(trial.judge, trial.evidence, grouped.numbered(trial.held.sessions)) for trial in trials]
    limits = {}
    for size in _GROUP_SIZES:
        grouped_rows = sum((np.bincount(sessions) // size).sum() * size for *_, sessions in cases)
        found = []
        if 2 * grouped_rows > held:
            repeats = min(-(-_DRAWS * size // grouped_rows), 30 if size == 1 else 8)
            scores = [_regrouped(*case, size, repeats, rng) for case in cases]
            # So many distinct frames cannot show a rarer tail than this.
            found.append(budget_threshold(np.concatenate(scores), max(frr - 0.5 / grouped_rows, frr / 4)))
        if held < ENOUGH_HELD_OUT:
            found.append(budget_threshold(_imagined(judge, usual, size, rng), frr))
        if found:
            limits[size] = max(found)
    return Thresholds(np.array(list(limits)), np.array(list(limits.values())))


def _regrouped(
    judge: Judge, evidence: Evidence, sessions: np.ndarray, size: int, repeats: int, rng: np.random.Generator
) -> np.ndarray:
    """Scores of random groups from within sessions, each moved by a draw of the drift to come."""
    rows = np.tile(np.arange(len(sessions)), repeats)
    sessions = sessions[rows] + np.arange(len(rows)) // len(sessions) * (sessions.max() + 1)
    order = np.lexsort((rng.random(len(rows)), sessions))
    counts = np.bincount(sessions)
    rank = np.arange(len(rows)) - (counts.cumsum() - counts).repeat(counts)
    evidence = evidence.at(rows[order][rank < (counts // size * size).repeat(counts)])
    groups = np.arange(len(evidence.foreign)) // size
    if not len(groups):
        return np.empty(0)
    evidence.points.position[:] += _drawn(np.tile(judge.drift, (groups[-1] + 1, 1)), rng)[groups]
    return (judge.judge(evidence) if size == 1 else judge.judge_groups(evidence, groups, size))[1]


def _imagined(judge: Judge, usual: Points, size: int, rng: np.random.Generator) -> np.ndarray:
    gallery = judge.gallery
    labels = rng.integers(len(gallery.centres), size=_DRAWS)
    rows = rng.integers(len(usual.position), size=_DRAWS)
    # The frames that a judge was fitted to look cleaner to it than others will.
    variance = np.maximum(usual.variance[rows], judge.scatter.jitter + judge.scatter.gain)
    variance *= Points(*np.ones((2, size, 1))).pooled(np.zeros(size, int), 1).variance
    position = gallery.centres[labels] + _drawn(gallery.shift + _FLATTERY * gallery.doubt[labels], rng)
    position += rng.normal(size=variance.shape) * np.sqrt(variance * rng.gamma(16, 1 / 16, (_DRAWS, 1)))
    return -np.logaddexp.reduce(gallery.match(Points(position, variance))[1], axis=1)


def _drawn(variance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    deviates = rng.standard_t(_DRIFT_TAILS, variance.shape) * np.sqrt(1 - 2 / _DRIFT_TAILS)
    return (deviates * np.sqrt(variance)).astype(np.float32)
