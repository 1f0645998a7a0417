"""Bounded logs of bursts, stored a pile at a time: a row for each burst would cost more than judging it."""

from __future__ import annotations

import sqlite3
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, takewhile
from typing import Any, Literal

import msgspec
import numpy as np

SAMPLE = np.dtype("<c8")
_DIGEST = np.dtype("<i8")
_PILES_A_SHELF = 128  # a full shelf gives up a whole pile at once
_MOST_SMALL_PILES = 16
_SIEVE = 1 << 18


@dataclass(frozen=True)
class Pile:
    """Bursts as columns of numbers or text. If it has samples, the column `length` divides them."""

    digests: np.ndarray  # 64 bits of each burst's samples
    columns: dict[str, np.ndarray]
    samples: np.ndarray = field(default_factory=lambda: np.empty(0, SAMPLE))

    @classmethod
    def join(cls, piles: Sequence[Pile]) -> Pile:
        return cls(
            np.concatenate([pile.digests for pile in piles]),
            {name: np.concatenate([pile.columns[name] for pile in piles]) for name in piles[0].columns},
            np.concatenate([pile.samples for pile in piles]),
        )

    def __len__(self) -> int:
        return len(self.digests)

    def __getitem__(self, kept: np.ndarray) -> Pile:
        samples = self.samples[kept.repeat(self.columns["length"])] if len(self.samples) else self.samples
        return Pile(
            self.digests[kept], {name: column[kept] for name, column in self.columns.items()}, samples
        )

    @property
    def size(self) -> int:
        """What a shelf's limit counts: bytes of samples, or bursts where there are no samples."""
        return self.samples.nbytes or len(self)


