"""The event stream: verdicts and events from any thread, to every listening client."""

from __future__ import annotations

import asyncio
import threading
from collections import deque
from collections.abc import AsyncIterator, Iterable
from contextlib import suppress
from dataclasses import dataclass, field, replace

import msgspec

from emitprint.judging.verdicts import Verdicts
from emitprint.monitor import Event
from emitprint.server.uploads import base_name

EVENTS_KEPT = 200
MOST_LISTENERS = 64
MOST_UNSENT_BYTES = 4 << 20
_HEARTBEAT_SECONDS = 15

encode = msgspec.json.Encoder(enc_hook=lambda number: number.item()).encode


@dataclass(eq=False)
class _Listener:
    wants_verdicts: bool
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    woken: asyncio.Event = field(default_factory=asyncio.Event)
    unsent: bytearray = field(default_factory=bytearray)
    skipped: int = 0


class Feed:
    """Server-sent events. A client that reads too slowly misses messages, and is told how many."""

    def __init__(self) -> None:
        self.events: deque[Event] = deque(maxlen=EVENTS_KEPT)
        self.listeners: set[_Listener] = set()
        self._lock = threading.Lock()
        self._is_closed = False

    def send_verdicts(self, verdicts: Verdicts) -> None:
        if any(listener.wants_verdicts for listener in tuple(self.listeners)):
            heard = zip(verdicts, verdicts.bursts.receiver, strict=True)
            self._send(
                "verdict",
                (
                    msgspec.to_builtins(verdict, enc_hook=float)
                    | {"source": verdict.source and base_name(verdict.source), "receiver": receiver}
                    for verdict, receiver in heard
                ),
            )

    def send_event(self, event: Event) -> None:
        event = replace(event, source=event.source and base_name(event.source))
        self.events.append(event)
        self._send(event.event, [event])

    def close(self) -> None:
        """End every stream, or the server would wait for them for ever."""
        self._is_closed = True
        self._send("", [])

    async def stream(self, wants_verdicts: bool) -> AsyncIterator[bytes]:
        listener = _Listener(wants_verdicts)
        with self._lock:
            self.listeners.add(listener)
        try:
            yield b": listening\n\n"
            while listener.unsent or not self._is_closed:
                with suppress(TimeoutError):
                    async with asyncio.timeout(_HEARTBEAT_SECONDS):
                        await listener.woken.wait()
                listener.woken.clear()
                with self._lock:
                    unsent, skipped = bytes(listener.unsent), listener.skipped
                    listener.unsent, listener.skipped = bytearray(), 0
                yield (unsent + (_message("skipped", {"count": skipped}) if skipped else b"")) or b":\n\n"
        finally:
            with self._lock:
                self.listeners.discard(listener)

    def _send(self, kind: str, records: Iterable[object]) -> None:
        messages = [_message(kind, record) for record in records]
        # Verdicts give way first, so that a flood of them cannot crowd out an alert.
        room = MOST_UNSENT_BYTES // 2 if kind == "verdict" else MOST_UNSENT_BYTES
        with self._lock:
            for listener in self.listeners:
                if listener.wants_verdicts or kind != "verdict":
                    for message in messages:
                        if len(listener.unsent) < room:
                            listener.unsent += message
                        else:
                            listener.skipped += 1
                    listener.loop.call_soon_threadsafe(listener.woken.set)


def _message(kind: str, record: object) -> bytes:
    return b"event: %s\ndata: %s\n\n" % (kind.encode(), encode(record))
