"""The keying clock and pulse width, from the shortest symbols, which every payload contains."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from emitprint.encoders.physical.keying import upper_median

_CLASS_WIDTH = 0.12  # durations this close, as a share, are one symbol
_FEWEST_INTERVALS = 12  # fewer may well lack the shortest symbol
_DIVISIONS = np.arange(1, 7)[:, None]  # finer ticks would fit any two intervals by chance


class Estimate(NamedTuple):
    value: float
    error: float  # one standard deviation

    def scaled(self, factor: float) -> Estimate:
        return Estimate(self.value * factor, self.error * factor)

    def widened(self, error: float) -> Estimate:
        return Estimate(self.value, math.hypot(self.error, error))


UNMEASURED = Estimate(math.nan, math.nan)


def average(values: np.ndarray) -> Estimate:
    """The mean and its error, with wild values pulled in."""
    count = len(values)
    if count < 3:
        return UNMEASURED
    centre = upper_median(values)
    offsets = values - centre
    reach = 5 * upper_median(np.abs(offsets))
    if reach:
        offsets = np.minimum(np.maximum(offsets, -reach), reach)
    mean = float(offsets.sum()) / count
    variance = max(float(offsets @ offsets) / count - mean * mean, 0)
    # A few values often agree by luck.
    return Estimate(centre + mean, math.sqrt(variance * (count + 2)) / (count - 2))


def shortest_class(durations: np.ndarray, fewest: int = 4) -> np.ndarray:
    """Which durations belong to the shortest symbol that is common."""
    ordered = np.sort(durations)
    reach = ordered * (1 + 2 * _CLASS_WIDTH) + 0.5
    members = np.searchsorted(ordered, reach) - np.arange(len(ordered))
    first = int(np.argmax(members >= min(max(fewest, members.max() / 8), members.max())))
    centre = ordered[first + members[first] // 2]
    for _ in range(2):
        chosen = np.abs(durations - centre) <= 1.5 * _CLASS_WIDTH * centre + 0.5
        centre = upper_median(durations[chosen])
    return chosen


def keying_period(starts: np.ndarray, synchronous: bool = False) -> Estimate:
    """The shortest common time from one rising edge to the next.

    Where all edges lie on one clock's ticks, a line through them all gives it far more exactly.
    Unless they are known to be `synchronous`, it must agree with the shortest intervals alone.
    """
    intervals = starts[1:] - starts[:-1]
    if len(intervals) < _FEWEST_INTERVALS:
        return UNMEASURED
    shortest = intervals[shortest_class(intervals, fewest=2)]  # better none than a longer symbol
    rough = average(shortest)
    if math.isnan(rough.value):
        return rough
    jitter = rough.error * math.sqrt(len(shortest))
    ticks = intervals * (_DIVISIONS / rough.value)
    whole = np.rint(ticks)
    misses = np.abs(ticks - whole) * (rough.value / _DIVISIONS)
    fits = (misses < 4 * jitter + 0.3 + 2 * rough.error / rough.value * intervals) & (whole > 0)
    fits &= intervals < 8 * rough.value
    counts = fits.sum(axis=1)
    best = int(np.argmax(counts >= 0.9 * counts.max()))
    exact = _line_through(intervals, whole[best] / (best + 1), fits[best])
    agrees = abs(exact.value - rough.value) < 4 * rough.error + 1e-4 * rough.value
    return exact if (synchronous or agrees) and exact.error < rough.error else rough


def _line_through(intervals: np.ndarray, periods: np.ndarray, usable: np.ndarray) -> Estimate:
    """The slope of time against periods, with a new origin after each interval that is not usable."""
    chain = np.append(0, (~usable).cumsum())
    sizes = np.bincount(chain)
    freedom = len(chain) - len(sizes) - 1
    if freedom < 4:
        return UNMEASURED
    time, count = np.append(0, intervals.cumsum()), np.append(0, periods.cumsum())
    time -= (np.bincount(chain, time) / sizes)[chain]
    count -= (np.bincount(chain, count) / sizes)[chain]
    leverage = float(count @ count)
    slope = float(count @ time) / leverage
    residual = time - slope * count
    scatter = float(residual @ residual) + 1e-12
    # Software timing and RC clocks wander, so neighbouring residuals are not independent.
    memory = min(max(float(residual[1:] @ residual[:-1]) / scatter, 0), 0.98)
    return Estimate(slope, math.sqrt(scatter / freedom / leverage * (1 + memory) / (1 - memory)))
