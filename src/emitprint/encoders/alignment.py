"""Removes carrier offset, phase and level from frames of a common preamble."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np


def derotate(iq: np.ndarray, offset: np.ndarray) -> np.ndarray:
    """Shift each row down by `offset` radians a sample, about its middle."""
    time = np.arange(iq.shape[1], dtype=np.float32) - (iq.shape[1] - 1) / 2
    phase = offset.astype(np.float32)[:, None] * time
    return iq * (np.cos(phase) - 1j * np.sin(phase))


@dataclass(frozen=True)
class Aligner:
    template: np.ndarray

    @classmethod
    def fit(cls, iq: np.ndarray) -> Aligner:
        aligner = cls(iq[0] / np.linalg.norm(iq[0]))
        for _ in range(3):
            mean = aligner.align(iq[:: len(iq) // 500 + 1])[0].mean(axis=0)
            aligner = cls(mean / np.linalg.norm(mean))
        return aligner

    def align(self, iq: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rows of unit energy in phase with the template, and their offsets in radians a sample."""
        tone = iq * self.template.conj()
        offset = np.zeros(len(iq), np.float32)
        for lag in sorted({1, max(iq.shape[1] // 16, 1), max(iq.shape[1] // 3, 1)}):
            turn = np.vecdot(tone[:, :-lag], tone[:, lag:]) * np.exp(-1j * lag * offset)
            offset += np.angle(turn) / lag
        steady = derotate(iq, offset)
        gain = np.exp(-1j * np.angle(steady @ self.template.conj())) / np.linalg.norm(steady, axis=1)
        return steady * gain[:, None], offset
