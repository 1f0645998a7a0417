"""LoRaWAN uplinks: explicit header, coding rate 4/5 and a payload CRC."""

from __future__ import annotations

import binascii
from dataclasses import dataclass
from itertools import accumulate

import numpy as np

from emitprint.signals.dsp import phasors
from emitprint.signals.lora.settings import FRAME_SECONDS, LoraOptions
from emitprint.simulate.hardware import Spread, Traits, log_normal, normal
from emitprint.simulate.protocols.protocol import Messages, Opening, Protocol, fields, octets, pick
from emitprint.units import parse_hertz

UPCHIRPS = 8
SYNC = (24, 32)
PREAMBLE = UPCHIRPS + len(SYNC) + 2.25
LENGTH = 16  # bytes
WHITENING = np.array(
    list(
        accumulate(
            range(LENGTH - 1), lambda last, _: last << 1 & 255 | (last & 0xB8).bit_count() & 1, initial=255
        )
    ),
    np.uint8,
)
HEADER_CHECKS = (0xF00, 0x8E1, 0x49A, 0x257, 0x12F)
# Each bit of a codeword is the parity of these bits of a nibble.
CODE_4_5 = np.array([1, 2, 4, 8, 15])
CODE_4_8 = np.array([1, 2, 4, 8, 7, 14, 11, 13])

MAKE = {
    "carrier_ppm": Spread(0, 5, 0.15, 0.02),
    "carrier_ppm_per_c": Spread(-0.15, 0.05),
    "iq_gain_db": normal(0, 0.1),
    "iq_phase_deg": normal(0, 0.6),
    "leakage_i": normal(0, 0.004),
    "leakage_q": normal(0, 0.004),
    "compression": log_normal(0.1, 0.2),
    "am_pm_deg": normal(3, 1),
    "phase_noise_deg": log_normal(1, 0.2),
    "tilt_db": normal(0, 0.03),
    "rise_s": log_normal(15e-6, 0.1),
    "ringing": log_normal(0.5, 0.2),
    "fall_s": log_normal(10e-6, 0.1),
    "settle_hz": normal(500, 200),
    "settle_s": log_normal(100e-6, 0.15),
    "chirp_hz_per_s": normal(-20, 10),
    "droop_per_s": log_normal(0.02, 0.3),
}


@dataclass
class Lora(Protocol):
    sf: int = 7
    bandwidth: str = "125k"

    front_end = "lora"
    frequency = 868.1e6
    sample_rate = 1e6
    lead = 20e-6
    loop_bandwidth = 75e3
    delay_spread = 200e-9
    make = MAKE

    def __post_init__(self) -> None:
        LoraOptions(self.sf, self.bandwidth)  # refuses a mode that LoRa lacks
        self.band = parse_hertz(self.bandwidth)
        self.symbol_rate = self.band / 2**self.sf
        self.depth = self.sf - 2 * (1 / self.symbol_rate > 16e-3)  # slow symbols carry two bits fewer
        self.blocks = -(-(5 + 2 * LENGTH + 4 - (self.sf - 2)) // self.depth)
        self.opening = Opening(0, FRAME_SECONDS, (0.75 * self.band, self.band), UPCHIRPS / self.symbol_rate)
        self.render_rate = 4 * self.band
        self.gap = 8 / self.symbol_rate

    def claimed(self, messages: Messages) -> list[str]:
        return [f"{address & 0xFFFFFFFF:08X}" for address in messages.address.tolist()]

    def durations(self, messages: Messages) -> np.ndarray:
        return np.full(len(messages), (PREAMBLE + 8 + 5 * self.blocks) / self.symbol_rate)

    def baseband(
        self, messages: Messages, time: np.ndarray, traits: Traits, rng: np.random.Generator
    ) -> np.ndarray:
        position = np.maximum(time * self.symbol_rate, 0)
        shifts = np.tile([0] * UPCHIRPS + [*SYNC, 0, 0, 0], (len(messages), 1))
        if position[:, -1].max() >= PREAMBLE:
            shifts = np.hstack([shifts, self._symbols(messages)])
        falling = (position >= UPCHIRPS + len(SYNC)) & (position < PREAMBLE)
        position += 0.75 * (position >= PREAMBLE)  # the last downchirp is a quarter long
        symbol = position.astype(np.intp)
        first = pick(shifts / 2**self.sf, symbol)
        swept = position + first
        swept -= np.floor(swept)
        cycles = 2 ** (self.sf - 1) * (swept * (swept - 1) - first * (first - 1))
        return phasors(np.where(falling, -cycles, cycles))

    def _symbols(self, messages: Messages) -> np.ndarray:
        address, counter = octets(messages.address, 4)[:, ::-1], octets(messages.counter, 2)[:, ::-1]
        payload = fields(b"\x40", address, b"\x00", counter, b"\x01", messages.payload(LENGTH - 9))
        crc = np.array([binascii.crc_hqx(row[:-2].tobytes(), 0) for row in payload])
        body = fields(payload ^ WHITENING, (octets(crc, 2) ^ payload[:, -2:])[:, ::-1])
        settings = LENGTH << 4 | 0b0011
        check = sum(
            ((settings & mask).bit_count() & 1) << 4 - place for place, mask in enumerate(HEADER_CHECKS)
        )
        header = bytes([LENGTH >> 4, LENGTH & 15, settings & 15, check >> 4, check & 15])
        nibbles = fields(header, np.stack([body & 15, body >> 4], axis=2).reshape(len(body), -1))
        opening = self.sf - 2
        nibbles = np.pad(nibbles, ((0, 0), (0, opening + self.blocks * self.depth - nibbles.shape[1])))
        return np.hstack(
            [
                self._interleave(nibbles[:, :opening], CODE_4_8, opening),
                self._interleave(nibbles[:, opening:], CODE_4_5, self.depth),
            ]
        )

    def _interleave(self, nibbles: np.ndarray, code: np.ndarray, depth: int) -> np.ndarray:
        """Code blocks of `depth` nibbles, read them out along diagonals, and undo the Gray code."""
        codewords = np.bitwise_count(nibbles.reshape(len(nibbles), -1, depth, 1) & code) & 1
        symbol, bit = np.arange(len(code))[:, None], np.arange(depth)
        gray = codewords[:, :, (symbol - bit - 1) % depth, symbol]
        values = np.bitwise_xor.accumulate(gray, axis=-1) @ 2 ** (self.sf - 1 - bit)
        return (values.reshape(len(nibbles), -1) + 1) % 2**self.sf
