"""Inside a pulse or a tone: frequency, chirp, settling and edges. Units are radians and samples.

`runs` are (bursts, runs, width) samples, and most results are lists with one entry a run.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from emitprint.encoders.physical import lists
from emitprint.encoders.physical.bursts import Bursts
from emitprint.encoders.physical.timing import Estimate
from emitprint.signals import dsp


class Sweep(NamedTuple):
    frequency: np.ndarray
    chirp: np.ndarray  # the frequency of the second half less that of the first


def _tone(frequency: np.ndarray, width: int) -> np.ndarray:
    return dsp.phasors(frequency[..., None] * (np.arange(width) / (2 * np.pi)))


def sweep(runs: np.ndarray, rough: np.ndarray) -> Sweep:
    """The frequency in each run of 3 samples or more, from the phases of its thirds."""
    third = runs.shape[2] // 3
    spare = (runs.shape[2] - 3 * third) // 2
    tone = _tone(rough, 3 * third).reshape(len(runs), 1, 3, third)
    sums = np.vecdot(tone, runs[..., spare : spare + 3 * third].reshape(len(runs), -1, 3, third))
    sums = sums.transpose(2, 0, 1).copy()
    early, late = np.angle(sums[:-1].conj() * sums[1:]) / third
    return Sweep(rough + (early + late) / 2, late - early)


def rough_frequency(runs: np.ndarray) -> np.ndarray:
    """Each burst's strongest frequency, well within what `sweep` can pull in."""
    size = 2 << (runs.shape[2] - 1).bit_length()
    return lists.first(np.fmax(dsp.power(dsp.fft(runs[:, :16], size)), 0).sum(axis=1)) * (2 * np.pi / size)


def trend(times: np.ndarray, values: np.ndarray) -> Estimate:
    """The slope of `values` against `times`."""
    count = lists.sizes(times)
    count = lists.only(count, count >= 8)
    times, values = np.array([times, values]) - lists.totals(times, values) / count
    leverage, moment, squares = lists.totals(np.square(times), times * values, np.square(values))
    slope = moment / leverage
    scatter = np.maximum(squares - slope * moment, 0)
    return Estimate(slope, np.sqrt(scatter / (count - 3) / leverage))


def settling(bursts: Bursts, starts: np.ndarray, width: int, frequency: np.ndarray) -> np.ndarray:
    """How far the phase in the first eighth of each pulse is from where its steady tone would be."""
    head = max(width // 8, 1)
    steady = bursts.windows(starts + 0.5, 3 * head) * _tone(-frequency, 3 * head)
    return np.angle(steady[..., :head].sum(axis=2) * steady[..., head:].sum(axis=2).conj())


def droop(envelope: np.ndarray) -> np.ndarray:
    """The share of its amplitude that a pulse loses from its first half to its second."""
    half = envelope.shape[2] // 2
    first, second = envelope[..., :half].sum(axis=2), envelope[..., half : 2 * half].sum(axis=2)
    return 2 * (first - second) / (first + second + 1e-30)


def are_clipped(runs: np.ndarray) -> np.ndarray:
    """Whether the envelope follows the phase, as it does when I and Q are limited apart."""
    runs = runs[:, : 2048 // runs.shape[2] + 1]
    envelope = np.abs(runs) + 1e-30
    fourth = np.square(np.square(runs * (1 / envelope))).real
    level = lists.mean(envelope.sum(axis=2)) / runs.shape[2]
    return lists.mean(np.vecdot(envelope - level[..., None], fourth)) < -0.008 * level * runs.shape[2]


def edge_times(
    bursts: Bursts, edges: np.ndarray, reach: int, frequency: np.ndarray, rising: bool
) -> np.ndarray:
    """How long edges take, as the length of the straight ramp that departs as much from a step."""
    edges = lists.only(edges, (edges > reach) & (edges < bursts.lengths - reach - 1))
    around = bursts.windows(edges - reach, 2 * reach + 1) * _tone(-frequency, 2 * reach + 1)
    around = around if rising else around[..., ::-1]
    top = around[..., -(reach // 2) :].mean(axis=2, keepdims=True)
    level = (around * top.conj()).real / (dsp.power(top) + 1e-30)
    noise = lists.mean(np.square(level[..., : reach // 2]).mean(axis=2))
    # The integral of level * (1 - level) is a sixth of a ramp's length, wherever the samples fall on it.
    return 6 * (np.vecdot(level, 1 - level) + noise * level.shape[2])
