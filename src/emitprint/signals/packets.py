"""What the front ends of packets with a known preamble have in common."""

from __future__ import annotations

import numpy as np

from emitprint.errors import UsageError
from emitprint.signals.dsp import power
from emitprint.units import format_hertz

_TINY = 1e-30


def require_rate(name: str, rate: float, least: float, most: float = 500e6) -> None:
    if not least <= rate <= most:
        bound = (
            f"{format_hertz(least, 'S/s')} or more"
            if rate < least
            else f"{format_hertz(most, 'S/s')} or less"
        )
        raise UsageError(f"{name} needs a sample rate of {bound}, not {format_hertz(rate, 'S/s')}")


def dc_and_noise(samples: np.ndarray) -> tuple[np.complex64, float]:
    """The receiver's DC offset and noise power, from the quietest of a few hundred short stretches."""
    width = min(32, len(samples))
    stretches = samples[: len(samples) // width * width].reshape(-1, width)
    stretches = stretches[:: len(stretches) // 256 + 1]
    means = stretches.mean(axis=1)
    variances = power(stretches - means[:, None]).mean(axis=1) * width / max(width - 1, 1)
    quiet = variances <= 2 * np.sort(variances)[len(variances) // 20]
    offset = complex(np.median(means.real[quiet]), np.median(means.imag[quiet]))
    return np.complex64(offset), float(variances[quiet].mean())


def snr_db(signal: np.ndarray | float, noise: float) -> np.ndarray:
    """Decibels, kept finite for a recording that has no noise."""
    return 10 * np.log10(np.clip(np.float64(signal) / max(noise, _TINY), 1e-6, 1e10))


def peaks(strength: np.ndarray, places: np.ndarray, distance: int) -> np.ndarray:
    """Which of the sorted `places` have no stronger one within `distance`. Of equals the first is kept."""
    kept = np.ones(len(places), bool)
    for apart in range(1, min(distance + 1, len(places))):
        near = places[apart:] - places[:-apart] <= distance
        if not near.any():
            break
        later_wins = strength[apart:] > strength[:-apart]
        kept[:-apart] &= ~(near & later_wins)
        kept[apart:] &= ~(near & ~later_wins)
    return kept


def run_length(excess: np.ndarray) -> int:
    """How many leading values belong to a signal, given each one's excess over the half-way level."""
    return int(np.append(0, np.cumsum(excess)).argmax())


def offset_change(offset: np.ndarray | float, channel: float | None, working: float | None) -> np.ndarray:
    """Hz to add to a carrier `offset` on `channel`, to give what that crystal would have at `working`."""
    return np.asarray(offset) * (working / channel - 1 if working and channel else 0.0)
