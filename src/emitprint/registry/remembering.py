"""What identification leaves behind: sightings, the unknown bursts and each device's latest ones."""

from __future__ import annotations

import sqlite3

import numpy as np

from emitprint.openset import grouped
from emitprint.registry import frame_store, sightings, unknowns
from emitprint.registry.frame_store import Held, Role
from emitprint.registry.sightings import Judged

RECENT_BURSTS = 12


def remember(connection: sqlite3.Connection, judged: Judged) -> None:
    roster, frames, scores, verdicts = judged
    keys = np.array([*(device.key for device in roster.devices), 0])[scores.nearest]
    held = Held.of(frames, keys)
    sightings.log(connection, held, verdicts)
    unknowns.update(connection, held, (keys != 0) & ~scores.accepted, scores.accepted)

    newest_first = np.flatnonzero(scores.accepted)[::-1]
    if len(newest_first):
        # NumPy sorts the narrow types in linear time.
        labels = scores.nearest[newest_first].astype(np.min_scalar_type(len(roster.devices)))
        recent = held[newest_first[grouped.ranks(labels) < RECENT_BURSTS][::-1]]
        frame_store.add(connection, recent, Role.RECENT)
        frame_store.trim_recent(connection, set(recent.keys.tolist()), RECENT_BURSTS)
