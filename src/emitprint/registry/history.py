"""The registry's versions: reading the present one, adding one, and undoing one."""

from __future__ import annotations

import hashlib
import sqlite3
import time
from dataclasses import dataclass

import msgspec

from emitprint.registry import frame_store, unknowns
from emitprint.registry.frame_store import FITTED, Role
from emitprint.registry.roster import Roster

UNDO_DEPTH = 200
# Older versions keep their frames and model, so undo fits them again.
_FITS_KEPT = 4


@dataclass(frozen=True)
class Version:
    id: int
    roster: Roster
    model: bytes | None = None  # digests of blobs
    fit: bytes | None = None
    fit_version: int | None = None


@dataclass(frozen=True)
class Change:
    time: float  # Unix time
    summary: str


EMPTY = Version(0, Roster())
PRESENT_ID = "SELECT coalesce(max(id), 0) FROM versions"


def present_id(connection: sqlite3.Connection) -> int:
    return connection.execute(PRESENT_ID).fetchone()[0]


def present(connection: sqlite3.Connection) -> Version:
    row = connection.execute(
        "SELECT id, roster, model, fit, fit_version FROM versions ORDER BY id DESC"
    ).fetchone()
    return Version(row[0], msgspec.json.decode(row[1], type=Roster), *row[2:]) if row else EMPTY


def changes(connection: sqlite3.Connection) -> list[Change]:
    return [Change(*row) for row in connection.execute("SELECT time, summary FROM versions ORDER BY id")]


def former_names(connection: sqlite3.Connection) -> set[str]:
    """The names of devices that undo could bring back."""
    present_keys = present(connection).roster.labels_by_key()
    rosters = (
        msgspec.json.decode(text, type=Roster)
        for (text,) in connection.execute("SELECT roster FROM versions")
    )
    return {device.name for roster in rosters for device in roster.devices if device.key not in present_keys}


def append(connection: sqlite3.Connection, summary: str, version: Version) -> int:
    roster = msgspec.json.encode(version.roster).decode()
    (number,) = connection.execute(
        "INSERT INTO versions VALUES (NULL, ?, ?, ?, ?, ?, ?) RETURNING id",
        (time.time(), summary, roster, version.model, version.fit, version.fit_version),
    ).fetchone()
    return number


def undo(connection: sqlite3.Connection) -> Change | None:
    """Return to the version before the present one, if there is one."""
    latest = connection.execute("SELECT id, time, summary FROM versions ORDER BY id DESC LIMIT 2").fetchall()
    if len(latest) < 2:
        return None
    number, when, summary = latest[0]
    moved = connection.execute(
        """UPDATE frames SET role = moves.role, device = moves.device, receiver = moves.receiver
        FROM moves WHERE moves.version = ? AND moves.frame = frames.id RETURNING digest, frames.role""",
        (number,),
    ).fetchall()
    unknowns.discard(connection, frame_store.shortened(digest for digest, role in moved if role in FITTED))
    unknowns.take_over(connection, present(connection).roster)
    connection.execute("DELETE FROM versions WHERE id = ?", (number,))
    frame_store.remove(connection, Role.UNKNOWN)
    prune(connection)
    return Change(when, summary)


def prune(connection: sqlite3.Connection, depth: int = UNDO_DEPTH) -> None:
    """Drop what is not needed to undo the last `depth` changes."""
    older = "SELECT id FROM versions ORDER BY id DESC LIMIT -1 OFFSET ?"
    connection.execute(f"DELETE FROM versions WHERE id IN ({older})", (depth + 1,))
    connection.execute("DELETE FROM moves WHERE version = (SELECT min(id) FROM versions)")
    connection.execute(
        f"UPDATE versions SET fit = NULL WHERE fit NOT NULL AND id IN ({older})", (_FITS_KEPT,)
    )
    connection.execute(
        "DELETE FROM blobs WHERE NOT EXISTS (SELECT 1 FROM versions WHERE digest IN (model, fit))"
    )
    frame_store.sweep(connection)


def store_fit(connection: sqlite3.Connection, number: int, fit: bytes, fit_version: int) -> None:
    digest = store_blob(connection, fit)
    connection.execute(
        "UPDATE versions SET fit = ?, fit_version = ? WHERE id = ?", (digest, fit_version, number)
    )


def store_blob(connection: sqlite3.Connection, content: bytes) -> bytes:
    digest = hashlib.sha256(content).digest()
    connection.execute("INSERT INTO blobs VALUES (?, ?) ON CONFLICT DO NOTHING", (digest, content))
    return digest


def read_blob(connection: sqlite3.Connection, digest: bytes | None) -> bytes | None:
    row = connection.execute("SELECT content FROM blobs WHERE digest = ?", (digest,)).fetchone()
    return row[0] if row else None
