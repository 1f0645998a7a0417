"""WiSig's compact pickles, converted once to a memory-mapped cache."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from emitprint.errors import InputError, UsageError
from emitprint.io.atomic import replacing
from emitprint.io.choices import Choices, first_stated, require_rate
from emitprint.io.content import foreign_content, read_head
from emitprint.io.datasets import plain_pickle
from emitprint.io.datasets.plain_pickle import PickledArray
from emitprint.io.datatypes import CF32
from emitprint.io.faults import reading, refuse_bomb
from emitprint.io.frame_sets import batch_rows, frames_of
from emitprint.io.frames import Frames
from emitprint.io.sources import FrameSet
from emitprint.progress import track

SAMPLE_RATE = 25e6
FREQUENCY = 2462e6
WIDTH = 256
MOST_CELLS = 1 << 20

_CACHE_VERSION = 1
_AXES = ("tx_list", "rx_list", "capture_date_list")


@dataclass(frozen=True, kw_only=True)
class WiSig(FrameSet):
    """Packets in cells of one transmitter, receiver and day. `group` numbers the cells."""

    transmitters: tuple[str, ...]
    receivers: tuple[str, ...]
    days: tuple[str, ...]
    counts: np.ndarray = field(repr=False, compare=False)  # packets, (transmitters, receivers, days)
    cache: Path

    def cell(self, transmitter: str, receiver: str, day: str, rows: Any = None) -> Frames:
        """A cell's packets, or those that `rows` (a slice, or positions within the cell) picks."""
        axes = ((transmitter, self.transmitters), (receiver, self.receivers), (day, self.days))
        for name, names in axes:
            if name not in names:
                raise UsageError(
                    f"{self.source} has no transmitter, receiver or day {name!r} where it is asked for"
                )
        place = tuple(names.index(name) for name, names in axes)
        first = self.counts.ravel()[: np.ravel_multi_index(place, self.counts.shape)].sum()
        return self.rows((first + np.arange(self.counts[place]))[slice(None) if rows is None else rows])

    def rows(self, index: np.ndarray) -> Frames:
        """The packets at `index`, counted through the cells in the order of `counts`."""
        with reading(self.cache):
            # Mapped anew each time, so that the pages which were read do not stay resident.
            iq = np.asarray(np.memmap(self.cache, "<c8", "r", shape=(self.count, WIDTH))[np.asarray(index)])
        cells = np.searchsorted(self.counts.cumsum(), index, side="right")
        places = np.unravel_index(cells, self.counts.shape)
        names = (self.transmitters, self.receivers, self.days)
        device, receiver, day = (
            np.array(axis, object)[place] for axis, place in zip(names, places, strict=True)
        )
        return frames_of(self, iq, 0, index=index, device=device, receiver=receiver, day=day, group=cells)

    def batches(self) -> Iterator[Frames]:
        size = batch_rows(WIDTH)
        return (
            self.rows(np.arange(first, min(first + size, self.count))) for first in range(0, self.count, size)
        )


@dataclass(frozen=True)
class _Index:
    stamp: tuple[int, ...]  # of the pickle that was converted
    axes: tuple[tuple[str, ...], tuple[str, ...], tuple[str, ...]]
    counts: list[int]
    equalised: bool


def cache_folder() -> Path:
    from platformdirs import user_cache_path

    return Path(os.environ.get("EMITPRINT_CACHE") or user_cache_path("emitprint", False, opinion=False))


def is_wisig(path: Path) -> bool:
    """Whether the key that only WiSig's pickles have is near either end of the file."""
    with path.open("rb") as file:
        head = file.read(1 << 16)
        file.seek(max(0, path.stat().st_size - (1 << 16)))
        return b"equalized_list" in head + file.read()


def open_wisig(path: Path, equalised: bool | None = None, choices: Choices | None = None) -> WiSig:
    """The equalised or the raw packets; by default the equalised ones, unless the file has none."""
    path, choices = Path(path), choices or Choices()
    with reading(path):
        index, cache = _cached(path, equalised)
    count = sum(index.counts)
    return WiSig(
        source=str(path),
        format="wisig" if index.equalised else "wisig-raw",
        sample_rate=require_rate(path, choices.sample_rate, SAMPLE_RATE),
        frequency=first_stated(choices.frequency, FREQUENCY),
        samples=count * WIDTH,
        count=count,
        signal="wifi",
        equalised=index.equalised,
        transmitters=index.axes[0],
        receivers=index.axes[1],
        days=index.axes[2],
        counts=np.reshape(index.counts, [len(axis) for axis in index.axes]),
        cache=cache,
    )


