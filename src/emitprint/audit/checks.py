"""One cross-validated attempt to name the devices."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from emitprint.audit.sample import UNPLACED

Predictor = Callable[[np.ndarray, np.ndarray], np.ndarray]  # (rows to learn from, rows to name) to labels


@dataclass(frozen=True)
class Check:
    name: str
    accuracy: float | None = None  # each device counts equally; None where it cannot be measured
    chance: float | None = None
    bursts: int = 0
    finding: str = ""

    @property
    def skill(self) -> float:
        """0 at chance or if not measured, and 1 when always right."""
        if self.accuracy is None or self.chance is None:
            return 0.0
        return (self.accuracy - self.chance) / (1 - self.chance)


def cross_validate(name: str, labels: np.ndarray, folds: np.ndarray, predict: Predictor) -> Check:
    placed = folds != UNPLACED
    devices, device = np.unique(labels[placed], return_inverse=True)
    if len(devices) < 2:
        return Check(name)
    named = np.full(len(labels), -1)
    for fold in np.unique(folds[placed]):
        tested = np.flatnonzero(folds == fold)
        named[tested] = predict(np.flatnonzero(placed & (folds != fold)), tested)
    recalls = np.bincount(device, (named == labels)[placed]) / np.bincount(device)
    return Check(name, float(recalls.mean()), 1 / len(devices), int(placed.sum()))
