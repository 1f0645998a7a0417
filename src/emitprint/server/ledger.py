"""Storing many requests' verdicts in one transaction: waiting for the disk costs far more than judging."""

from __future__ import annotations

import threading
from collections import deque
from concurrent.futures import Future

from emitprint.registry import Registry
from emitprint.registry.sightings import Judged


class Ledger:
    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        self._waiting: deque[tuple[Judged, Future[None]]] = deque()
        self._writing = threading.Lock()

    def add(self, batch: Judged) -> Future[None]:
        entry: Future[None] = Future()
        self._waiting.append((batch, entry))
        return entry

    def settle(self, entry: Future[None]) -> None:
        """Return once `entry` is on disk. If nobody has written it yet, write it with all else that waits."""
        if not entry.done():
            with self._writing:
                if not entry.done():
                    self._write()
        entry.result()

    def _write(self) -> None:
        batches, entries = zip(*(self._waiting.popleft() for _ in range(len(self._waiting))), strict=True)
        try:
            self._registry.remember(batches)
        except Exception as error:
            for entry in entries:
                entry.set_exception(error)
        else:
            for entry in entries:
                entry.set_result(None)
