"""The log of verdicts."""

from __future__ import annotations

import sqlite3
import time
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from emitprint.io.frames import Frames, is_set
from emitprint.judging.addresses import SPOOF
from emitprint.judging.judge import Judge
from emitprint.judging.verdicts import UNKNOWN, Verdicts, plain_values
from emitprint.openset.scores import Scores
from emitprint.registry.frame_store import Held
from emitprint.registry.piles import Pile, Shelf, among, first_of_each
from emitprint.registry.roster import Roster

MOST_SIGHTINGS = 200_000

COLUMNS: dict[str, type] = {
    "id": np.int64,
    "seen": np.float64,
    "verdict": object,
    "nearest": np.int64,  # a device's key
    "score": np.float64,
    **dict.fromkeys(("alert", "claimed", "receiver", "source"), object),
    "index": np.int64,
    "snr_db": np.float64,
}
_JUDGEMENT = ("verdict", "nearest", "score", "alert")


@dataclass(frozen=True)
class Sighting:
    id: int
    seen: float  # Unix time: the burst's own where known, else when it was identified
    verdict: str  # as it was given then
    device: str | None  # under today's name
    nearest: str | None
    score: float | None
    alert: str | None
    claimed: str | None
    receiver: str | None
    source: str | None
    index: int
    snr_db: float | None


@dataclass(frozen=True)
class Activity:
    start: float  # Unix time
    device: str | None  # None for unknown bursts
    bursts: int
    spoofs: int


class Judged(NamedTuple):
    """A batch with all that is remembered of it."""

    roster: Roster
    frames: Frames
    scores: Scores
    verdicts: Verdicts

    @classmethod
    def of(
        cls, roster: Roster, judge: Judge, batch: Frames, fuse: str | None = None, explain: bool = False
    ) -> Judged:
        frames, scores = judge.scores(batch, fuse)
        return cls(roster, frames, scores, judge.verdicts(frames, scores, explain))

    def within(self, present: Roster) -> Judged:
        """Without the bursts nearest to a device that has gone since, or a purge would leave traces."""
        keys = present.labels_by_key()
        rows = np.array([*(device.key in keys for device in self.roster.devices), False])[self.scores.nearest]
        scores = Scores(*(column[rows] for column in self.scores))
        return Judged(self.roster, self.frames[rows], scores, self.verdicts[rows])


def log(connection: sqlite3.Connection, held: Held, verdicts: Verdicts) -> None:
    """`held.keys` are the nearest devices'. A burst that is in the log keeps its place, with this verdict."""
    shelf, frames, digests = _shelf(connection), held.frames, held.short_digests
    columns = {
        "seen": np.where(np.isnan(frames.timestamp), time.time(), frames.timestamp),
        "nearest": held.keys,
        **{name: getattr(verdicts, name) for name in ("verdict", "score", "alert")},
        **{name: getattr(frames, name) for name in ("claimed", "receiver", "source", "index", "snr_db")},
    }
    fresh = (held.keys != 0) & first_of_each(digests)
    if found := shelf.find(digests[fresh]):
        order = np.argsort(digests, kind="stable")
        for number, again in found.items():
            pile, rows = shelf.read(number), order[np.searchsorted(digests, again, sorter=order)]
            places, fresh[rows] = among(pile.digests, again), False
            if any((pile.columns[name][places] != columns[name][rows]).any() for name in _JUDGEMENT):
                revised = {name: pile.columns[name].copy() for name in _JUDGEMENT}
                for name, column in revised.items():
                    column[places] = columns[name][rows]
                shelf.replace(number, replace(pile, columns=pile.columns | revised))
    latest = next((pile.columns["id"][-1] for _, pile in shelf.newest_first()), 0)
    append(connection, digests, columns | {"id": latest + fresh.cumsum()}, np.flatnonzero(fresh))


def append(
    connection: sqlite3.Connection, digests: np.ndarray, columns: dict[str, np.ndarray], rows: np.ndarray
) -> None:
    def pile_of(part: np.ndarray) -> Pile:
        return Pile(digests[part], {name: column[part] for name, column in columns.items()})

    _shelf(connection).add(rows, np.ones_like(rows), pile_of)


