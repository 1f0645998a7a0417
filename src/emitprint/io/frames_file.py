"""Frames files: bursts that are already cut, in an `.npz`."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from emitprint.errors import InputError, UsageError
from emitprint.io.atomic import replacing
from emitprint.io.choices import Choices, first_stated, require_rate
from emitprint.io.content import foreign_content, read_head
from emitprint.io.datatypes import CF32
from emitprint.io.faults import reading, refuse_bomb
from emitprint.io.frame_sets import MOST_WIDTH, as_labels, batch_rows, frames_of
from emitprint.io.frames import (
    COLUMNS,
    COUNT_COLUMNS,
    REAL_COLUMNS,
    TEXT_COLUMNS,
    Frames,
    is_set,
)
from emitprint.io.names import read_name
from emitprint.io.npz import StoredArray, describe
from emitprint.io.sources import FrameSet
from emitprint.io.stored import open_zip
from emitprint.specs import spec_name

# `source`, `part`, `index`, `start` and `span` are written as a record of origin, and not read back.
_READ_TEXT = tuple(name for name in TEXT_COLUMNS if name not in ("source", "part"))
_READ_COLUMNS = (*_READ_TEXT, *REAL_COLUMNS, "length")
_ROW_OVERHEAD_BYTES = 8 * len(COLUMNS)
_SCALARS = ("sample_rate", "signal", "equalised")


@dataclass(frozen=True, kw_only=True)
class FramesFile(FrameSet):
    arrays: dict[str, StoredArray] = field(repr=False, hash=False)  # `iq`, and the columns stored by row
    constants: dict[str, Any] = field(repr=False, hash=False)

    def batches(self) -> Iterator[Frames]:
        rows = batch_rows(self.arrays["iq"].shape[1])
        with reading(self.source), open_zip(Path(self.source)) as archive, ExitStack() as stack:
            streams: dict[str, Any] = {
                name: array.batches(archive, rows) for name, array in self.arrays.items()
            }
            for stream in streams.values():
                stack.enter_context(closing(stream))
            for first in range(0, self.count, rows):
                iq = next(streams["iq"])
                columns = {
                    name: _read_column(self.source, name, next(stream).reshape(-1))
                    for name, stream in streams.items()
                    if name != "iq"
                }
                yield frames_of(self, iq, first, **(self.constants | columns))


def has_frames(path: Path) -> bool:
    with open_zip(path) as archive:
        return "iq.npy" in archive.namelist()


def is_own_frames_file(path: Path) -> bool:
    """Whether `write_frames` wrote it. Nobody else has a use for `index`, which is not read back."""
    try:
        with reading(path), open_zip(path) as archive:
            return {"iq.npy", "equalised.npy", "index.npy"} <= set(archive.namelist())
    except InputError:
        return False


def open_frames(path: Path, choices: Choices) -> FramesFile:
    if not (head := read_head(path)).startswith(b"PK"):
        raise InputError(path, f"is {foreign_content(head) or 'some other data'}, not a frames file")
    with open_zip(path) as archive:
        entries = {entry.filename.removesuffix(".npy"): entry for entry in archive.infolist()}
        if "iq" not in entries:
            raise InputError(path, "is not a frames file: it has no `iq` array")
        wanted = {name: entries[name] for name in ("iq", *_SCALARS, *_READ_COLUMNS) if name in entries}
        refuse_bomb(path, sum(entry.file_size for entry in wanted.values()))
        arrays = {name: describe(path, archive, entry) for name, entry in wanted.items()}
        count, width = _check_shapes(path, arrays)
        refuse_bomb(path, count * (_ROW_OVERHEAD_BYTES + width * CF32.size))
        single = [name for name, array in arrays.items() if name != "iq" and array.size == 1]
        constants = {
            name: _read_column(str(path), name, arrays.pop(name).read(archive).reshape(1))[0]
            for name in single
        }
    named = read_name(path.name)
    rate = require_rate(path, choices.sample_rate, constants.pop("sample_rate", None), named.sample_rate)
    if choices.frequency is not None:
        arrays.pop("frequency", None)
    stated, signal = constants.pop("frequency", None), constants.pop("signal", None)
    return FramesFile(
        source=str(path),
        format="frames",
        sample_rate=rate,
        frequency=first_stated(choices.frequency, stated, None if "frequency" in arrays else named.frequency),
        samples=count * width,
        count=count,
        signal=signal and spec_name(signal),
        equalised=bool(constants.pop("equalised", False)),
        arrays=arrays,
        constants=constants,
    )


def _check_shapes(path: Path, arrays: dict[str, StoredArray]) -> tuple[int, int]:
    iq = arrays["iq"]
    is_complex = len(iq.shape) == 2 and iq.dtype.kind == "c"
    if not is_complex and not (iq.shape[2:] == (2,) and iq.dtype.kind in "fiu"):
        raise InputError(
            path, f"`iq` must be complex (n, length) or real (n, length, 2), not {iq.dtype} {iq.shape}"
        )
    count, width = iq.shape[:2]
    if width > MOST_WIDTH or (count and not width):
        raise InputError(path, f"its rows have {width:,} samples; 1 to {MOST_WIDTH:,} can be read")
    for name, array in arrays.items():
        if name in _SCALARS and array.size != 1:
            raise InputError(path, f"`{name}` must be one value, not an array of shape {array.shape}")
        if name in _READ_COLUMNS and array.shape not in ((), (count,), (count, 1)):
            raise InputError(path, f"`{name}` has shape {array.shape}, but there are {count} frames")
    return count, width


def _read_column(source: str, name: str, values: np.ndarray) -> np.ndarray:
    if name in _READ_TEXT or name == "signal":
        try:
            return as_labels(values)
        except UnicodeError as error:
            raise InputError(source, f"`{name}` is not valid text") from error
    if values.dtype.kind not in "biuf":
        raise InputError(source, f"`{name}` must hold real numbers, not {values.dtype}")
    with np.errstate(over="ignore", invalid="ignore"):
        numbers = values.astype(np.float64)
    if name == "length" and not (numbers == np.rint(numbers.clip(0, MOST_WIDTH))).all():
        raise InputError(source, "`length` must hold whole numbers of samples")
    return np.where(np.isfinite(numbers), numbers, np.nan)


def write_frames(path: Path, frames: Frames) -> None:
    """Write `frames`, with each column in which anything is known."""
    if Path(path).suffix.lower() != ".npz":
        raise UsageError(f"the name of a frames file ends in .npz, unlike {path}")
    arrays: dict[str, Any] = {
        "iq": frames.iq,
        "sample_rate": frames.sample_rate,
        "equalised": frames.equalised,
    }
    if frames.signal is not None:
        arrays["signal"] = frames.signal
    for name in TEXT_COLUMNS:
        column = _groups_across_sources(frames) if name == "group" else getattr(frames, name)
        if is_set(column).any():
            arrays[name] = np.where(is_set(column), column, "").astype(str)
    arrays |= {
        name: getattr(frames, name) for name in REAL_COLUMNS if np.isfinite(getattr(frames, name)).any()
    }
    arrays |= {name: getattr(frames, name) for name in COUNT_COLUMNS if (getattr(frames, name) >= 0).any()}
    if "frequency" in arrays and (frames.frequency == frames.frequency[0]).all():
        arrays["frequency"] = frames.frequency[0]
    with replacing(Path(path)) as file:
        np.savez(file, allow_pickle=False, **arrays)


def _groups_across_sources(frames: Frames) -> np.ndarray:
    """A group's name holds only within its source, and the file will be one source."""
    numbers = {source: number for number, source in enumerate(dict.fromkeys(frames.source))}
    if len(numbers) < 2:
        return frames.group
    pairs = zip(frames.source, frames.group, strict=True)
    return np.array(
        [None if group is None else f"{numbers[source]}/{group}" for source, group in pairs], object
    )
