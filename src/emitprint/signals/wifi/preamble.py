"""The legacy preamble of 802.11 OFDM: finding it, locking to it, and WiSig's equalisation of it."""

from __future__ import annotations

from functools import reduce
from typing import NamedTuple

import numpy as np

from emitprint.signals.dsp import derotate, fft, hann, ifft, phasors, power, vertex
from emitprint.signals.excerpts import rows_at

RATE = 20e6
PREAMBLE = 320  # samples at RATE: ten short symbols of 16, a guard of 32, two long symbols of 64
USED = np.r_[-26:0, 1:27]
SHORT, LONG = np.zeros((2, 64), np.complex64)  # the training symbols' spectra
SHORT[np.r_[-24:0:4, 4:25:4]] = (
    (1 + 1j) * np.sqrt(13 / 6) * np.array([1, -1, 1, -1, -1, 1, -1, -1, 1, 1, 1, 1])
)
LONG[USED] = [1 if sign == "+" else -1 for sign in "++--++-+-++++++--++-+-+++++--++-+-+-----++--+-+-++++"]

SLACK = 48  # samples by which a candidate may miss its packet's start
LEAST_MATCH = 0.33
_PERIODS = 7  # of the short field's nine repeats; the first are lost to turn-on and gain control
_TINY = np.float32(1e-30)
_LONG_FIELD = np.tile(ifft(LONG), 3)[32:]
_MATCHED = np.conj(fft(_LONG_FIELD / np.linalg.norm(_LONG_FIELD), 256)) * 16
_STEPS = np.linspace(-0.75, 0.75, 13)
_BETWEEN_SAMPLES = phasors(np.outer(np.fft.fftfreq(256), _STEPS))


class Candidates(NamedTuple):
    start: np.ndarray  # roughly
    offset: np.ndarray  # of the carrier, in cycles a sample, less any multiple of 1 / period


class Locks(NamedTuple):
    start: np.ndarray  # to a fraction of a sample
    offset: np.ndarray  # of the carrier, in cycles a sample
    match: np.ndarray  # the share of the long field's energy that is the known symbol, or 0
    snr_db: np.ndarray

    def where(self, rows: np.ndarray) -> Locks:
        return Locks(*(column[rows] for column in self))


def find_candidates(samples: np.ndarray, period: int = 16) -> Candidates:
    """Where the signal repeats every `period` samples and then stops doing so, as a carrier never does."""
    blocks = samples[: len(samples) // period * period].reshape(-1, period)
    if len(blocks) < 18:
        return Candidates(np.empty(0, np.intp), np.empty(0))
    # Each block loses its mean and its level, so that neither DC nor a strong neighbour counts.
    means = blocks @ np.full(period, period**-0.5, np.complex64)
    parts = blocks.view(np.float32)
    energies = np.einsum("ij,ij->i", parts, parts)
    norms = np.sqrt(np.maximum(energies - power(means), energies * np.float32(1e-5)) + _TINY)
    lagged = np.vecdot(blocks[:-1], blocks[1:]) - means[:-1].conj() * means[1:]
    lagged *= 1 / (norms[:-1] * norms[1:])
    count = len(lagged) - _PERIODS + 1
    sums = reduce(np.add, (lagged[first : first + count] for first in range(_PERIODS)))
    repetition = np.abs(sums) / _PERIODS
    fall = repetition[:-8] - repetition[8:]
    likely = np.flatnonzero((fall > 0.2) & (repetition[:-8] > 0.33))
    likely = likely[rows_at(fall, likely - 6, 13).argmax(axis=1) == 6]
    return Candidates((likely - 1) * period - period // 2, np.angle(sums[likely]) / (2 * np.pi * period))


def lock(rows: np.ndarray, offset: np.ndarray) -> Locks:
    """Time the long field in `rows` (n, PREAMBLE + 2 SLACK), whose packets start at about SLACK."""
    # The short field has no tone near 0 Hz, whatever the carrier offset, so its mean is the receiver's DC.
    searched = rows[:, 160:] - (rows[:, SLACK + 24 : SLACK + 136] @ hann(112) / hann(112).sum())[:, None]
    searched = derotate(searched / np.abs(searched).max(axis=1, keepdims=True, initial=1e-20), offset)
    spectra = fft(searched) * _MATCHED
    profile = power(ifft(spectra)[:, : 2 * SLACK + 1])
    peak = profile.argmax(axis=1)
    field = _shifted(searched, peak, 160)
    energy = np.vecdot(field, field).real + _TINY
    echoes = _shifted(np.pad(profile, ((0, 0), (4, 8))), peak, 12).sum(axis=1)
    earlier, later = field[:, 8:92], field[:, 72:156]
    lagged = np.vecdot(earlier, later)
    both = (np.vecdot(earlier, earlier).real + np.vecdot(later, later).real) / 2 + _TINY
    signal = np.abs(lagged)
    # The single long symbol in an 802.11n header matches in part, but does not repeat.
    match = np.where(signal > LEAST_MATCH * both, echoes / energy * (len(USED) / 64), 0)
    snr_db = 10 * np.log10(np.maximum(signal, _TINY) / np.maximum(both - signal, both * 1e-6))
    return Locks(peak + _fraction(spectra, peak), offset + np.angle(lagged) / (128 * np.pi), match, snr_db)


def _shifted(rows: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    return np.lib.stride_tricks.sliding_window_view(rows, width, axis=1)[np.arange(len(rows)), starts]


def _fraction(spectra: np.ndarray, peak: np.ndarray) -> np.ndarray:
    """How far each correlation's true peak lies from the sample `peak`."""
    heights = np.abs(spectra * phasors(np.outer(peak, np.fft.fftfreq(256))) @ _BETWEEN_SAMPLES)
    best = heights[:, 1:-1].argmax(axis=1)
    between = vertex(*_shifted(heights, best, 3).T)
    return _STEPS[best + 1] + np.clip(between, -1, 1) * (_STEPS[1] - _STEPS[0])


def equalise(preambles: np.ndarray) -> np.ndarray:
    """WiSig's equalisation of aligned preambles (n, PREAMBLE) at RATE. The carrier offset stays in."""
    coarse = np.angle(np.vecdot(preambles[:, 16:144], preambles[:, 32:160])) / 16
    lagged = np.vecdot(preambles[:, 176:240], preambles[:, 240:304])
    offset = (coarse + np.angle(lagged * np.exp(-64j * coarse)) / 64) / (2 * np.pi)
    spectra = fft(derotate(preambles, offset).reshape(-1, 5, 64))
    channel = spectra[:, 3:].mean(axis=1, keepdims=True) * LONG
    noise = power(spectra[:, 3:4, USED] - spectra[:, 4:, USED]).mean(axis=2, keepdims=True) / 2
    levelled = np.fft.ifft(spectra * channel.conj() / (power(channel) + noise + _TINY))
    return derotate(levelled.reshape(-1, PREAMBLE), -offset)
