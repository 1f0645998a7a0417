"""One front end for each kind of signal: find bursts, align and cut them, read the claimed address."""

from __future__ import annotations

from typing import Any

from emitprint.signals.front_end import FrontEnd
from emitprint.specs import look_up, spec_options

DEFAULT_SIGNAL = "burst"

FRONT_ENDS = {
    "burst": "emitprint.signals.burst:BurstFrontEnd",
    "wifi": "emitprint.signals.wifi:WifiFrontEnd",
    "lora": "emitprint.signals.lora:LoraFrontEnd",
    "adsb": "emitprint.signals.adsb:AdsbFrontEnd",
    "ble": "emitprint.signals.ble:BleFrontEnd",
}


def find_front_end(signal: str) -> tuple[type[FrontEnd], Any]:
    """The front end and options that a spec such as `lora:sf=7` names."""
    front_end: type[FrontEnd] = look_up(signal, FRONT_ENDS, "signal")
    return front_end, spec_options(signal, front_end.Options)
