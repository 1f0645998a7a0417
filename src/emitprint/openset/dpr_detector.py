"""DPR-RFFI's score: a ratio of distances to two reference sets, blended with a neighbour distance."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from emitprint.openset.dpr_references import EPSILON
from emitprint.openset.neighbours import nearest_by_cosine, unit_length, vote
from emitprint.openset.scores import Scores, budget_threshold

NEIGHBOURS = 5


@dataclass(frozen=True)
class References:
    """Unit feature vectors."""

    training: np.ndarray
    labels: np.ndarray
    clean: np.ndarray  # rows of `training` that are in the low-impact set
    augmented: np.ndarray  # the rest of the low-impact set
    high: np.ndarray

    def measure(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each feature's label, and its DPR and neighbour scores as (rows, 2)."""
        queries = unit_length(features)
        distances, rows = nearest_by_cosine(queries, self.training, NEIGHBOURS)
        # Unless a class is over its budget, the nearest clean member has just been found.
        uncapped = len(self.clean) == len(self.training)
        ratio = distances[:, 0] if uncapped else _closest(queries, self.training[self.clean])
        if len(self.augmented):
            ratio = np.minimum(ratio, _closest(queries, self.augmented))
        if len(self.high):
            ratio = ratio / np.maximum(_closest(queries, self.high), EPSILON)
        return vote(self.labels[rows]), np.column_stack([ratio, distances.mean(axis=1)])


@dataclass(frozen=True)
class DprDetector:
    references: References
    means: np.ndarray  # of the DPR and neighbour scores over the validation frames
    deviations: np.ndarray
    weight: float  # the share of the DPR score in the blend
    threshold: float

    @classmethod
    def calibrated(cls, references: References, validation: np.ndarray, frr: float) -> DprDetector:
        _, pairs = references.measure(validation)
        deviations = np.maximum(pairs.std(axis=0), EPSILON)
        detector = cls(references, pairs.mean(axis=0), deviations, concordance(*pairs.T), 0.0)
        return replace(detector, threshold=budget_threshold(detector._blend(pairs), frr))

    def score(self, features: np.ndarray) -> Scores:
        nearest, pairs = self.references.measure(features)
        score = self._blend(pairs)
        return Scores(nearest, score, score <= self.threshold)

    def _blend(self, pairs: np.ndarray) -> np.ndarray:
        ratio, neighbour = ((pairs - self.means) / self.deviations).T
        return self.weight * ratio + (1 - self.weight) * neighbour


def concordance(ratio: np.ndarray, neighbour: np.ndarray) -> float:
    """The CCA weight: Spearman's correlation clipped to 0..1, or a half where it is undefined."""
    from scipy.stats import rankdata

    if not np.isfinite([ratio, neighbour]).all() or not np.ptp(ratio) or not np.ptp(neighbour):
        return 0.5
    return float(np.clip(np.corrcoef(rankdata(ratio), rankdata(neighbour))[0, 1], 0, 1))


def _closest(queries: np.ndarray, references: np.ndarray) -> np.ndarray:
    return nearest_by_cosine(queries, references)[0][:, 0]
