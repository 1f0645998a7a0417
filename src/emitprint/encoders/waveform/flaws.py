"""What flaws of hardware do to a waveform. These are the prior for where devices differ."""

from __future__ import annotations

import numpy as np

from emitprint.signals.dsp import power

_TURN_ON_SHAPES = 12
_SLOW_SHAPES = 5


def flaws(template: np.ndarray) -> dict[str, np.ndarray]:
    """For each kind of flaw, (shapes, width) changes to `template` of a size usual among units of a model."""
    width = len(template)
    level = power(template)
    since_on = np.maximum(np.arange(width) - np.argmax(level > 0.1), 0)
    # Cosines in logarithmic time are fine where the transmitter starts, and coarse once it has settled.
    settling = np.log1p(since_on / 6) / np.log1p(max(since_on[-1], 1) / 6)
    order = np.arange(1, _TURN_ON_SHAPES)[:, None]
    turn_on = template * np.cos(np.pi * order * settling) * 0.03 / (1 + order / 3) ** 1.5
    order = np.arange(2, _SLOW_SHAPES + 1)[:, None]
    slow = template * np.cos(np.pi * order * np.arange(width) / width) * 0.01 / order

    edge = np.gradient(np.abs(template))
    direction = template / (np.abs(template) + 0.05)
    phase = np.unwrap(np.angle(template)) * (level > 0.25)
    phase -= np.polyval(np.polyfit(since_on, phase, 1, w=level), since_on)
    return {
        "turn-on envelope": turn_on,
        "turn-on phase": 1j * turn_on,
        "droop": slow,
        "phase wander": 1j * slow,
        "I/Q imbalance": _either_phase(0.015 * template.conj()),
        "carrier leakage": _either_phase(0.01 * (since_on > 0)),
        "amplifier": _either_phase(0.01 * template * (level - 1)),
        "bandwidth": _either_phase(0.02 * np.gradient(np.gradient(template))),
        "pulse edges": _either_phase(0.03 * direction * np.abs(edge)),
        "deviation": (0.01j * template * phase / max(phase.std(), 1))[None],
    }


def nuisances(template: np.ndarray) -> np.ndarray:
    """(shapes, width) changes that one device's frames show among themselves: timing and phase noise."""
    slope = np.gradient(template)
    order = np.arange(1, 9)[:, None]
    wander = template * np.cos(np.pi * order * np.arange(len(template)) / len(template)) * 0.02j / order
    return np.vstack([0.3 * slope, 0.04 * np.gradient(slope), wander])


def _either_phase(shape: np.ndarray) -> np.ndarray:
    return np.stack([shape, 1j * shape])
