"""Scorers that keep one centre for each device: MeDAE's and HyperRSI's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from emitprint.encoders.holdout import rows_by_label
from emitprint.openset.dpr_references import EPSILON
from emitprint.openset.neighbours import nearest_by_cosine, nearest_by_distance, unit_length

TAIL_FROM = 0.99
SHORTEST_TAIL = 20


def class_means(features: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return np.stack([features[rows].mean(axis=0) for rows in rows_by_label(labels)])


def distances_to(centres: np.ndarray, features: np.ndarray) -> np.ndarray:
    """(features, centres) Euclidean distances."""
    return np.column_stack([np.linalg.norm(features - centre, axis=1) for centre in centres])


@dataclass(frozen=True)
class NearestMean:
    """MeDAE: the distance to the nearest mean, over the root of three times the dimensions."""

    means: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray) -> Self:
        return cls(class_means(features, labels))

    def match(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances, rows = nearest_by_distance(features, self.means)
        return rows[:, 0], distances[:, 0] / (3 * features.shape[1]) ** 0.5


@dataclass(frozen=True)
class ParetoTail:
    """HyperRSI: the cosine distance to the nearest centroid, put on a scale by a generalised Pareto tail."""

    centroids: np.ndarray
    start: float  # the distance at which the tail begins
    shape: float
    scale: float

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray) -> Self:
        from scipy.stats import genpareto

        unit = unit_length(features)
        centroids = unit_length(class_means(unit, labels))
        distances = np.sort(nearest_by_cosine(unit, centroids)[0][:, 0]).astype(np.float64)
        start = min(np.quantile(distances, TAIL_FROM), distances[-SHORTEST_TAIL:][0])
        with np.errstate(all="ignore"):
            shape, _, scale = genpareto.fit(
                np.maximum(distances[distances >= start] - start, EPSILON), floc=0
            )
        return cls(centroids, float(start), float(shape), float(scale))

    def match(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        distances, rows = nearest_by_cosine(unit_length(features), self.centroids)
        distance = distances[:, 0].astype(np.float64)
        excess = np.maximum(distance - self.start, 0) / self.scale
        shape = self.shape or 1e-12
        with np.errstate(divide="ignore"):
            tail = -np.expm1(-np.log1p(np.maximum(shape * excess, -1)) / shape)
        score = np.where(distance <= self.start, distance / max(self.start, EPSILON), 1 + tail) / 2
        # A bounded tail scores everything past its end 1, and a threshold of 1 would accept every stranger.
        return rows[:, 0], score + EPSILON * distance
