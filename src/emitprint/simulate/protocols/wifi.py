"""IEEE 802.11a data frames from a station to its access point."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np

from emitprint.errors import UsageError
from emitprint.signals.wifi.coding import GENERATORS, RATES, SCRAMBLER, interleaving
from emitprint.signals.wifi.front_end import FRAME_SECONDS
from emitprint.signals.wifi.payload import DATA, PILOTS
from emitprint.signals.wifi.preamble import LONG, SHORT, USED
from emitprint.simulate.hardware import Spread, Traits, log_normal, normal
from emitprint.simulate.protocols.protocol import Messages, Opening, Protocol, fields, octets

ACCESS_POINT = bytes.fromhex("020000000001")
SYMBOL = 4e-6
PERIOD = 3.2e-6
TABLE = 1024  # points in one period of a symbol, fine enough to interpolate linearly

MAKE = {
    "carrier_ppm": Spread(0, 6, 0.15, 0.05),
    "carrier_ppm_per_c": Spread(-0.15, 0.05),
    "iq_gain_db": normal(0, 0.2),
    "iq_phase_deg": normal(0, 1.2),
    "leakage_i": normal(0, 0.015),
    "leakage_q": normal(0, 0.015),
    "compression": log_normal(0.006, 0.3),
    "am_pm_deg": normal(3, 1),
    "phase_noise_deg": log_normal(1, 0.2),
    "tilt_db": normal(0, 0.3),
    "rise_s": log_normal(0.25e-6, 0.2),
    "ringing": log_normal(0.6, 0.2),
    "fall_s": log_normal(0.1e-6, 0.2),
    "settle_hz": normal(15e3, 8e3),
    "settle_s": log_normal(2e-6, 0.2),
    "droop_per_s": log_normal(100, 0.3),
}


@dataclass
class Wifi(Protocol):
    mbps: int = 12
    length: int = 60  # bytes of the MAC frame

    front_end = "wifi"
    frequency = 2462e6
    sample_rate = band = 20e6
    opening = Opening(0, FRAME_SECONDS, (9e6, 12.5e6))
    render_rate = 40e6
    lead = 0.2e-6
    gap = 34e-6
    loop_bandwidth = 200e3
    delay_spread = 30e-9
    make = MAKE

    def __post_init__(self) -> None:
        if self.mbps not in RATES or not 28 <= self.length <= 4095:
            raise UsageError(f"wifi needs mbps of {', '.join(map(str, RATES))} and a length of 28 to 4095")
        self.symbols = -(-(16 + 8 * self.length + 6) // (4 * self.mbps))

    def claimed(self, messages: Messages) -> list[str]:
        return [address.tobytes().hex(":") for address in self._addresses(messages)]

    def durations(self, messages: Messages) -> np.ndarray:
        return np.full(len(messages), (5 + self.symbols) * SYMBOL)

    def baseband(
        self, messages: Messages, time: np.ndarray, traits: Traits, rng: np.random.Generator
    ) -> np.ndarray:
        from scipy.fft import ifft

        spectra = np.array([[SHORT, SHORT, LONG, LONG, self._signal()]])
        if time[:, -1].max() >= 5 * SYMBOL:
            spectra = np.hstack([spectra.repeat(len(messages), axis=0), self._data(messages)])
        rows, count = spectra.shape[:2]
        padded = np.zeros((rows, count + 2, TABLE), np.complex64)  # silence before and after
        padded[:, 1:-1, USED] = spectra[..., USED] / np.sqrt(len(USED))
        table = ifft(padded, norm="forward")
        origins = np.r_[0, 0, 0, 9.6e-6, 9.6e-6, SYMBOL * np.arange(4, count + 1) + SYMBOL - PERIOD]
        slot = np.clip(time / SYMBOL + 1, 0, count + 1).astype(np.intp)
        position = (time - origins[slot]) * (TABLE / PERIOD)
        point = np.floor(position)
        where = (point.astype(np.intp) & TABLE - 1) + TABLE * (slot + (count + 2) * np.arange(rows)[:, None])
        slopes = np.roll(table, -1, axis=2) - table
        return table.ravel()[where] + slopes.ravel()[where] * (position - point).astype(np.float32)

    def _addresses(self, messages: Messages) -> np.ndarray:
        addresses = octets(messages.address, 6)
        addresses[:, 0] = addresses[:, 0] & 0xFC | 2 * messages.randomised
        return addresses

    def _signal(self) -> np.ndarray:
        bits = [*RATES[self.mbps].code, 0, *(self.length >> np.arange(12) & 1)]
        return _modulate(np.array([[*bits, sum(bits) % 2, 0, 0, 0, 0, 0, 0]], np.uint8), 6, 0)[0, 0]

    def _data(self, messages: Messages) -> np.ndarray:
        sequence = octets(messages.counter << 4, 2)[:, ::-1]
        header = fields(b"\x08\x01\x2c\x00", ACCESS_POINT, self._addresses(messages), ACCESS_POINT, sequence)
        frames = fields(header, messages.payload(self.length - 28))
        checks = octets(np.array([zlib.crc32(frame.tobytes()) for frame in frames]), 4)[:, ::-1]
        bits = np.unpackbits(fields(bytes(2), frames, checks), axis=1, bitorder="little")
        tail = bits.shape[1]
        bits = np.pad(bits, ((0, 0), (0, self.symbols * 4 * self.mbps - tail)))
        bits ^= SCRAMBLER[(messages.counter[:, None] + np.arange(bits.shape[1])) % 127]
        bits[:, tail : tail + 6] = 0
        return _modulate(bits, self.mbps, 1)


def _modulate(bits: np.ndarray, mbps: int, first_symbol: int) -> np.ndarray:
    """Code, puncture, interleave and map `bits` to spectra (rows, symbols, 64)."""
    _, depth, sent = RATES[mbps]
    rows, count = bits.shape
    history = np.lib.stride_tricks.sliding_window_view(np.pad(bits, ((0, 0), (6, 0))), 7, axis=1)
    taps = np.array(GENERATORS, np.uint8) >> np.arange(7, dtype=np.uint8)[:, None] & 1
    coded = (history @ taps & 1).reshape(rows, -1)[:, np.resize(np.array(sent, bool), 2 * count)]

    axis_bits = max(depth // 2, 1)
    interleaved = coded.reshape(rows, -1, 48 * depth)[..., np.argsort(interleaving(depth))]
    gray = interleaved.reshape(rows, -1, 48, min(depth, 2), axis_bits)
    levels = np.bitwise_xor.accumulate(gray, axis=-1) @ 2 ** np.arange(axis_bits, 0, -1) - (2**axis_bits - 1)
    points = levels @ np.array([1, 1j])[:depth] / np.sqrt(min(depth, 2) * (4**axis_bits - 1) / 3)

    spectra = np.zeros((*points.shape[:2], 64), np.complex64)
    spectra[..., DATA] = points
    polarity = 1 - 2.0 * SCRAMBLER[(first_symbol + np.arange(points.shape[1])) % 127]
    spectra[..., PILOTS] = polarity[:, None] * [1, 1, 1, -1]
    return spectra
