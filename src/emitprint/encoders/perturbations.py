"""The 52 perturbations of DPR-RFFI, each applied to many windows at once."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

Rng = np.random.Generator


def phase(iq: np.ndarray, degrees: float, rng: Rng) -> np.ndarray:
    return iq * np.complex64(np.exp(1j * np.radians(degrees)))


def cfo(iq: np.ndarray, cycles: float, rng: Rng) -> np.ndarray:
    return iq * np.exp(2j * np.pi * np.linspace(0, cycles, iq.shape[1])).astype(np.complex64)


def timing(iq: np.ndarray, delay: int, rng: Rng) -> np.ndarray:
    """Delay by whole samples, filling with zeros."""
    first = max(-delay, 0)
    return np.pad(iq, ((0, 0), (max(delay, 0), first)))[:, first : first + iq.shape[1]]


def amplitude(iq: np.ndarray, gain: float, rng: Rng) -> np.ndarray:
    return iq * np.float32(gain)


def iq_imbalance(iq: np.ndarray, gain_and_degrees: tuple[float, float], rng: Rng) -> np.ndarray:
    gain, skew = gain_and_degrees[0], np.radians(gain_and_degrees[1])
    of_i, of_q = np.complex64(gain * (1 + 1j * np.sin(skew))), np.complex64(1j * np.cos(skew) / gain)
    return iq.real * of_i + iq.imag * of_q


def noise(iq: np.ndarray, snr_db: float | np.ndarray, rng: Rng) -> np.ndarray:
    """Add white noise at `snr_db`, one value or one a row, below each row's own power."""
    variance = np.vecdot(iq, iq).real / iq.shape[1] / (2 * 10 ** (snr_db / 10))
    return iq + np.sqrt(variance).astype(np.float32)[:, None] * _complex_normal(*iq.shape, rng=rng)


def multipath(iq: np.ndarray, count: int, rng: Rng) -> np.ndarray:
    """Filter each row by its own `count` random taps of unit energy, keeping it in place."""
    taps = _complex_normal(len(iq), count, rng=rng) * np.exp(-np.arange(count, dtype=np.float32))
    taps /= np.linalg.norm(taps, axis=1, keepdims=True)
    echoes = (taps[:, [tap]] * timing(iq, tap - (count - 1) // 2, rng) for tap in range(count))
    return sum(echoes, np.zeros_like(iq))


class Perturbation(NamedTuple):
    change: Callable[[np.ndarray, Any, Rng], np.ndarray]
    value: Any
    setting: str  # the value with its unit

    @property
    def family(self) -> str:
        return self.change.__name__

    def __call__(self, iq: np.ndarray, rng: Rng) -> np.ndarray:
        return self.change(iq, self.value, rng)


def _complex_normal(*shape: int, rng: Rng) -> np.ndarray:
    return rng.standard_normal((*shape, 2), np.float32).view(np.complex64)[..., 0]


def _either_way(*sizes: float) -> list[float]:
    return [sign * size for size in sizes for sign in (-1, 1)]


_FAMILIES: list[tuple[Callable[[np.ndarray, Any, Rng], np.ndarray], str, list[Any]]] = [
    (phase, "{:+} deg", _either_way(5, 15, 30, 60, 90)),
    (cfo, "{:+} cycles", _either_way(0.02, 0.08, 0.16, 0.32, 0.50)),
    (timing, "{:+} samples", _either_way(1, 3, 8, 15, 30)),
    (amplitude, "x {}", [0.40, 0.60, 0.75, 0.90, 1.50, 2.00]),
    (iq_imbalance, "x {0[0]}, {0[1]} deg", [(1.03, 2), (1.08, 5), (1.15, 8), (1.35, 15), (1.60, 25)]),
    (noise, "{} dB", [30, 20, 10, 5, 0, -3]),
    (multipath, "{} taps", [2, 3, 4, 6, 8]),
]
PERTURBATIONS = tuple(
    Perturbation(change, value, form.format(value)) for change, form, values in _FAMILIES for value in values
)
