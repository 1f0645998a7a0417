"""When a burst is keyed: the edges of its pulses, or of its upper tone. Everything is in samples."""

from __future__ import annotations

import cmath
import math
from typing import NamedTuple

import numpy as np

from emitprint.signals import dsp

_SPECTRUM_BINS = 128
_CLEAN_SNR = 30.0  # above this, filtering would not move an edge
_FEWEST_TONE_EDGES = 12
_WIDEST_LAG = 256
_SMOOTHING = np.array([0.5, 1, 0.5], np.float32)
_CLIPPING_SPURS = 0.1  # the power of a hard limiter's strongest harmonic


class Runs(NamedTuple):
    """Stretches in one state, between edges that are found to a fraction of a sample."""

    starts: np.ndarray
    ends: np.ndarray

    @property
    def widths(self) -> np.ndarray:
        return self.ends - self.starts

    def where(self, chosen: np.ndarray | slice) -> Runs:
        return Runs(self.starts[chosen], self.ends[chosen])


class Tones(NamedTuple):
    upper: Runs
    lower: Runs
    upper_frequency: float  # radians a sample, roughly
    lower_frequency: float
    blur: int  # the samples that the frequency was averaged over


def upper_median(values: np.ndarray) -> float:
    """At a fifth of `np.median`'s cost on short arrays."""
    ordered = values.copy()
    ordered.sort()
    return float(ordered[len(values) // 2])


def denoised(samples: np.ndarray, floor: float = 0.0) -> np.ndarray:
    """Wiener-filter a weak or oversampled burst by its own spectrum, for slicing only.

    Whatever is weaker than the share `floor` of the spectrum's peak counts as noise too.
    """
    if len(samples) < 4 * _SPECTRUM_BINS:
        return samples
    size = 1 << (len(samples) - 1).bit_length()
    spectrum = dsp.fft(samples, size)
    power = np.square(spectrum.view(np.float32)).reshape(_SPECTRUM_BINS, -1).sum(axis=1)
    power = np.convolve(np.concatenate([power[-1:], power, power[:1]]), _SMOOTHING, "valid")
    noise = max(np.partition(power, _SPECTRUM_BINS // 4)[_SPECTRUM_BINS // 4], floor * power.max())
    if not noise * _CLEAN_SNR * _SPECTRUM_BINS > power.sum():
        return samples
    gain = np.maximum(1 - 1.5 * noise / np.maximum(power, noise), 0)
    if not gain.any():
        return samples
    return dsp.ifft(spectrum * gain.repeat(size // _SPECTRUM_BINS))[: len(samples)]


def pulses(envelope: np.ndarray) -> Runs:
    """Where the carrier is on, from half amplitude to half amplitude. A row's ends count as edges."""
    sampled = np.sort(envelope[:: len(envelope) // 512 | 1])
    # Start clear of the noise even where the pulses are sparse.
    threshold = max(
        math.sqrt(float(envelope @ envelope) / len(envelope)), 0.6 * float(sampled[-len(sampled) // 60])
    )
    total = float(envelope.sum())
    level = threshold
    for _ in range(3):
        above = envelope >= threshold * 0.999
        count = int(np.count_nonzero(above))
        level = float(envelope @ above) / max(count, 1)
        floor = (total - level * count) / max(len(envelope) - count, 1)
        threshold = (level + (floor / 2 if floor < level / 2 else 0)) / 2
    centred = np.full(len(envelope) + 2, -threshold, np.float32)
    centred[1:-1] = envelope - threshold
    edges = crossings(centred, 0.15 * level) - 1
    return _without_glitches(Runs(edges[::2], edges[1::2]))


def crossings(signal: np.ndarray, margin: float) -> np.ndarray:
    """Zero crossings between swings that pass `margin`; chatter about one edge counts once, at its centre."""
    positive = signal > 0
    before = np.flatnonzero(positive[1:] != positive[:-1])
    if not len(before):
        return np.empty(0)
    times = before + signal[before] / (signal[before] - signal[before + 1])
    firm = np.maximum.reduceat(np.abs(signal), before + 1) > margin
    firm[-1] = True
    if firm.all():
        return times
    last = np.flatnonzero(firm)
    first = np.concatenate([[0], last[:-1] + 1])
    changes = (last - first) % 2 == 0
    return (times[first[changes]] + times[last[changes]]) / 2


def _without_glitches(runs: Runs) -> Runs:
    """Close gaps, then drop pulses, that are far shorter than the pulses that hold most of the energy."""
    if len(runs.starts) < 2:
        return runs
    widths = np.sort(runs.widths)
    energy = widths.cumsum()
    typical = widths[np.searchsorted(energy, energy[-1] / 8)]
    gaps = runs.starts[1:] - runs.ends[:-1]
    real = gaps > min(typical / 6, 3)
    runs = Runs(runs.starts[np.append(True, real)], runs.ends[np.append(real, True)])
    # Many pulses of one width are symbols, however long a wake-up tone before them is.
    shortest = min(typical / 4, upper_median(runs.widths)) if len(widths) > 40 else typical / 4
    return runs.where(runs.widths > 0.8 * shortest)


def tones(samples: np.ndarray, on: Runs) -> Tones | None:
    """The runs of each tone if the frequency is keyed between two, else None."""
    widths = on.widths
    longest = int(widths.argmax())
    if widths[longest] < max(4 * _FEWEST_TONE_EDGES, widths.sum() / 16):
        return None
    inside = slice(int(on.starts[longest]) + 2, int(on.ends[longest]) - 2)
    segments = on.where(widths > widths[longest] / 4)
    found = _sliced(samples, inside, segments)
    if found is None and _is_hard_limited(samples[inside]):
        return _sliced(denoised(samples, _CLIPPING_SPURS), inside, segments)
    return found


def _sliced(samples: np.ndarray, inside: slice, segments: Runs) -> Tones | None:
    """Learn the two tones `inside` one stretch, and find their runs in all the `segments`."""
    turns = samples[1:] * samples[:-1].conj()
    steps = np.angle(turns)
    resultant = complex(turns[inside].sum())
    # Tones far apart are joined through 0 Hz, though the way round through half the rate may be shorter.
    narrow = abs(resultant) > 0.7 * np.vdot(samples[inside], samples[inside]).real
    centre = cmath.phase(resultant) if narrow else float(steps[inside].mean())
    steps -= centre
    steps -= np.rint(steps / (2 * np.pi)) * (2 * np.pi)
    phase = steps.cumsum(dtype=np.float64)
    lag, lower, upper = _two_levels(phase[inside])
    if not lag:
        return None
    swing = (phase[lag:] - phase[:-lag]) / lag - (lower + upper) / 2
    upper_runs, lower_runs = [], []
    for start, end in zip(*segments, strict=True):
        first = int(start) + 2
        part = swing[first : max(int(end) - lag - 2, first + 1)]
        edges = crossings(part, (upper - lower) / 5) + (first + 1 + lag / 2)
        rise = int(len(part) > 0 and part[0] > 0)
        upper_runs.append(np.stack([edges[rise:-1:2], edges[rise + 1 :: 2]]))
        lower_runs.append(np.stack([edges[1 - rise : -1 : 2], edges[2 - rise :: 2]]))
    high, low = Runs(*np.hstack(upper_runs)), Runs(*np.hstack(lower_runs))
    if 2 * min(len(high.starts), len(low.starts)) < _FEWEST_TONE_EDGES:
        return None
    # Clipping ripples the phase of one tone, but by less than a modulation index of 0.4 would.
    if (upper - lower) * min(upper_median(high.widths), upper_median(low.widths)) < 1.2:
        return None
    return Tones(high, low, centre + upper, centre + lower, lag)


def _is_hard_limited(samples: np.ndarray) -> bool:
    """Whether the samples crowd into the four corners of the converter's range."""
    squared = np.square(samples[:512])
    return np.dot(squared, squared).real < -0.6 * np.vdot(squared, squared).real


def _two_levels(phase: np.ndarray) -> tuple[int, float, float]:
    """The lag at which the phase's slope best takes two values, and those; a lag of 0 if it never does."""
    best, best_fit = (0, 0.0, 0.0), 0.8  # two levels explain 0.64 of Gaussian noise, 0.75 of a sweep
    lag = 2
    while lag <= min(_WIDEST_LAG, len(phase) // (2 * _FEWEST_TONE_EDGES)):
        stride = (lag // 2) | 1
        slope = (phase[lag::stride] - phase[:-lag:stride]) / lag
        count, mean = len(slope), float(slope.sum()) / len(slope)
        slope -= mean
        split = lower = upper = share = 0.0
        for _ in range(2):
            above = slope > split
            share = min(max(int(np.count_nonzero(above)), 1), count - 1) / count
            upper = float(slope @ above) / count / share
            lower = -upper * share / (1 - share)
            split = (lower + upper) / 2
        fit = -lower * upper * count / (float(slope @ slope) + 1e-30)
        if fit > best_fit and (upper - lower) * lag > 0.2:
            best, best_fit = (lag, mean + lower, mean + upper), fit
        elif best[0]:
            break
        if best_fit > 0.92:
            break
        lag *= 2
    return best
