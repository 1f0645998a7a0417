"""IEEE 802.11a data frames from a station to its access point."""

from __future__ import annotations

import zlib
from dataclasses import dataclass

import numpy as np

from emitprint.errors import UsageError
from emitprint.simulate.hardware import Spread, Traits, about, around
from emitprint.simulate.protocols.protocol import Messages, Protocol, fields, octets

# Mbit/s: the SIGNAL field's rate bits, bits on each subcarrier, which coded bits are sent.
RATES = {
    6: ((1, 1, 0, 1), 1, (1, 1)),
    9: ((1, 1, 1, 1), 1, (1, 1, 1, 0, 0, 1)),
    12: ((0, 1, 0, 1), 2, (1, 1)),
    18: ((0, 1, 1, 1), 2, (1, 1, 1, 0, 0, 1)),
    24: ((1, 0, 0, 1), 4, (1, 1)),
    36: ((1, 0, 1, 1), 4, (1, 1, 1, 0, 0, 1)),
    48: ((0, 0, 0, 1), 6, (1, 1, 1, 0)),
    54: ((0, 0, 1, 1), 6, (1, 1, 1, 0, 0, 1)),
}
USED = np.r_[-26:0, 1:27]
PILOTS = np.array([-21, -7, 7, 21])
DATA = np.setdiff1d(USED, PILOTS)
SHORT, LONG = np.zeros((2, 64), np.complex64)
SHORT[np.r_[-24:0:4, 4:25:4]] = (
    np.sqrt(13 / 6) * (1 + 1j) * np.array([1, -1, 1, -1, -1, 1, -1, -1, 1, 1, 1, 1])
)
LONG[USED] = [1 if sign == "+" else -1 for sign in "++--++-+-++++++--++-+-+++++--++-+-+-----++--+-+-++++"]
ACCESS_POINT = bytes.fromhex("020000000001")
SYMBOL = 4e-6
PERIOD = 3.2e-6
TABLE = 1024  # points in one period of a symbol, fine enough to interpolate linearly


def _scrambler() -> np.ndarray:
    bits = [1] * 7
    for _ in range(127):
        bits.append(bits[-7] ^ bits[-4])
    return np.array(bits[7:], np.uint8)


SCRAMBLER = _scrambler()


@dataclass
class Wifi(Protocol):
    mbps: int = 12
    length: int = 60  # bytes of the MAC frame

    def __post_init__(self) -> None:
        if self.mbps not in RATES or not 28 <= self.length <= 4095:
            raise UsageError(f"wifi needs mbps of {', '.join(map(str, RATES))} and a length of 28 to 4095")
        self.symbols = -(-(16 + 8 * self.length + 6) // (4 * self.mbps))
        self.front_end = "wifi"
        self.frequency = 2462e6
        self.sample_rate = self.bandwidth = 20e6
        self.frame_rate = 25e6
        self.frame_lead = 0.0
        self.frame_duration = 256 / self.frame_rate
        self.render_rate = 40e6
        self.lead = 0.2e-6
        self.gap = 34e-6
        self.loop_bandwidth = 200e3
        self.delay_spread = 30e-9
        self.make = {
            "carrier_ppm": Spread(0, 6, 0.15, 0.05),
            "carrier_ppm_per_c": Spread(-0.15, 0.05),
            "iq_gain_db": about(0, 0.2),
            "iq_phase_deg": about(0, 1.2),
            "leakage_i": about(0, 0.015),
            "leakage_q": about(0, 0.015),
            "compression": around(0.025, 0.3),
            "am_pm_deg": about(3, 1),
            "phase_noise_deg": around(1, 0.2),
            "tilt_db": about(0, 0.3),
            "rise_s": around(0.25e-6, 0.2),
            "ringing": around(0.6, 0.2),
            "fall_s": around(0.1e-6, 0.2),
            "settle_hz": about(15e3, 8e3),
            "settle_s": around(2e-6, 0.2),
            "droop_per_s": around(100, 0.3),
        }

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
        bits = [*RATES[self.mbps][0], 0, *(self.length >> np.arange(12) & 1)]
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
    taps = np.array([[0o133 >> place & 1, 0o171 >> place & 1] for place in range(7)], np.uint8)
    coded = (history @ taps & 1).reshape(rows, -1)[:, np.resize(np.array(sent, bool), 2 * count)]

    size, axis_bits = 48 * depth, max(depth // 2, 1)
    source = np.arange(size)
    spread = size // 16 * (source % 16) + source // 16
    target = axis_bits * (spread // axis_bits) + (spread + size - 16 * spread // size) % axis_bits
    gray = coded.reshape(rows, -1, size)[..., np.argsort(target)].reshape(
        rows, -1, 48, min(depth, 2), axis_bits
    )
    levels = np.bitwise_xor.accumulate(gray, axis=-1) @ 2 ** np.arange(axis_bits, 0, -1) - (2**axis_bits - 1)
    points = levels @ np.array([1, 1j])[:depth] / np.sqrt(min(depth, 2) * (4**axis_bits - 1) / 3)

    spectra = np.zeros((*points.shape[:2], 64), np.complex64)
    spectra[..., DATA] = points
    polarity = 1 - 2.0 * SCRAMBLER[(first_symbol + np.arange(points.shape[1])) % 127]
    spectra[..., PILOTS] = polarity[:, None] * [1, 1, 1, -1]
    return spectra


def equalise(preambles: np.ndarray) -> np.ndarray:
    """WiSig's equalisation of whole preambles (rows, 400) at 25 MS/s."""
    from scipy.signal import resample

    samples = resample(preambles, 320, axis=1)
    ramp = np.arange(320)
    coarse = np.angle(np.sum(samples[:, 32:160] * samples[:, 16:144].conj(), axis=1, keepdims=True)) / 16
    lagged = np.sum(samples[:, 240:304] * samples[:, 176:240].conj(), axis=1, keepdims=True)
    carrier = np.exp(1j * (coarse + np.angle(lagged * np.exp(-64j * coarse)) / 64) * ramp)
    spectra = np.fft.fft((samples / carrier).reshape(-1, 5, 64))
    channel = spectra[:, 3:].mean(axis=1, keepdims=True) * LONG
    noise = np.mean(np.abs(spectra[:, 3] - spectra[:, 4])[:, USED] ** 2, axis=1)[:, None, None] / 2
    levelled = np.fft.ifft(spectra * channel.conj() / (np.abs(channel) ** 2 + noise)).reshape(-1, 320)
    return resample(levelled * carrier, 400, axis=1)
