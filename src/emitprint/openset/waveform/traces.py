"""Each device's own course of envelope and frequency, and how steadily it keeps to it.

Devices of different makes differ as much in where they are steady as in where they are on average,
which directions shared by all devices cannot express.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from emitprint.encoders.holdout import rows_by_label

_TAILS = 4.0
_POOLED_SHARE = 0.3
_PRIOR_FRAMES = 4.0
_DAMAGED = 0.03  # the chance that interference has replaced a number
_ROWS_AT_ONCE = 32  # whose densities, for the whole panel, stay in the cache
_PANEL = 12  # devices that stand for the strangers


@dataclass(frozen=True)
class Traces:
    """Student's t for each number, in each device. The last row is spread over all of them."""

    centre: np.ndarray  # (devices + 1, size)
    sharpness: np.ndarray
    usual: np.ndarray  # (2, size): the median and the mean of the devices' variances

    @classmethod
    def fit(cls, vectors: np.ndarray, labels: np.ndarray) -> Traces:
        own = _summaries(vectors, labels)[1]
        usual = np.stack([np.median(own, axis=0), own.mean(axis=0)])
        overall = cls(np.median(vectors, axis=0)[None], _sharpness(vectors.var(axis=0))[None], usual)
        return overall.with_devices(vectors, labels)

    def with_devices(self, vectors: np.ndarray, labels: np.ndarray) -> Traces:
        centre, own = _summaries(vectors, labels)
        sizes = np.bincount(labels)[:, None]
        trust = (1 - _POOLED_SHARE) * (sizes - 1) / (sizes - 1 + _PRIOR_FRAMES)
        variance = trust * own + (1 - trust) * self.usual[0] + _PRIOR_FRAMES * self.usual[1] / sizes**2
        return Traces(
            np.insert(self.centre, -1, centre, axis=0),
            np.insert(self.sharpness, -1, _sharpness(variance), axis=0),
            self.usual,
        )

    def reordered(self, order: np.ndarray) -> Traces:
        rows = np.append(order, -1)
        return Traces(self.centre[rows], self.sharpness[rows], self.usual)

    def odds(self, vectors: np.ndarray, candidates: np.ndarray) -> np.ndarray:
        """The mean log likelihood ratio of each row's numbers for its candidates, (rows, candidates)."""
        if len(vectors) > _ROWS_AT_ONCE:
            pieces = (np.s_[first : first + _ROWS_AT_ONCE] for first in range(0, len(vectors), _ROWS_AT_ONCE))
            return np.concatenate([self.odds(vectors[rows], candidates[rows]) for rows in pieces])
        devices = len(self.centre) - 1
        panel = np.arange(0, devices, -(-devices // _PANEL))
        strangers = self._density(vectors, panel).mean(axis=1) + self._density(vectors, np.array([-1]))[:, 0]
        return np.log(2 * self._density(vectors, candidates) / strangers[:, None] + _DAMAGED).mean(axis=2)

    def _density(self, vectors: np.ndarray, rows: np.ndarray) -> np.ndarray:
        sharpness = self.sharpness[rows]
        falling = 1 / (1 + np.square((vectors[:, None] - self.centre[rows]) * sharpness))
        return sharpness * np.square(falling) * np.sqrt(falling) + np.float32(1e-30)


def _summaries(vectors: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each device's median, and a variance that outliers do not move."""
    devices = rows_by_label(labels)
    centre = np.stack([np.median(vectors[rows], axis=0) for rows in devices])
    squares = np.square(vectors - centre[labels])
    return centre, np.stack([np.quantile(squares[rows], 0.68, axis=0) for rows in devices])


def _sharpness(variance: np.ndarray) -> np.ndarray:
    return ((_TAILS * variance + 1e-6) ** -0.5).astype(np.float32)
