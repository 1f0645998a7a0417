"""Where verdicts from any source meet: they are passed on, raise events and set off discovery."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterable
from typing import Self

from emitprint.judging.verdicts import UNKNOWN, Verdicts
from emitprint.monitor.alarms import Alarms
from emitprint.monitor.discovery import Discovery
from emitprint.monitor.events import NEW_DEVICE, Event
from emitprint.registry import Registry
from emitprint.registry.discovering import NewDevice
from emitprint.registry.roster import Roster


class Monitor:
    """Listeners are called one at a time, from various threads, and should return at once.

    Leaving its `with` block gives the last unknown bursts their discovery, unless `hurry` was called.
    """

    def __init__(
        self,
        registry: Registry,
        *,
        on_verdicts: Iterable[Callable[[Verdicts], None]] = (),
        on_event: Iterable[Callable[[Event], None]] = (),
        discover: bool = True,
    ) -> None:
        self.registry = registry
        self.on_verdicts, self.on_event = list(on_verdicts), list(on_event)
        self._alarms = Alarms()
        self._lock = threading.RLock()
        self._discovery = Discovery(registry, self.announce) if discover else None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        if failure:
            self.hurry()
        if self._discovery:
            self._discovery.finish()

    def hurry(self) -> None:
        """Start no more discovery, and do not wait for one under way. Safe in a signal handler."""
        if self._discovery:
            self._discovery.cancel()

    def observe(self, verdicts: Verdicts, roster: Roster, evidence: Verdicts | None = None) -> None:
        """`evidence` is those of `verdicts` that count towards events, if not all do."""
        with self._lock:
            for listener in self.on_verdicts:
                listener(verdicts)
            evidence = verdicts if evidence is None else evidence
            for event in self._alarms.raised_by(evidence, roster, time.monotonic()):
                self.tell(event)
                if self._discovery:
                    self._discovery.hasten()

    def note_stored(self, verdicts: Verdicts) -> None:
        if self._discovery and (verdicts.verdict == UNKNOWN).any():
            self._discovery.note_unknown()

    def announce(self, found: Iterable[NewDevice]) -> None:
        for new in found:
            claimed = new.claimed[0] if len(new.claimed) == 1 else None
            message = f"{new.device} was discovered from {new.bursts:,} bursts, and is unconfirmed"
            self.tell(Event(NEW_DEVICE, message, device=new.device, claimed=claimed, count=new.bursts))

    def tell(self, event: Event) -> None:
        with self._lock:
            for listener in self.on_event:
                listener(event)
