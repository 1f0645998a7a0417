"""Frames as a network meets them in training."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from emitprint.encoders.holdout import rows_by_label
from emitprint.encoders.intake import Intake
from emitprint.io.frames import Frames

UNLABELLED = -1
FEWEST_STEPS = 4  # in an epoch, or batch statistics lag so far that early stopping ends a small run unlearnt


@dataclass(frozen=True)
class Examples:
    """Unit-power windows with their labels. A frame gives one, or several if it is a long burst."""

    intake: Intake
    iq: np.ndarray
    labels: np.ndarray

    @classmethod
    def of(cls, intake: Intake, frames: Frames, labels: np.ndarray | None = None) -> Examples:
        """Without `labels`, every window is `UNLABELLED`."""
        iq, rows = intake.cut(frames)
        known = np.full(len(rows), UNLABELLED) if labels is None else labels[rows]
        return cls(intake, iq, known.astype(np.int64))

    def __len__(self) -> int:
        return len(self.iq)

    def __getitem__(self, rows: slice | np.ndarray) -> Examples:
        return Examples(self.intake, self.iq[rows], self.labels[rows])

    def __add__(self, other: Examples) -> Examples:
        iq, labels = np.concatenate([self.iq, other.iq]), np.concatenate([self.labels, other.labels])
        return Examples(self.intake, iq, labels)

    def batch(self) -> dict[str, np.ndarray]:
        """The network's inputs and the `labels`."""
        return self.intake.inputs(self.iq) | {"labels": self.labels}

    def shuffled(self, size: int, rng: np.random.Generator) -> Iterator[Examples]:
        """One epoch: a pass in random order, or several passes where one makes very few steps."""
        size = self._fitting(size)
        # Batch normalisation cannot train on one example, so a lone last one joins the batch before.
        cuts = range(size, len(self) - 1, size)
        for _ in range(-(-FEWEST_STEPS // (len(cuts) + 1))):
            yield from (self[rows] for rows in np.split(rng.permutation(len(self)), cuts))

    def grouped(self, size: int, together: int, rng: np.random.Generator) -> Iterator[Examples]:
        """One epoch of batches in which every device present has at least `together` examples."""
        groups = [
            np.resize(rng.permutation(rows), (-(-len(rows) // together), together))
            for rows in rows_by_label(self.labels)
        ]
        every = np.concatenate(groups)
        count = min(max(self._fitting(size) // together, 2), len(every))
        steps = len(every) // count
        for _ in range(-(-FEWEST_STEPS // steps)):
            yield from (self[rows.ravel()] for rows in np.array_split(rng.permutation(every), steps))

    def _fitting(self, size: int) -> int:
        return size if len(self) >= FEWEST_STEPS * size else min(size, max(len(self) // 8, 16))
