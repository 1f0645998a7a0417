"""Sensors of the 433 MHz band, which send an id, a temperature, another reading and a checksum."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

import numpy as np

from emitprint.errors import UsageError
from emitprint.signals.dsp import phasors
from emitprint.simulate.hardware import Spread, Traits, log_normal, normal
from emitprint.simulate.protocols.protocol import (
    Messages,
    Protocol,
    fields,
    octets,
    pick,
    pulse_keying,
    shift_keying,
)

# The chips that stand for a 0 and for a 1.
LINE_CODES = {
    "nrz": ((0,), (1,)),
    "manchester": ((0, 1), (1, 0)),
    "pwm": ((1, 1, 1, 0), (1, 0, 0, 0)),
    "ppm": ((1, 0, 0), (1, 0, 0, 0, 0)),
}
MESSAGE_BITS = 64


class Sensor(Protocol):
    front_end = "burst"
    frequency = 433.92e6
    sample_rate = 250e3
    render_rate = 500e3
    gap = 40e-3
    loop_bandwidth = 20e3
    adc_bits = 8

    def claimed(self, messages: Messages) -> list[str]:
        return [f"{address & 0xFFFFFF:06x}" for address in messages.address.tolist()]

    def bits(self, messages: Messages) -> np.ndarray:
        """A sync byte, 24 bits of id, tenths of a degree above -50 C, a reading and the sum of the bytes."""
        tenths = np.rint(10 * (messages.celsius + 50))
        body = fields(octets(messages.address, 3), octets(tenths, 2), messages.payload(1))
        return np.unpackbits(fields(b"\xd3", body, body.sum(axis=1, keepdims=True, dtype=np.uint8)), axis=1)


@dataclass
class Ook(Sensor):
    """A thermometer whose SAW oscillator starts afresh for each pulse, timed by a watch crystal."""

    code: Literal["pwm", "ppm", "manchester"] = "pwm"
    chip_rate: float = 4000.0
    repeats: int = 1

    def __post_init__(self) -> None:
        if not (500 <= self.chip_rate <= 50e3 and 1 <= self.repeats <= 20):
            raise UsageError("ook needs a chip_rate of 500 to 50000 and 1 to 20 repeats")
        self.pause = round(6e-3 * self.chip_rate)
        self.longest = MESSAGE_BITS * len(LINE_CODES[self.code][1]) + 1 + self.pause
        self.band = 100e3
        self.lead = 0.0
        self.one_crystal = False
        self.make = {
            "carrier_ppm": Spread(0, 50, 1, 1.2),
            "carrier_ppm_per_c": Spread(-0.5, 0.5),
            "carrier_ppm_per_c2": Spread(-0.032),
            "clock_ppm": Spread(0, 8, 1, 1),
            "clock_ppm_per_c": Spread(0, 0.3),
            "phase_noise_deg": log_normal(1, 0.2),
            "rise_s": log_normal(4e-6, 0.15),
            "ringing": log_normal(0.5, 0.2),
            "fall_s": log_normal(2e-6, 0.15),
            "width_bias_s": Spread(-5e-6, 1.3e-6, 0.5e-6, 0.5e-6),
            "settle_hz": Spread(50, 150, 30, 30),
            "settle_s": log_normal(60e-6, 0.15),
            "chirp_hz_per_s": Spread(-180, 110, 30, 50),
            "droop_per_s": log_normal(0.05, 0.3),
        }

    def chips(self, messages: Messages) -> np.ndarray:
        code = LINE_CODES[self.code]
        chips = np.zeros((len(messages), self.repeats * self.longest), np.uint8)
        for row, bits in zip(chips, self.bits(messages).tolist(), strict=True):
            once = [chip for bit in bits for chip in code[bit]] + [1] + [0] * self.pause
            row[: len(once) * self.repeats] = once * self.repeats
        return chips

    def durations(self, messages: Messages) -> np.ndarray:
        ones = self.bits(messages).sum(axis=1, dtype=int)
        zero, one = map(len, LINE_CODES[self.code])
        once = ones * one + (MESSAGE_BITS - ones) * zero + 1 + self.pause
        return (once * self.repeats - self.pause) / self.chip_rate

    def baseband(
        self, messages: Messages, time: np.ndarray, traits: Traits, rng: np.random.Generator
    ) -> np.ndarray:
        chips = self.chips(messages)
        starts = np.diff(chips.astype(int), prepend=0) > 0
        phases = phasors(np.cumsum(starts * rng.random(chips.shape), axis=1))
        return pick(phases, (time * self.chip_rate).astype(np.intp))

    def keying(self, messages: Messages, time: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return pulse_keying(self.chips(messages), self.chip_rate, time)


@dataclass
class Fsk(Sensor):
    """A tyre-pressure sensor with a crystal synthesiser."""

    code: Literal["manchester", "nrz"] = "manchester"
    chip_rate: float = 19200.0
    deviation: float = 40e3

    def __post_init__(self) -> None:
        if not (500 <= self.chip_rate <= 250e3 and 0 < self.deviation <= 250e3):
            raise UsageError("fsk needs a chip_rate of 500 to 250000 and a deviation of up to 250000")
        self.preamble = bytes([1, 0] * 16)
        self.duration = (len(self.preamble) + MESSAGE_BITS * len(LINE_CODES[self.code][0])) / self.chip_rate
        self.band = 2 * self.deviation + self.chip_rate
        self.render_rate = max(self.render_rate, 4 * self.band)
        self.lead = 10e-6
        self.make = {
            "carrier_ppm": Spread(0, 4.5, 0.2, 0.25),
            "carrier_ppm_per_c": Spread(-0.15, 0.1),
            "phase_noise_deg": log_normal(1.5, 0.2),
            "tilt_db": normal(0, 0.1),
            "rise_s": log_normal(2e-6, 0.1),
            "ringing": log_normal(0.5, 0.2),
            "fall_s": log_normal(2e-6, 0.1),
            "width_bias_s": normal(0, 1e-6),
            "settle_hz": normal(300, 200),
            "settle_s": log_normal(80e-6, 0.15),
            "chirp_hz_per_s": normal(0, 1e3),
            "droop_per_s": Spread(0.3, 0.1, 0, 1),
            "deviation": log_normal(1, 0.0002),
            "edge": log_normal(1, 0.01),
        }

    def durations(self, messages: Messages) -> np.ndarray:
        return np.full(len(messages), self.duration)

    def baseband(
        self, messages: Messages, time: np.ndarray, traits: Traits, rng: np.random.Generator
    ) -> np.ndarray:
        coded = np.array(LINE_CODES[self.code], np.uint8)[self.bits(messages)].reshape(len(messages), -1)
        index = 2 * self.deviation / self.chip_rate * traits["deviation"]
        return shift_keying(fields(self.preamble, coded), time * self.chip_rate, index, 0.1 * traits["edge"])
