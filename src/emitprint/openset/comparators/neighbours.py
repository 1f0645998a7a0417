"""Scorers that keep every enrolled feature: kNN, NNDR and that of Shen et al."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from emitprint.encoders.holdout import rows_by_label
from emitprint.openset.dpr_detector import NEIGHBOURS
from emitprint.openset.dpr_references import EPSILON
from emitprint.openset.neighbours import nearest_by_cosine, nearest_by_distance, unit_length, vote

SHEN_NEIGHBOURS = 15


@dataclass(frozen=True)
class Exemplars:
    features: np.ndarray  # of unit length
    labels: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray) -> Self:
        return cls(unit_length(features), labels)


class CosineVote(Exemplars):
    """kNN: the vote of the five nearest, and the mean cosine distance to them."""

    def match(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances, rows = nearest_by_cosine(unit_length(features), self.features, NEIGHBOURS)
        return vote(self.labels[rows]), distances.mean(axis=1)


class EuclideanVote(Exemplars):
    """Shen et al.: the vote of the fifteen nearest, and the mean distance to them."""

    def match(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        count = min(SHEN_NEIGHBOURS, int(np.bincount(self.labels).min()))  # so that every device can win
        distances, rows = nearest_by_distance(unit_length(features), self.features, count)
        return vote(self.labels[rows]), distances.mean(axis=1)


class DistanceRatio(Exemplars):
    """NNDR: the cosine distance to the nearest feature, over that to the nearest of any other device."""

    def match(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        queries = unit_length(features)
        distances = np.hstack(
            [nearest_by_cosine(queries, self.features[rows])[0] for rows in rows_by_label(self.labels)]
        )
        first, second = np.partition(distances, 1, axis=1)[:, :2].T
        return distances.argmin(axis=1), first / np.maximum(second, EPSILON)
