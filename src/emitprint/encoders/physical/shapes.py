"""Inside a pulse or a tone: frequency, chirp, settling and edges. Units are radians and samples."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from emitprint.encoders.physical.timing import UNMEASURED, Estimate, average
from emitprint.signals import dsp


class Sweep(NamedTuple):
    """One entry a run."""

    frequency: np.ndarray
    chirp: np.ndarray  # the frequency of the second half less that of the first


def windows(samples: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """(runs, width) samples from each start."""
    return samples.take(np.rint(starts).astype(np.intp)[:, None] + np.arange(width), mode="clip")


def sweep(runs: np.ndarray, rough: float) -> Sweep:
    """The frequency in each of (runs, width >= 3) samples, from the phases of its thirds."""
    third = runs.shape[1] // 3
    spare = (runs.shape[1] - 3 * third) // 2
    thirds = runs[:, spare : spare + 3 * third].reshape(-1, third)
    sums = (thirds @ np.exp(-1j * rough * np.arange(third)).astype(np.complex64)).reshape(-1, 3)
    turns = np.angle(sums[:, 1:] * sums[:, :-1].conj() * complex(np.exp(-1j * rough * third))) / third
    return Sweep(rough + (turns[:, 0] + turns[:, 1]).astype(float) / 2, turns[:, 1] - turns[:, 0])


def rough_frequency(runs: np.ndarray) -> float:
    """The strongest frequency in (runs, width) samples, well within what `sweep` can pull in."""
    size = 2 << (runs.shape[1] - 1).bit_length()
    peak = int(np.square(np.abs(dsp.fft(runs[:16], size))).sum(axis=0).argmax())
    return 2 * math.pi * peak / size


def trend(times: np.ndarray, values: np.ndarray) -> Estimate:
    """The slope of `values` against `times`."""
    if len(times) < 8:
        return UNMEASURED
    times, values = times - times.sum() / len(times), values - values.sum() / len(values)
    leverage = float(times @ times)
    slope = float(times @ values) / leverage
    scatter = max(float(values @ values) - slope * slope * leverage, 0)
    return Estimate(slope, math.sqrt(scatter / (len(times) - 3) / leverage))


def settling(runs: np.ndarray, frequency: float) -> Estimate:
    """How far the phase in the first eighth of each pulse is from where its steady tone would be."""
    width = runs.shape[1]
    steady = runs * np.exp(-1j * frequency * np.arange(width)).astype(np.complex64)
    head = max(width // 8, 1)
    return average(np.angle(steady[:, :head].sum(axis=1) * steady[:, head : 3 * head].sum(axis=1).conj()))


def droop(runs: np.ndarray) -> Estimate:
    """The share of its amplitude that a pulse loses from its first half to its second."""
    half = runs.shape[1] // 2
    first, second = np.abs(runs[:, : 2 * half]).reshape(-1, 2, half).sum(axis=2).T
    return average(2 * (first - second) / (first + second + 1e-30))


def is_clipped(runs: np.ndarray) -> bool:
    """Whether the envelope follows the phase, as it does when I and Q are limited apart."""
    runs = runs.ravel()[:2048]
    envelope = np.abs(runs) + 1e-30
    fourth = np.square(np.square(runs / envelope)).real
    return float((envelope - envelope.mean()) @ fourth) < -0.008 * float(envelope.sum())


def edge_time(samples: np.ndarray, edges: np.ndarray, reach: int, frequency: float, rising: bool) -> Estimate:
    """How long edges take, as the length of the straight ramp that departs as much from a step."""
    edges = edges[(edges > reach) & (edges < len(samples) - reach - 1)]
    if not len(edges):
        return UNMEASURED
    whole = np.rint(edges)
    around = windows(samples, whole - reach, 2 * reach + 1)
    around = around * np.exp(-1j * frequency * np.arange(2 * reach + 1)).astype(np.complex64)
    around = around if rising else around[:, ::-1]
    top = around[:, -(reach // 2) :].mean(axis=1, keepdims=True)
    level = (around * top.conj()).real / (np.square(np.abs(top)) + 1e-30)
    noise = np.square(level[:, : reach // 2]).mean()
    # The integral of level * (1 - level) is a sixth of a ramp's length, wherever the samples fall on it.
    return average(6 * ((level * (1 - level)).sum(axis=1) + noise * level.shape[1]))
