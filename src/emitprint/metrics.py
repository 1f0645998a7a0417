"""Measures of open-set identification and of discovery. A measure that is undefined is None.

Labels are integers. A true label of -1 is a stranger, a `nearest` of -1 no match, and a NaN score a burst
that could not be measured, which ranks above every other.
"""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

STRANGER = -1


@dataclass(frozen=True)
class Metrics:
    closed: float | None
    auroc: float | None
    oscr: float | None
    ccr: float | None
    frr: float | None
    urr: float | None
    acc: float | None
    h_score: float | None
    # Counts at the threshold, with strangers as positive.
    tp: int
    fp: int
    tn: int
    fn: int


@dataclass(frozen=True)
class Sweep:
    """Shares accepted as the threshold rises through every distinct score, from accepting nothing."""

    unknown: np.ndarray
    known: np.ndarray
    correct: np.ndarray  # known, and named rightly


def labels_among(devices: Sequence[str], names: Iterable[str | None]) -> np.ndarray:
    """Each name's position in `devices`, or -1."""
    label = {name: number for number, name in enumerate(devices)}
    return np.array([STRANGER if name is None else label.get(name, STRANGER) for name in names], int)


def open_set_metrics(
    truth: np.ndarray, nearest: np.ndarray, score: np.ndarray, accepted: np.ndarray
) -> Metrics:
    known = truth != STRANGER
    right = known & (nearest == truth)
    curves = sweep(truth, nearest, score)
    ccr, urr = _share((right & accepted)[known]), _share(~accepted[~known])
    return Metrics(
        closed=_share(right[known]),
        auroc=None if curves is None else float(np.trapezoid(curves.known, curves.unknown)),
        oscr=None if curves is None else _oscr(curves),
        ccr=ccr,
        frr=_share(~accepted[known]),
        urr=urr,
        acc=_share(np.where(known, right & accepted, ~accepted)),
        h_score=None if ccr is None or urr is None else 2 * ccr * urr / (ccr + urr or 1),
        tp=int(np.sum(~known & ~accepted)),
        fp=int(np.sum(known & ~accepted)),
        tn=int(np.sum(known & accepted)),
        fn=int(np.sum(~known & accepted)),
    )


def sweep(truth: np.ndarray, nearest: np.ndarray, score: np.ndarray) -> Sweep | None:
    """The ROC and OSCR curves, which need both known bursts and strangers."""
    known = truth != STRANGER
    if known.all() or not known.any():
        return None
    levels, level = np.unique(np.where(np.isnan(score), np.inf, score), return_inverse=True)

    def accepted(rows: np.ndarray) -> np.ndarray:
        return np.concatenate([[0], np.bincount(level[rows], minlength=len(levels)).cumsum()])

    return Sweep(
        unknown=accepted(~known) / (~known).sum(),
        known=accepted(known) / known.sum(),
        correct=accepted(known & (nearest == truth)) / known.sum(),
    )


def match_groups(truth: np.ndarray, groups: np.ndarray) -> dict[int, int]:
    """Pair discovered groups one-to-one with true devices so that most bursts agree. Group -1 is no group."""
    from scipy.optimize import linear_sum_assignment

    grouped = groups >= 0
    group_ids, rows = np.unique(groups[grouped], return_inverse=True)
    device_ids, columns = np.unique(truth[grouped], return_inverse=True)
    overlap = np.zeros((len(group_ids), len(device_ids)), np.int64)
    np.add.at(overlap, (rows, columns), 1)
    pairs = zip(*linear_sum_assignment(overlap, maximize=True), strict=True)
    return {int(group_ids[row]): int(device_ids[column]) for row, column in pairs if overlap[row, column]}


def new_device_accuracy(truth: np.ndarray, named: np.ndarray, matching: dict[int, int]) -> float | None:
    """The share of held-out bursts whose group in `named` is the one matched to their true device."""
    pairs = zip(named.tolist(), truth.tolist(), strict=True)
    return _share(np.array([matching.get(group) == device for group, device in pairs]))


def adjusted_rand_index(truth: np.ndarray, groups: np.ndarray) -> float | None:
    """Agreement of a grouping with the truth; ungrouped bursts count as one group."""
    from sklearn.metrics import adjusted_rand_score

    return float(adjusted_rand_score(truth, groups)) if len(truth) else None


def _oscr(curves: Sweep) -> float:
    highest = np.append(np.diff(curves.unknown) > 0, True)  # of the points that share an abscissa
    return float(np.trapezoid(curves.correct[highest], curves.unknown[highest]))


def _share(hits: np.ndarray) -> float | None:
    return float(hits.mean()) if len(hits) else None
