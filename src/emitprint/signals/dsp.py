"""Small signal-processing steps that the front ends share. Samples are complex64 throughout."""

from __future__ import annotations

from functools import lru_cache

import numpy as np
import soxr


def power(samples: np.ndarray) -> np.ndarray:
    magnitude = np.abs(samples)
    return np.square(magnitude, out=magnitude)


def unit_power(iq: np.ndarray) -> np.ndarray:
    """Each row scaled to a mean power of 1, as complex64. A silent row stays silent."""
    parts = np.ascontiguousarray(iq, np.complex64).view(np.float32)
    power = np.vecdot(parts, parts) / iq.shape[1]
    return (parts / np.sqrt(np.maximum(power, 1e-36))[:, None]).view(np.complex64)


def fft(samples: np.ndarray, size: int | None = None) -> np.ndarray:
    """The unitary transform along the last axis. (NumPy's unscaled one works in double precision.)"""
    if size and size > samples.shape[-1]:  # NumPy transforms rows side by side only if it need not pad them
        padded = np.zeros((*samples.shape[:-1], size), np.result_type(samples, np.complex64))
        padded[..., : samples.shape[-1]] = samples
        return np.fft.fft(padded, norm="ortho", out=padded)
    return np.fft.fft(samples, size, norm="ortho")


def ifft(spectra: np.ndarray) -> np.ndarray:
    return np.fft.ifft(spectra, norm="ortho")


def phasors(cycles: np.ndarray) -> np.ndarray:
    """exp(2j pi cycles), many times faster than the complex exponential."""
    angles = ((cycles - np.rint(cycles)) * (2 * np.pi)).astype(np.float32)
    result = np.empty(angles.shape, np.complex64)
    np.cos(angles, out=result.real)
    np.sin(angles, out=result.imag)
    return result


def shift(samples: np.ndarray, cycles_per_sample: float) -> np.ndarray:
    """Move a row of samples up in frequency."""
    if not cycles_per_sample:
        return samples
    fine = phasors(np.arange(512) * cycles_per_sample)
    coarse = phasors(np.arange(0, len(samples), 512) * cycles_per_sample)
    return samples * np.outer(coarse, fine).ravel()[: len(samples)]


def derotate(rows: np.ndarray, cycles_per_sample: np.ndarray) -> np.ndarray:
    """Move each row down by its own frequency, keeping the phase of its first sample."""
    return rows * phasors(np.multiply.outer(-cycles_per_sample, np.arange(rows.shape[-1])))


def resample(samples: np.ndarray, rate: float, new_rate: float) -> np.ndarray:
    """A row of samples at another rate, with no delay."""
    if rate == new_rate:
        return samples
    parts = np.ascontiguousarray(samples, np.complex64).view(np.float32).reshape(-1, 2)
    return np.ascontiguousarray(soxr.resample(parts, rate, new_rate)).view(np.complex64)[:, 0]


def vertex(left: np.ndarray, top: np.ndarray, right: np.ndarray) -> np.ndarray:
    """How many steps from `top` the parabola through three evenly spaced heights has its peak."""
    return (right - left) / np.maximum(4 * top - 2 * (left + right), 1e-30)


@lru_cache(maxsize=32)
def hann(size: int) -> np.ndarray:
    """A Hann window of unit mean power."""
    window = np.sin(np.pi * (np.arange(size) + 0.5) / size) ** 2
    return (window / np.sqrt(np.mean(window**2))).astype(np.float32)


def mean_spectrum(samples: np.ndarray, size: int) -> np.ndarray:
    """Welch's power spectrum without overlap, from the lowest frequency to the highest."""
    size = min(size, len(samples))
    pieces = samples[: len(samples) // size * size].reshape(-1, size)
    return np.fft.fftshift(power(fft(pieces * hann(size))).mean(axis=0))


def occupied_band(samples: np.ndarray, rate: float) -> tuple[float, float]:
    """The lowest and highest frequency within 10 dB of the spectrum's peak, a DC offset aside."""
    spectrum = mean_spectrum(samples - samples.mean(), 256)
    strong = np.flatnonzero(~(spectrum < spectrum.max() / 10))
    low, high = (strong[[0, -1]] - len(spectrum) // 2) * rate / len(spectrum)
    return float(low), float(high)
