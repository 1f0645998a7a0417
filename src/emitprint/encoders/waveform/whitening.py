"""Learns how one device's frames vary, so that this variation counts for little."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_PARTS = 3
_RIDGE = 0.1  # no direction is trusted to be quieter than this share of the usual variance
_PRIOR_FRAMES = 6  # what the priors are worth
_FEWEST_TO_CORRELATE = 12


class Whitening(NamedTuple):
    matrix: np.ndarray  # symmetric but for a scaling, so each number keeps its place in time or frequency
    variance: np.ndarray  # of each whitened number, in frames that were not learned from


def whitening(
    residuals: np.ndarray, parts: np.ndarray, freedom: int, nuisances: np.ndarray, paths: np.ndarray
) -> Whitening:
    """From frames less their device's mean, with `freedom` degrees of freedom among them.

    `parts` numbers rows that may be alike. `nuisances` are ways in which frames are expected to vary.
    """
    size, trust = residuals.shape[1], freedom / (freedom + _PRIOR_FRAMES)
    variance = np.square(residuals).sum(axis=0, dtype=np.float64) / max(freedom, 1)
    scale = (trust * variance + (1 - 0.999 * trust) * variance.mean() + 1e-12) ** -0.5
    spreads, axes = np.ones(size), np.eye(size)
    if freedom >= _FEWEST_TO_CORRELATE:
        spreads, axes = _honest_spectrum(residuals * scale.astype(np.float32), parts % _PARTS)
        spreads *= len(residuals) / freedom
    if trust < 0.98 or len(paths):
        expected = np.vstack([nuisances * np.sqrt(1 - trust), paths]) * scale
        spreads, axes = np.linalg.eigh((axes * spreads) @ axes.T + expected.T @ expected)
    matrix = scale[:, None] * ((axes / np.sqrt(spreads + _RIDGE)) @ axes.T)
    return Whitening(matrix.astype(np.float32), np.square(axes) @ (spreads / (spreads + _RIDGE)) + 1e-6)


def _honest_spectrum(residuals: np.ndarray, parts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The covariance's axes, with the variance that rows show along axes found without them.

    A sample's own eigenvalues are too large at the top and too small at the bottom.
    """
    from scipy.optimize import isotonic_regression

    scatters = [rows.T @ rows for rows in (residuals[parts == part] for part in np.unique(parts))]
    total = np.sum(scatters, axis=0)
    held_out = np.zeros(len(total))
    for scatter in scatters:
        axes = np.linalg.eigh(total - scatter)[1]
        held_out += np.einsum("ij,ij->j", scatter @ axes, axes)
    return np.maximum(isotonic_regression(held_out / len(residuals)).x, 0), np.linalg.eigh(total)[1]
