"""What identification leaves behind: a log of sightings, the unknown bursts and each device's latest ones."""

from __future__ import annotations

import json
import sqlite3
import time
from collections import Counter
from dataclasses import dataclass
from itertools import compress
from typing import NamedTuple

import numpy as np

from emitprint.io.frames import Frames
from emitprint.judging.addresses import SPOOF
from emitprint.judging.judge import Judge
from emitprint.judging.verdicts import KNOWN, UNCONFIRMED, UNKNOWN, Verdicts
from emitprint.openset import grouped
from emitprint.openset.scores import Scores
from emitprint.registry import frame_store
from emitprint.registry.frame_store import Held, Role
from emitprint.registry.roster import Device, Roster

MOST_SIGHTINGS = 200_000
MOST_UNKNOWN_BYTES = 256 << 20
RECENT_BURSTS = 12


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


def remember(
    connection: sqlite3.Connection, roster: Roster, frames: Frames, scores: Scores, verdicts: Verdicts
) -> None:
    keys = np.array([*(device.key for device in roster.devices), 0])[scores.nearest]
    held = Held.of(frames, np.where(scores.accepted, keys, 0))
    rows = zip(
        _shortened(held),
        np.where(np.isnan(frames.timestamp), time.time(), frames.timestamp).tolist(),
        *(
            column.tolist()
            for column in (verdicts.verdict, keys, verdicts.score, verdicts.alert, frames.claimed)
        ),
        *(column.tolist() for column in (frames.receiver, frames.source, frames.index, frames.snr_db)),
        strict=True,
    )
    connection.executemany(
        """INSERT INTO sightings VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)
        ON CONFLICT (digest) DO UPDATE SET verdict = excluded.verdict, nearest = excluded.nearest,
        score = excluded.score, alert = excluded.alert""",
        compress(rows, (scores.nearest >= 0).tolist()),
    )
    connection.execute(
        "DELETE FROM sightings WHERE id <= (SELECT max(id) FROM sightings) - ?", (MOST_SIGHTINGS,)
    )

    if (unknown := verdicts.verdict == UNKNOWN).any():
        frame_store.add(connection, held[unknown], Role.UNKNOWN)
        frame_store.trim_unknown(connection, MOST_UNKNOWN_BYTES)
    recent = held[(grouped.ranks(held.keys[::-1])[::-1] < RECENT_BURSTS) & scores.accepted]
    frame_store.add(connection, recent, Role.RECENT)
    frame_store.trim_recent(connection, np.unique(recent.keys).tolist(), RECENT_BURSTS)
    frame_store.sweep(connection)


def read(
    connection: sqlite3.Connection, roster: Roster, limit: int, device: str | None, since: float, alerts: bool
) -> list[Sighting]:
    """The latest sightings, newest first."""
    names = _names_by_key(roster)
    conditions = ["seen >= ?", *(["alert NOT NULL"] if alerts else [])]
    if device is not None:
        wanted = roster.find(device)
        conditions.append(
            f"verdict != '{UNKNOWN}' AND nearest IN ({','.join(map(str, (wanted.key, *wanted.absorbed)))})"
        )
    rows = connection.execute(
        f"""SELECT id, seen, verdict, nearest, score, alert, claimed, receiver, source, "index", snr_db
        FROM sightings WHERE {" AND ".join(conditions)} ORDER BY id DESC LIMIT ?""",
        (since, limit),
    )
    return [
        Sighting(number, seen, verdict, None if verdict == UNKNOWN else names.get(key), names.get(key), *rest)
        for number, seen, verdict, key, *rest in rows
    ]


def activity(connection: sqlite3.Connection, roster: Roster, since: float, step: float) -> list[Activity]:
    names = _names_by_key(roster)
    rows = connection.execute(
        """SELECT cast((seen - ?1) / ?2 AS INTEGER), CASE verdict WHEN ?3 THEN NULL ELSE nearest END,
        count(*), count(CASE alert WHEN ?4 THEN 1 END) FROM sightings WHERE seen >= ?1 GROUP BY 1, 2""",
        (since, step, UNKNOWN, SPOOF),
    )
    bursts: Counter[tuple[int, str | None]] = Counter()
    spoofs: Counter[tuple[int, str | None]] = Counter()
    for number, key, heard, suspect in rows:
        bursts[number, names.get(key)] += heard
        spoofs[number, names.get(key)] += suspect
    return [Activity(since + cell[0] * step, cell[1], bursts[cell], spoofs[cell]) for cell in bursts]


def tally(connection: sqlite3.Connection) -> list[tuple[int, int, float]]:
    """For each device key, how often and when last it was accepted."""
    return connection.execute(
        "SELECT nearest, count(*), max(seen) FROM sightings WHERE verdict IN (?, ?) GROUP BY nearest",
        (KNOWN, UNCONFIRMED),
    ).fetchall()


def scores_near(connection: sqlite3.Connection, device: Device) -> tuple[np.ndarray, np.ndarray]:
    """The scores of the accepted and of the rejected sightings that were nearest to `device`."""
    query = "SELECT score, verdict = ? FROM sightings WHERE nearest = ?"
    score, rejected = np.reshape(connection.execute(query, (UNKNOWN, device.key)).fetchall(), (-1, 2)).T
    return score[rejected == 0], score[rejected == 1]


def erase(connection: sqlite3.Connection, roster: Roster, traces: Held) -> None:
    """Remove what was remembered of the bursts `traces`, and of every device that is not in `roster`."""
    gone = "NOT IN (SELECT value FROM json_each(?))"
    keys = json.dumps(list(roster.labels_by_key()))
    connection.execute(f"DELETE FROM sightings WHERE nearest {gone}", (keys,))
    connection.executemany("DELETE FROM sightings WHERE digest = ?", zip(_shortened(traces)))
    frame_store.add(connection, traces, Role.REMOVED)
    connection.execute(
        f"UPDATE frames SET role = ? WHERE role = ? AND device {gone}", (Role.REMOVED, Role.RECENT, keys)
    )


def _names_by_key(roster: Roster) -> dict[int, str]:
    return {key: roster.devices[label].name for key, label in roster.labels_by_key().items()}


def _shortened(held: Held) -> list[int]:
    """Half of each digest, which SQLite indexes faster than the whole."""
    return np.frombuffer(b"".join(held.digests), ">i8")[::2].tolist()
