"""OpenGCD's scorer: how unsure a classifier of the enrolled features is."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from emitprint.openset.comparators.class_outputs import softmax
from emitprint.openset.dpr_references import EPSILON


@dataclass(frozen=True)
class Logistic:
    """Multinomial logistic regression on standardised features. The score is 1 less the top probability."""

    weights: np.ndarray
    biases: np.ndarray

    @classmethod
    def fit(cls, features: np.ndarray, labels: np.ndarray) -> Self:
        from sklearn.linear_model import LogisticRegression

        mean, deviation = features.mean(axis=0, dtype=np.float64), np.maximum(features.std(axis=0), EPSILON)
        fitted = LogisticRegression(max_iter=1000).fit((features - mean) / deviation, labels)
        weights, biases = fitted.coef_ / deviation, fitted.intercept_
        if len(weights) == 1:  # of two classes, scikit-learn gives the second's logit against a first of 0
            weights, biases = np.vstack([np.zeros_like(weights), weights]), np.append(0, biases)
        # In the order that storage gives back, or products would round differently once stored.
        return cls(np.ascontiguousarray(weights), biases - weights @ mean)

    def match(self, features: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        chances = softmax(features @ self.weights.T + self.biases)
        return chances.argmax(axis=1), 1 - chances.max(axis=1)