@dataclass(frozen=True)
class Shelf:
    """The piles of one log, oldest first. No digest is on a shelf twice."""

    connection: sqlite3.Connection
    name: str
    limit: int  # of the sum of its piles' sizes

    def count(self) -> int:
        return sum(size for _, size in self._listed("length(digests)")) // _DIGEST.itemsize

    def newest_first(self) -> Iterator[tuple[int, Pile]]:
        """Each pile with its number."""
        return ((number, self.read(number)) for number, _ in self._listed("size")[::-1])

    def read(self, number: int) -> Pile:
        query = "SELECT digests, columns, samples FROM piles WHERE id = ?"
        digests, columns, samples = self.connection.execute(query, (number,)).fetchone()
        try:
            stored, rows = (
                msgspec.msgpack.decode(columns, type=dict[str, _Column]),
                len(digests) // _DIGEST.itemsize,
            )
            decoded = {name: _decoded(column, rows) for name, column in stored.items()}
            return Pile(np.frombuffer(digests, _DIGEST), decoded, np.frombuffer(samples, SAMPLE))
        except (ValueError, IndexError) as error:
            raise msgspec.DecodeError(error) from error

    def find(self, digests: np.ndarray) -> dict[int, np.ndarray]:
        """Which of `digests` each pile holds, for the piles that hold any."""
        listed = self._listed("digests")
        if not listed or not len(digests):
            return {}
        numbers, blobs = zip(*listed, strict=True)
        held = np.frombuffer(b"".join(blobs), _DIGEST)
        found = np.flatnonzero(among(held, digests))
        if not len(found):
            return {}
        groups = np.split(found, np.searchsorted(found, np.cumsum(list(map(len, blobs))) // _DIGEST.itemsize))
        return {number: held[rows] for number, rows in zip(numbers, groups, strict=False) if len(rows)}

    def add(self, rows: np.ndarray, sizes: np.ndarray, pile_of: Callable[[np.ndarray], Pile]) -> None:
        """Store the piles of some `rows`, of these `sizes`. Rows that would go at once are never piled."""
        behind = np.cumsum(sizes[::-1])[::-1]
        fitting = behind <= self.limit
        if not fitting.any():
            return
        rows, behind = rows[fitting], behind[fitting]
        ends = np.flatnonzero(np.diff((behind - 1) // self._pile_size)) + 1
        for part in np.split(rows, ends) if len(ends) else [rows]:
            self._write(None, pile_of(part))
        self._tidy()

    def replace(self, number: int, pile: Pile) -> None:
        if len(pile):
            self._write(number, pile)
        else:
            self._delete([number])

    def discard(self, found: dict[int, np.ndarray]) -> None:
        """Remove the bursts that `find` has found."""
        for number, digests in found.items():
            pile = self.read(number)
            self.replace(number, pile[~among(pile.digests, digests)])

    @property
    def _pile_size(self) -> int:
        return max(self.limit // _PILES_A_SHELF, 1)

    def _tidy(self) -> None:
        """Drop the oldest piles beyond the limit, and join the small ones at the end once they add up."""
        listed = self._listed("size")
        numbers, sizes = [number for number, _ in listed], [size for _, size in listed]
        oldest = sum(total > self.limit for total in accumulate(reversed(sizes)))
        self._delete(numbers[:oldest])
        small = list(takewhile(lambda size: 2 * size < self._pile_size, reversed(sizes[oldest:])))
        if len(small) >= _MOST_SMALL_PILES or 2 * sum(small) >= self._pile_size:
            joined = Pile.join([self.read(number) for number in numbers[-len(small) :]])
            self._delete(numbers[-len(small) :])
            self._write(None, joined)

    def _listed(self, column: str) -> list[tuple[int, Any]]:
        query = f"SELECT id, {column} FROM piles WHERE shelf = ? ORDER BY id"
        return self.connection.execute(query, (self.name,)).fetchall()

    def _write(self, number: int | None, pile: Pile) -> None:
        digests, samples = pile.digests.astype(_DIGEST), np.ascontiguousarray(pile.samples, SAMPLE)
        columns = msgspec.msgpack.encode({name: _encoded(column) for name, column in pile.columns.items()})
        self.connection.execute(
            "REPLACE INTO piles VALUES (?, ?, ?, ?, ?, ?)",
            (number, self.name, pile.size, digests.data, columns, samples.data),
        )

    def _delete(self, numbers: list[int]) -> None:
        self.connection.executemany("DELETE FROM piles WHERE id = ?", zip(numbers))


def among(digests: np.ndarray, others: np.ndarray) -> np.ndarray:
    """`np.isin` for random numbers, whose low bits rule most of them out without a sort."""
    if len(others) < 8 or len(digests) < 8:
        return (others[:, None] == digests).any(axis=0)
    sieve = np.zeros(_SIEVE, bool)
    sieve[others & _SIEVE - 1] = True
    found = sieve[digests & _SIEVE - 1]
    if found.any():
        doubtful, ordered = digests[found], np.sort(others)
        found[found] = ordered[np.searchsorted(ordered[:-1], doubtful)] == doubtful
    return found


def first_of_each(digests: np.ndarray) -> np.ndarray:
    """Which digests have not come before."""
    ordered = np.sort(digests)
    first = np.ones(len(digests), bool)
    if (ordered[1:] == ordered[:-1]).any():
        first[:] = False
        first[np.unique(digests, return_index=True)[1]] = True
    return first


class _Column(msgspec.Struct, array_like=True):
    kind: Literal["<i8", "<f8", "<u4"]
    values: bytes
    words: list[str | None] | None = None  # of text; the values are places in it, or empty for one word


def _encoded(column: np.ndarray) -> _Column:
    if column.dtype != object:
        kind: Literal["<i8", "<f8"] = "<f8" if column.dtype.kind == "f" else "<i8"
        return _Column(kind, column.astype(kind, copy=False).tobytes())
    texts = column.tolist()
    if texts[0] is texts[-1] and texts.count(texts[0]) == len(texts):
        places, values = {texts[0]: 0}, b""
    else:
        places = {text: place for place, text in enumerate(dict.fromkeys(texts))}
        values = np.fromiter(map(places.__getitem__, texts), "<u4", len(texts)).tobytes()
    return _Column("<u4", values, [None if text is None else str(text) for text in places])


def _decoded(column: _Column, rows: int) -> np.ndarray:
    if column.words is not None and not column.values:
        return np.array(column.words, object).reshape(1).repeat(rows)
    values = np.frombuffer(column.values, column.kind).reshape(rows)
    return values if column.words is None else np.array(column.words, object)[values]
