"""The bursts that an audit examines, and the ways to divide them."""

from __future__ import annotations

import logging
from dataclasses import dataclass

import numpy as np

from emitprint.encoders.holdout import rows_by_label
from emitprint.errors import EmitprintError
from emitprint.io.frames import Frames, is_set
from emitprint.judging.screening import screen

log = logging.getLogger(__name__)

FOLDS = 3
FEWEST_BURSTS = 4
MOST_BURSTS = 6000
MOST_SAMPLES = 1 << 24
BURSTS_KEPT = 12  # for each device, however many devices there are
UNPLACED = -1
_MOST_LISTED = 10


@dataclass(frozen=True)
class Sample:
    """A fold is a number for each row, with UNPLACED for the rows that take no part."""

    frames: Frames
    labels: np.ndarray
    devices: list[str]

    @classmethod
    def of(cls, frames: Frames) -> Sample:
        frames, usable = screen(frames)
        rows = np.flatnonzero(usable & is_set(frames.device))
        names, labels, sizes = np.unique(frames.device[rows], return_inverse=True, return_counts=True)
        enough = sizes >= FEWEST_BURSTS
        if enough.sum() < 2:
            raise EmitprintError(
                f"an audit needs two labelled devices with {FEWEST_BURSTS} usable bursts each, "
                f"and this input has {enough.sum()}"
            )
        if len(rare := names[~enough]):
            listed = ", ".join(rare) if len(rare) <= _MOST_LISTED else f"{len(rare):,} devices"
            log.warning("left out, with under %d bursts: %s", FEWEST_BURSTS, listed)
        quota = max(min(MOST_BURSTS, MOST_SAMPLES // frames.width) // enough.sum(), BURSTS_KEPT)
        rng = np.random.default_rng(0)
        kept = [rng.permutation(own)[:quota] for own in rows_by_label(labels) if len(own) >= FEWEST_BURSTS]
        chosen = frames[rows[np.sort(np.concatenate(kept))]]
        return cls(chosen, np.unique(chosen.device, return_inverse=True)[1], names[enough].tolist())

    def random_folds(self) -> np.ndarray:
        folds = np.empty(len(self.labels), int)
        rng = np.random.default_rng(0)
        for own in rows_by_label(self.labels):
            folds[own] = rng.permutation(len(own)) % FOLDS
        return folds

    def folds_by(self, column: np.ndarray) -> np.ndarray:
        """Rows that share a value stay together. A device seen in only one fold cannot be tested."""
        folds = np.full(len(column), UNPLACED)
        stated = is_set(column)
        values = np.unique(column[stated], return_inverse=True)[1]
        folds[stated] = values % FOLDS
        for own in rows_by_label(self.labels):
            if len(set(folds[own]) - {UNPLACED}) < 2:
                folds[own] = UNPLACED
        return folds

    def files(self) -> np.ndarray:
        """Each row's file. The recordings in one archive count as separate files."""
        names = zip(self.frames.source, self.frames.part, strict=True)
        return np.array([source if part is None else f"{source}/{part}" for source, part in names], object)

    def file_folds(self) -> np.ndarray:
        """Where each file holds one device, that device's files go in runs: early, middle and late."""
        source = self.files()
        if not is_set(source).all() or len(set(zip(source, self.labels, strict=True))) > len(set(source)):
            return self.folds_by(source)
        folds = np.full(len(source), UNPLACED)
        for own in rows_by_label(self.labels):
            files, file = np.unique(source[own], return_inverse=True)
            if len(files) > 1:
                folds[own] = file * FOLDS // len(files)
        return folds
