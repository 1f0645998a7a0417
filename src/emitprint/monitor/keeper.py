"""The registry's side of a watch, so that no verdict ever waits for the disk or for another process."""

from __future__ import annotations

import threading
import time

from emitprint.errors import EmitprintError, InputError
from emitprint.judging.judge import Judge
from emitprint.registry import Registry
from emitprint.registry.roster import Roster
from emitprint.registry.sightings import Judged

MOST_UNSTORED_BYTES = 128 << 20
RETRY_SECONDS = 5.0  # a write that fails may first have done all of its work
_BYTES_A_BATCH = 8192  # its columns, whatever its frames hold


class Keeper:
    """Holds the present judge and the verdicts that are not stored yet. `sync` brings both up to date."""

    def __init__(self, registry: Registry) -> None:
        self.present: tuple[Roster, Judge] | None = None  # None while no device is enrolled
        self.fault: str | None = None  # why the registry cannot be used now
        self._abandoned = 0  # bursts for which there was no more room to wait
        self._registry = registry
        self._waiting: list[Judged] = []
        self._waiting_bytes = 0
        self._retry_at = 0.0
        self._changed = threading.Condition()
        self._refresh()

    def add(self, batch: Judged) -> None:
        """Waits only if storing has fallen far behind."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting_bytes < MOST_UNSTORED_BYTES or self.fault)
            if self._waiting_bytes >= MOST_UNSTORED_BYTES:
                self._abandoned += len(batch.frames)
                return
            self._waiting.append(batch)
            self._waiting_bytes += _size(batch)

    def sync(self) -> list[Judged]:
        """Returns what it stored. A fault such as a full disk is noted in `fault`, and outlasted."""
        stored = []
        try:
            self._refresh()
            if time.monotonic() < self._retry_at:
                return []
            stored, self.fault = self._store(), None
        except Exception as error:
            self._retry_at = time.monotonic() + RETRY_SECONDS
            with self._changed:
                self.fault = error.cause if isinstance(error, InputError) else repr(error)
                self._changed.notify_all()
        return stored

    def finish(self) -> list[Judged]:
        """Store what still waits, and return it. Raises InputError if any verdict goes unstored."""
        cause = "the registry could not be written for too long"
        try:
            stored = self._store()
        except InputError as error:
            stored, cause = [], error.cause
        if lost := self._abandoned + sum(len(batch.frames) for batch in self._waiting):
            raise InputError(self._registry.path, f"{cause}; {lost:,} of the verdicts given are not stored")
        return stored

    def _refresh(self) -> None:
        try:
            self.present = self._registry.judge()
        except EmitprintError:
            self.present = self._registry.judge() if self._registry.roster.devices else None

    def _store(self) -> list[Judged]:
        batches = self._waiting[:]
        if batches:
            self._registry.remember(batches)
        with self._changed:
            del self._waiting[: len(batches)]
            self._waiting_bytes -= sum(map(_size, batches))
            self._changed.notify_all()
        return batches


def _size(batch: Judged) -> int:
    return batch.frames.iq.nbytes + _BYTES_A_BATCH
