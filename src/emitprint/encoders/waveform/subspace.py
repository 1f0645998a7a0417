"""The few directions of a view in which devices differ, read with each frame's own noise in mind."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from emitprint.encoders.waveform.whitening import Expected, whitening

_MOST_DIRECTIONS = 24
_FEWEST_DIRECTIONS = 4
_FAINTEST = 0.15  # variance between devices, in units of a frame's noise, that is worth a direction
_PRIOR_DEVICES = 2.0  # what the flaws' usual sizes are worth
_BOTH_PATHS = 2.0  # the enrolled mean has a path's error, and so has the later frame
_BAND_SIZE = 13
_BAND_PRIOR = 6.0  # numbers' worth of belief that a band is as noisy as the rest of its frame
_QUIETEST = np.array(1e-6, np.float32)


class Reading(NamedTuple):
    position: np.ndarray  # (rows, directions)
    noise: np.ndarray  # (rows, directions): the variance to expect, where a usual frame has about 1


class Learnt(NamedTuple):
    subspace: Subspace
    between: np.ndarray  # the variance between devices in each direction
    suspect: np.ndarray  # the part of that which may be the paths'
    overfit: np.ndarray  # (devices, directions): how far each device's own noise has flattered its mean


@dataclass(frozen=True)
class Subspace:
    mean: np.ndarray  # (1, size)
    projection: np.ndarray  # (size, directions): to whitened coordinates along the directions
    directions: np.ndarray  # (size, directions), orthonormal among whitened vectors
    # What is left of a whitened vector is `vector * scale + vector @ analysis @ synthesis`.
    scale: np.ndarray
    analysis: np.ndarray
    synthesis: np.ndarray
    bands: np.ndarray  # (2, bands): where each starts among the numbers, and how many it holds
    pooling: np.ndarray  # (bands, bands): from the energy left in each band to each one's noise level
    shares: np.ndarray  # (bands, directions): how much of each direction lies in each band

    @classmethod
    def fit(cls, vectors: np.ndarray, labels: np.ndarray, parts: np.ndarray, expected: Expected) -> Learnt:
        """`parts` numbers the sessions."""
        weights, means = _robust_means(vectors, labels)
        freedom = len(vectors) - len(means)
        # Noisy frames count for less, but still show best what noise looks like.
        emphasis = np.sqrt(weights)
        residuals = (vectors - means[labels]) * np.sqrt(emphasis / emphasis.mean())[:, None]
        exact, cheap = whitening(residuals, parts, freedom, expected)
        mean = means.mean(axis=0)
        centres = exact.of(means - mean)
        doubt = np.bincount(labels, weights**2) / np.bincount(labels, weights) ** 2
        suspicion = expected.suspicion * bool(len(expected.flaws))
        directions, *spreads = _directions(
            centres, doubt * exact.variance.mean(), exact.of(expected.flaws), suspicion
        )
        arrays = (
            mean[None],
            exact.projection(directions),
            directions,
            cheap.scale[None],
            np.hstack([cheap.scale[:, None] * cheap.axes, cheap.projection(directions)]),
            np.hstack([cheap.axes * cheap.boosts, -directions]).T,
        )
        bands = _bands(cheap.variance * (1 - np.square(directions).sum(axis=1)), directions)
        fields = [*(np.ascontiguousarray(part, np.float32) for part in arrays), *bands]
        return Learnt(cls(*fields), *spreads)

    def read(self, vectors: np.ndarray) -> Reading:
        """What lies outside the directions is noise alone, and tells which bands to trust in this frame."""
        position, rest = self.split(vectors - self.mean)
        energy = np.add.reduceat(np.square(rest), self.bands[0], 1)
        trust = np.reciprocal(energy.dot(self.pooling) + _QUIETEST)
        noise = np.reciprocal(trust.dot(self.shares))
        rest *= trust.repeat(self.bands[1], 1)
        # One step of weighted least squares.
        position += rest.dot(self.directions) * noise
        return Reading(position, noise)

    def split(self, changes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Whitened changes to a vector: their coordinates along the directions, and what is left of them."""
        rest = changes.dot(self.analysis).dot(self.synthesis)
        rest += changes * self.scale
        return changes.dot(self.projection), rest


