"""The unknown bursts that wait for discovery. None of them is enrolled or serves a calibration."""

from __future__ import annotations

import sqlite3
from functools import partial

import numpy as np

from emitprint.io.frames import Frames
from emitprint.registry import frame_store
from emitprint.registry.frame_store import DETAILS, Held, Role
from emitprint.registry.piles import SAMPLE, Pile, Shelf, among, first_of_each
from emitprint.registry.roster import Roster

MOST_BYTES = 256 << 20
MOST_BYTES_PADDED = 1 << 30  # in memory, where every row is as long as the longest


def count(connection: sqlite3.Connection) -> int:
    return _shelf(connection).count()


def read(connection: sqlite3.Connection, roster: Roster) -> Held:
    """The newest that fit in memory, oldest first."""
    piles = [pile for _, pile in _shelf(connection).newest_first()][::-1]
    if not piles:
        return frame_store.no_frames(roster)
    rows = [row for pile in piles for row in np.split(pile.samples, pile.columns["length"].cumsum()[:-1])]
    columns = {name: np.concatenate([pile.columns[name] for pile in piles]) for name in DETAILS}
    padded = np.maximum.accumulate(columns["length"][::-1]) * np.arange(1, len(rows) + 1) * SAMPLE.itemsize
    oldest = int(np.sum(padded > MOST_BYTES_PADDED))
    columns = {name: column[oldest:] for name, column in columns.items()}
    return Held.of(frame_store.as_frames(rows[oldest:], columns, roster))


def update(connection: sqlite3.Connection, held: Held, unknown: np.ndarray, accepted: np.ndarray) -> None:
    """Keep the rows of `held` that are `unknown`, and keep no longer those that are now `accepted`."""
    shelf, digests = _shelf(connection), held.short_digests
    fresh = unknown & first_of_each(digests)
    if found := shelf.find(digests):
        kept = among(digests, np.concatenate(list(found.values())))
        shelf.discard(shelf.find(digests[kept & accepted]))
        fresh &= ~kept
    rows = np.flatnonzero(fresh)
    rows = rows[~frame_store.fitted_on(connection, held.digests[rows])]
    shelf.add(rows, held.frames.length[rows] * SAMPLE.itemsize, partial(_pile, held.frames, digests))


def discard(connection: sqlite3.Connection, digests: np.ndarray) -> np.ndarray:
    """Keep these bursts no longer, and say which of them were kept."""
    shelf = _shelf(connection)
    found = shelf.find(digests)
    shelf.discard(found)
    return among(digests, np.concatenate([digests[:0], *found.values()]))


def take_over(connection: sqlite3.Connection, roster: Roster) -> None:
    """Keep the frames that have the role `UNKNOWN`, which the caller then removes."""
    for held in frame_store.batches(connection, Role.UNKNOWN, roster):
        update(connection, held, np.ones(len(held), bool), np.zeros(len(held), bool))


def _shelf(connection: sqlite3.Connection) -> Shelf:
    return Shelf(connection, "unknown", MOST_BYTES)


def _pile(frames: Frames, digests: np.ndarray, rows: np.ndarray) -> Pile:
    iq, lengths = frames.iq[rows], frames.length[rows]
    samples = iq.ravel() if lengths.min() == frames.width else iq[np.arange(frames.width) < lengths[:, None]]
    return Pile(digests[rows], {name: getattr(frames, name)[rows] for name in DETAILS}, samples)
