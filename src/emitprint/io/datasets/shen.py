"""The LoRa preambles of Shen et al., in HDF5."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from emitprint.errors import InputError
from emitprint.io.choices import Choices, first_stated, require_rate
from emitprint.io.content import foreign_content, read_head
from emitprint.io.faults import reading, refuse_bomb
from emitprint.io.frame_sets import MOST_WIDTH, as_labels, batch_rows, frames_of
from emitprint.io.frames import Frames
from emitprint.io.sources import FrameSet

SAMPLE_RATE = 1e6
FREQUENCY = 868.1e6
WIDTH = 8192


@dataclass(frozen=True, kw_only=True)
class Shen(FrameSet):
    width: int
    labels: np.ndarray = field(repr=False, compare=False)  # each row's device number as stored, from 1
    stored_cfo: np.ndarray | None = field(repr=False, compare=False)  # each row's `CFO`, if the file has it

    def rows(self, rows: Any) -> Frames:
        """The packets that a slice or an array of row numbers picks. No other row is read."""
        index = np.arange(self.count)[rows]
        wanted, order = np.unique(index, return_inverse=True)
        iq = np.empty((len(wanted), self.width, 2), np.float32)
        # HDF5 reads a range far faster than a list of rows.
        breaks = (np.diff(wanted, prepend=-2) != 1) | (np.arange(len(wanted)) % batch_rows(self.width) == 0)
        edges = [*np.flatnonzero(breaks), len(wanted)]
        with _hdf5(Path(self.source)) as file, np.errstate(over="ignore", invalid="ignore"):
            data = file["data"]
            for first, stop in pairwise(edges):
                stored = data[wanted[first] : wanted[stop - 1] + 1]
                iq[first:stop, :, 0], iq[first:stop, :, 1] = stored[:, : self.width], stored[:, self.width :]
        in_order = iq if np.array_equal(wanted, index) else iq[order]
        return frames_of(self, in_order, 0, index=index, device=as_labels(self.labels[index]))

    def batches(self) -> Iterator[Frames]:
        size = batch_rows(self.width)
        return (self.rows(slice(first, first + size)) for first in range(0, self.count, size))


def is_shen(path: Path) -> bool:
    with _hdf5(path) as file:
        return {"data", "label"} <= set(file)


def open_shen(path: Path, choices: Choices | None = None) -> Shen:
    path, choices = Path(path), choices or Choices()
    with _hdf5(path) as file:
        data, label = _numbers(path, file, "data"), _numbers(path, file, "label")
        if data.ndim != 2 or data.shape[1] % 2 or not 0 < data.shape[1] <= 2 * MOST_WIDTH:
            raise InputError(path, f"`data` has shape {data.shape}, not (packets, {2 * WIDTH})")
        count, width = data.shape[0], data.shape[1] // 2
        one_a_row = ((count,), (1, count), (count, 1))
        if label.shape not in one_a_row:
            raise InputError(path, f"`label` has shape {label.shape}, but there are {count} packets")
        labels = label[()].reshape(count)
        cfo = _numbers(path, file, "CFO") if "CFO" in set(file) else None
        stored_cfo = cfo[()].reshape(count) if cfo is not None and cfo.shape in one_a_row else None
    if not (np.isfinite(labels) & (labels == np.rint(labels)) & (np.abs(labels.astype(float)) < 2**31)).all():
        raise InputError(path, "`label` must hold whole device numbers")
    # The files state no tuning, and the published one is known only for rows of the published length.
    rate, frequency = (SAMPLE_RATE, FREQUENCY) if width == WIDTH else (None, None)
    return Shen(
        source=str(path),
        format="shen",
        sample_rate=require_rate(path, choices.sample_rate, rate),
        frequency=first_stated(choices.frequency, frequency),
        samples=count * width,
        count=count,
        signal="lora",
        width=width,
        labels=labels.astype(np.int64),
        stored_cfo=stored_cfo,
    )


@contextmanager
def _hdf5(path: Path) -> Iterator[Any]:
    import h5py

    with reading(path):
        if content := foreign_content(read_head(path)):
            raise InputError(path, f"is {content}, not an HDF5 file")
        try:
            with h5py.File(path, "r", locking="best-effort") as file:
                yield file
        except (KeyError, ValueError, TypeError, RuntimeError, OverflowError) as error:
            raise InputError(path, f"is a damaged HDF5 file ({error})") from error


def _numbers(path: Path, file: Any, name: str) -> Any:
    import h5py

    # A link, a virtual data set or external storage would read other files.
    stored = file[name] if isinstance(file.get(name, getlink=True), h5py.HardLink) else None
    if not isinstance(stored, h5py.Dataset) or stored.is_virtual or stored.external:
        raise InputError(path, f"is not one of Shen's LoRa files: it holds no array `{name}` of its own")
    if stored.dtype.kind not in "fiu" or stored.shape is None:
        raise InputError(path, f"`{name}` must hold real numbers, not {stored.dtype}")
    refuse_bomb(path, max(math.prod(stored.shape), math.prod(stored.chunks or ())) * stored.dtype.itemsize)
    return stored
