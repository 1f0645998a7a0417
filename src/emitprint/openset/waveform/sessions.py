"""Which enrolled frames to hold out, so that they differ from the rest as later frames will."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from emitprint.io.frames import Frames
from emitprint.openset import grouped

FOLDS = 4
_FEWEST_IN_A_FILE = 5  # frames of a device; a file with fewer is no session of its own


@dataclass(frozen=True)
class Sessions:
    numbers: np.ndarray  # the same for the rows of one device, receiver and day, or else of one file
    folds: list[np.ndarray]  # masks of rows to hold out in turn; each leaves every device some rows
    held_out: str  # what the folds hold out
    days: int  # on how many days a typical device was heard

    @classmethod
    def of(cls, frames: Frames, labels: np.ndarray) -> Sessions:
        columns = {"days": frames.day, "receivers": frames.receiver, "files": frames.source}
        codes = {name: grouped.numbered(column) for name, column in columns.items()}
        counts = {name: _typical_count(code, labels) for name, code in codes.items()}
        varied = [name for name in ("days", "receivers") if counts[name] > 1]
        numbers = grouped.numbered(labels, codes["days"], codes["receivers"])
        if not varied and counts["files"] > 1:
            varied = ["files"]
            by_file = grouped.numbered(numbers, codes["files"])
            numbers = by_file if np.median(np.bincount(by_file)) >= _FEWEST_IN_A_FILE else numbers
        if varied:
            most = -(-FOLDS // len(varied)) + (len(varied) > 1)
            splits = [_ranks(codes[name], labels) % min(counts[name], most) for name in varied]
        else:
            blocks = _ranks(np.arange(len(labels)), labels) * FOLDS // np.bincount(labels)[labels]
            splits = [blocks]
            if np.median(np.bincount(labels)) >= FOLDS * _FEWEST_IN_A_FILE:
                numbers = grouped.numbered(numbers, blocks)
        folds = [_sparing(split == fold, labels) for split in splits for fold in np.unique(split)]
        held_out = " and ".join(varied) or "runs of consecutive bursts"
        return cls(numbers, [fold for fold in folds if fold.any()], held_out, counts["days"])


def _ranks(codes: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Each row's code, numbered from 0 within its device."""
    pairs = grouped.numbered(labels, codes)
    first = np.full(labels.max() + 1, len(labels))
    np.minimum.at(first, labels, pairs)
    return pairs - first[labels]


def _typical_count(codes: np.ndarray, labels: np.ndarray) -> int:
    """Among how many values of `codes` a device's rows lie, for the device of a typical row."""
    counts = np.bincount(labels[grouped.first_rows(grouped.numbered(labels, codes))])
    return int(np.quantile(counts[labels], 0.6, method="higher"))


def _sparing(held: np.ndarray, labels: np.ndarray) -> np.ndarray:
    return held & (np.bincount(labels, ~held) > 0)[labels]
