"""What the routes share: the registry, its monitor, and the turns that heavy work takes."""

from __future__ import annotations

import time
from collections.abc import Callable
from typing import Annotated, TypeVar

from anyio import CapacityLimiter, to_thread
from fastapi import Depends, Request

from emitprint.monitor import Monitor, Watch
from emitprint.registry.mapping import FingerprintMap
from emitprint.server.feed import Feed
from emitprint.server.guard import Access
from emitprint.server.ledger import Ledger
from emitprint.server.meters import Meters

ResultT = TypeVar("ResultT")

# More threads only fight over the interpreter, but one long upload must not hold up the short ones.
_AT_ONCE = {"identify": 3, "change": 1, "map": 1}
_MAP_SECONDS = 60


class Station:
    def __init__(self, monitor: Monitor, access: Access, watch: Watch | None = None) -> None:
        self.monitor, self.registry, self.access, self.watch = monitor, monitor.registry, access, watch
        self.feed, self.meters = Feed(), Meters(monitor.registry, watch)
        self.ledger = Ledger(monitor.registry)
        self.started = time.time()
        self._limiters = {kind: CapacityLimiter(count) for kind, count in _AT_ONCE.items()}
        self._map: tuple[object, int, float, FingerprintMap] | None = None
        monitor.on_verdicts += [self.meters.count_verdicts, self.feed.send_verdicts]
        monitor.on_event += [self.meters.count_event, self.feed.send_event]

    async def in_turn(self, kind: str, work: Callable[[], ResultT]) -> ResultT:
        return await to_thread.run_sync(work, limiter=self._limiters[kind])

    def fingerprint_map(self) -> FingerprintMap:
        """It takes seconds, so it is redrawn only for a change, or now and then for new unknown bursts."""
        version, unknown = (self.registry.roster, self.registry.history()), self.registry.unknown_count()
        if not version[0].devices:
            return FingerprintMap([], [])
        if self._map:
            drawn_for, counted, drawn_at, drawn = self._map
            if drawn_for == version and (counted == unknown or time.monotonic() < drawn_at + _MAP_SECONDS):
                return drawn
        drawn = self.registry.fingerprint_map()
        self._map = version, unknown, time.monotonic(), drawn
        return drawn


async def _station_of(request: Request) -> Station:
    return request.app.state.station


Shared = Annotated[Station, Depends(_station_of)]
