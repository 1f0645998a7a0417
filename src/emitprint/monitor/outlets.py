"""Sending events to a webhook or an MQTT broker, without making their sender wait.

An address may hold a secret, so messages name only its host.
"""

from __future__ import annotations

import base64
import logging
import queue
import threading
import time
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.parse import SplitResult, quote, unquote, urlsplit

import msgspec

from emitprint import __version__
from emitprint.errors import MissingExtraError, UsageError
from emitprint.monitor.events import Event

log = logging.getLogger(__name__)

MOST_QUEUED = 1000
CLOSING_SECONDS = 5.0
RETRY_SECONDS = (1.0, 5.0, 30.0, 120.0)
_TIMEOUT_SECONDS = 10.0
_DEFAULT_TOPIC = "emitprint"


@contextmanager
def open_outlets(webhook: str | None, mqtt: str | None) -> Iterator[list[Callable[[Event], None]]]:
    """Listeners for a `Monitor`. On leaving, each gets a few seconds to deliver what it holds."""
    with ExitStack() as stack:
        listeners: list[Callable[[Event], None]] = []
        for kind, url in ((Webhook, webhook), (Mqtt, mqtt)):
            if url:
                outlet: Webhook | Mqtt = kind(url)
                stack.callback(outlet.close)
                listeners.append(outlet.send)
        yield listeners


class Webhook:
    """POSTs each event as JSON, in order."""

    def __init__(self, url: str) -> None:
        parts = _parsed(url, ("http", "https"), "--webhook", "https://HOST/PATH")
        self._host = parts.hostname
        bare = parts._replace(netloc=parts.netloc.rpartition("@")[2]).geturl()
        self._url = quote(bare, safe="%/:=&?~#+!$,;'@()*[]")
        self._headers = {"Content-Type": "application/json", "User-Agent": f"emitprint/{__version__}"}
        if parts.username is not None:
            credentials = unquote(f"{parts.username}:{parts.password or ''}").encode()
            self._headers["Authorization"] = f"Basic {base64.b64encode(credentials).decode()}"
        self._opener = urllib.request.build_opener(_NoRedirect)
        self._queue: queue.Queue[Event | None] = queue.Queue()
        self._closing = threading.Event()
        self._thread = threading.Thread(target=self._work, name="webhook", daemon=True)
        self._thread.start()

    def send(self, event: Event) -> None:
        if self._queue.qsize() < MOST_QUEUED:
            self._queue.put(event)
        else:
            log.warning("The webhook at %s is far behind; a %s event was not sent", self._host, event.event)

    def close(self) -> None:
        self._closing.set()
        self._queue.put(None)
        self._thread.join(CLOSING_SECONDS)
        if self._thread.is_alive():
            log.warning("The webhook at %s did not take its last events", self._host)

    def _work(self) -> None:
        for event in iter(self._queue.get, None):
            if fault := self._deliver(event):
                log.warning("The webhook at %s did not take a %s event: %s", self._host, event.event, fault)

    def _deliver(self, event: Event) -> Exception | None:
        request = urllib.request.Request(self._url, msgspec.json.encode(event), self._headers)
        pauses = list(RETRY_SECONDS)
        while True:
            try:
                self._opener.open(request, timeout=_TIMEOUT_SECONDS).close()
                return None
            except (OSError, HTTPException, UnicodeError) as error:
                is_refusal = isinstance(error, HTTPError) and error.code < 500 and error.code != 429
                if is_refusal or not pauses or self._closing.is_set():
                    return error
            self._closing.wait(pauses.pop(0))


class _NoRedirect(urllib.request.HTTPRedirectHandler):
    """A redirected POST would become a GET, and the event would vanish without an error."""

    def redirect_request(self, *_: Any, **__: Any) -> None:
        return None


class Mqtt:
    """Publishes each event as JSON to TOPIC/KIND at QoS 1, and holds them while the broker is away."""

    def __init__(self, url: str) -> None:
        parts = _parsed(url, ("mqtt", "mqtts"), "--mqtt", "mqtt://HOST:1883/TOPIC")
        self._host = parts.hostname
        self._topic = unquote(parts.path).strip("/") or _DEFAULT_TOPIC
        if set(self._topic) & set("+#\0") or "#" in url:
            raise UsageError("--mqtt: a topic to publish to cannot hold + or #")
        try:
            from paho.mqtt.client import Client
            from paho.mqtt.enums import CallbackAPIVersion
        except ImportError as error:
            raise MissingExtraError("publishing to MQTT", "live") from error
        self._client = client = Client(CallbackAPIVersion.VERSION2)
        self._sent = self._acknowledged = 0
        self._is_failing = False
        if parts.username is not None:
            client.username_pw_set(unquote(parts.username), parts.password and unquote(parts.password))
        if parts.scheme == "mqtts":
            client.tls_set()
        client.on_connect = lambda _, __, ___, reason, ____: self._note(reason if reason.is_failure else None)
        client.on_connect_fail = lambda *_: self._note("it cannot be reached")
        client.on_publish = lambda *_: self._acknowledge()
        client.reconnect_delay_set(1, 30)
        client.connect_async(str(parts.hostname), parts.port or (8883 if parts.scheme == "mqtts" else 1883))
        client.loop_start()

    def send(self, event: Event) -> None:
        if self._sent - self._acknowledged < MOST_QUEUED:
            self._sent += 1
            self._client.publish(f"{self._topic}/{event.event}", msgspec.json.encode(event), qos=1)
        else:
            log.warning(
                "The MQTT broker at %s is far behind; a %s event was not sent", self._host, event.event
            )

    def close(self) -> None:
        deadline = time.monotonic() + CLOSING_SECONDS
        while self._sent > self._acknowledged and time.monotonic() < deadline:
            time.sleep(0.02)
        if lost := self._sent - self._acknowledged:
            log.warning("The MQTT broker at %s did not take the last %d events", self._host, lost)
        self._client.disconnect()
        self._client.loop_stop()

    def _acknowledge(self) -> None:
        self._acknowledged += 1

    def _note(self, fault: object) -> None:
        if fault is not None and not self._is_failing:
            log.warning("The MQTT broker at %s: %s; events wait for it", self._host, fault)
        self._is_failing = fault is not None


def _parsed(url: str, schemes: tuple[str, ...], option: str, example: str) -> SplitResult:
    with suppress(ValueError):
        parts = urlsplit(url.strip())
        if parts.scheme in schemes and parts.hostname and parts.hostname.encode("idna") and parts.port != 0:
            return parts
    raise UsageError(f"{option} takes an address like {example}")
