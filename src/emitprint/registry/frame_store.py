"""Frames in the database. A frame is stored once, under the digest of its samples, and has one role."""

from __future__ import annotations

import json
import sqlite3
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from functools import cached_property
from typing import Any

import numpy as np
from xxhash import xxh3_128_digest

from emitprint.io.frames import COLUMNS, COUNT_COLUMNS, REAL_COLUMNS, Frames
from emitprint.registry.piles import SAMPLE, among, first_of_each
from emitprint.registry.roster import Roster
from emitprint.specs import spec_name

DETAILS = tuple(name for name in COLUMNS if name not in ("device", "reason"))
_DETAILS_SQL = ", ".join(f'"{name}"' for name in DETAILS)
_BATCH_SAMPLES = 1 << 21


class Role(StrEnum):
    ENROLLED = "enrolled"
    CALIBRATION = "calibration"  # an enrolled device, heard on a receiver whose offset is learned from it
    UNKNOWN = "unknown"  # where undo takes a frame that was waiting for discovery
    RECENT = "recent"  # a device's latest accepted bursts, which show its drift
    REMOVED = "removed"  # kept only for as long as undo can bring it back


FITTED = (Role.ENROLLED, Role.CALIBRATION)
_IS_FITTED = f"role IN ('{Role.ENROLLED}', '{Role.CALIBRATION}')"
_IS_BEYOND_UNDO = "NOT EXISTS (SELECT 1 FROM moves WHERE frame = id)"


@dataclass(frozen=True)
class Held:
    """Frames, with the digest and the device key (0 for none) of each."""

    frames: Frames
    digests: np.ndarray
    keys: np.ndarray

    @classmethod
    def of(cls, frames: Frames, keys: np.ndarray | int = 0) -> Held:
        digests = np.fromiter(map(xxh3_128_digest, _row_bytes(frames)), object, len(frames))
        return cls(frames, digests, np.full(len(frames), keys, np.int64))

    def __len__(self) -> int:
        return len(self.keys)

    def __getitem__(self, rows: np.ndarray) -> Held:
        if rows.dtype == bool and rows.all():
            return self
        return Held(self.frames[rows], self.digests[rows], self.keys[rows])

    def __add__(self, other: Held) -> Held:
        if not len(self) or not len(other):
            return self if len(self) else other
        digests, keys = np.concatenate([self.digests, other.digests]), np.concatenate([self.keys, other.keys])
        return Held(Frames.join([self.frames, other.frames]), digests, keys)

    @cached_property
    def short_digests(self) -> np.ndarray:
        return shortened(self.digests.tolist())

    def without(self, other: Held) -> Held:
        return self[~among(self.short_digests, other.short_digests)]

    def updated(self, other: Held) -> Held:
        """With the frames of `other`, each in the place of its twin if it has one, else at the end."""
        both = self + other
        if not len(self):
            return both
        rows = {digest: row for row, digest in enumerate(both.digests)}
        return both if len(rows) == len(both) else both[np.array(list(rows.values()))]

    def distinct(self) -> Held:
        return self[first_of_each(self.short_digests)]


def shortened(digests: Iterable[bytes]) -> np.ndarray:
    """The first half of each digest, as a number."""
    return np.frombuffer(b"".join(digests), ">i8")[::2].astype(np.int64)


def no_frames(roster: Roster) -> Held:
    return _assemble([], roster)


def read(connection: sqlite3.Connection, role: Role, roster: Roster) -> Held:
    """The frames of `role`, oldest first."""
    return _assemble(_selected(connection, role).fetchall(), roster)


