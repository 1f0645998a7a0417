"""Strangers may differ in ways that no enrolled device does, which the fingerprint takes for noise."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from emitprint.openset.waveform.gallery import Gallery, Points

_MOST_AXES = 12
_PATH_SHARE = 0.05  # of the variance along such an axis, that one device may show
_UNMEASURED = 1e12


def unforeseen_axes(rest: np.ndarray) -> np.ndarray:
    """(size, axes): directions that each hold about as much of the rows as all their noise does."""
    _, sizes, axes = np.linalg.svd(rest, full_matrices=False)
    energy, most = np.square(sizes) / len(rest), min(_MOST_AXES, len(rest) // 4)
    return axes[: np.count_nonzero(energy[:most] > max(energy[most:].sum(), rest.shape[1]) / 2)].T


def along_axes(rest: np.ndarray, axes: np.ndarray) -> Points:
    position = rest @ axes
    noise = np.square(rest - position @ axes.T).mean(axis=1, keepdims=True) + 1e-6
    return Points(position, np.broadcast_to(noise, position.shape))


def with_axes(gallery: Gallery, drift: np.ndarray, added: Points) -> tuple[Gallery, np.ndarray]:
    """The gallery and its drift with further coordinates, which tell only strangers from each other."""
    between = np.square(added.position).mean(axis=0)
    blank = np.zeros((len(gallery.centres), len(between)), np.float32)
    widened = replace(
        gallery,
        centres=np.hstack([gallery.centres, blank]),
        doubt=np.hstack([gallery.doubt, blank + _UNMEASURED]),
        between=np.append(gallery.between, between),
        shift=np.append(gallery.shift, _PATH_SHARE * between),
        weights=np.append(gallery.weights, np.ones_like(between)),
    )
    return widened, np.append(drift, 0 * between)
