"""Bursts that have been cut out of a signal, and what is known about each."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, fields, replace
from functools import lru_cache
from itertools import accumulate
from typing import Any

import numpy as np

from emitprint.errors import UsageError

NOT_FINITE = "not finite"
# Beyond this a sample's fourth power overflows float32; only misread bytes come near it.
LARGEST_SAMPLE = 2.0**31

TEXT_COLUMNS = ("device", "receiver", "day", "claimed", "group", "source", "part", "reason")
REAL_COLUMNS = ("frequency", "time", "timestamp", "snr_db")
COUNT_COLUMNS = ("length", "index", "start", "span")
COLUMNS = TEXT_COLUMNS + REAL_COLUMNS + COUNT_COLUMNS
_UNSET = np.array(None)


@dataclass(eq=False, repr=False)
class Frames:
    """A table with one burst a row. Build one with `Frames.of`.

    A value that is not known is None in a text column, NaN in a real one and -1 in a count.
    """

    iq: np.ndarray  # complex64 (rows, width), zero beyond each row's length
    sample_rate: float
    signal: str | None  # the front end's name, if known
    equalised: bool

    length: np.ndarray  # samples of the row that hold signal
    frequency: np.ndarray  # Hz on the air that 0 Hz in the row stands for
    device: np.ndarray
    receiver: np.ndarray
    day: np.ndarray
    claimed: np.ndarray  # the address in the packet
    group: np.ndarray  # rows of one source and group share a transmitter
    source: np.ndarray
    part: np.ndarray  # the recording's name, in an archive of several
    index: np.ndarray  # the burst's number within its recording
    start: np.ndarray  # the burst's first sample, in the source's samples
    span: np.ndarray  # the whole burst's length, in the source's samples
    time: np.ndarray  # seconds from the start of the source
    timestamp: np.ndarray  # Unix time
    snr_db: np.ndarray
    reason: np.ndarray  # why the row is unusable

    @classmethod
    def of(
        cls,
        iq: Any,
        sample_rate: float,
        *,
        signal: str | None = None,
        equalised: bool = False,
        **columns: Any,
    ) -> Frames:
        """Wrap complex (rows, width) or real (rows, width, 2) samples. A scalar fills its whole column."""
        samples = _as_complex(iq)
        if stray := columns.keys() - COLUMNS:
            raise UsageError(f"frames have no column {min(stray)!r}")
        filled: dict[str, Any] = {
            name: blank.copy() if columns.get(name) is None else _column(name, columns[name], len(samples))
            for name, blank in _blank_columns(*samples.shape).items()
        }
        return cls(samples, float(sample_rate), signal, equalised, **filled)

    @classmethod
    def anonymous(cls, iq: Any, sample_rate: float, signal: str | None = None) -> Frames:
        """Like `of` without columns, and far quicker for a single frame: its columns are shared and fixed."""
        samples = _as_complex(iq)
        return cls(samples, sample_rate, signal, False, *_blank_columns(*samples.shape).values())

    @classmethod
    def of_rows(cls, rows: Sequence[np.ndarray], sample_rate: float, **details: Any) -> Frames:
        """Like `of`, from complex rows of any lengths."""
        lengths = [len(row) for row in rows]
        iq = np.zeros((len(rows), max(lengths, default=0)), np.complex64)
        for padded, row in zip(iq, rows, strict=True):
            padded[: len(row)] = row
        return cls.of(iq, sample_rate, length=lengths, **details)

    @classmethod
    def join(cls, parts: Sequence[Frames]) -> Frames:
        """Stack at least one table, all of one sample rate."""
        if len(parts) == 1:
            return parts[0]
        if len({part.sample_rate for part in parts}) != 1:
            raise UsageError("only frames of one sample rate can be joined")
        iq = np.zeros((sum(map(len, parts)), max(part.width for part in parts)), np.complex64)
        for part, stop in zip(parts, accumulate(map(len, parts)), strict=True):
            iq[stop - len(part) : stop, : part.width] = part.iq
        columns: dict[str, Any] = {
            name: np.concatenate([getattr(part, name) for part in parts]) for name in COLUMNS
        }
        return replace(parts[0], iq=iq, **columns)

    def __len__(self) -> int:
        return len(self.iq)

    def __getitem__(self, rows: slice | np.ndarray | list[int]) -> Frames:
        columns = {name: getattr(self, name)[rows] for name in COLUMNS}
        return Frames(self.iq[rows], self.sample_rate, self.signal, self.equalised, **columns)

    def __repr__(self) -> str:
        return f"<Frames: {len(self)} of up to {self.width} samples at {self.sample_rate:g} S/s>"

    @property
    def width(self) -> int:
        return self.iq.shape[1]

    def with_columns(self, **columns: Any) -> Frames:
        filled: dict[str, Any] = {name: _column(name, values, len(self)) for name, values in columns.items()}
        return replace(self, **filled)

    def at_width(self, width: int) -> np.ndarray:
        """The samples, cropped or padded with zeros to (rows, width)."""
        if width <= self.width:
            return self.iq[:, :width]
        return np.pad(self.iq, ((0, 0), (0, width - self.width)))

    def rows(self) -> Iterator[np.ndarray]:
        """Each row's samples without its padding."""
        return (row[:length] for row, length in zip(self.iq, self.length, strict=True))

    def batches(self, size: int) -> Iterator[Frames]:
        return (self[first : first + size] for first in range(0, len(self), size))


def is_set(column: np.ndarray) -> np.ndarray:
    """Which rows of a text column hold a value."""
    return np.not_equal(column, _UNSET)


@lru_cache(maxsize=4)
def _blank_columns(rows: int, width: int) -> dict[str, Any]:
    """In the order of the fields. Only the index takes memory."""
    blanks = (
        dict.fromkeys(TEXT_COLUMNS) | dict.fromkeys(REAL_COLUMNS, np.nan) | dict.fromkeys(COUNT_COLUMNS, -1)
    )
    values = blanks | {"length": width, "index": np.arange(rows)}
    names = (column.name for column in fields(Frames) if column.name in values)
    return {name: np.broadcast_to(np.asarray(values[name]), rows) for name in names}


def _as_complex(iq: Any) -> np.ndarray:
    samples = np.asarray(iq)
    if samples.ndim == 2 and samples.dtype.kind == "c":
        return np.ascontiguousarray(samples, np.complex64)
    if samples.ndim == 3 and samples.shape[2] == 2 and samples.dtype.kind in "fiu":
        return np.ascontiguousarray(samples, np.float32).view(np.complex64)[..., 0]
    raise UsageError(
        f"iq must be complex (n, length) or real (n, length, 2), not {samples.dtype} {samples.shape}"
    )


def _column(name: str, values: Any, rows: int) -> np.ndarray:
    if name in TEXT_COLUMNS:
        column = np.asarray(values)
        if column.dtype != object:
            column = column.astype(str).astype(object)
    elif name in REAL_COLUMNS:
        column = np.asarray(values, np.float64)
    else:
        column = np.asarray(-1 if values is None else values, np.int64)
    if column.ndim == 0:
        return column.repeat(rows)
    if column.shape != (rows,):
        raise UsageError(f"{name} has shape {column.shape}, but there are {rows} frames")
    return column