def _robust_means(vectors: np.ndarray, labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row's weight, which falls as it lies further out, and each device's weighted mean."""
    members = (labels == np.arange(labels.max() + 1)[:, None]).astype(np.float32)
    weights = np.ones(len(vectors), np.float32)
    squares = np.square(vectors - (members @ vectors / members.sum(axis=1, keepdims=True))[labels])
    variance = squares.mean(axis=0)
    distance = squares @ (1 / (variance + 0.01 * variance.mean() + 1e-20))
    informed = np.bincount(labels)[labels] > 1
    if informed.any():
        typical = np.median(distance[informed]) + np.float32(1e-20)
        weights[informed] = 1.5 * typical / (distance[informed] + typical / 2)
    members *= weights
    return weights, members @ vectors / members.sum(axis=1, keepdims=True)


def _directions(
    centres: np.ndarray, doubt: np.ndarray, flaws: np.ndarray, suspicion: float
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """Blend what physics expects with what stands above the noise in the whitened device means."""
    freedom, size = len(centres) - 1, centres.shape[1]
    noise = np.median(doubt)
    evened = np.sqrt(np.minimum(noise / doubt, 1))[:, None]  # so that no ill-known device sets a direction
    centres = centres * evened

    _, sizes, physical = np.linalg.svd(flaws, full_matrices=False)
    kept = min(np.count_nonzero(sizes > 1e-3 * sizes.max(initial=0)), size // 2)
    physical, expected = physical[:kept], np.square(sizes[:kept])
    along = centres @ physical.T
    seen = np.square(along).sum(axis=0) / max(freedom, 1)
    real = np.maximum(seen - noise, 0)
    # The usual sizes are known only to a factor, so they are blended in logarithms.
    share = _PRIOR_DEVICES / (freedom + _PRIOR_DEVICES)
    prior = expected**share * (real + np.minimum(expected, noise / 4)) ** (1 - share)

    rest = centres - along @ physical
    cleaned = _above_noise(rest, noise, size - kept)
    foreseen = (along * np.sqrt(real / (seen + 1e-20))) @ physical
    imagined = physical * np.sqrt(_PRIOR_DEVICES * prior)[:, None]
    if suspicion > 0.05:  # suspect directions are kept apart, so that they spoil no others
        scatter = np.vstack([foreseen, cleaned, imagined])
    else:
        scatter = np.vstack([foreseen + cleaned, imagined])
    _, sizes, directions = np.linalg.svd(scatter, full_matrices=False)
    between = np.square(sizes) / (freedom + _PRIOR_DEVICES)
    count = np.clip(np.count_nonzero(between > _FAINTEST), _FEWEST_DIRECTIONS, _MOST_DIRECTIONS)
    directions = directions[: min(count, max(size // 2, 1))].T
    suspect = (
        _BOTH_PATHS * suspicion * np.square(cleaned @ directions).sum(axis=0) / (freedom + _PRIOR_DEVICES)
    )
    return directions, between[: len(suspect)] + 1e-6, suspect, (rest - cleaned) / evened @ directions


def _above_noise(centres: np.ndarray, noise: float, size: int) -> np.ndarray:
    """The best estimate of rows seen through noise: their singular values, shrunk as random matrices need."""
    freedom = len(centres) - 1
    if not freedom:
        return centres
    left, values, right = np.linalg.svd(centres, full_matrices=False)
    longer, ratio = max(size, freedom), min(size, freedom) / max(size, freedom)
    observed = np.square(values) / (noise * longer)
    clear = observed > (1 + np.sqrt(ratio)) ** 2
    shrunk = np.sqrt(np.maximum((observed - ratio - 1) ** 2 - 4 * ratio, 0)) / np.maximum(observed, 1e-20)
    return (left * (values * shrunk * clear)) @ right


def _bands(variance: np.ndarray, directions: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    size = len(variance)
    count = max(size // _BAND_SIZE, 1)
    sizes = np.bincount(np.arange(size) * count // size)
    starts, each = sizes.cumsum() - sizes, np.arange(count)
    pooling = np.exp(-0.5 * np.square(each[:, None] - each)) + _BAND_PRIOR / size
    pooling /= np.add.reduceat(variance, starts) @ pooling
    shares = np.add.reduceat(np.square(directions), starts)
    return np.stack([starts, sizes]), pooling.astype(np.float32), shares.astype(np.float32)
