"""Read the SIGNAL field and the transmitter address of packets whose preambles are locked."""

from __future__ import annotations

import zlib
from functools import cache
from typing import NamedTuple

import numpy as np

from emitprint.signals.dsp import derotate, fft, phasors, power
from emitprint.signals.excerpts import rows_at
from emitprint.signals.wifi.coding import (
    CERTAIN,
    RATES,
    SCRAMBLER,
    decode_all,
    descramble,
    interleaving,
    viterbi,
)
from emitprint.signals.wifi.preamble import LONG, PREAMBLE, USED, Locks

SYMBOL = 80
PILOTS = np.array([-21, -7, 7, 21])
DATA = np.setdiff1d(USED, PILOTS)
LONGEST_PACKET = PREAMBLE + SYMBOL * (1 + 1366)  # 4095 bytes at 6 Mbit/s

_EARLY = 4  # samples into the guard interval, since the strongest path need not be the first
_SHORTEST_WITH_SENDER = 20  # bytes; acknowledgements have 14
_CLOCK_ERROR = 60e-6
_MBPS_OF_CODE = np.zeros(16, np.intp)
for _mbps, _rate in RATES.items():
    _MBPS_OF_CODE[np.dot(_rate.code, [8, 4, 2, 1])] = _mbps


class Headers(NamedTuple):
    """What the SIGNAL fields say. `mbps` and `symbols` are 0 where one is corrupt."""

    mbps: np.ndarray
    octets: np.ndarray
    symbols: np.ndarray
    legacy: np.ndarray

    @property
    def span(self) -> np.ndarray:
        return PREAMBLE + SYMBOL * (1 + self.symbols)


