"""Learns how one device's frames vary, so that this variation counts for little."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_PARTS = 3
_RIDGE = 0.05  # no direction is trusted to be quieter than this share of the usual variance
_PRIOR_FRAMES = 6  # what the expected nuisances are worth
_NOISELESS = 1e-6
_UNWHITENED = 0.03  # the share of a frame's whitened variance that the cheap whitening may get wrong
_MOST_CHEAP_AXES = 24


class Expected(NamedTuple):
    """What physics predicts for a view's vector. The arrays hold one change a row."""

    flaws: np.ndarray  # between devices
    nuisances: np.ndarray  # between one device's frames
    paths: np.ndarray  # between paths to a receiver, where the enrolment has too few to show them
    suspicion: float  # the share of any other difference between devices that may be their paths'
    noise: float  # the variance of each number, in a frame of usual quality
    correlate: bool  # whether the enrolment is large enough to show which numbers vary together


class Whitening(NamedTuple):
    """A scaling and then a symmetric matrix, so each number keeps its place in time or frequency."""

    scale: np.ndarray
    axes: np.ndarray  # (size, at most size), orthonormal
    boosts: np.ndarray  # the gain along each, less 1
    variance: np.ndarray  # of each whitened number, in frames that were not learned from

    def of(self, rows: np.ndarray) -> np.ndarray:
        return self._mixed(rows * self.scale)

    def projection(self, directions: np.ndarray) -> np.ndarray:
        """The matrix that whitens rows and takes their coordinates along the columns of `directions`."""
        return self.scale[:, None] * self._mixed(directions.T).T

    def _mixed(self, rows: np.ndarray) -> np.ndarray:
        return rows + (rows @ self.axes * self.boosts) @ self.axes.T


class _Covariance(NamedTuple):
    axes: np.ndarray  # (size, at most size), orthonormal
    spreads: np.ndarray  # the variance along each
    floor: float  # and along any other direction; it is the least


def whitening(
    residuals: np.ndarray, parts: np.ndarray, freedom: int, expected: Expected
) -> tuple[Whitening, Whitening]:
    """From frames less their device's mean, with `freedom` degrees of freedom among them.

    The second result is cheaper to apply, and leaves the rows nearly as white. `parts` numbers rows that may
    be alike.
    """
    nuisances, paths = expected.nuisances, expected.paths
    size, trust = residuals.shape[1], freedom / (freedom + _PRIOR_FRAMES)
    variance = np.square(residuals).sum(axis=0, dtype=np.float64) / max(freedom, 1)
    if variance.mean() < _NOISELESS * expected.noise:  # single frames, or copies, show no noise at all
        variance[:], freedom, trust = expected.noise, 0, 0.0
    scale = (trust * variance + (1 - 0.999 * trust) * variance.mean() + 1e-12) ** -0.5
    axes, spreads, floor = np.zeros((size, 0)), np.zeros(0), 1.0
    if expected.correlate and freedom > _PARTS:
        standard = residuals * (scale / np.sqrt(freedom)).astype(np.float32)
        axes, spreads, floor = _honest_covariance(standard, parts % _PARTS)
    if trust < 0.98 or len(paths):
        excess = (axes * np.sqrt(spreads - floor)).T
        spreads, axes = _principal(np.vstack([excess, nuisances * np.sqrt(1 - trust) * scale, paths * scale]))
        spreads = spreads + floor
    covariance = _Covariance(axes, spreads, floor)
    usual = float(np.median(np.pad(spreads, (0, size - len(spreads)), constant_values=floor)))
    errors = np.square(np.sqrt((spreads + _RIDGE) / (usual + _RIDGE)) - 1)
    order = np.argsort(errors)
    needed = order[errors[order].cumsum() > _UNWHITENED * size][-_MOST_CHEAP_AXES:]
    return _along(np.arange(len(spreads)), floor, covariance, scale), _along(needed, usual, covariance, scale)


def _along(chosen: np.ndarray, elsewhere: float, covariance: _Covariance, scale: np.ndarray) -> Whitening:
    """Whiten the `chosen` axes, and take the variance in every other direction to be `elsewhere`."""
    axes, spreads, floor = covariance
    rest = (elsewhere + _RIDGE) ** -0.5
    gains = np.full(len(spreads), rest)
    gains[chosen] = (spreads[chosen] + _RIDGE) ** -0.5
    variance = np.square(axes) @ (spreads * gains**2 - floor * rest**2) + floor * rest**2
    parts = scale * rest, axes[:, chosen], gains[chosen] / rest - 1, np.maximum(variance, 1e-6)
    return Whitening(*(part.astype(np.float32) for part in parts))


def _honest_covariance(rows: np.ndarray, parts: np.ndarray) -> _Covariance:
    """The axes of the rows' scatter, with the scatter that rows show along axes found without them.

    A sample's own eigenvalues are too large at the top and too small at the bottom.
    """
    from scipy.optimize import isotonic_regression

    size, held_out = rows.shape[1], np.zeros(rows.shape[1])
    pieces = [rows[parts == part] for part in np.unique(parts)]
    if len(rows) > size:  # square matrices are then the smaller description
        pieces = [_compacted(piece) for piece in pieces]
    for number, piece in enumerate(pieces):
        axes = _principal(np.vstack([rows[:0], *pieces[:number], *pieces[number + 1 :]]))[1]
        along = np.square(piece @ axes).sum(axis=0)
        held_out[: len(along)] += along
        held_out[len(along) :] += (np.square(piece).sum() - along.sum()) / max(size - len(along), 1)
    spreads = np.maximum(isotonic_regression(held_out, increasing=False).x, 0)
    axes = _principal(np.vstack(pieces))[1]
    return _Covariance(axes, spreads[: axes.shape[1]], float(spreads[-1]))


def _principal(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues of the rows' scatter, the largest first, and its axes. Few rows give few."""
    if len(rows) >= rows.shape[1]:
        values, axes = np.linalg.eigh(rows.T @ rows)
        return np.maximum(values[::-1], 0), np.ascontiguousarray(axes[:, ::-1])
    wide = rows.astype(np.float64)
    values, mixtures = np.linalg.eigh(wide @ wide.T)
    kept = np.flatnonzero(values > 1e-9 * values.max(initial=0))[::-1]
    return values[kept], wide.T @ (mixtures[:, kept] / np.sqrt(values[kept]))


def _compacted(rows: np.ndarray) -> np.ndarray:
    """No more rows than columns, with the same scatter."""
    if len(rows) <= rows.shape[1]:
        return rows
    scatter = (rows.T @ rows).astype(np.float64)
    return np.linalg.cholesky(scatter + (1e-5 * scatter.max() + 1e-20) * np.eye(len(scatter))).T.astype(
        np.float32
    )
