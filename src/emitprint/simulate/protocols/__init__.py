"""The packets of each kind of signal, and the make of transmitter that sends them."""

from __future__ import annotations

from emitprint.simulate.protocols.protocol import Protocol
from emitprint.specs import look_up, spec_options

PROTOCOLS = {
    "ook": "emitprint.simulate.protocols.sensors:Ook",
    "fsk": "emitprint.simulate.protocols.sensors:Fsk",
    "wifi": "emitprint.simulate.protocols.wifi:Wifi",
    "lora": "emitprint.simulate.protocols.lora:Lora",
    "adsb": "emitprint.simulate.protocols.adsb:Adsb",
    "ble": "emitprint.simulate.protocols.ble:Ble",
}


def find_protocol(signal: str) -> Protocol:
    """The protocol that a spec such as `lora:sf=9` names."""
    return spec_options(signal, look_up(signal, PROTOCOLS, "simulated signal"))
