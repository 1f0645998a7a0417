"""A recording on disk: runs of samples at known places in a file, read a block at a time."""

from __future__ import annotations

import gzip
import lzma
import zipfile
from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np

from emitprint.errors import InputError, UsageError
from emitprint.io.datatypes import Datatype
from emitprint.io.faults import reading
from emitprint.io.sources import BLOCK_SAMPLES, Block, Recording
from emitprint.threads import one_ahead

MOST_CHANNELS = 64


@dataclass(frozen=True)
class Store:
    """Where bytes lie: in a plain file, a compressed one, or a member of a zip."""

    path: Path
    packing: str | None = None  # gzip, xz or zip
    member: str = ""

    @contextmanager
    def open(self) -> Iterator[Any]:
        if self.packing == "zip":
            with open_zip(self.path) as archive, archive.open(self.member) as member:
                yield member
        else:
            opener: Any = {"gzip": gzip.open, "xz": lzma.open, None: open}[self.packing]
            with opener(self.path, "rb") as file:
                yield file


@contextmanager
def open_zip(path: Path) -> Iterator[zipfile.ZipFile]:
    try:
        with zipfile.ZipFile(path) as archive:
            for entry in archive.infolist():
                if entry.flag_bits & 1:
                    raise InputError(path, "is encrypted")
                # zipfile decompresses the other methods without a bound on memory.
                if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                    raise InputError(path, "is compressed by a method other than deflate")
            yield archive
    except (NotImplementedError, UnicodeDecodeError) as error:
        raise zipfile.BadZipFile(error) from error


@dataclass(frozen=True)
class Extent:
    """Samples that lie one after another in the store."""

    offset: int  # bytes
    start: int
    count: int
    segment: int = 0
    frequency: float | None = None
    timestamp: float | None = None  # of the extent's first sample

    @property
    def stop(self) -> int:
        return self.start + self.count


@dataclass(frozen=True, kw_only=True)
class StoredRecording(Recording):
    store: Store
    datatype: Datatype
    extents: tuple[Extent, ...] = field(repr=False)  # in order, with no gap in their sample numbers
    channels: int = 1
    channel: int = 0

    def __post_init__(self) -> None:
        if not self.samples:
            raise InputError(self.source, "holds no samples")
        if self.channel >= self.channels:
            raise InputError(self.source, f"has no channel {self.channel + 1}, only {self.channels}")

    def blocks(self, size: int = BLOCK_SAMPLES, start: int = 0, stop: int | None = None) -> Iterator[Block]:
        if size < 1 or start < 0:
            raise UsageError("a block needs a size of 1 or more and a start of 0 or more")
        stop = self.extents[-1].stop if stop is None else stop
        with reading(self.source), self.store.open() as file:
            for _, group in groupby(self.extents, lambda extent: extent.segment):
                extents = list(group)
                end = min(stop, extents[-1].stop)
                firsts = range(max(start, extents[0].start), end, size)
                yield from one_ahead(partial(self._read, file, extents, size, end), firsts)

    def _read(self, file: BinaryIO, extents: Sequence[Extent], size: int, end: int, start: int) -> Block:
        stride, stop = self.channels * self.datatype.size, min(start + size, end)
        following = bisect_right(extents, start, key=lambda extent: extent.stop)
        pieces, position = [], start
        while position < stop:
            extent = extents[following]
            count = min(stop, extent.stop) - position
            file.seek(extent.offset + (position - extent.start) * stride)
            pieces.append(file.read(count * stride))
            if len(pieces[-1]) < count * stride:
                raise InputError(self.source, f"is cut short near sample {position:,}")
            position += count
            following += 1
        stored = np.frombuffer(b"".join(pieces), np.uint8).reshape(-1, self.channels, self.datatype.size)
        origin = extents[0]
        elapsed = (start - origin.start) / self.sample_rate
        return Block(
            self.datatype.decode(np.ascontiguousarray(stored[:, self.channel])),
            start,
            origin.segment,
            origin.frequency,
            None if origin.timestamp is None else origin.timestamp + elapsed,
            within_scale=self.datatype.kind != "f",
        )


def check_channels(source: str, channels: int) -> None:
    if not 1 <= channels <= MOST_CHANNELS:
        raise InputError(source, f"declares {channels} channels; 1 to {MOST_CHANNELS} can be read")
