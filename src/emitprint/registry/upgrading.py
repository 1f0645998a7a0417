"""Registries of format 1, which had a row for each sighting and for each unknown burst."""

from __future__ import annotations

import sqlite3

import numpy as np

from emitprint.registry import frame_store, history, sightings, unknowns
from emitprint.registry.frame_store import Role


def fill_piles(connection: sqlite3.Connection) -> None:
    """Copy what format 1 remembered into an empty table of piles, and change nothing else."""
    names = ", ".join(f'"{name}"' for name in sightings.COLUMNS)
    if rows := connection.execute(f"SELECT digest, {names} FROM sightings ORDER BY id").fetchall():
        digests, *values = zip(*rows, strict=True)
        kinds = sightings.COLUMNS.items()
        columns: dict[str, np.ndarray] = {
            name: np.array(column, kind) for (name, kind), column in zip(kinds, values, strict=True)
        }
        sightings.append(connection, np.array(digests), columns, np.arange(len(rows)))
    unknowns.take_over(connection, history.present(connection).roster)


def drop_rows(connection: sqlite3.Connection) -> None:
    connection.execute("DROP TABLE sightings")
    frame_store.remove(connection, Role.UNKNOWN)
