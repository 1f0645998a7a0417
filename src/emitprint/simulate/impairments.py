"""What real circuits and the air do to a waveform. Arrays hold one packet a row; a trait is a column."""

from __future__ import annotations

import numpy as np

from emitprint.signals.dsp import phasors
from emitprint.simulate.hardware import Traits

ECHOES = 8


def mix(samples: np.ndarray, traits: Traits) -> np.ndarray:
    """A quadrature mixer whose Q arm is too strong and leads, and which leaks its oscillator."""
    q_arm = 10 ** (traits["iq_gain_db"] / 20) * np.exp(1j * np.radians(traits["iq_phase_deg"]))
    leakage = traits["leakage_i"] + 1j * traits["leakage_q"]
    return samples.real + samples.imag * (1j * q_arm).astype(np.complex64) + leakage.astype(np.complex64)


def amplify(samples: np.ndarray, traits: Traits) -> tuple[np.ndarray, np.ndarray]:
    """The gain, and the turn in cycles, of an amplifier that saturates smoothly (Rapp, smoothness 2)."""
    power = samples.real**2 + samples.imag**2
    drive = np.float32((1 - traits["compression"]) ** -4 - 1)
    gain = np.sqrt(np.sqrt((1 + drive) / (1 + drive * power**2)))
    return gain, np.float32(traits["am_pm_deg"] / 180) * power / (1 + power)


def key(since_on: np.ndarray, since_off: np.ndarray, traits: Traits) -> tuple[np.ndarray, np.ndarray]:
    """The gain, and the turn in cycles, as the amplifier starts, pulls the oscillator and stops."""
    age = np.maximum(since_on, 0, dtype=np.float32)
    rising = np.minimum(age / np.float32(traits["rise_s"]), 20)
    falling = np.float32(since_off - traits["width_bias_s"]) / np.float32(traits["fall_s"])
    risen = 1 - np.exp(-rising) * np.cos(np.float32(traits["ringing"]) * rising)
    gain = risen * np.exp(-np.clip(falling, 0, 20))
    settled = 1 - np.exp(-np.minimum(age / np.float32(traits["settle_s"]), 20))
    return gain, np.float32(traits["settle_hz"] * traits["settle_s"]) * settled


def phase_noise(rng: np.random.Generator, degrees: np.ndarray, width: int, correlation: float) -> np.ndarray:
    """Cycles of jitter with an RMS of `degrees`, which forgets itself in `correlation` samples."""
    spacing = max(round(correlation), 1)
    knots = rng.standard_normal((len(degrees), width // spacing + 2, 1), np.float32)
    knots *= degrees[..., None] / 360
    # Sine and cosine weights keep the variance level between knots.
    turn = np.arange(spacing, dtype=np.float32) * np.float32(np.pi / 2 / spacing)
    jitter = knots[:, :-1] * np.cos(turn) + knots[:, 1:] * np.sin(turn)
    return jitter.reshape(len(degrees), -1)[:, :width]


def multipath(
    echoes: np.ndarray, delay_spread: float, direct: float, bandwidth: float, hertz: np.ndarray
) -> np.ndarray:
    """The response at `hertz` of a direct path and of `echoes` that decay exponentially with delay.

    `direct` is the direct path's share of the power. The mean gain over `bandwidth` is 1.
    """
    delays = np.arange(1, ECHOES + 1) / 2
    shares = np.exp(-delays) / np.exp(-delays).sum()
    paths = np.column_stack([np.full(len(echoes), direct**0.5), echoes * np.sqrt((1 - direct) * shares)])
    seconds = np.append(0, delays)[:, None] * delay_spread
    in_band = paths @ phasors(-seconds * np.linspace(-bandwidth / 2, bandwidth / 2, 33))
    paths /= np.sqrt(np.mean(np.abs(in_band) ** 2, axis=1, keepdims=True))
    return paths.astype(np.complex64) @ phasors(-seconds * hertz)


def digitise(samples: np.ndarray, bits: int) -> np.ndarray:
    """Clip I and Q at full scale and round them to `bits`; 0 bits leaves them alone."""
    if not bits:
        return samples
    steps = np.float32(2 ** (bits - 1))
    parts = np.ascontiguousarray(samples).view(np.float32)
    return (np.clip(np.rint(parts * steps), -steps, steps - 1) / steps).view(np.complex64)
