"""Which frames train and which validate, so that no threshold is set on frames the encoder has learnt."""

from __future__ import annotations

from dataclasses import dataclass
from hashlib import blake2b

import numpy as np

from emitprint.io.frames import Frames

VALIDATION_SHARE = 0.2


def validation_rows(labels: np.ndarray, seed: int, share: float = VALIDATION_SHARE) -> np.ndarray:
    """A mask of a random `share` of each device's rows: at least one, and never all."""
    rng = np.random.default_rng(seed)
    held = np.zeros(len(labels), bool)
    for rows in rows_by_label(labels):
        rng.shuffle(rows)
        held[rows[: min(max(round(share * len(rows)), 1), len(rows) - 1)]] = True
    return held


def rows_by_label(labels: np.ndarray) -> list[np.ndarray]:
    """The rows of label 0, of label 1, and so on."""
    return np.split(np.argsort(labels, kind="stable"), np.bincount(labels).cumsum()[:-1])


def frame_digests(frames: Frames) -> np.ndarray:
    """64 bits of each row's samples, by which it is known again under any name and in any order."""
    digests = (blake2b(row.tobytes(), digest_size=8).digest() for row in frames.rows())
    return np.frombuffer(b"".join(digests), "<i8")


@dataclass(frozen=True)
class Acquaintance:
    """What an encoder's training did with each frame of some enrolment."""

    classes: np.ndarray  # the class it had then; -1 where the frame took no part
    trained: np.ndarray  # whether the weights were fitted to it

    @classmethod
    def of(cls, frames: Frames, seen: np.ndarray) -> Acquaintance:
        """`seen` has a row for each frame of the training run: digest, class, and 1 if it was trained on."""
        known = {digest: (label, trained) for digest, label, trained in seen.tolist()}
        found = np.array([known.get(digest, (-1, 0)) for digest in frame_digests(frames).tolist()])
        return cls(found[:, 0], found[:, 1] == 1)

    def validation(self, labels: np.ndarray, seed: int) -> np.ndarray:
        """A mask of validation rows: the encoder's own, and a fresh share of the frames new to it."""
        new = self.classes < 0
        held = ~new & ~self.trained
        held[new] = validation_rows(labels[new], seed)
        for rows in rows_by_label(labels):
            held[rows[0]] &= not held[rows].all()
        return held if held.any() else validation_rows(labels, seed)

    def class_of_each_label(self, labels: np.ndarray) -> np.ndarray | None:
        """The column of the encoder's logits for each label, if every device is one class of its own."""
        met = self.classes >= 0
        devices, classes = np.unique([labels[met], self.classes[met]], axis=1)
        one_each = np.array_equal(devices, np.arange(labels.max() + 1))
        return classes if one_each and len(np.unique(classes)) == len(classes) else None