def batches(connection: sqlite3.Connection, role: Role, roster: Roster) -> Iterator[Held]:
    """Like `read`, in bounded memory."""
    (widest,) = connection.execute("SELECT max(length) FROM frames WHERE role = ?", (role,)).fetchone()
    rows = _selected(connection, role)
    while batch := rows.fetchmany(_BATCH_SAMPLES // (widest or 1) + 1):
        yield _assemble(batch, roster)


def add(connection: sqlite3.Connection, held: Held, role: Role) -> None:
    """Store frames in `role`. One that is enrolled, or serves a calibration, stays as it is."""
    details = [getattr(held.frames, name).tolist() for name in DETAILS]
    connection.executemany(
        f"""INSERT INTO frames (role, digest, device, {_DETAILS_SQL})
        VALUES ('{role}', ?, ?{", ?" * len(DETAILS)}) ON CONFLICT (digest) DO UPDATE
        SET role = excluded.role, device = excluded.device, receiver = coalesce(excluded.receiver, receiver)
        WHERE NOT {_IS_FITTED}""",
        zip(held.digests, held.keys.tolist(), *details, strict=True),
    )
    connection.executemany(
        "INSERT OR IGNORE INTO samples SELECT id, ? FROM frames WHERE digest = ?",
        zip(_row_bytes(held.frames), held.digests, strict=True),
    )


def move(connection: sqlite3.Connection, held: Held, role: Role, version: int, unknown: np.ndarray) -> None:
    """Give frames a role and a device, storing those that are new and noting for undo where each was.

    `unknown` marks those that come from among the unknown bursts.
    """
    (newest,) = connection.execute("SELECT coalesce(max(id), 0) FROM frames").fetchone()
    connection.executemany(
        "INSERT OR IGNORE INTO moves SELECT ?, id, role, device, receiver FROM frames WHERE digest = ?",
        ((version, digest) for digest in held.digests),
    )
    connection.executemany(
        "UPDATE frames SET role = ?, device = ?, receiver = ? WHERE digest = ?",
        ((role, *row) for row in zip(held.keys.tolist(), held.frames.receiver, held.digests, strict=True)),
    )
    add(connection, held, role)
    connection.execute(
        "INSERT INTO moves SELECT ?, id, ?, 0, receiver FROM frames WHERE id > ?",
        (version, Role.REMOVED, newest),
    )
    connection.executemany(
        """UPDATE moves SET role = ?, device = 0
        WHERE version = ? AND frame = (SELECT id FROM frames WHERE digest = ?)""",
        ((Role.UNKNOWN, version, digest) for digest in held.digests[unknown]),
    )


def trim_recent(connection: sqlite3.Connection, keys: Iterable[int], most: int) -> None:
    older = "SELECT id FROM frames WHERE role = ? AND device = ? ORDER BY id DESC LIMIT -1 OFFSET ?"
    devices = [(Role.RECENT, key, most) for key in keys]
    connection.executemany(f"DELETE FROM frames WHERE id IN ({older}) AND {_IS_BEYOND_UNDO}", devices)
    connection.executemany(f"UPDATE frames SET role = '{Role.REMOVED}' WHERE id IN ({older})", devices)


def remove(connection: sqlite3.Connection, role: Role, except_of: Sequence[int] = ()) -> None:
    """Remove the frames of `role`, other than those of the devices with the keys `except_of`."""
    connection.execute(
        "UPDATE frames SET role = ? WHERE role = ? AND device NOT IN (SELECT value FROM json_each(?))",
        (Role.REMOVED, role, json.dumps(except_of)),
    )
    sweep(connection)


def sweep(connection: sqlite3.Connection) -> None:
    """Delete the removed frames that no undo refers to."""
    connection.execute(f"DELETE FROM frames WHERE role = ? AND {_IS_BEYOND_UNDO}", (Role.REMOVED,))


def count_by_device(connection: sqlite3.Connection, role: Role) -> dict[int, int]:
    return dict(
        connection.execute("SELECT device, count(*) FROM frames WHERE role = ? GROUP BY device", (role,))
    )


def fitted_on(connection: sqlite3.Connection, digests: np.ndarray) -> np.ndarray:
    """Which of these frames are enrolled, or serve a calibration."""
    query = f"SELECT digest FROM frames WHERE {_IS_FITTED}"
    (stored,) = connection.execute("SELECT coalesce(max(id), 0) FROM frames").fetchone()
    if stored < 3 * len(digests):  # reading one costs a third as much as looking one up
        fitted = {digest for (digest,) in connection.execute(query)}
        return np.fromiter(map(fitted.__contains__, digests.tolist()), bool, len(digests))
    query += " AND digest = ?"
    return np.array([bool(connection.execute(query, (digest,)).fetchone()) for digest in digests], bool)


def receivers(connection: sqlite3.Connection) -> set[str]:
    query = f"SELECT DISTINCT receiver FROM frames WHERE {_IS_FITTED} AND receiver NOT NULL"
    return {name for (name,) in connection.execute(query)}


def as_frames(rows: Sequence[np.ndarray], details: dict[str, np.ndarray], roster: Roster) -> Frames:
    columns: dict[str, Any] = {name: column for name, column in details.items() if name != "length"}
    return Frames.of_rows(
        rows,
        roster.working.sample_rate if roster.working else 0,
        signal=roster.signal and spec_name(roster.signal),
        equalised=roster.equalised,
        **columns,
    )


def _selected(connection: sqlite3.Connection, role: Role) -> sqlite3.Cursor:
    return connection.execute(
        f"""SELECT digest, device, iq, {_DETAILS_SQL} FROM frames JOIN samples ON frame = id
        WHERE id IN (SELECT id FROM frames WHERE role = ?) ORDER BY id""",
        (role,),
    )


def _row_bytes(frames: Frames) -> Iterator[memoryview]:
    whole = np.ascontiguousarray(frames.iq, SAMPLE).reshape(-1).view(np.uint8).data
    starts = np.arange(len(frames)) * frames.width * SAMPLE.itemsize
    stops = starts + frames.length * SAMPLE.itemsize
    return map(whole.__getitem__, map(slice, starts.tolist(), stops.tolist()))


def _assemble(rows: list[tuple[object, ...]], roster: Roster) -> Held:
    digests, keys, blobs, *details = zip(*rows, strict=True) if rows else [()] * (3 + len(DETAILS))
    columns = {
        name: np.array(values, None if name in COUNT_COLUMNS else float if name in REAL_COLUMNS else object)
        for name, values in zip(DETAILS, details, strict=True)
    }
    frames = as_frames([np.frombuffer(blob, SAMPLE) for blob in blobs], columns, roster)
    return Held(frames, np.fromiter(digests, object, len(rows)), np.array(keys, np.int64))
