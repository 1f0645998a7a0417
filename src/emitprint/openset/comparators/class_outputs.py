"""Scorers that read a network's output for each class: Energy, OpenMax and OSSEI's.

Each takes `features` (rows, dimensions) and that output (rows, classes).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from emitprint.encoders.holdout import rows_by_label
from emitprint.openset.comparators.centres import class_means, distances_to
from emitprint.openset.dpr_references import EPSILON

WEIBULL_TAIL = 20
FEW_FEATURES, SHORT_TAIL = 60, 5  # in so small a class the full tail would be its bulk
REVISED_RANKS = 10
STEEPEST_WEIBULL = 1e4  # a step, in effect: equal distances have no likeliest shape


def softmax(logits: np.ndarray) -> np.ndarray:
    """In double precision, since scores are the small differences of these from 0 or 1."""
    weights = np.exp(logits - logits.max(axis=1, keepdims=True), dtype=np.float64)
    return weights / weights.sum(axis=1, keepdims=True)


@dataclass(frozen=True)
class Energy:
    @classmethod
    def fit(cls, features: np.ndarray, logits: np.ndarray, classes: np.ndarray) -> Self:
        return cls()

    def match(self, features: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return logits.argmax(axis=1), -np.logaddexp.reduce(logits, axis=1)


@dataclass(frozen=True)
class OpenMax:
    means: np.ndarray
    shapes: np.ndarray  # of each class's Weibull distribution
    scales: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, logits: np.ndarray, classes: np.ndarray) -> Self:
        right = logits.argmax(axis=1) == classes
        members = [
            features[rows[right[rows]] if right[rows].any() else rows] for rows in rows_by_label(classes)
        ]
        means = np.stack([own.mean(axis=0) for own in members])
        reaches = (np.linalg.norm(own - mean, axis=1) for own, mean in zip(members, means, strict=True))
        tails = np.where(np.bincount(classes) < FEW_FEATURES, SHORT_TAIL, WEIBULL_TAIL)
        fits = [fit_weibull(np.sort(reach)[-tail:]) for reach, tail in zip(reaches, tails, strict=True)]
        return cls(means, *np.transpose(fits))

    def match(self, features: np.ndarray, logits: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        activations = logits - logits.min(axis=1, keepdims=True)
        ranks = np.argsort(-logits, axis=1, kind="stable").argsort(axis=1)
        revised = min(REVISED_RANKS, len(self.means))
        with np.errstate(over="ignore"):
            doubt = -np.expm1(-((distances_to(self.means, features) / self.scales) ** self.shapes))
        lost = activations * doubt * np.maximum(revised - ranks, 0) / revised
        kept = activations - lost
        # The log odds of the unknown class. Its probability ranks alike, but mostly rounds to exactly 1.
        return kept.argmax(axis=1), lost.sum(axis=1) - np.logaddexp.reduce(kept, axis=1)


def fit_weibull(distances: np.ndarray) -> tuple[float, float]:
    """The likeliest shape and scale, with the location at 0."""
    from scipy.optimize import brentq

    distances = np.maximum(distances.astype(np.float64), EPSILON)
    logs = np.log(distances / distances.max())

    def slope(shape: float) -> float:
        return 1 / shape + logs.mean() - np.average(logs, weights=np.exp(shape * logs))

    shape = brentq(slope, 1e-3, STEEPEST_WEIBULL) if slope(STEEPEST_WEIBULL) < 0 else STEEPEST_WEIBULL
    return shape, distances.max() * np.exp(shape * logs).mean() ** (1 / shape)


@dataclass(frozen=True)
class EnergyAndDistance:
    """OSSEI: a class's autoencoder energy plus the distance to its mean, each standardised within it."""

    means: np.ndarray
    usual: np.ndarray  # (classes, 2): the energy and the distance
    deviations: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, energies: np.ndarray, classes: np.ndarray) -> Self:
        means = class_means(features, classes)
        own = np.column_stack(
            [energies[np.arange(len(classes)), classes], np.linalg.norm(features - means[classes], axis=1)]
        )
        deviations = np.stack([own[rows].std(axis=0) for rows in rows_by_label(classes)])
        return cls(means, class_means(own, classes), np.maximum(deviations, EPSILON))

    def match(self, features: np.ndarray, energies: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pairs = np.stack([energies, distances_to(self.means, features)], axis=2)
        sums = ((pairs - self.usual) / self.deviations).sum(axis=2)
        return sums.argmin(axis=1), sums.min(axis=1)
