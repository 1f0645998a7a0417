"""Features of a burst with neither pulses nor two tones: a plain carrier, phase keying, a sweep."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from emitprint.encoders.physical.timing import Estimate, averages
from emitprint.signals import dsp

_PARTS = 8
_LINE_OVER_NEIGHBOURS = 25.0  # noise alone gets there about once in 30 million bins
_NEIGHBOURS = 32


class _Line(NamedTuple):
    value: float  # cycles a sample
    error: float


_NO_LINE = _Line(math.nan, math.nan)


def unkeyed_features(samples: np.ndarray, rate: float) -> dict[str, Estimate]:
    """Of one burst of at least 32 samples. Errors come from how its parts disagree."""
    parts = samples[: len(samples) // _PARTS * _PARTS].reshape(1, _PARTS, -1)
    envelope, size = np.abs(parts), parts.shape[2]
    turns = np.vecdot(parts[..., :-1], parts[..., 1:])
    centre = float(np.angle(turns.sum()))
    # White noise adds to neither lag, so their ratio gives the signal's own width.
    further = np.abs(np.vecdot(parts[..., :-2], parts[..., 2:])) / (size - 2)
    narrowing = further / (np.abs(turns) / (size - 1))
    offset, width, ripple = averages(
        np.angle(turns * np.exp(-1j * centre)) / (2 * math.pi),
        np.sqrt(np.clip(-np.log(narrowing + 1e-9), 0, 3) * 2 / 3),
        envelope.std(axis=2) / np.sqrt(np.vecdot(envelope, envelope) / size),
    )
    carrier, phases = _sharpened(
        samples, _Line(centre / (2 * math.pi) + offset.value.item(), offset.error.item())
    )
    symbols = _symbol_rate(samples, carrier.value) if phases > 1 else _NO_LINE
    return {
        "carrier": Estimate(*np.reshape(carrier, (2, 1, 1))).scaled(rate),
        "keying rate": Estimate(*np.reshape(symbols, (2, 1, 1))).scaled(rate),
        "bandwidth": width.widened(width.value / 10).scaled(rate / math.pi),
        "envelope ripple": ripple.scaled(100),
    }


def _sharpened(samples: np.ndarray, centre: _Line) -> tuple[_Line, int]:
    """The carrier from the line that n-phase keying leaves in its nth power, and n; 0 if it has none."""
    raised = dsp.shift(samples, -centre.value)
    for power in (1, 2, 4):
        line = _strongest_line(raised, -4 * centre.error * power - 0.002, 4 * centre.error * power + 0.002)
        if math.isfinite(line.value):
            return _Line(centre.value + line.value / power, line.error / power), power
        raised = raised * raised
    return centre, 0


def _symbol_rate(samples: np.ndarray, carrier: float) -> _Line:
    """Symbols leave a line in how fast the signal changes."""
    change = np.square(np.abs(samples[1:] - samples[:-1] * np.exp(2j * np.pi * carrier)))
    return _strongest_line(change - change.mean(), _NEIGHBOURS / len(samples), 0.5, lowest=True)


def _strongest_line(signal: np.ndarray, low: float, high: float, lowest: bool = False) -> _Line:
    """A spectral line between two frequencies, in cycles a sample; or the `lowest` of the strong ones."""
    size = 2 << (len(signal) - 1).bit_length()
    power = np.square(np.abs(np.fft.fft(signal * np.hanning(len(signal)), size))) + 1e-30
    bins = np.arange(math.floor(max(low, -0.5) * size), math.ceil(min(high, 0.5) * size))
    if not len(bins) or not np.isfinite(power).all():
        return _NO_LINE
    if lowest:
        first = bins[np.argmax(power[bins] > power[bins].max() / 3)]
        bins = first + np.arange(8)
    peak = int(bins[power[bins % size].argmax()])
    around = power[(peak + np.arange(-4 * _NEIGHBOURS, 4 * _NEIGHBOURS)) % size]
    contrast = power[peak % size] / np.median(around)
    before, top, after = np.log(power[(peak + np.arange(-1, 2)) % size])
    if contrast < _LINE_OVER_NEIGHBOURS or top <= max(before, after):
        return _NO_LINE
    shift = (before - after) / (2 * (before - 2 * top + after))
    return _Line((peak + shift) / size, (contrast**-0.5 + 0.01) / len(signal))
