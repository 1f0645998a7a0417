"""Features of a burst with neither pulses nor two tones: a plain carrier, phase keying, a sweep."""

from __future__ import annotations

import math

import numpy as np

from emitprint.encoders.physical.timing import UNMEASURED, Estimate, average

_PARTS = 8
_LINE_OVER_NEIGHBOURS = 25.0  # noise alone gets there about once in 30 million bins
_NEIGHBOURS = 32


def unkeyed_features(samples: np.ndarray, rate: float) -> dict[str, Estimate]:
    """Needs at least 32 samples. Errors come from how the parts of the burst disagree."""
    parts = samples[: len(samples) // _PARTS * _PARTS].reshape(_PARTS, -1)
    power = np.square(np.abs(parts))
    turns = (parts[:, 1:] * parts[:, :-1].conj()).sum(axis=1)
    centre = float(np.angle(turns.sum()))
    offset = average(np.angle(turns * np.exp(-1j * centre)).astype(float))
    carrier, phases = _sharpened(
        samples, Estimate((centre + offset.value) / (2 * math.pi), offset.error / (2 * math.pi))
    )
    # White noise adds to neither lag, so their ratio gives the signal's own width.
    further = np.abs((parts[:, 2:] * parts[:, :-2].conj()).sum(axis=1)) / (parts.shape[1] - 2)
    narrowing = further / (np.abs(turns) / (parts.shape[1] - 1))
    width = average(np.sqrt(np.clip(-np.log(narrowing + 1e-9), 0, 3) * 2 / 3).astype(float))
    ripple = average((np.sqrt(power).std(axis=1) / np.sqrt(power.mean(axis=1))).astype(float))
    return {
        "carrier": carrier.scaled(rate),
        "keying rate": _symbol_rate(samples, carrier.value).scaled(rate) if phases > 1 else UNMEASURED,
        "bandwidth": Estimate(width.value, math.hypot(width.error, width.value / 10)).scaled(rate / math.pi),
        "envelope ripple": ripple.scaled(100),
    }


def _sharpened(samples: np.ndarray, centre: Estimate) -> tuple[Estimate, int]:
    """The carrier from the line that n-phase keying leaves in its nth power, and n; 0 if it has none."""
    raised = samples * np.exp(-2j * np.pi * centre.value * np.arange(len(samples)))
    for power in (1, 2, 4):
        line = _strongest_line(raised, -4 * centre.error * power - 0.002, 4 * centre.error * power + 0.002)
        if math.isfinite(line.value):
            return Estimate(centre.value + line.value / power, line.error / power), power
        raised = raised * raised
    return centre, 0


def _symbol_rate(samples: np.ndarray, carrier: float) -> Estimate:
    """Symbols leave a line in how fast the signal changes."""
    change = np.square(np.abs(samples[1:] - samples[:-1] * np.exp(2j * np.pi * carrier)))
    return _strongest_line(change - change.mean(), _NEIGHBOURS / len(samples), 0.5, lowest=True)


def _strongest_line(signal: np.ndarray, low: float, high: float, lowest: bool = False) -> Estimate:
    """A spectral line between two frequencies, in cycles a sample; or the `lowest` of the strong ones."""
    size = 2 << (len(signal) - 1).bit_length()
    power = np.square(np.abs(np.fft.fft(signal * np.hanning(len(signal)), size))) + 1e-30
    bins = np.arange(math.floor(max(low, -0.5) * size), math.ceil(min(high, 0.5) * size))
    if not len(bins) or not np.isfinite(power).all():
        return UNMEASURED
    if lowest:
        first = bins[np.argmax(power[bins] > power[bins].max() / 3)]
        bins = first + np.arange(8)
    peak = int(bins[power[bins % size].argmax()])
    around = power[(peak + np.arange(-4 * _NEIGHBOURS, 4 * _NEIGHBOURS)) % size]
    contrast = power[peak % size] / np.median(around)
    before, top, after = np.log(power[(peak + np.arange(-1, 2)) % size])
    if contrast < _LINE_OVER_NEIGHBOURS or top <= max(before, after):
        return UNMEASURED
    shift = (before - after) / (2 * (before - 2 * top + after))
    return Estimate((peak + shift) / size, (contrast**-0.5 + 0.01) / len(signal))
