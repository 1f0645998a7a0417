"""Removes the receiver's DC offset, which would drown weak packets on the channel that it is tuned to."""

from __future__ import annotations

import numpy as np

STRETCHES = 32
MEMORY = 0.97  # of the estimate, from one piece to the next


class DcRemover:
    """A running mean that trusts quiet stretches most, since chirps do not average to zero."""

    def __init__(self) -> None:
        self._offset = 0j
        self._weight = 0.0

    def remove(self, piece: np.ndarray) -> None:
        """Correct the stream's next samples in place."""
        piece -= np.complex64(self._offset)
        if width := len(piece) // STRETCHES:
            stretches = piece[: STRETCHES * width].reshape(STRETCHES, width)
            # Digital silence says nothing of the offset, and must not outweigh everything after it.
            energies = np.vecdot(stretches, stretches).real.astype(float)
            weights = np.divide(width, energies, out=np.zeros(STRETCHES), where=energies > 0)
            self._weight = MEMORY * self._weight + weights.sum()
            change = weights @ stretches.mean(axis=1) / (self._weight or 1)
            self._offset += change
            piece -= np.complex64(change)
