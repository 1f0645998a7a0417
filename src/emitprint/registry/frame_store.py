"""Frames in the database. A frame is stored once, under the digest of its samples, and has one role."""

from __future__ import annotations

import sqlite3
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from xxhash import xxh3_128_digest

from emitprint.io.frames import COLUMNS, COUNT_COLUMNS, REAL_COLUMNS, Frames
from emitprint.registry.roster import Roster
from emitprint.specs import spec_name

_SAMPLE = np.dtype("<c8")
_DETAILS = tuple(name for name in COLUMNS if name not in ("device", "reason"))
_DETAILS_SQL = ", ".join(f'"{name}"' for name in _DETAILS)


class Role(StrEnum):
    ENROLLED = "enrolled"
    CALIBRATION = "calibration"  # an enrolled device, heard on a receiver whose offset is learned from it
    UNKNOWN = "unknown"  # waiting for discovery
    RECENT = "recent"  # a device's latest accepted bursts, which show its drift
    REMOVED = "removed"  # kept only for as long as undo can bring it back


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

    def among(self, other: Held) -> np.ndarray:
        theirs = set(other.digests)
        return np.array([digest in theirs for digest in self.digests], bool)

    def distinct(self) -> Held:
        firsts = {digest: row for row, digest in reversed(list(enumerate(self.digests)))}
        return self[np.isin(np.arange(len(self)), list(firsts.values()))]


def no_frames(roster: Roster) -> Held:
    return _assemble([], roster)


def read(connection: sqlite3.Connection, role: Role, roster: Roster, most_bytes: int | None = None) -> Held:
    """The frames of `role`, oldest first; with `most_bytes`, the newest that fit in so much once padded."""
    newest = -1
    if most_bytes:
        lengths = connection.execute("SELECT length FROM frames WHERE role = ? ORDER BY id DESC", (role,))
        widths = np.maximum.accumulate([length for (length,) in lengths])
        newest = int(np.sum(widths * np.arange(1, len(widths) + 1) * _SAMPLE.itemsize <= most_bytes))
    rows = connection.execute(
        f"""SELECT digest, device, iq, {_DETAILS_SQL} FROM frames JOIN samples ON frame = id
        WHERE id IN (SELECT id FROM frames WHERE role = ? ORDER BY id DESC LIMIT ?) ORDER BY id""",
        (role, newest),
    ).fetchall()
    return _assemble(rows, roster)


def add(connection: sqlite3.Connection, held: Held, role: Role) -> None:
    """Store frames in `role`. One that is enrolled, or serves a calibration, stays as it is."""
    details = [getattr(held.frames, name).tolist() for name in _DETAILS]
    connection.executemany(
        f"""INSERT INTO frames (role, digest, device, {_DETAILS_SQL})
        VALUES ('{role}', ?, ?{", ?" * len(_DETAILS)}) ON CONFLICT (digest) DO UPDATE
        SET role = excluded.role, device = excluded.device, receiver = coalesce(excluded.receiver, receiver)
        WHERE role NOT IN ('{Role.ENROLLED}', '{Role.CALIBRATION}')""",
        zip(held.digests, held.keys.tolist(), *details, strict=True),
    )
    connection.executemany(
        "INSERT OR IGNORE INTO samples SELECT id, ? FROM frames WHERE digest = ?",
        zip(_row_bytes(held.frames), held.digests, strict=True),
    )


def move(connection: sqlite3.Connection, held: Held, role: Role, version: int) -> None:
    """Give frames a role and a device, storing those that are new and noting for undo where each was."""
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


def trim_unknown(connection: sqlite3.Connection, most_bytes: int) -> None:
    (total,) = connection.execute(
        "SELECT total(length) FROM frames WHERE role = ?", (Role.UNKNOWN,)
    ).fetchone()
    if total * _SAMPLE.itemsize > most_bytes:
        # Trimming a tenth beyond the limit spares a full buffer this sort on every burst.
        connection.execute(
            """UPDATE frames SET role = ? WHERE id IN (SELECT id FROM
            (SELECT id, sum(length) OVER (ORDER BY id DESC) AS held FROM frames WHERE role = ?)
            WHERE held > ?)""",
            (Role.REMOVED, Role.UNKNOWN, 0.9 * most_bytes / _SAMPLE.itemsize),
        )


def trim_recent(connection: sqlite3.Connection, keys: Sequence[int], most: int) -> None:
    connection.executemany(
        """UPDATE frames SET role = ? WHERE id IN
        (SELECT id FROM frames WHERE role = ? AND device = ? ORDER BY id DESC LIMIT -1 OFFSET ?)""",
        ((Role.REMOVED, Role.RECENT, key, most) for key in keys),
    )


def sweep(connection: sqlite3.Connection) -> None:
    """Delete the removed frames that no undo refers to."""
    connection.execute(
        "DELETE FROM frames WHERE role = ? AND NOT EXISTS (SELECT 1 FROM moves WHERE frame = id)",
        (Role.REMOVED,),
    )


def count_by_device(connection: sqlite3.Connection, role: Role) -> dict[int, int]:
    return dict(
        connection.execute("SELECT device, count(*) FROM frames WHERE role = ? GROUP BY device", (role,))
    )


def fitted_on(connection: sqlite3.Connection, held: Held) -> bool:
    """Whether any of these frames is enrolled, or serves a calibration."""
    query = f"SELECT 1 FROM frames WHERE digest = ? AND role IN ('{Role.ENROLLED}', '{Role.CALIBRATION}')"
    return any(connection.execute(query, (digest,)).fetchone() for digest in held.digests)


def receivers(connection: sqlite3.Connection) -> set[str]:
    query = "SELECT DISTINCT receiver FROM frames WHERE role IN (?, ?) AND receiver NOT NULL"
    return {name for (name,) in connection.execute(query, (Role.ENROLLED, Role.CALIBRATION))}


def _row_bytes(frames: Frames) -> Iterator[memoryview]:
    whole = np.ascontiguousarray(frames.iq, _SAMPLE).reshape(-1).view(np.uint8).data
    starts = np.arange(len(frames)) * frames.width * _SAMPLE.itemsize
    stops = starts + frames.length * _SAMPLE.itemsize
    return (whole[start:stop] for start, stop in zip(starts.tolist(), stops.tolist(), strict=True))


def _assemble(rows: list[tuple[object, ...]], roster: Roster) -> Held:
    digests, keys, blobs, *details = zip(*rows, strict=True) if rows else [()] * (3 + len(_DETAILS))
    columns = {
        name: np.array(values, None if name in COUNT_COLUMNS else float if name in REAL_COLUMNS else object)
        for name, values in zip(_DETAILS, details, strict=True)
        if name != "length"
    }
    frames = Frames.of_rows(
        [np.frombuffer(blob, _SAMPLE) for blob in blobs],
        roster.working.sample_rate if roster.working else 0,
        signal=roster.signal and spec_name(roster.signal),
        equalised=roster.equalised,
        **columns,
    )
    return Held(frames, np.fromiter(digests, object, len(rows)), np.array(keys, np.int64))
