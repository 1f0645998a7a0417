"""Gives a preamble the carrier offset of its whole reply.

Four pulses in five microseconds fix the offset only to several kilohertz at 20 dB. Most transponders keep
their phase from pulse to pulse, and then the reply's mean tone fixes it far better, whatever the bits.
"""

from __future__ import annotations

import numpy as np

from emitprint.signals.adsb.pulses import CHIP_RATE, PULSES
from emitprint.signals.dsp import fft, phasors, vertex

FRAME_LEAD = 1e-6
REPLY_SECONDS = 64e-6  # all of a short reply, so that a drifting carrier reads alike in short and long ones
LEAST_COHERENCE = 0.8


def steadied(frames: np.ndarray, frame_rate: float, replies: np.ndarray, rate: float) -> np.ndarray:
    """`frames`, each shifted to the tone of its row of `replies`, which are sampled at `rate`."""
    replies = replies[:, : round(REPLY_SECONDS * rate)]
    magnitudes = np.abs(replies)
    size = 3 * replies.shape[1]
    spectra = np.abs(fft(replies * magnitudes, size))
    best = spectra.argmax(axis=1)
    left, top, right = np.take_along_axis(spectra, (best[:, None] + np.arange(-1, 2)) % size, axis=1).T
    between = vertex(left, top, right)
    tone = (((best + between) / size + 0.5) % 1 - 0.5) * rate / frame_rate
    coherent = top * size**0.5 > LEAST_COHERENCE * np.vecdot(magnitudes, magnitudes)

    # The frame's own slope of phase, as a matched filter for its pulses would measure it.
    chips = (np.arange(frames.shape[1]) / frame_rate - FRAME_LEAD) * CHIP_RATE - 0.5
    pulses = np.exp(-(((chips[:, None] - PULSES) / 0.7) ** 2)).sum(axis=1)
    weights = np.abs(frames) * pulses + 1e-30
    time = np.arange(frames.shape[1]) - (weights @ np.arange(frames.shape[1]) / weights.sum(axis=1))[:, None]
    rest = frames * phasors(-tone[:, None] * time)
    phases = np.angle(rest * (rest * pulses).sum(axis=1, keepdims=True).conj())
    error = np.vecdot(weights * time, np.sin(phases)) / np.maximum(np.vecdot(weights * time, time), 1e-30)
    return frames * phasors(-(error * coherent / (2 * np.pi))[:, None] * time)
