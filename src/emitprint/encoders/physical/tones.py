"""When bursts are keyed between two tones. Units are radians and samples."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from emitprint.encoders.physical import lists
from emitprint.encoders.physical.bursts import Bursts
from emitprint.encoders.physical.keying import Runs, crossings, denoised

_FEWEST_EDGES = 12
_WIDEST_LAG = 256
_CLIPPING_SPURS = 0.1  # the power of a hard limiter's strongest harmonic


class Tones(NamedTuple):
    runs: Runs  # two rows a burst: its upper tone's, then its lower tone's
    frequency: np.ndarray  # roughly, for each of those rows
    blur: np.ndarray  # the samples that a burst's frequency was averaged over

    @property
    def upper(self) -> Runs:
        return self.runs.rows(np.s_[::2])


def tones(bursts: Bursts, on: Runs) -> Iterator[tuple[np.ndarray, Tones]]:
    """Which bursts are keyed between two tones and the runs of each tone, in up to two lots."""
    widths = on.widths
    longest = lists.largest(widths)
    rows = lists.rows_where(longest >= np.maximum(lists.total(widths) / 16, 4 * _FEWEST_EDGES))
    if not len(rows):
        return
    inside = (lists.at(on.starts, lists.first(widths == longest)) + longest * [0, 1] + [2, -2]).astype(
        np.intp
    )
    segments = on.where(widths > longest / 4)
    keyed, found = _sliced(bursts.rows(rows), inside[rows], segments.rows(rows))
    if keyed.any():
        yield rows[keyed], found
    rows = rows[~keyed]
    if len(rows) and len(rows := rows[_are_hard_limited(bursts.samples[rows], inside[rows])]):
        keyed, found = _sliced(
            denoised(bursts.rows(rows), _CLIPPING_SPURS), inside[rows], segments.rows(rows)
        )
        if keyed.any():
            yield rows[keyed], found


def _sliced(bursts: Bursts, inside: np.ndarray, segments: Runs) -> tuple[np.ndarray, Tones]:
    """Learn the two tones `inside` one stretch, and find their runs in all the `segments`."""
    samples = bursts.samples
    turns = samples[:, :-1].conj() * samples[:, 1:]
    steps, stretch = np.arctan2(turns.imag, turns.real), _Stretches(inside, turns.shape[1])
    resultant = stretch.sums(turns)
    # Tones far apart are joined through 0 Hz, though the way round through half the rate may be shorter.
    narrow = np.abs(resultant) > 0.7 * stretch.sums(np.abs(turns))
    centre = np.where(narrow, np.angle(resultant), stretch.sums(steps) / stretch.sizes)
    steps -= centre
    steps -= np.rint(steps * (0.5 / np.pi)) * (2 * np.pi)
    lag, levels, swing = _two_levels(steps, inside)
    apart = levels[:, :1] - levels[:, 1:]
    swing[:, :1] = swing[:, -1:] = -10
    edges = crossings(swing, apart / 5) + lag / 2

    bounds = np.concatenate([segments.starts + (3 + lag / 2), segments.ends - (2 + lag / 2)], axis=1)
    place = lists.places(np.sort(bounds), edges)
    whole = (place[:, 1:] == place[:, :-1]) & (place[:, 1:] & 1 == 1)
    # The first edge rises, so every other run is of the upper tone.
    of_tone = whole[:, None] & (np.arange(whole.shape[1]) & 1 == np.arange(2)[:, None])
    edges = edges.repeat(2, axis=0)
    runs = Runs(edges[:, :-1], edges[:, 1:]).where(of_tone.reshape(len(edges), -1))
    keyed = 2 * lists.sizes(runs.starts).reshape(-1, 2) >= _FEWEST_EDGES
    # Clipping ripples the phase of one tone, but by less than a modulation index of 0.4 would.
    keyed &= apart * lists.upper_median(runs.widths).reshape(-1, 2) >= 1.2
    keyed = keyed[:, 0] & keyed[:, 1]
    frequency = (centre + levels)[keyed].reshape(-1, 1).astype(float)
    return keyed, Tones(runs.rows(keyed.repeat(2)), frequency, lag[keyed])


class _Stretches:
    """One stretch in each row of some width, from (rows, 2) firsts and stops."""

    def __init__(self, bounds: np.ndarray, width: int) -> None:
        bounds = np.minimum(bounds, width - 1)
        self.sizes = (bounds[:, 1:] - bounds[:, :1]).astype(np.float32)
        self._bounds = (bounds + np.arange(0, len(bounds) * width, width)[:, None]).ravel()

    def sums(self, values: np.ndarray) -> np.ndarray:
        return np.add.reduceat(values.ravel(), self._bounds)[::2, None]


def _are_hard_limited(samples: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """Whether the samples crowd into the four corners of the converter's range."""
    fourth, stretch = np.square(np.square(samples)), _Stretches(inside, samples.shape[1])
    return (stretch.sums(fourth).real < -0.6 * stretch.sums(np.abs(fourth)))[:, 0]


def _two_levels(steps: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The lag at which the phase's slope best takes two values, those, and the slope about their middle.

    All are 0 for a row where it never does.
    """
    count = len(steps)
    lags, levels, swing = np.zeros((count, 1)), np.zeros((count, 2), np.float32), np.zeros_like(steps)
    best_fit = np.full((count, 1), 0.8)  # two levels explain 0.64 of Gaussian noise, 0.75 of a sweep
    widest = np.minimum((inside[:, 1] - inside[:, 0]) // (2 * _FEWEST_EDGES), _WIDEST_LAG)
    rows, going, slope, lag = np.arange(count), widest >= 2, steps, 2
    while going.any():
        if not going.all():
            rows, slope = rows[going], slope[going]
        slope = slope[:, lag // 2 :] + slope[:, : -lag // 2]
        slope *= 0.5
        stride = (lag // 2) | 1
        fit, found = _split(slope[:, ::stride], (inside[rows] + [stride, stride - lag]) // stride)
        better = ((fit > best_fit[rows]) & ((found[:, :1] - found[:, 1:]) * lag > 0.2))[:, 0]
        chosen = rows[better]
        lags[chosen], levels[chosen], best_fit[chosen] = lag, found[better], fit[better]
        swing[chosen, : slope.shape[1]] = slope[better]
        lag *= 2
        going = (better | (lags[rows, 0] == 0)) & (best_fit[rows, 0] <= 0.92) & (lag <= widest[rows])
    swing -= (levels[:, :1] + levels[:, 1:]) / 2
    return lags, levels, swing


def _split(slope: np.ndarray, inside: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The share of the variance that two levels explain, and the upper and the lower."""
    stretch = _Stretches(inside, slope.shape[1])
    mean = stretch.sums(slope) / stretch.sizes
    slope = slope - mean
    lower = upper = 0 * mean
    for _ in range(2):
        above = (slope > (lower + upper) / 2).astype(np.float32)
        high = np.minimum(np.maximum(stretch.sums(above), 1), stretch.sizes - 1)
        excess = stretch.sums(np.multiply(above, slope, out=above))
        upper, lower = excess / high, excess / (high - stretch.sizes)
    fit = -lower * upper * stretch.sizes / (stretch.sums(np.square(slope, out=slope)) + 1e-30)
    return fit, mean + np.concatenate([upper, lower], axis=1)
