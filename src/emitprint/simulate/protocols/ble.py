"""Bluetooth Low Energy advertisements (ADV_IND) on the 1M physical layer."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from emitprint.errors import UsageError
from emitprint.simulate.hardware import Spread, Traits, about, around
from emitprint.simulate.protocols.protocol import Messages, Protocol, fields, octets, shift_keying

SYMBOL_RATE = 1e6
CHANNELS = {37: 2402e6, 38: 2426e6, 39: 2480e6}
OPENING = bytes.fromhex("aad6be898e")
ADVERTISED = bytes.fromhex("02010609ffffff")  # flags, then six bytes of manufacturer's data
BLUR = np.sqrt(np.log(2)) / (2 * np.pi * 0.5)  # of a Gaussian filter with BT = 0.5, in symbols


@dataclass
class Ble(Protocol):
    channel: int = 37

    def __post_init__(self) -> None:
        if self.channel not in CHANNELS:
            raise UsageError("ble advertises on channel 37, 38 or 39")
        self.front_end = "ble"
        self.frequency = CHANNELS[self.channel]
        self.sample_rate = self.frame_rate = 4e6
        self.frame_lead = 32e-6
        self.frame_duration = 72e-6
        self.bandwidth = 2e6
        self.render_rate = 8e6
        self.lead = 12e-6
        self.gap = 300e-6
        self.delay_spread = 30e-9
        self.make = {
            "carrier_ppm": Spread(0, 6, 0.15, 0.2),
            "carrier_ppm_per_c": Spread(-0.15, 0.05),
            "iq_gain_db": about(0, 0.2),
            "iq_phase_deg": about(0, 1.2),
            "leakage_i": about(0, 0.015),
            "leakage_q": about(0, 0.015),
            "compression": around(0.05, 0.3),
            "am_pm_deg": about(3, 1),
            "phase_noise_deg": around(2, 0.2),
            "rise_s": around(1e-6, 0.12),
            "ringing": around(0.5, 0.2),
            "fall_s": around(0.6e-6, 0.12),
            "settle_hz": about(20e3, 8e3),
            "settle_s": around(6e-6, 0.15),
            "chirp_hz_per_s": about(0, 10e6),
            "droop_per_s": around(20, 0.3),
            "deviation": around(1, 0.015),
            "edge": around(1, 0.04),
        }

    def claimed(self, messages: Messages) -> list[str]:
        return [address.tobytes().hex(":") for address in self._addresses(messages)]

    def durations(self, messages: Messages) -> np.ndarray:
        return np.full(len(messages), 8 * (len(OPENING) + 2 + 6 + len(ADVERTISED) + 6 + 3) / SYMBOL_RATE)

    def baseband(
        self, messages: Messages, time: np.ndarray, traits: Traits, rng: np.random.Generator
    ) -> np.ndarray:
        body = fields(self._addresses(messages)[:, ::-1], ADVERTISED, messages.payload(6))
        pdu = fields(np.uint8(0x40) * messages.randomised[:, None], bytes([body.shape[1]]), body)
        bits = np.unpackbits(pdu, axis=1, bitorder="little")
        crc = np.full(len(bits), 0x555555)
        for bit in bits.T:
            crc = crc << 1 ^ bit.astype(np.int64) << 24
            crc ^= 0x100065B * (crc >> 24)
        bits = fields(bits, np.unpackbits(octets(crc, 3), axis=1))
        register = 0x40 | self.channel
        for place in range(bits.shape[1]):
            bits[:, place] ^= register & 1
            register = register >> 1 ^ 0x44 * (register & 1)
        bits = fields(np.unpackbits(fields(OPENING), axis=1, bitorder="little"), bits)
        return shift_keying(bits, time * SYMBOL_RATE, 0.5 * traits["deviation"], BLUR * traits["edge"])

    def _addresses(self, messages: Messages) -> np.ndarray:
        addresses = octets(messages.address, 6)
        addresses[messages.randomised, 0] &= 0x3F  # a non-resolvable private address
        return addresses
