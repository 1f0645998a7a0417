"""OpenNCD's scorer: unit prototypes, partitioned into groups that each stand for a device."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from emitprint.openset.comparators.class_outputs import softmax
from emitprint.openset.neighbours import unit_length

TEMPERATURE = 0.1


@dataclass(frozen=True)
class Prototypes:
    vectors: np.ndarray
    groups: np.ndarray  # of each; the first numbers are the classes of the training data

    def shares(self, features: np.ndarray) -> np.ndarray:
        """(rows, groups): the probability of each group."""
        chances = softmax(unit_length(features) @ self.vectors.T / TEMPERATURE)
        return chances @ np.eye(self.groups.max() + 1)[self.groups]

    def group(self, features: np.ndarray) -> np.ndarray:
        """That of each row's most similar prototype."""
        return self.groups[(features @ self.vectors.T).argmax(axis=1)]