def read(
    connection: sqlite3.Connection, roster: Roster, limit: int, device: str | None, since: float, alerts: bool
) -> list[Sighting]:
    """The latest sightings, newest first."""
    names, wanted = _names_by_key(roster), None if device is None else roster.find(device)

    def matching() -> Iterator[Sighting]:
        for _, pile in _shelf(connection).newest_first():
            rows = pile.columns["seen"] >= since
            if alerts:
                rows &= is_set(pile.columns["alert"])
            if wanted:
                rows &= pile.columns["verdict"] != UNKNOWN
                rows &= np.isin(pile.columns["nearest"], (wanted.key, *wanted.absorbed))
            values = (plain_values(pile.columns[name][rows][::-1]) for name in COLUMNS)
            for number, seen, verdict, key, *rest in zip(*values, strict=True):
                nearest = names.get(key)
                yield Sighting(number, seen, verdict, None if verdict == UNKNOWN else nearest, nearest, *rest)

    return list(islice(matching(), max(limit, 0)))


def activity(connection: sqlite3.Connection, roster: Roster, since: float, step: float) -> list[Activity]:
    names = _names_by_key(roster)
    seen, verdict, keys, alert = _columns(connection, "seen", "verdict", "nearest", "alert")
    rows = seen >= since
    numbers = ((seen[rows] - since) // step).astype(np.int64).tolist()
    devices = map(names.get, np.where(verdict[rows] == UNKNOWN, 0, keys[rows]).tolist())
    cells = list(zip(numbers, devices, strict=True))
    bursts, spoofs = Counter(cells), Counter(compress(cells, (alert[rows] == SPOOF).tolist()))
    return [
        Activity(since + cell[0] * step, cell[1], bursts[cell], spoofs[cell])
        for cell in sorted(bursts, key=lambda cell: (cell[0], cell[1] or ""))
    ]


def tally(connection: sqlite3.Connection) -> list[tuple[int, int, float]]:
    """For each device key, how often and when last it was accepted."""
    seen, verdict, nearest = _columns(connection, "seen", "verdict", "nearest")
    accepted = verdict != UNKNOWN
    keys, places, counts = np.unique(nearest[accepted], return_inverse=True, return_counts=True)
    last = np.full(len(keys), -np.inf)
    np.maximum.at(last, places, seen[accepted])
    return list(zip(keys.tolist(), counts.tolist(), last.tolist(), strict=True))


def scores(connection: sqlite3.Connection) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each sighting's score, the key of its nearest device, and whether it was accepted."""
    score, nearest, verdict = _columns(connection, "score", "nearest", "verdict")
    return score, nearest, verdict != UNKNOWN


def digests_near(connection: sqlite3.Connection, keys: np.ndarray) -> np.ndarray:
    piles = (pile for _, pile in _shelf(connection).newest_first())
    return np.concatenate(
        [keys[:0], *(pile.digests[np.isin(pile.columns["nearest"], keys)] for pile in piles)]
    )


def erase(
    connection: sqlite3.Connection, staying: Sequence[int], digests: np.ndarray, addresses: Collection[str]
) -> None:
    """Remove the sightings of these `digests` and `addresses`, and of all devices but the keys `staying`."""
    shelf = _shelf(connection)
    for number, pile in shelf.newest_first():
        gone = among(pile.digests, digests) | one_of(pile.columns["claimed"], addresses)
        shelf.replace(number, pile[~gone & np.isin(pile.columns["nearest"], staying)])


def one_of(texts: np.ndarray, wanted: Collection[str]) -> np.ndarray:
    return np.array([text in wanted for text in texts.tolist()], bool)


def _shelf(connection: sqlite3.Connection) -> Shelf:
    return Shelf(connection, "sightings", MOST_SIGHTINGS)


def _columns(connection: sqlite3.Connection, *names: str) -> list[np.ndarray]:
    piles = [pile.columns for _, pile in _shelf(connection).newest_first()]
    return [np.concatenate([np.empty(0, COLUMNS[name]), *(pile[name] for pile in piles)]) for name in names]


def _names_by_key(roster: Roster) -> dict[int, str]:
    return {key: roster.devices[label].name for key, label in roster.labels_by_key().items()}
