"""What kind of signal a stretch of samples holds."""

from __future__ import annotations

import numpy as np

from emitprint.signals.dsp import fft, hann, ifft, power

CHANNEL_HZ = 250e3


def kurtosis(samples: np.ndarray) -> np.ndarray:
    """Along the last axis: 1 for a constant envelope, 2 for Gaussian noise."""
    powers = power(samples)
    powers /= np.maximum(powers.max(axis=-1, keepdims=True), np.finfo(np.float32).tiny)
    return powers.shape[-1] * np.vecdot(powers, powers) / np.maximum(powers.sum(axis=-1), 1) ** 2


def channel_of(samples: np.ndarray, rate: float, centre: float, width: float = CHANNEL_HZ) -> np.ndarray:
    """`samples` without what lies outside the channel at `centre` Hz."""
    if rate < 1.5 * width:
        return samples
    outside = np.abs(np.fft.fftfreq(len(samples), 1 / rate) - centre) > width / 2
    return ifft(np.where(outside, 0, fft(samples)))


def is_plain(samples: np.ndarray, rate: float) -> bool:
    """Whether most of the power above the noise is in one unmodulated tone."""
    size = 1 << (len(samples).bit_length() - 1)
    spectrum = power(fft(samples[-size:] * hann(size)))
    # The median of exponentially distributed noise is ln 2 of its mean.
    spectrum -= np.partition(spectrum, size // 2)[size // 2] / np.log(2)
    reach = max(2, round(1000 * size / rate))
    peak = int(spectrum.argmax())
    return bool(
        spectrum.take(np.arange(peak - reach, peak + reach + 1), mode="wrap").sum() > 0.7 * spectrum.sum()
    )


def rising_edge(powers: np.ndarray, known: int) -> int:
    """Where `powers` steps up, given that its first `known` values come before the step."""
    before = float(powers[:known].mean()) if known else 0.0
    sums = np.cumsum(powers, dtype=np.float64)
    width = max(len(powers) // 6, 1)
    after = float((sums[width:] - sums[:-width]).max(initial=0)) / width
    # A quarter of the power is half the amplitude, which is where any filter leaves an edge.
    excess = sums - (before + (after - before) / 4) * np.arange(1, len(powers) + 1)
    excess = np.concatenate([[0], excess])
    rise = excess - np.minimum.accumulate(excess)
    # The first climb that is large, since a later pulse may follow a deeper dip.
    return int(excess[: int((rise >= rise.max() / 4).argmax()) + 1].argmin())