def read_headers(samples: np.ndarray, locks: Locks) -> Headers:
    points, weights = _demodulate(samples, locks, 3)
    bits = viterbi(_soft_bits(points[:, :1], weights, 6), terminated=True).astype(np.intp)
    valid = (bits[:, :18].sum(axis=1) % 2 == 0) & (bits[:, 4] == 0)
    mbps = _MBPS_OF_CODE.take(np.dot(bits[:, :4], [8, 4, 2, 1])) * valid
    octets = bits[:, 5:17] @ (1 << np.arange(12))
    symbols = -(-(22 + 8 * octets) // np.maximum(4 * mbps, 1)) * (mbps > 0)
    # 802.11n and ac pose as 6 Mbit/s, and turn one of the next two symbols by a quarter.
    turned = (np.square(points[:, 1:]).real.sum(axis=2) < 0).any(axis=1)
    return Headers(mbps, octets, symbols, (mbps > 6) | (mbps == 6) & ~turned)


def read_senders(samples: np.ndarray, locks: Locks, headers: Headers) -> list[str | None]:
    """Each packet's transmitter address, where it has one and its check sequence holds."""
    wanted = headers.legacy & (headers.octets >= _SHORTEST_WITH_SENDER)
    wanted &= locks.start + headers.span - SYMBOL / 2 <= len(samples)
    codes = {}
    for mbps, symbols in np.unique(np.column_stack([headers.mbps, headers.symbols])[wanted], axis=0):
        rows = np.flatnonzero(wanted & (headers.mbps == mbps) & (headers.symbols == symbols))
        # Corrupt headers can claim far more samples than the window holds.
        for batch in np.array_split(rows, -(-len(rows) * symbols // 4096)):
            points, weights = _demodulate(samples, locks.where(batch), 1 + symbols)
            for row, soft in zip(batch, _soft_bits(points[:, 1:], weights, mbps), strict=True):
                codes[row] = soft[: 22 + 8 * headers.octets[row]]
    senders: list[str | None] = [None] * len(wanted)
    if codes:
        for row, bits in zip(codes, decode_all(list(codes.values())), strict=True):
            senders[row] = sender_of(np.packbits(descramble(bits)[16:-6], bitorder="little").tobytes())
    return senders


def sender_of(frame: bytes) -> str | None:
    """Address 2 of a MAC frame that ends in its check sequence."""
    if len(frame) < _SHORTEST_WITH_SENDER or zlib.crc32(frame[:-4]) != int.from_bytes(frame[-4:], "little"):
        return None
    version, kind, subtype = frame[0] & 3, frame[0] >> 2 & 3, frame[0] >> 4
    is_wrapper = (kind, subtype) == (1, 7)
    if version or kind == 3 or is_wrapper:
        return None
    # A sender is never a group: control frames borrow that bit to signal their bandwidth.
    return bytes([frame[10] & 0xFE, *frame[11:16]]).hex(":")


@cache
def _smoother() -> np.ndarray:
    """Takes noise out of a channel estimate, given that echoes come within about a guard interval."""
    delays = np.arange(-4, 24, 0.5)
    responses = np.exp(-2j * np.pi * np.outer(USED, delays) / 64)
    prior = responses @ responses.conj().T / len(delays)
    return np.linalg.solve(prior + 1e-3 * np.eye(len(USED)), prior).T.astype(np.complex64)


def _demodulate(samples: np.ndarray, locks: Locks, count: int) -> tuple[np.ndarray, np.ndarray]:
    """`count` symbols from SIGNAL on: weighted points (n, count, 48), and the weights (n, 1, 48)."""
    starts = np.rint(locks.start).astype(np.intp) + 192 - _EARLY
    rows = rows_at(samples, starts, 128 + SYMBOL * count)
    # The receiver's DC offset would move onto the subcarriers with the carrier's.
    rows = derotate(rows - rows.mean(axis=1, keepdims=True), locks.offset)
    channel = np.zeros((len(rows), 1, 64), np.complex64)
    channel[:, 0, USED] = (fft(rows[:, :64] + rows[:, 64:128]) * LONG / 2)[:, USED] @ _smoother()
    scale = 1 / np.maximum(np.abs(channel[..., USED]).mean(axis=2, keepdims=True), np.float32(1e-15))
    channel *= scale
    spectra = fft(rows[:, 128:].reshape(-1, count, SYMBOL)[..., 16:]) * (channel.conj() * scale)
    polarity = 1 - 2 * SCRAMBLER[np.arange(count) % 127, None].astype(np.float32)
    pilots = spectra[..., PILOTS] * (polarity * np.array([1, 1, 1, -1], np.float32))
    points = spectra[..., DATA]
    if count > 8:
        drift = _clock_drift(pilots)
        pilots *= phasors(drift * PILOTS)
        points *= phasors(drift * DATA)
    common = pilots.sum(axis=2)
    smoothed = 2 * common
    smoothed[:, 1:-1] += common[:, :-2] + common[:, 2:]
    points *= np.sign(smoothed).conj()[..., None]
    return points, power(channel[..., DATA])


def _clock_drift(pilots: np.ndarray) -> np.ndarray:
    """The cycles for each subcarrier number (n, symbols, 1) that undo an offset of the sample clock."""
    count = pilots.shape[1]
    errors = np.linspace(-_CLOCK_ERROR, _CLOCK_ERROR, count // 12 * 2 + 3)
    drifts = np.outer(np.arange(count) + 1.5, errors) * SYMBOL / 64
    trials = phasors(drifts[:, None] * PILOTS[:, None])  # (symbols, pilots, errors)
    best = power(pilots.transpose(1, 0, 2) @ trials).sum(axis=0).argmax(axis=1)
    return drifts.T[best, :, None]


def _soft_bits(points: np.ndarray, weights: np.ndarray, mbps: int) -> np.ndarray:
    """Demap, deinterleave and depuncture, to (n, trellis steps, 2)."""
    _, depth, sent = RATES[mbps]
    rows, count, _ = points.shape
    axis_bits = max(depth // 2, 1)
    axes = np.stack([points.real, points.imag][:depth], axis=-1)
    planes = [axes * np.float32(np.sqrt(min(depth, 2) * (4**axis_bits - 1) / 3))]  # odd whole numbers
    for fold in range(axis_bits - 1, 0, -1):
        planes.append(2**fold * weights[..., None] - np.abs(planes[-1]))
    values = np.rint(np.clip(np.stack(planes, axis=-1) * 10, -CERTAIN, CERTAIN)).astype(np.int8)
    soft = np.zeros((rows, count, 8 * mbps), np.int8)
    kept = np.flatnonzero(np.tile(sent, 8 * mbps // len(sent)))
    soft[..., kept] = values.reshape(rows, count, -1)[..., interleaving(depth)]
    return soft.reshape(rows, -1, 2)
