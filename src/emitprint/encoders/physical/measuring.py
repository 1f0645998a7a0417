"""The physical features of bursts, with the error of each measurement."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from emitprint.encoders.physical import keying, lists, shapes
from emitprint.encoders.physical.bursts import SHORTEST_BURST, Bursts, sorted_by
from emitprint.encoders.physical.features import Modulation
from emitprint.encoders.physical.keying import Runs
from emitprint.encoders.physical.timing import Estimate, averages, keying_period, shortest_class
from emitprint.encoders.physical.tones import Tones, tones
from emitprint.encoders.physical.unkeyed import unkeyed_features

_FEWEST_PULSES = 3
_SHAPED_PULSE = 24  # samples; a shorter pulse is all edge
_EDGE_SECONDS = 4e-6

Estimates = dict[str, Estimate]


class Lot(NamedTuple):
    """Bursts that were measured together. Features are in their units; the carrier counts from 0 Hz."""

    rows: np.ndarray
    modulation: Modulation
    found: Estimates


def measure_bursts(bursts: Bursts, rate: float) -> Iterator[Lot]:
    """Each burst is in one lot, or in none if nothing of it can be measured."""
    clean = keying.denoised(bursts)
    on = keying.pulses(clean)
    left = np.isfinite(on.starts[:, 0])
    for rows, keyed in tones(clean, on):
        left[rows] = False
        yield Lot(rows, Modulation.FSK, _frequency_keyed(bursts.rows(rows), keyed, rate))
    if not left.any():
        return
    whole = on.where((on.starts > 0) & (on.ends < bursts.lengths - 1) & left[:, None])
    short = lists.packed(whole.widths, shortest_class(whole.widths))
    width = lists.upper_median(short)
    for size, rows in sorted_by(np.where(lists.sizes(whole.starts) >= _FEWEST_PULSES, width // 1, 0)):
        if size >= 4:
            pulsed, found = _on_off_keyed(bursts.rows(rows), whole.rows(rows), short[rows], width[rows], rate)
            left[rows[pulsed]] = False
            yield Lot(rows[pulsed], Modulation.OOK, {name: part.rows(pulsed) for name, part in found.items()})
    for row in lists.rows_where(left):
        active = bursts.samples[row, max(int(on.starts[row, 0]), 0) : int(np.nanmax(on.ends[row])) + 1]
        if len(active) >= SHORTEST_BURST:
            yield Lot(row[None], Modulation.OTHER, unkeyed_features(active, rate))


def _on_off_keyed(
    bursts: Bursts, on: Runs, short: np.ndarray, width: np.ndarray, rate: float
) -> tuple[np.ndarray, Estimates]:
    """Which of them are pulsed, and their features. `width`, the median of `short`, has one whole part."""
    hertz, size, widths = rate / (2 * math.pi), int(width[0, 0]), on.widths
    # Every pulse is read over the length of the shortest, so that the mix of long and short does not count.
    starts = lists.packed(on.starts, widths > 0.8 * width)
    runs = bursts.windows(starts + width / 8, (6 * size + 3) // 8)
    envelope, clipped = np.abs(runs), shapes.are_clipped(runs)
    frequency, chirp = shapes.sweep(runs, shapes.rough_frequency(runs))
    carrier, chirped, droop = averages(frequency, chirp, shapes.droop(envelope))
    pulsed = np.isfinite(carrier.value) & ~_are_noise(frequency, envelope, widths / width, clipped)
    pulsed &= ~_flip(bursts, on, width, carrier.value)
    period = keying_period(on.starts)
    # Clipping hides the true amplitude, so the half-way points slide down the edges.
    blur = np.where(clipped, math.hypot(1, _EDGE_SECONDS * rate), 0.2)
    [duration] = averages(short)
    [settling] = averages(shapes.settling(bursts, starts, size, carrier.value))
    shaped = ~clipped & (size >= _SHAPED_PULSE)
    rise, fall = _edge_times(bursts, on, width * (shaped & pulsed), carrier.value)
    return pulsed[:, 0], {
        "carrier": Estimate(_wrapped(carrier.value), carrier.error).scaled(hertz),
        "keying rate": period.scaled(rate / period.value**2),
        "pulse width": _width(duration, lists.sizes(short)).widened(blur).scaled(100 / period.value),
        "pulse chirp": chirped.scaled(hertz),
        "burst chirp": shapes.trend(starts, frequency).scaled(hertz * rate / 1e3),
        "turn-on phase": settling.scaled(180 / math.pi),
        "droop": droop.scaled(lists.only(np.array(100), shaped)),
        "rise time": rise.widened(0.3).scaled(1e6 / rate),
        "fall time": fall.widened(0.3).scaled(1e6 / rate),
    }


def _edge_times(bursts: Bursts, on: Runs, width: np.ndarray, carrier: np.ndarray) -> list[Estimate]:
    times = np.full((2, *on.starts.shape), np.nan)
    gap = lists.upper_median(on.starts[:, 1:] - on.ends[:, :-1])
    for reach, rows in sorted_by(np.fmin(width, gap) // 4):
        if reach >= 4:
            for side, edges in enumerate(on.rows(rows)):
                times[side, rows, : edges.shape[1]] = shapes.edge_times(
                    bursts.rows(rows), edges, reach, carrier[rows], side == 0
                )
    return averages(*times)


def _are_noise(
    frequency: np.ndarray, envelope: np.ndarray, relative_widths: np.ndarray, clipped: np.ndarray
) -> np.ndarray:
    """Peaks of noise differ from one to the next in frequency, height and width, as keyed pulses do not."""
    height, size = envelope.sum(axis=2), envelope.shape[2]
    wobble = lists.upper_median(np.abs(lists.steps(frequency))) * size
    flicker = lists.upper_median(np.abs(lists.steps(height))) / lists.upper_median(height)
    hiss = lists.total(np.abs(envelope[..., 1:] - envelope[..., :-1]).sum(axis=2)) / lists.total(height)
    misfit = np.abs(np.log(relative_widths))
    ragged = 2 * lists.count(misfit < 0.12) < lists.count(misfit < 0.36)
    # A clipped tone near 0 Hz is as high as its phase makes it, by up to a factor of 1.4.
    steady = np.where(clipped, 0.25, 0.08) + 2 * hiss / math.sqrt(size)
    return (wobble > 2) | (flicker > np.where(ragged, 0.08, steady))


def _flip(bursts: Bursts, on: Runs, width: np.ndarray, carrier: np.ndarray) -> np.ndarray:
    """Whether the gaps are only the dips of phase keying, across which the carrier changes sign."""
    before, after = np.floor(on.ends[:, :-1]), np.floor(on.starts[:, 1:]) + 1
    turns = np.angle(bursts.windows(after, 1) * bursts.windows(before, 1).conj())[..., 0]
    flips = lists.mean(np.cos(turns - carrier * (after - before))) < -0.7
    return flips & (lists.upper_median(after - before) < 1.5 * width + 2)


def _frequency_keyed(bursts: Bursts, tones: Tones, rate: float) -> Estimates:
    hertz, count = rate / (2 * math.pi), len(tones.blur)
    period = keying_period(tones.upper.starts, synchronous=True)
    chosen = shortest_class(tones.runs.widths)  # a filtered modulator swings further in longer runs
    lone = tones.runs.where(np.where(lists.count(chosen) < 3, np.isfinite(tones.runs.starts), chosen))
    frequency, chirp = swept = np.full((2, *lone.starts.shape), np.nan)
    for third, rows in sorted_by(np.maximum(np.rint(lists.upper_median(lone.widths) / 4), 1)):
        starts, ends = lone.rows(rows)
        runs = bursts.windows((starts + ends + (1 - 3 * third)) / 2, 3 * third, rows >> 1)
        swept[:, rows, : starts.shape[1]] = shapes.sweep(runs, tones.frequency[rows])
    level, width, chirped = averages(frequency, lone.widths, chirp)
    wander = shapes.trend(lone.starts.reshape(count, -1), (frequency - level.value).reshape(count, -1))
    wrapped = _wrapped(level.value)
    deviation = _half_difference(Estimate(wrapped, level.error))
    bias = _half_difference(_width(width, lists.sizes(lone.starts)))
    return {
        "carrier": Estimate(wrapped[1::2] + deviation.value, deviation.error).scaled(hertz),
        "deviation": Estimate(np.abs(deviation.value), deviation.error).scaled(hertz),
        "keying rate": period.scaled(rate / period.value**2),
        "mark bias": bias.widened(tones.blur / 10).scaled(100 / period.value),
        "tone settling": _half_difference(chirped).scaled(hertz),
        "burst chirp": wander.scaled(hertz * rate / 1e3),
    }


def _width(mean: Estimate, count: np.ndarray) -> Estimate:
    """Noise that makes edges jitter also biases them, and no averaging removes that."""
    return mean.widened(mean.error * np.sqrt(count) / 2)


def _wrapped(frequency: np.ndarray) -> np.ndarray:
    return (frequency + math.pi) % (2 * math.pi) - math.pi


def _half_difference(of_tones: Estimate) -> Estimate:
    value, error = of_tones
    return Estimate((value[::2] - value[1::2]) / 2, np.hypot(error[::2], error[1::2]) / 2)
