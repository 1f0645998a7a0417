"""What emitprint says about each burst."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from typing import Any, overload

import numpy as np

from emitprint.io.frames import Frames
from emitprint.recipes.recipe import Deviation

KNOWN = "known"
UNCONFIRMED = "unconfirmed"
UNKNOWN = "unknown"
UNUSABLE = "unusable"

_ROWS_AT_ONCE = 4096


@dataclass(slots=True)
class Detection:
    """Where a burst was found."""

    source: str | None
    part: str | None  # the recording's name, in an archive of several
    index: int
    start: int | None  # in the source's samples
    length: int | None
    time: float | None  # seconds from the start of the source
    timestamp: float | None  # Unix time
    snr_db: float | None
    claimed: str | None
    reason: str | None  # why it is unusable


@dataclass(slots=True)
class Verdict(Detection):
    verdict: str  # known, unconfirmed, unknown or unusable
    device: str | None
    nearest: str | None
    score: float | None
    alert: str | None  # spoof or alias
    explanation: list[Deviation] | None


@dataclass(frozen=True, eq=False, repr=False)
class Verdicts(Sequence[Verdict]):
    """A sequence of `Verdict`s in input order, held as columns."""

    bursts: Frames  # without their samples
    verdict: np.ndarray
    device: np.ndarray
    nearest: np.ndarray
    score: np.ndarray
    alert: np.ndarray
    explanation: np.ndarray

    @classmethod
    def join(cls, parts: Sequence[Verdicts]) -> Verdicts:
        columns = [
            np.concatenate(column) for column in zip(*(part._columns() for part in parts), strict=True)
        ]
        return cls(Frames.join([part.bursts for part in parts]), *columns)

    @property
    def accepted(self) -> np.ndarray:
        return (self.verdict == KNOWN) | (self.verdict == UNCONFIRMED)

    def __len__(self) -> int:
        return len(self.verdict)

    @overload
    def __getitem__(self, rows: int) -> Verdict: ...
    @overload
    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> Verdicts: ...
    def __getitem__(self, rows: int | slice | np.ndarray | list[int]) -> Verdict | Verdicts:
        if isinstance(rows, int | np.integer):
            return next(iter(self[[int(rows)]]))
        return Verdicts(self.bursts[rows], *(column[rows] for column in self._columns()))

    def __iter__(self) -> Iterator[Verdict]:
        for first in range(0, len(self), _ROWS_AT_ONCE):
            part = self[first : first + _ROWS_AT_ONCE]
            yield from map(Verdict, *_whereabouts(part.bursts), *map(plain_values, part._columns()))

    def __repr__(self) -> str:
        counts = zip(*np.unique(self.verdict, return_counts=True), strict=True)
        return f"<Verdicts: {', '.join(f'{count} {verdict}' for verdict, count in counts) or 'none'}>"

    def _columns(self) -> list[np.ndarray]:
        return [getattr(self, column.name) for column in fields(self)[1:]]


def detections(frames: Frames) -> Iterator[Detection]:
    return map(Detection, *_whereabouts(frames))


def without_samples(frames: Frames) -> Frames:
    return replace(frames, iq=np.empty((len(frames), 0), np.complex64))


def plain_values(column: np.ndarray) -> list[Any]:
    """A column as Python values, with None for what is not known."""
    if column.dtype == object:
        return column.tolist()
    missing = ~np.isfinite(column) if column.dtype.kind == "f" else column < 0
    return np.where(missing, np.array(None), column).tolist()


def _whereabouts(frames: Frames) -> list[list[Any]]:
    placed = (
        frames.source,
        frames.part,
        frames.index,
        frames.start,
        frames.span,
        frames.time,
        frames.timestamp,
    )
    return [
        plain_values(column) for column in (*placed, frames.snr_db.round(1), frames.claimed, frames.reason)
    ]
