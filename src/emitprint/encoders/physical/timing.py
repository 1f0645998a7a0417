"""The keying clock and pulse width, from the shortest symbols, which every payload contains."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from emitprint.encoders.physical import lists

_CLASS_WIDTH = 0.12  # durations this close, as a share, are one symbol
_FEWEST_INTERVALS = 12  # fewer may well lack the shortest symbol
_DIVISIONS = np.arange(1, 7)[:, None, None]  # finer ticks would fit any two intervals by chance


class Estimate(NamedTuple):
    """One a burst. NaN in either part means that it could not be measured."""

    value: np.ndarray
    error: np.ndarray  # one standard deviation

    def scaled(self, factor: np.ndarray | float) -> Estimate:
        return Estimate(self.value * factor, self.error * factor)

    def widened(self, error: np.ndarray | float) -> Estimate:
        return Estimate(self.value, np.hypot(self.error, error))

    def rows(self, chosen: np.ndarray) -> Estimate:
        return Estimate(self.value[chosen], self.error[chosen])


def averages(*tables: np.ndarray) -> list[Estimate]:
    """For lists of one shape, each one's mean and its error, with wild values pulled in."""
    values = np.concatenate(tables, dtype=float)
    count = lists.sizes(values)
    middle = count >> 1
    centre = lists.at(np.sort(values), middle)
    offsets = values - centre
    reach = 5 * lists.at(np.sort(np.abs(offsets)), middle)
    reach[reach == 0] = np.inf
    offsets = np.minimum(np.maximum(offsets, -reach), reach)
    count = lists.only(count, count >= 3)
    mean, square = lists.totals(offsets, np.square(offsets)) / count
    variance = np.maximum(square - np.square(mean), 0)
    # A few values often agree by luck.
    error = np.sqrt(variance * (count + 2)) / (count - 2)
    return list(map(Estimate, (centre + mean).reshape(len(tables), -1, 1), error.reshape(len(tables), -1, 1)))


def shortest_class(durations: np.ndarray, fewest: int = 4) -> np.ndarray:
    """Which durations belong to the shortest symbol that is common."""
    ordered = np.sort(durations)
    members = lists.places(ordered, ordered * (1 + 2 * _CLASS_WIDTH) + 0.5) - np.arange(ordered.shape[1])
    most = lists.largest(members)
    first = lists.first(members >= np.minimum(np.maximum(most / 8, fewest), most))
    centre = lists.at(ordered, first + (lists.at(members, first) >> 1))
    near = np.abs(ordered - centre) <= 1.5 * _CLASS_WIDTH * centre + 0.5
    centre = lists.at(ordered, lists.first(near) + (lists.count(near) >> 1))
    return np.abs(durations - centre) <= 1.5 * _CLASS_WIDTH * centre + 0.5


def keying_period(starts: np.ndarray, synchronous: bool = False) -> Estimate:
    """The shortest common time from one rising edge to the next.

    Where all edges lie on one clock's ticks, a line through them all gives it far more exactly.
    Unless they are known to be `synchronous`, it must agree with the shortest intervals alone.
    """
    intervals = lists.steps(starts)
    shortest = shortest_class(intervals, fewest=2)  # better none than a longer symbol
    [rough] = averages(lists.only(intervals, shortest & (lists.sizes(intervals) >= _FEWEST_INTERVALS)))
    jitter = rough.error * np.sqrt(lists.count(shortest))
    periods = intervals / rough.value
    slack = lists.only((4 * jitter + 0.3 + 2 * rough.error * periods) / rough.value, periods < 8)
    ticks = periods * _DIVISIONS
    whole = np.rint(ticks)
    fits = (np.abs(ticks - whole) < slack * _DIVISIONS) & (whole > 0)
    counts = fits.sum(axis=2)
    best = (counts >= 0.9 * counts.max(axis=0)).argmax(axis=0), np.arange(len(starts))
    exact = _line_through(starts, whole[best] / (best[0][:, None] + 1), fits[best])
    agrees = synchronous or np.abs(exact.value - rough.value) < 4 * rough.error + 1e-4 * rough.value
    return Estimate(*np.where(agrees & (exact.error < rough.error), exact, rough))


def _line_through(times: np.ndarray, periods: np.ndarray, usable: np.ndarray) -> Estimate:
    """The slope of time against periods, with a new origin after each interval that is not usable."""
    opens, count = np.ones(times.shape, bool), np.zeros(times.shape)
    opens[:, 1:], count[:, 1:] = ~usable, periods.cumsum(axis=1)
    chain = opens.cumsum() - 1
    sizes = np.bincount(chain)
    time, count = (
        part - (np.bincount(chain, part.ravel()) / sizes)[chain].reshape(part.shape)
        for part in (times, count)
    )
    leverage, moment = lists.totals(np.square(count), count * time)
    slope = moment / leverage
    residual = time - slope * count
    scatter = lists.total(np.square(residual)) + 1e-12
    # Software timing and RC clocks wander, so neighbouring residuals are not independent.
    memory = np.minimum(np.maximum(lists.total(residual[:, 1:] * residual[:, :-1]) / scatter, 0), 0.98)
    freedom = lists.count(usable) - 1
    variance = scatter / lists.only(freedom, freedom >= 4) / leverage * (1 + memory) / (1 - memory)
    return Estimate(slope, np.sqrt(variance))
