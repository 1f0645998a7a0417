"""Mode S squitters: extended ones (DF17) with a position, and every fourth an all-call reply (DF11)."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from emitprint.signals.adsb.addresses import PARITY
from emitprint.signals.adsb.carrier import FRAME_LEAD
from emitprint.signals.adsb.front_end import CARRIER, FRAME_SECONDS
from emitprint.signals.adsb.pulses import CHIP_RATE, PREAMBLE_CHIPS, PULSES
from emitprint.simulate.hardware import Spread, Traits, log_normal, normal
from emitprint.simulate.protocols.protocol import Messages, Opening, Protocol, fields, octets, pulse_keying

PREAMBLE = bytes(chip in PULSES for chip in range(PREAMBLE_CHIPS))

MAKE = {
    "carrier_ppm": Spread(0, 100, 2, 1),
    "carrier_ppm_per_c": Spread(0, 0.5),
    "clock_ppm": Spread(0, 30, 1),
    "phase_noise_deg": log_normal(3, 0.2),
    "rise_s": log_normal(35e-9, 0.12),
    "ringing": log_normal(0.5, 0.2),
    "fall_s": log_normal(45e-9, 0.2),
    "width_bias_s": normal(0, 10e-9),
    "settle_hz": normal(150e3, 80e3),
    "settle_s": log_normal(80e-9, 0.2),
    "chirp_hz_per_s": normal(-50e6, 30e6),
    "droop_per_s": log_normal(400, 0.3),
}


@dataclass
class Adsb(Protocol):
    front_end = "adsb"
    frequency = CARRIER
    sample_rate = 8e6
    opening = Opening(FRAME_LEAD, FRAME_SECONDS)
    band = 2e6
    render_rate = 32e6
    lead = 0.0
    gap = 200e-6
    one_crystal = False
    direct_share = 0.95
    delay_spread = 100e-9
    make = MAKE

    def claimed(self, messages: Messages) -> list[str]:
        return [f"{address & 0xFFFFFF:06X}" for address in messages.address.tolist()]

    def durations(self, messages: Messages) -> np.ndarray:
        return np.where(messages.counter % 4 == 0, 64e-6, 120e-6)

    def baseband(
        self, messages: Messages, time: np.ndarray, traits: Traits, rng: np.random.Generator
    ) -> np.ndarray:
        return np.ones(time.shape, np.complex64)

    def lateness(self, traits: Traits) -> np.ndarray:
        """The front end goes by the middle of the pulses."""
        rise = traits["rise_s"] / (1 + traits["ringing"] ** 2)
        return (rise + traits["fall_s"] + traits["width_bias_s"])[:, 0] / 2

    def keying(self, messages: Messages, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        address = octets(messages.address, 3)
        all_call = np.pad(_chips(fields(b"\x5d", address)), ((0, 0), (0, 112)))
        extended = _chips(fields(b"\x8d", address, b"\x58", messages.payload(6)))
        return pulse_keying(np.where(messages.counter[:, None] % 4 == 0, all_call, extended), CHIP_RATE, time)


def _chips(body: np.ndarray) -> np.ndarray:
    parity = np.array([PARITY.calc(row.tobytes()) for row in body])
    bits = np.unpackbits(fields(body, octets(parity, 3)), axis=1)
    return fields(PREAMBLE, np.stack([bits, 1 - bits], axis=2).reshape(len(bits), -1))
