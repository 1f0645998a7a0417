"""OpenSVDD's scorer: a one-class support vector machine around each device."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from emitprint.encoders.holdout import rows_by_label
from emitprint.openset.dpr_references import EPSILON

NU = 0.03
DEEP_INSIDE = 0.95  # the quantile of a device's own decision values that counts as 1


@dataclass(frozen=True)
class Boundary:
    """The decision function of one machine with a Gaussian kernel: positive inside."""

    supports: np.ndarray
    weights: np.ndarray
    offset: float
    gamma: float

    @classmethod
    def around(cls, features: np.ndarray) -> Self:
        from sklearn.svm import OneClassSVM

        gamma = 1 / (features.shape[1] * (float(features.var()) or 1))
        machine = OneClassSVM(nu=NU, gamma=gamma).fit(features)
        unit = np.quantile(np.maximum(machine.decision_function(features), EPSILON), DEEP_INSIDE)
        weights, offset = machine.dual_coef_[0] / unit, float(machine.intercept_[0] / unit)
        return cls(machine.support_vectors_, weights, offset, gamma)

    def depth(self, features: np.ndarray) -> np.ndarray:
        squares = np.vecdot(features, features)[:, None] + np.vecdot(self.supports, self.supports)
        return np.exp(-self.gamma * (squares - 2 * features @ self.supports.T)) @ self.weights + self.offset


@dataclass(frozen=True)
class Boundaries:
    each: list[Boundary]

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray) -> Self:
        return cls([Boundary.around(features[rows].astype(np.float64)) for rows in rows_by_label(labels)])

    def match(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        precise = features.astype(np.float64)
        depths = np.column_stack([boundary.depth(precise) for boundary in self.each])
        return depths.argmax(axis=1), -depths.max(axis=1)
