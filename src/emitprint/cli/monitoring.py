"""What `watch` and `serve` share: their options, and ending cleanly on a signal."""

from __future__ import annotations

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Annotated

from typer import Option

from emitprint.cli.messages import say
from emitprint.cli.output import local_time

if TYPE_CHECKING:
    from emitprint.monitor import Event

SOURCES = "rtl_tcp://HOST:PORT, zmq://HOST:PORT, soapy:ARGS, - for standard input, or a recording to replay."

Gain = Annotated[float | None, Option("--gain", metavar="DB", help="The radio's gain.")]
Discover = Annotated[
    bool, Option("--discover/--no-discover", help="Group unknown bursts into new devices as they gather.")
]
Webhook = Annotated[
    str | None,
    Option("--webhook", metavar="URL", envvar="EMITPRINT_WEBHOOK", help="POST each event here, as JSON."),
]
Mqtt = Annotated[
    str | None,
    Option(
        "--mqtt", metavar="URL", envvar="EMITPRINT_MQTT", help="Publish events to mqtt://HOST:PORT/TOPIC."
    ),
]

_COLOURS = {
    "spoof": "red",
    "storage_failed": "red",
    "new_device": "cyan",
    "recovered": "green",
    "storage_recovered": "green",
}


def say_event(event: Event) -> None:
    text = f"{local_time(event.timestamp)}  {event.event.replace('_', ' ')}: {event.message}"
    say(text, _COLOURS.get(event.event, "yellow"))


@contextmanager
def ending_on_signal(*steps: Callable[[], None]) -> Iterator[None]:
    """The first Ctrl-C or SIGTERM calls `steps`. A second one ends the process at once."""

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        for step in steps:
            step()

    with ExitStack() as stack:
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGINT, signal.SIGTERM):
                stack.callback(signal.signal, number, signal.signal(number, handle))
        yield
