"""Finds, times and demodulates advertising packets in one channel, at two samples a symbol."""

from __future__ import annotations

import math
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from emitprint.signals.ble.link_layer import OPENING
from emitprint.signals.dsp import fft, phasors, power
from emitprint.signals.excerpts import rows_at
from emitprint.signals.packets import peaks

SYMBOL_RATE = 1e6
RATE = 2 * SYMBOL_RATE
SIGNS = np.unpackbits(np.frombuffer(OPENING, np.uint8), bitorder="little").astype(int) * 2 - 1
WIDTH = 2 * len(SIGNS)
BLUR = math.sqrt(math.log(2)) / math.pi  # of the Gaussian filter (BT = 0.5), in symbols
LEAST_AGREEMENT = 36  # a clean packet gives about 65; noise passes once in a thousand samples
LEAST_COHERENCE = 0.55  # the share of the opening's power that the known waveform explains


def _opening_phase(time: np.ndarray) -> np.ndarray:
    """The opening's phase in radians at `time` symbols, with a modulation index of 0.5."""
    since = time[:, None] - np.arange(len(SIGNS) + 1)
    scaled = since / BLUR
    share = (1 + np.vectorize(math.erf)(scaled / math.sqrt(2))) / 2
    ramps = since * share + BLUR * np.exp(-(scaled**2) / 2) / math.sqrt(2 * math.pi)
    return np.pi / 2 * -np.diff(ramps) @ SIGNS


# Without the preamble's ones there are as many ones as zeros, so a carrier offset adds nothing to their sum.
_BALANCED = [0, 2, 4, 6, *range(8, len(SIGNS))]
_TIME = np.arange(WIDTH) / 2
_PHASE = _opening_phase(_TIME)
_SLOPE = (_opening_phase(_TIME + 0.05) - _opening_phase(_TIME - 0.05)) / 0.2  # radians a sample
_UNDO = phasors(-_PHASE / (2 * np.pi))
# What is left of the phase, to its constant, carrier offset, delay and error of modulation index.
_FIT = np.linalg.pinv(np.column_stack([np.ones(WIDTH), 2 * np.pi * np.arange(WIDTH), -_SLOPE, _PHASE]))


@dataclass(frozen=True)
class Openings:
    start: np.ndarray  # of the preamble, in samples
    offset: np.ndarray  # of the carrier, in Hz
    power: np.ndarray


def find_openings(channel: np.ndarray) -> Openings:
    """Every preamble and access address in `channel`."""
    places = _candidates(channel)
    rows = rows_at(channel, places, WIDTH)
    tones = rows * _UNDO
    spectra = power(fft(tones, 256))
    mean_power = power(rows).mean(axis=1)
    real = spectra.max(axis=1) * 256 > LEAST_COHERENCE * WIDTH**2 * mean_power
    offset = np.fft.fftfreq(256)[spectra[real].argmax(axis=1)]
    tones = tones[real] * phasors(-offset[:, None] * np.arange(WIDTH))
    _, finer, delay, _ = _FIT @ np.angle(tones * tones.sum(axis=1, keepdims=True).conj()).T
    return Openings(places[real] + np.clip(delay, -1, 1), (offset + finer) * RATE, mean_power[real])


def _candidates(channel: np.ndarray) -> np.ndarray:
    """Where the frequency follows the opening's bits. Bytes sum much faster than floats."""
    count = len(channel) - WIDTH
    if count <= 0:
        return np.empty(0, int)
    turns = channel[1:] * channel[:-1].conj()
    turns *= 1.7 / (np.abs(turns) + np.float32(1e-30))
    symbols = np.rint((turns[1:] + turns[:-1]).view(np.float32)).astype(np.int8)  # I and Q in turn
    sums = np.zeros(2 * count, np.int8)
    for number in _BALANCED:
        (np.add if SIGNS[number] > 0 else np.subtract)(sums, symbols[4 * number :][: 2 * count], out=sums)
    agreement = np.abs(sums.astype(np.float32).view(np.complex64))
    places = np.flatnonzero(agreement >= LEAST_AGREEMENT)
    return places[peaks(agreement[places], places, 5)]


def demodulate(rows: np.ndarray, offset: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two readings of the bits in `rows`, each of which begins where a symbol does.

    The first follows the carrier's phase and needs less signal; the second bears a wrong modulation index.
    """
    steady = rows * phasors(np.outer(-offset / RATE, np.arange(rows.shape[1])).astype(np.float32))
    padded = np.pad(steady, ((0, 0), (1, 1)))
    edges = steady[:, ::2] + np.float32(0.65) * (padded[:, :-2:2] + padded[:, 2::2])
    # With a quarter turn a symbol taken out, each edge is 0 or half a turn from the carrier.
    edges_on_axis = edges * phasors(-np.arange(edges.shape[1]) / 4)
    squares = sliding_window_view(np.pad(edges_on_axis**2, ((0, 0), (5, 5))), edges.shape[1], axis=1)
    doubled = np.angle(squares.sum(axis=1)) / (2 * np.pi)
    carrier = (doubled - np.rint(np.diff(doubled, prepend=doubled[:, :1])).cumsum(axis=1)) / 2
    sides = (edges_on_axis * phasors(-carrier)).real > 0
    plain = steady[:, ::2]
    return sides[:, 1:] == sides[:, :-1], (plain[:, 1:] * plain[:, :-1].conj()).imag > 0
