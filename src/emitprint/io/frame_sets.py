"""What the readers of cut frames share: the size of a batch, and stored values as `Frames`."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

import numpy as np

from emitprint.errors import InputError
from emitprint.io.frames import LARGEST_SAMPLE, NOT_FINITE, Frames
from emitprint.io.sources import FrameSet

BATCH_SAMPLES = 1 << 20
MOST_BATCH_ROWS = 4096
MOST_WIDTH = 1 << 24


def batch_rows(width: int) -> int:
    return max(1, min(MOST_BATCH_ROWS, BATCH_SAMPLES // max(width, 1)))


def frames_of(origin: FrameSet, iq: np.ndarray, first: int, **columns: Any) -> Frames:
    """Rows `first` onward of `origin`, with padding zeroed and rows that are not finite marked unusable."""
    known: dict[str, Any] = {"source": origin.name, "index": first + np.arange(len(iq))}
    known |= {"frequency": origin.frequency} | columns
    with np.errstate(over="ignore", invalid="ignore"):
        frames = Frames.of(iq, origin.sample_rate, signal=origin.signal, equalised=origin.equalised, **known)
    if not ((frames.length >= 0) & (frames.length <= frames.width)).all():
        raise InputError(origin.source, f"`length` must lie between 0 and the rows' {frames.width} samples")
    samples = np.require(frames.iq, requirements="W")
    if (frames.length < frames.width).any():
        samples[np.arange(frames.width) >= frames.length[:, None]] = 0
    damaged = ~(np.abs(samples.view(np.float32)).max(axis=1, initial=0) <= LARGEST_SAMPLE)
    samples[damaged] = 0
    frames.reason[damaged] = NOT_FINITE
    return replace(frames, iq=samples)


def as_labels(values: np.ndarray) -> np.ndarray:
    """Text or numbers to a text column. An empty text or a NaN is no label, and 3.0 is "3"."""
    values = values.astype(values.dtype.newbyteorder("="))
    if values.dtype.kind == "U" and values.view(np.uint32).max(initial=0) > 0x10FFFF:
        raise UnicodeError("a code point is out of range")
    distinct, inverse = np.unique(values, return_inverse=True)
    return np.array([_label(value) for value in distinct.tolist()], object)[inverse]


def _label(value: object) -> str | None:
    if isinstance(value, float) and (value != value or value.is_integer()):
        return None if value != value else str(int(value))
    text = value if isinstance(value, bytes) else str(value).encode()
    return text.decode().strip() or None
