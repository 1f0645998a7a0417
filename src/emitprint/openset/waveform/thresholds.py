"""The scores that keep the budget of false rejections, for single frames, for groups and for weak frames."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emitprint.openset import grouped
from emitprint.openset.scores import budget_threshold
from emitprint.openset.waveform.gallery import Points
from emitprint.openset.waveform.judge import Evidence, Judge
from emitprint.openset.waveform.rehearsal import Trial

ENOUGH_HELD_OUT = 100  # frames; with fewer, thresholds also lean on frames drawn from the fitted model
_GROUP_SIZES = (1, 2, 3, 5, 10, 20, 40)
_WEAKNESSES = (16, 4)  # times the variance at which a frame begins to be weak
_WEAK = 1.5  # times the usual variance
_ONE = np.array(1, np.float32)
_DRAWS = 3000
_DRIFT_TAILS = 5
_FLATTERY = 2.0  # a centre errs by this many times its variance, since its noise helped to choose directions


@dataclass(frozen=True)
class Thresholds:
    """A frame weaker than the enrolled ones cannot be as sure of its device, and counts as a fraction."""

    sizes: np.ndarray  # in frames, rising
    limits: np.ndarray
    single: np.ndarray  # the limit for one usual frame, to which `levelled` brings the others
    weakness: np.ndarray  # its product with a point's variance is above 1 for a weak frame

    def levelled(
        self, score: np.ndarray, variance: np.ndarray, groups: np.ndarray | None = None
    ) -> np.ndarray:
        """`variance` is that of single frames. `score` is theirs, or that of their numbered `groups`."""
        weakness = variance.dot(self.weakness)
        if groups is None and not np.count_nonzero(weakness > _ONE):
            return score
        groups = np.arange(len(score)) if groups is None else groups
        worth = np.minimum(np.bincount(groups, 1 / weakness), np.bincount(groups))
        limits = np.interp(np.log(np.maximum(worth, self.sizes[0])), np.log(self.sizes), self.limits)
        return score + (self.single - limits).astype(score.dtype)


class _Case(NamedTuple):
    judge: Judge
    evidence: Evidence
    sessions: np.ndarray


def thresholds(
    trials: list[Trial], judge: Judge, usual: Points, frr: float, unmet: float, rng: np.random.Generator
) -> Thresholds:
    """For each size, the score that a share `frr` of genuine frames or groups will exceed after drifting.

    `usual` is a sample of the enrolment as `judge` sees it. The trials' frames lack a share `unmet` of the
    variance that their judges expect.
    """
    held = sum(len(trial.rows) for trial in trials)
    cases = [_Case(trial.judge, trial.evidence, grouped.numbered(trial.held.sessions)) for trial in trials]

    def limit(size: int, noisier: float = 1.0) -> float:
        grouped_rows = sum((np.bincount(case.sessions) // size).sum() * size for case in cases)
        found = []
        if 2 * grouped_rows > held:
            repeats = min(-(-_DRAWS * size // grouped_rows), 30 if size == 1 else 8)
            scores = [_regrouped(case, size, repeats, noisier, unmet, rng) for case in cases]
            # So many distinct frames cannot show a rarer tail than this.
            found.append(budget_threshold(np.concatenate(scores), max(frr - 0.5 / grouped_rows, frr / 4)))
        if held < ENOUGH_HELD_OUT:
            found.append(budget_threshold(_imagined(judge, usual, size, noisier, rng), frr))
        return max(found, default=np.nan)

    limits = [limit(size) for size in _GROUP_SIZES]
    # Weakness alone never makes it right to accept a frame that is likelier a stranger's.
    eased = [max(min(limit(1, _WEAK * times), 0), limits[0]) for times in _WEAKNESSES]
    sizes, found = np.array([*(1 / np.array(_WEAKNESSES)), *_GROUP_SIZES]), np.array(eased + limits)
    weakness = np.append(0, 1 / np.median(usual.variance[:, 1:], axis=0))
    middle, high = np.quantile(usual.variance @ weakness, [0.5, 0.9])
    weakness /= max(_WEAK * middle, high)
    known = np.isfinite(found)
    return Thresholds(
        sizes[known], found[known], np.array(limits[0], np.float32), weakness.astype(np.float32)
    )


def _regrouped(
    case: _Case, size: int, repeats: int, noisier: float, unmet: float, rng: np.random.Generator
) -> np.ndarray:
    """Scores of random groups from within sessions, each moved by a draw of the drift to come."""
    judge, evidence, sessions = case
    rows = np.tile(np.arange(len(sessions)), repeats)
    sessions = sessions[rows] + np.arange(len(rows)) // len(sessions) * (sessions.max() + 1)
    order = np.lexsort((rng.random(len(rows)), sessions))
    counts = np.bincount(sessions)
    rank = np.arange(len(rows)) - (counts.cumsum() - counts).repeat(counts)
    evidence = evidence.at(rows[order][rank < (counts // size * size).repeat(counts)])
    groups = np.arange(len(evidence.foreign)) // size
    if not len(groups):
        return np.empty(0)
    position, variance = evidence.points
    position += _drawn(np.tile(judge.drift, (groups[-1] + 1, 1)), rng)[groups]
    if unmet or noisier > 1:
        lacking = variance * unmet + (added := _added_variance(judge, variance, noisier))
        position += rng.standard_normal(position.shape, np.float32) * np.sqrt(lacking)
        variance += added
    return (judge.judge(evidence) if size == 1 else judge.judge_groups(evidence, groups, size))[1]


def _imagined(judge: Judge, usual: Points, size: int, noisier: float, rng: np.random.Generator) -> np.ndarray:
    gallery = judge.gallery
    labels = rng.integers(len(gallery.centres), size=_DRAWS)
    rows = rng.integers(len(usual.position), size=_DRAWS)
    # The frames that a judge was fitted to look cleaner to it than others will.
    variance = np.maximum(usual.variance[rows], judge.scatter.jitter + judge.scatter.gain)
    variance += _added_variance(judge, variance, noisier)
    variance *= Points(*np.ones((2, size, 1))).pooled(np.zeros(size, int), 1).variance
    position = gallery.centres[labels] + _drawn(gallery.shift + _FLATTERY * gallery.doubt[labels], rng)
    position += rng.normal(size=variance.shape) * np.sqrt(variance * rng.gamma(16, 1 / 16, (_DRAWS, 1)))
    return -np.logaddexp.reduce(gallery.match(Points(position, variance))[1], axis=1)


def _added_variance(judge: Judge, variance: np.ndarray, noisier: float) -> np.ndarray:
    return np.maximum(variance - judge.scatter.jitter, 0) * (noisier - 1)


def _drawn(variance: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Student's t, with one scale for each row: a hot day or a bad path moves many coordinates at once."""
    scale = (_DRIFT_TAILS - 2) / rng.chisquare(_DRIFT_TAILS, (len(variance), 1))
    return (rng.standard_normal(variance.shape) * np.sqrt(variance * scale)).astype(np.float32)
