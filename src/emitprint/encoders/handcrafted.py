"""The hand-crafted features of `vq`: carrier offset, I/Q imbalance and oscillator leakage."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Annotated

import numpy as np
from msgspec import Meta

from emitprint.signals.dsp import derotate

FEATURES = ("carrier offset (Hz)", "amplitude imbalance (dB)", "LO leakage (dB)", "phase imbalance (rad)")
LARGEST_LAG = 12  # samples by which a frame may be out of step with its preamble
FLOOR = 1e-6


@dataclass(frozen=True)
class Preamble:
    """The ideal samples that open a frame. Those from `first` to `last` repeat every `period`."""

    i: list[float]
    q: list[float]
    period: Annotated[int, Meta(ge=1)]
    first: Annotated[int, Meta(ge=0)]
    last: int
    chirps: bool = False  # whole chirps, whose mean frequency settles the ambiguity of so long a period

    def __post_init__(self) -> None:
        if not len(self.i) == len(self.q) >= self.last > self.first + self.period:
            raise ValueError("the preamble's repeats do not lie within it")
        if not FLOOR < np.abs([self.i, self.q]).max() < 1 / FLOOR:
            raise ValueError("the preamble is silent, or far too strong")

    @classmethod
    def of(cls, samples: np.ndarray, period: int, first: int, last: int, chirps: bool = False) -> Preamble:
        i, q = (part.astype(float).round(6).tolist() for part in (samples.real, samples.imag))
        return cls(i, q, period, first, last, chirps)

    def offset(self, iq: np.ndarray) -> np.ndarray:
        """Each row's carrier offset, in cycles a sample."""
        turn = _turn(iq[:, self.first : self.last], self.period)
        if self.chirps:
            steps = iq[:, self.first + 1 : self.last] * iq[:, self.first : self.last - 1].conj()
            coarse = np.angle(steps).mean(axis=1)
            turn += 2 * np.pi * np.round((coarse * self.period - turn) / (2 * np.pi))
        return turn / (2 * np.pi * self.period)

    def fit(self, derotated: np.ndarray) -> np.ndarray:
        """Least-squares a, b and c of `a s + b conj(s) + c`, with s at its best lag: (3, rows)."""
        products = derotated[:, : len(self.i)] @ self._basis.conj()
        lags = np.abs(products[:, : len(self._inverse_grams)]).argmax(axis=1)
        chosen = np.take_along_axis(products, self._columns[lags], axis=1)
        return np.matvec(self._inverse_grams[lags], chosen).T

    def likeness(self, iq: np.ndarray) -> np.ndarray:
        """The share of each row's power that the ideal preamble explains."""
        opening = iq[:, : len(self.i)]
        gain = self.fit(derotate(opening, self.offset(opening)))[0]
        return np.abs(gain) ** 2 / np.maximum(np.mean(np.abs(opening) ** 2, axis=1), FLOOR)

    @cached_property
    def _basis(self) -> np.ndarray:
        """Columns: the unit-power preamble at each lag, the conjugates of those, and a constant."""
        ideal = np.add(self.i, np.multiply(1j, self.q))
        padded = np.pad(ideal / np.sqrt(np.mean(np.abs(ideal) ** 2)), LARGEST_LAG)
        lagged = np.lib.stride_tricks.sliding_window_view(padded, len(ideal)).T
        return np.hstack([lagged, lagged.conj(), np.ones((len(ideal), 1))]).astype(np.complex64)

    @cached_property
    def _columns(self) -> np.ndarray:
        """For each lag, its three columns of the basis."""
        count = 2 * LARGEST_LAG + 1
        return np.column_stack([np.arange(count), np.arange(count) + count, np.full(count, 2 * count)])

    @cached_property
    def _inverse_grams(self) -> np.ndarray:
        gram = self._basis.conj().T @ self._basis
        return np.linalg.pinv(gram[self._columns[:, :, None], self._columns[:, None, :]])


def handcrafted_features(iq: np.ndarray, sample_rate: float, preamble: Preamble | None) -> np.ndarray:
    """The `FEATURES` of unit-power rows: (rows, 4), float32.

    Without a preamble the amplitude imbalance has no sign and takes in the phase imbalance, which reads 0.
    """
    if preamble is None:
        offset = _turn(iq, 1) / (2 * np.pi)
        impairments = _blind(derotate(iq, offset))
    else:
        offset = preamble.offset(iq)
        impairments = _fitted(*preamble.fit(derotate(iq, offset)))
    return np.column_stack([offset * sample_rate, *impairments]).astype(np.float32)


def _turn(iq: np.ndarray, lag: int) -> np.ndarray:
    return np.angle(np.vecdot(iq[:, :-lag], iq[:, lag:]))


def _fitted(direct: np.ndarray, image: np.ndarray, constant: np.ndarray) -> list[np.ndarray]:
    # A frame that is not the preamble at all gives a direct term near 0; the floors keep it finite.
    imbalance = _decibels(np.abs(direct + image)) - _decibels(np.abs(direct - image))
    leakage = _decibels(np.abs(constant) / np.maximum(np.abs(direct), FLOOR))
    return [imbalance, leakage, np.angle((direct + image) * (direct - image).conj())]


def _blind(derotated: np.ndarray) -> list[np.ndarray]:
    mean = derotated.mean(axis=1)
    centred = derotated - mean[:, None]
    impropriety = np.abs(np.sum(centred**2, axis=1)) / np.maximum(np.vecdot(centred, centred).real, FLOOR)
    imbalance = (_decibels(1 + impropriety) - _decibels(np.maximum(1 - impropriety, 0))) / 2
    return [imbalance, _decibels(np.abs(mean)), np.zeros(len(mean))]


def _decibels(amplitude: np.ndarray) -> np.ndarray:
    return 20 * np.log10(amplitude + FLOOR)
