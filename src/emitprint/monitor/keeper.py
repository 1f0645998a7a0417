"""The registry's side of a watch, so that no verdict ever waits for the disk or for another process."""

from __future__ import annotations

import logging
import threading

from emitprint.errors import EmitprintError
from emitprint.judging.judge import Judge
from emitprint.registry import Registry
from emitprint.registry.roster import Roster
from emitprint.registry.sightings import Judged

log = logging.getLogger(__name__)

MOST_UNSTORED_BYTES = 128 << 20
_BYTES_A_BATCH = 8192  # its columns, whatever its frames hold


class Keeper:
    """Holds the present judge and the verdicts that are not stored yet. `sync` brings both up to date."""

    def __init__(self, registry: Registry) -> None:
        self.present: tuple[Roster, Judge] | None = None  # None while no device is enrolled
        self.unstored_bursts = 0  # given up on, because the registry could not be written
        self._registry = registry
        self._waiting: list[Judged] = []
        self._waiting_bytes = 0
        self._is_failing = False
        self._changed = threading.Condition()
        self.refresh()

    def add(self, batch: Judged) -> None:
        """Waits only if storing has fallen far behind."""
        with self._changed:
            self._changed.wait_for(lambda: self._waiting_bytes < MOST_UNSTORED_BYTES or self._is_failing)
            if self._waiting_bytes >= MOST_UNSTORED_BYTES:
                self.unstored_bursts += len(batch.frames)
                return
            self._waiting.append(batch)
            self._waiting_bytes += _size(batch)

    def refresh(self) -> None:
        try:
            self.present = self._registry.judge()
        except EmitprintError:
            self.present = self._registry.judge() if self._registry.roster.devices else None

    def store(self) -> list[Judged]:
        """Write what waits, and return it."""
        batches = self._waiting[:]
        if batches:
            self._registry.remember(batches)
        with self._changed:
            del self._waiting[: len(batches)]
            self._waiting_bytes -= sum(map(_size, batches))
            self._changed.notify_all()
        return batches

    def sync(self) -> list[Judged]:
        """Like `store` and `refresh`, but a fault such as a full disk is logged once and outlasted."""
        stored = []
        try:
            stored = self.store()
            self.refresh()
        except Exception as error:
            if not self._is_failing:
                log.warning("%s; verdicts go on, and are stored when that is possible again", error)
            with self._changed:
                self._is_failing = True
                self._changed.notify_all()
        else:
            self._is_failing = False
        return stored


def _size(batch: Judged) -> int:
    return batch.frames.iq.nbytes + _BYTES_A_BATCH