def _cached(path: Path, equalised: bool | None) -> tuple[_Index, Path]:
    status = path.stat()
    stamp = (_CACHE_VERSION, status.st_size, status.st_mtime_ns, status.st_ctime_ns)
    key = hashlib.sha256(os.fsencode(path.resolve())).hexdigest()[:16]
    cache = cache_folder() / f"wisig-{key}-{'raw' if equalised is False else 'equalised'}.cf32"
    index_path = cache.with_suffix(".json")
    with suppress(OSError, ValueError):
        index = msgspec.json.decode(index_path.read_bytes(), type=_Index)
        is_whole = cache.stat().st_size == sum(index.counts) * WIDTH * CF32.size
        if index.stamp == stamp and is_whole and equalised in (None, index.equalised):
            return index, cache
    index, cells = _index(path, stamp, equalised)
    try:
        _convert(path, cells, cache)
        with replacing(index_path) as file:
            file.write(msgspec.json.encode(index))
    except InputError as error:
        raise InputError(path, f"its cache {error}; set EMITPRINT_CACHE to another folder") from error
    return index, cache


def _index(path: Path, stamp: tuple[int, ...], equalised: bool | None) -> tuple[_Index, list[PickledArray]]:
    if content := foreign_content(read_head(path)):
        raise InputError(path, f"is {content}, not a WiSig pickle")
    tree = plain_pickle.load(path)
    for key in (*_AXES, "equalized_list", "data"):
        if not isinstance(tree, dict) or not isinstance(tree.get(key), list | tuple):
            raise InputError(path, f"is not a WiSig pickle: it has no list `{key}`")
    transmitters, receivers, days = (_names(path, key, tree[key]) for key in _AXES)
    if len(transmitters) * len(receivers) * len(days) > MOST_CELLS:
        raise InputError(path, f"has over {MOST_CELLS:,} cells")
    variants = tree["equalized_list"]
    equalised = 1 in variants if equalised is None else equalised
    if int(equalised) not in variants:
        raise InputError(path, f"holds no {'equalised' if equalised else 'raw'} packets")

    level = [tree["data"]]
    for key in _AXES:
        level = [entry for entries in level for entry in _entries(path, entries, key, len(tree[key]))]
    position = variants.index(int(equalised))
    cells = [
        _cell(path, _entries(path, entries, "equalized_list", len(variants))[position]) for entries in level
    ]
    counts = [cell.shape[0] for cell in cells]
    if not sum(counts):
        raise InputError(path, "holds no packets")
    refuse_bomb(path, sum(counts) * WIDTH * CF32.size)  # a pickle can name one array many times
    return _Index(stamp, (transmitters, receivers, days), counts, equalised), cells


def _names(path: Path, key: str, names: Sequence[object]) -> tuple[str, ...]:
    texts = tuple(name for name in names if isinstance(name, str) and name.isprintable() and len(name) < 256)
    if len(set(texts)) < len(names):
        raise InputError(path, f"`{key}` must hold short names that differ")
    return texts


def _entries(path: Path, entries: object, key: str, expected: int) -> Sequence[Any]:
    if isinstance(entries, list | tuple) and len(entries) in (0, expected):
        return entries or [[]] * expected  # a receiver with no file for a day
    raise InputError(path, f"`data` is not nested as [tx][rx][day][eq]: it disagrees with `{key}`")


def _cell(path: Path, cell: object) -> PickledArray:
    if cell == [] or (isinstance(cell, PickledArray) and cell.shape[:1] == (0,)):
        return PickledArray()
    if isinstance(cell, PickledArray) and cell.shape[1:] == (WIDTH, 2):
        return cell
    raise InputError(path, f"a cell of `data` is not an array of shape (n, {WIDTH}, 2)")


def _convert(path: Path, cells: list[PickledArray], cache: Path) -> None:
    with (
        path.open("rb") as source,
        replacing(cache) as target,
        track(f"Caching {path.name}", len(cells)) as advance,
        np.errstate(over="ignore", invalid="ignore"),
    ):
        for cell in cells:
            target.write(cell.read(source).astype("<f4").tobytes())
            advance(1)
