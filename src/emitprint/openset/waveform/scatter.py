"""How one device's points scatter: from frame to frame, and from session to session."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from emitprint.encoders.waveform.subspace import Reading
from emitprint.openset import grouped
from emitprint.openset.waveform.gallery import Points

_PRIOR_FRAMES = 20.0
_PRIOR_JITTER, _PRIOR_GAIN = 0.2, 0.8
_OUTLYING = 12.0  # squared deviations beyond this count as this


@dataclass(frozen=True)
class Scatter:
    """A frame's variance about its session's mean is `jitter + gain * noise`, in each coordinate."""

    jitter: np.ndarray  # (1, coordinates)
    gain: np.ndarray

    @classmethod
    def fit(cls, reading: Reading, sessions: np.ndarray) -> Scatter:
        """`sessions` numbers the rows of one device, receiver and day."""
        sizes = np.bincount(sessions)
        rows = sizes[sessions] > 1
        size = reading.position.shape[1]
        centres = grouped.quantiles(reading.position[:, :1], sessions, len(sizes))
        means = Points(*reading).pooled(sessions, len(sizes)).position
        means[:, :1] = centres  # a stray's carrier may lie very far off
        squares = np.square(reading.position - means[sessions])[rows]
        squares *= (sizes / np.maximum(sizes - 1, 1))[sessions[rows], None].astype(np.float32)
        noise = reading.noise[rows]
        freedom = len(sessions) - np.count_nonzero(sizes)
        if not freedom:
            return cls(*(np.full((1, size), prior, np.float32) for prior in (_PRIOR_JITTER, _PRIOR_GAIN)))
        # Frames of one strength cannot tell the two apart, and weaker ones need it to be mostly gain.
        usual = 2 * np.median(squares, axis=0) + np.float32(1e-6)
        jitter, gain = _PRIOR_JITTER * usual, _PRIOR_GAIN * usual / np.median(noise, axis=0)
        for _ in range(25):
            precision = 1 / (jitter + gain * noise)
            pull = np.minimum(squares * precision, _OUTLYING) * precision
            jitter = jitter * pull.sum(axis=0) / precision.sum(axis=0) + np.float32(1e-9)
            gain = gain * (pull * noise).sum(axis=0) / (precision * noise).sum(axis=0) + np.float32(1e-9)
        trust = freedom / (freedom + _PRIOR_FRAMES)
        # Few frames may well show more scatter than expected, but cannot be believed to show less.
        jitter = np.maximum(jitter, trust * jitter + (1 - trust) * _PRIOR_JITTER)
        gain = np.maximum(gain, trust * gain + (1 - trust) * _PRIOR_GAIN)
        return cls(jitter[None].astype(np.float32), gain[None].astype(np.float32))

    def points(self, reading: Reading) -> Points:
        return Points(reading.position, self.jitter + self.gain * reading.noise)


def session_shift(sessions: Points, labels: np.ndarray) -> np.ndarray:
    """The variance, beyond their own, that explains how a device's sessions differ."""
    sizes = np.bincount(labels)[labels, None]
    sessions, labels, sizes = sessions.at(rows := sizes[:, 0] > 1), labels[rows], sizes[rows]
    if not len(labels):
        return np.zeros(sessions.position.shape[1], np.float32)
    means = grouped.sums(sessions.position, labels, labels.max() + 1)[labels] / sizes
    squares = np.square(sessions.position - means) * sizes / (sizes - 1)
    return extra_variance(squares, sessions.variance)


def extra_variance(squares: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """For each column, what must be added to `variance` to explain the squared deviations."""
    extra = np.median(squares, axis=0) * 2
    for _ in range(12):
        total = variance + extra
        excess = np.minimum(squares, _OUTLYING * total) - variance
        extra = np.maximum(np.average(excess, axis=0, weights=total**-2.0), 0)
    return extra.astype(np.float32)


def device_centres(sessions: Points, labels: np.ndarray, shift: np.ndarray, count: int) -> Points:
    """Each device's mean over its sessions, and the variance of that mean."""
    precision = 1 / (sessions.variance + shift)
    total = grouped.sums(precision, labels, count) + 1e-12
    return Points(grouped.sums(sessions.position * precision, labels, count) / total, 1 / total)
