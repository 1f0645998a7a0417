"""Bluetooth Low Energy advertisements (ADV_IND) on the 1M physical layer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from emitprint.errors import UsageError
from emitprint.signals.ble.front_end import FRAME_LEAD, FRAME_SECONDS
from emitprint.signals.ble.gfsk import BLUR, SYMBOL_RATE
from emitprint.signals.ble.link_layer import CHANNELS, CRC, OPENING, whitening
from emitprint.simulate.hardware import Spread, Traits, log_normal, normal
from emitprint.simulate.protocols.protocol import Messages, Opening, Protocol, fields, octets, shift_keying

ADVERTISED = bytes.fromhex("02010609ffffff")  # flags, then six bytes of manufacturer's data

MAKE = {
    "carrier_ppm": Spread(0, 6, 0.15, 0.2),
    "carrier_ppm_per_c": Spread(-0.15, 0.05),
    "iq_gain_db": normal(0, 0.2),
    "iq_phase_deg": normal(0, 1.2),
    "leakage_i": normal(0, 0.015),
    "leakage_q": normal(0, 0.015),
    "compression": log_normal(0.05, 0.3),
    "am_pm_deg": normal(3, 1),
    "phase_noise_deg": log_normal(2, 0.2),
    "rise_s": log_normal(1e-6, 0.12),
    "ringing": log_normal(0.5, 0.2),
    "fall_s": log_normal(0.6e-6, 0.12),
    "settle_hz": normal(20e3, 8e3),
    "settle_s": log_normal(6e-6, 0.15),
    "chirp_hz_per_s": normal(0, 10e6),
    "droop_per_s": log_normal(20, 0.3),
    "deviation": log_normal(1, 0.015),
    "edge": log_normal(1, 0.04),
}


@dataclass
class Ble(Protocol):
    channel: int = 37

    front_end = "ble"
    sample_rate = 4e6
    opening = Opening(FRAME_LEAD, FRAME_SECONDS, (1e6, 1.5e6))
    band = 2e6
    render_rate = 8e6
    lead = 12e-6
    gap = 300e-6
    delay_spread = 30e-9
    make = MAKE

    def __post_init__(self) -> None:
        if self.channel not in CHANNELS:
            raise UsageError("ble advertises on channel 37, 38 or 39")
        self.frequency = CHANNELS[self.channel]

    def claimed(self, messages: Messages) -> list[str]:
        return [address.tobytes().hex(":") for address in self._addresses(messages)]

    def durations(self, messages: Messages) -> np.ndarray:
        return np.full(len(messages), 8 * (len(OPENING) + 2 + 6 + len(ADVERTISED) + 6 + 3) / SYMBOL_RATE)

    def baseband(
        self, messages: Messages, time: np.ndarray, traits: Traits, rng: np.random.Generator
    ) -> np.ndarray:
        body = fields(self._addresses(messages)[:, ::-1], ADVERTISED, messages.payload(6))
        pdu = fields(np.uint8(0x40) * messages.randomised[:, None], bytes([body.shape[1]]), body)
        checked = fields(pdu, octets(np.array([CRC.calc(row.tobytes()) for row in pdu]), 3)[:, ::-1])
        packet = fields(OPENING, checked ^ whitening(self.channel)[: checked.shape[1]])
        bits = np.unpackbits(packet, axis=1, bitorder="little")
        return shift_keying(bits, time * SYMBOL_RATE, 0.5 * traits["deviation"], BLUR * traits["edge"])

    def _addresses(self, messages: Messages) -> np.ndarray:
        addresses = octets(messages.address, 6)
        addresses[messages.randomised, 0] &= 0x3F  # a non-resolvable private address
        return addresses
