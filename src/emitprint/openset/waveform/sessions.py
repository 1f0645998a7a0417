"""Which enrolled frames to hold out, so that they differ from the rest as later frames will."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from emitprint.io.frames import Frames
from emitprint.openset import grouped

FOLDS = 4
FEWEST_TO_HOLD_OUT = 3  # a fit to one of two sessions is far worse than the fit to both
_FEWEST_IN_A_FILE = 5  # frames of a device; a file with fewer is no session of its own


@dataclass(frozen=True)
class Sessions:
    numbers: np.ndarray  # the same for the rows of one device, receiver and day, or else of one file
    folds: list[np.ndarray]  # masks of rows to hold out in turn; each leaves every device some rows
    held_out: str  # what the folds hold out
    are_held_out: bool  # if not, held-out frames lack the shift that a new session brings
    days: int  # on how many days a typical device was heard
    paths: int  # and by how many pairs of receiver and day

    @classmethod
    def of(cls, frames: Frames, labels: np.ndarray) -> Sessions:
        columns = {"days": frames.day, "receivers": frames.receiver, "files": frames.source}
        codes = {name: grouped.numbered(column) for name, column in columns.items()}
        counts = {name: _typical_count(code, labels) for name, code in codes.items()}
        numbers = grouped.numbered(labels, codes["days"], codes["receivers"])
        paths = _typical_count(numbers, labels)
        if paths == 1:
            by_file = grouped.numbered(numbers, codes["files"])
            numbers = by_file if np.median(np.bincount(by_file)) >= _FEWEST_IN_A_FILE else numbers
        codes["sessions"], counts["sessions"] = numbers, paths
        enough = [
            name for name in ("days", "receivers", "sessions", "files") if counts[name] >= FEWEST_TO_HOLD_OUT
        ]
        varied = enough[: 2 if enough[:2] == ["days", "receivers"] else 1]
        are_held_out = True
        if varied:
            splits = [
                _ranks(codes[name], labels) % min(counts[name], FOLDS + 1 - len(varied)) for name in varied
            ]
        else:
            runs = _ranks(np.arange(len(labels)), numbers) * FOLDS // np.bincount(numbers)[numbers]
            splits, are_held_out = [runs], _typical_count(numbers, labels) == 1
            if are_held_out and np.median(np.bincount(labels)) >= FOLDS * _FEWEST_IN_A_FILE:
                numbers = grouped.numbered(numbers, runs)
        folds = [_sparing(split == fold, labels) for split in splits for fold in np.unique(split)]
        held_out = " and ".join(varied) or "runs of consecutive bursts"
        return cls(
            numbers, [fold for fold in folds if fold.any()], held_out, are_held_out, counts["days"], paths
        )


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
