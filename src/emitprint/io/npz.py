"""Arrays in an `.npz`, read some rows at a time and never unpickled."""

from __future__ import annotations

import math
import warnings
import zipfile
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy

from emitprint.errors import InputError

MOST_ITEM_BYTES = 1 << 14


@dataclass(frozen=True)
class StoredArray:
    member: str
    shape: tuple[int, ...]
    dtype: np.dtype
    fortran_order: bool
    offset: int  # of the values, within the member

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def row_bytes(self) -> int:
        return math.prod(self.shape[1:]) * self.dtype.itemsize

    def read(self, archive: zipfile.ZipFile) -> np.ndarray:
        with archive.open(self.member) as file:
            file.seek(self.offset)
            values = self._values(file.read(self.size * self.dtype.itemsize), self.size)
        return values.reshape(self.shape, order="F" if self.fortran_order else "C")

    def batches(self, archive: zipfile.ZipFile, rows: int) -> Iterator[np.ndarray]:
        firsts = range(0, self.shape[0], rows)
        if self.fortran_order:  # each row is spread over the whole member
            whole = self.read(archive)
            yield from (whole[first : first + rows] for first in firsts)
            return
        with archive.open(self.member) as file:
            file.seek(self.offset)
            for first in firsts:
                shape = (min(rows, self.shape[0] - first), *self.shape[1:])
                yield self._values(file.read(shape[0] * self.row_bytes), math.prod(shape)).reshape(shape)

    def _values(self, stored: bytes, count: int) -> np.ndarray:
        if len(stored) < count * self.dtype.itemsize:
            raise EOFError(f"{self.member} ends early")
        return np.frombuffer(stored, self.dtype)


def describe(path: Path, archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> StoredArray:
    name = entry.filename.removesuffix(".npy")
    with archive.open(entry) as file, warnings.catch_warnings(action="ignore"):
        try:
            if npy.read_magic(file) != (1, 0):  # later versions serve only records with very many fields
                raise ValueError("its header is of an unknown version")
            shape, fortran_order, dtype = npy.read_array_header_1_0(file)
        except (
            ValueError,
            TypeError,
            IndexError,
            SyntaxError,
            TokenError,
            RecursionError,
            MemoryError,
        ) as error:
            raise InputError(path, f"`{name}` is not a readable NumPy array ({str(error)[:100]})") from error
        array = StoredArray(entry.filename, shape, dtype, fortran_order, file.tell())
    if dtype.hasobject:
        raise InputError(
            path, f"`{name}` holds pickled objects, which are never loaded; save text as .astype(str)"
        )
    if not 0 < dtype.itemsize <= MOST_ITEM_BYTES or dtype.kind not in "biufcSU":
        raise InputError(path, f"`{name}` has type {dtype}, not numbers or short text")
    if min(shape, default=0) < 0 or array.offset + array.size * dtype.itemsize != entry.file_size:
        raise InputError(path, f"`{name}` declares the shape {shape}, but holds {entry.file_size:,} bytes")
    return array
