"""Prometheus metrics."""

from __future__ import annotations

import time
from collections import Counter as Tally
from collections.abc import Iterator

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from emitprint.judging.verdicts import KNOWN, UNCONFIRMED, UNKNOWN, UNUSABLE, Verdicts
from emitprint.monitor import Event, Watch
from emitprint.monitor.events import KINDS
from emitprint.registry import Registry


class Meters:
    def __init__(self, registry: Registry, watch: Watch | None) -> None:
        self.verdicts = Tally(dict.fromkeys((KNOWN, UNCONFIRMED, UNKNOWN, UNUSABLE), 0))
        self._registry, self._watch = registry, watch
        self._all = CollectorRegistry()
        self._all.register(self)
        ProcessCollector(registry=self._all)
        self._events = Counter("emitprint_events", "Events raised.", ["event"], registry=self._all)
        self.requests = Histogram(
            "emitprint_request_seconds", "Time to answer.", ["route", "status"], registry=self._all
        )
        for kind in KINDS:
            self._events.labels(kind)

    def count_verdicts(self, verdicts: Verdicts) -> None:
        self.verdicts.update(verdicts.verdict)

    def count_event(self, event: Event) -> None:
        self._events.labels(event.event).inc()

    def text(self) -> bytes:
        return generate_latest(self._all)

    def collect(self) -> Iterator[Metric]:
        verdicts = CounterMetricFamily("emitprint_verdicts", "Bursts identified.", labels=["verdict"])
        for verdict, count in self.verdicts.items():
            verdicts.add_metric([verdict], count)
        yield verdicts
        confirmed = Tally(device.confirmed for device in self._registry.roster.devices)
        devices = GaugeMetricFamily("emitprint_devices", "Devices in the registry.", labels=["confirmed"])
        for standing in (True, False):
            devices.add_metric([str(standing).lower()], confirmed[standing])
        yield devices
        yield GaugeMetricFamily(
            "emitprint_unknown_bursts", "Kept to discover.", self._registry.unknown_count()
        )
        if self._watch:
            status = self._watch.status()
            yield GaugeMetricFamily(
                "emitprint_source_up", "1 while identifying.", status.state == "receiving"
            )
            yield GaugeMetricFamily("emitprint_backlog_seconds", "Signal waiting.", status.backlog_seconds)
            yield CounterMetricFamily("emitprint_signal_seconds", "Signal received.", status.seconds)
            yield CounterMetricFamily("emitprint_dropped_blocks", "Blocks dropped.", status.dropped_blocks)


class Timing:
    """Middleware that times each request up to its answer's first byte."""

    def __init__(self, app: ASGIApp, meters: Meters) -> None:
        self._app, self._meters = app, meters

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began = time.perf_counter()

        async def timed_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                # Only a path that matched a route, or a client could mint labels without end.
                route = scope["path"] if getattr(scope.get("route"), "methods", None) else "other"
                self._meters.requests.labels(route, message["status"]).observe(time.perf_counter() - began)
            await send(message)

        await self._app(scope, receive, timed_send)
