"""Removes a carrier offset from frames."""

from __future__ import annotations

import numpy as np


def derotate(iq: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Shift each row down by `offset` radians a sample, about its middle."""
    time = np.arange(iq.shape[1], dtype=np.float32) - np.float32((iq.shape[1] - 1) / 2)
    phase = np.multiply.outer(-offset.astype(np.float32), time)
    turns = np.empty(phase.shape, np.complex64)
    np.cos(phase, out=turns.real)
    np.sin(phase, out=turns.imag)
    return turns * iq
