"""From what the user typed to a connected source."""

from __future__ import annotations

import re
from collections.abc import Callable
from pathlib import Path

from emitprint.errors import InputError, UsageError
from emitprint.io.choices import Choices
from emitprint.io.live.link import Link, LinkDownError
from emitprint.io.live.replay import ReplayLink
from emitprint.io.live.rtl_tcp import RtlTcpLink
from emitprint.io.live.soapy import SoapyLink
from emitprint.io.live.standard_input import StandardInputLink
from emitprint.io.live.stream import LiveRecording, Patience, SourceEvent, describe_fault, log_event
from emitprint.io.live.zmq_sinks import SOCKET_TYPES, ZmqLink
from emitprint.io.sources import Overrides

MOST_GAIN_DB = 200


def open_live(
    spec: str,
    overrides: Overrides,
    gain: float | None = None,
    on_event: Callable[[SourceEvent], None] | None = None,
    patience: Patience | None = None,
) -> LiveRecording:
    """Connect to `rtl_tcp://HOST:PORT`, `zmq[+pull|+req]://HOST:PORT`, `soapy:ARGS`, `-` or a recording.

    A source that cannot be reached now raises InputError. Later outages go to `on_event`, else to the log,
    and are retried for ever. `gain` is in dB.
    """
    link = _link(spec, overrides, gain)
    try:
        link.open()
    except BaseException as error:
        link.close()
        if isinstance(error, LinkDownError | OSError):
            raise InputError(spec, f"cannot be opened: {describe_fault(error)}") from error
        raise
    return LiveRecording(
        source=spec,
        format=link.format,
        sample_rate=link.sample_rate,
        frequency=link.frequency,
        samples=None,
        link=link,
        on_event=on_event or log_event,
        patience=patience or Patience(),
    )


def _link(spec: str, overrides: Overrides, gain: float | None) -> Link:
    choices = Choices.of(overrides)
    if gain is not None and not abs(gain) <= MOST_GAIN_DB:
        raise UsageError(f"--gain is in dB, and {gain:g} is beyond any radio")
    match = re.match(r"([a-z_+]{2,})://", spec.lower())
    if spec.lower().startswith("soapy:"):
        return SoapyLink(spec, choices, gain)
    if match and match[1] == "rtl_tcp":
        return RtlTcpLink(spec, choices, gain)
    if match and match[1] not in SOCKET_TYPES:
        raise UsageError(
            f"{spec!r} is no source; use rtl_tcp://HOST:PORT, zmq://HOST:PORT, zmq+pull://HOST:PORT, "
            "zmq+req://HOST:PORT, soapy:ARGS, - or a recording"
        )
    if gain is not None:
        raise UsageError("--gain can be set only on rtl_tcp and SoapySDR sources")
    if match:
        return ZmqLink(spec, choices)
    return StandardInputLink(spec, choices) if spec == "-" else ReplayLink(Path(spec), overrides)
