"""What kind of signal a stretch of samples holds."""

from __future__ import annotations

import math

import numpy as np

from emitprint.signals.dsp import fft, hann, ifft, power

CHANNEL_HZ = 250e3


def lower_median(values: np.ndarray) -> np.ndarray:
    """Along the last axis, in a fraction of the time that NumPy's takes."""
    return np.sort(values)[..., (values.shape[-1] - 1) // 2]


def kurtosis(samples: np.ndarray) -> np.ndarray:
    """Along the last axis: 1 for a constant envelope, 2 for Gaussian noise."""
    powers = power(samples)
    shares = powers / (np.einsum("...i->...", powers)[..., None] + np.float32(1e-30))
    return powers.shape[-1] * np.einsum("...i,...i->...", shares, shares)


def channel_of(samples: np.ndarray, rate: float, centre: float, width: float = CHANNEL_HZ) -> np.ndarray:
    """`samples` without what lies outside the channel at `centre` Hz."""
    if rate < 1.5 * width:
        return samples
    outside = np.abs(np.fft.fftfreq(len(samples), 1 / rate) - centre) > width / 2
    return ifft(np.where(outside, 0, fft(samples)))


def tone_share(samples: np.ndarray, rate: float, centre: float, tolerance: float) -> float:
    """The share of a channel's power, less noise, that lies within `tolerance` Hz of its strongest tone."""
    size = 1 << (len(samples).bit_length() - 1)
    spectrum = power(fft(samples[-size:] * hann(size)))
    if rate > 2 * CHANNEL_HZ:
        spectrum = spectrum[np.abs(np.fft.fftfreq(size, 1 / rate) - centre) <= CHANNEL_HZ]
    # The median of exponentially distributed noise is ln 2 of its mean.
    spectrum -= lower_median(spectrum) / math.log(2)
    reach = max(2, round(tolerance * size / rate))
    near = spectrum.take(spectrum.argmax() + np.arange(-reach, reach + 1), mode="wrap")
    return float(near.sum()) / max(float(spectrum.sum()), float(near.sum()), 1e-30)


def is_carrier(samples: np.ndarray, rate: float, centre: float) -> bool:
    return tone_share(samples, rate, centre, 250) > 0.85


def is_angle_modulated(samples: np.ndarray, rate: float, centre: float) -> bool:
    """Whether the channel at `centre` Hz holds a steady envelope that is more than one tone."""
    # Judged in pieces, so that a fade does not pass for keying, nor an oscillator's drift for modulation.
    samples = samples[: len(samples) // 4 * 4]
    if lower_median(kurtosis(channel_of(samples, rate, centre, 2 * CHANNEL_HZ).reshape(4, -1))) > 1.35:
        return False
    return sum(tone_share(piece, rate, centre, 2000) < 0.7 for piece in samples.reshape(4, -1)) >= 2


def rising_edge(powers: np.ndarray, known: int) -> int:
    """Where `powers` steps up, given that its first `known` values come before the step."""
    sums = np.zeros(len(powers) + 1)
    sums[1:] = powers
    np.add.accumulate(sums, out=sums)
    width = max(len(powers) // 6, 1)
    spans = sums[width:] - sums[:-width]
    before, after = sums.item(known) / max(known, 1), spans.item(spans.argmax()) / width
    # A quarter of the power is half the amplitude, which is where any filter leaves an edge.
    sums -= np.arange(len(sums), dtype=np.float64) * (before + (after - before) / 4)
    rise = sums - np.minimum.accumulate(sums)
    # The first climb that is large, since a later pulse may follow a deeper dip.
    return int(sums[: (rise >= rise.item(rise.argmax()) / 4).argmax() + 1].argmin())
