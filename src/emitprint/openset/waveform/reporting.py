"""Says in physical terms what separates devices, and where a frame departs from one."""

from __future__ import annotations

import numpy as np

from emitprint.encoders.waveform.expectations import expectations
from emitprint.encoders.waveform.measuring import Meter
from emitprint.encoders.waveform.views import changes
from emitprint.openset.waveform.gallery import Points
from emitprint.openset.waveform.judge import Judge

CARRIER = "carrier"
_VISIBLE = 0.25  # share of a flaw that the kept directions must hold before it is named
_CONFUSABLE = 3.5  # standard deviations of a usual frame; closer devices swap about 4% of theirs
_MOST_PAIRS = 50


def feature_axes(meter: Meter, judge: Judge) -> dict[str, np.ndarray]:
    """For each named feature, (shapes, coordinates) ways in which it moves a point."""
    size, template = len(judge.drift), meter.aligner.template
    found = {CARRIER: [np.eye(size)[:1]]}
    first, flaws = 1, expectations(meter.aligner, 1.0).flaws
    for view, subspace in zip(meter.views, judge.subspaces, strict=True):
        own = np.eye(size)[first : first + subspace.directions.shape[1]]
        first += len(own)
        for name, shapes in flaws.items():
            moved, rest = subspace.split(changes(view, template, shapes))
            visible = (1 - _VISIBLE) * np.vecdot(moved, moved) > _VISIBLE * np.vecdot(rest, rest) + 1e-9
            if visible.any():
                found.setdefault(name, []).append(moved[visible] @ own)
        if view.name != "waveform":
            found[view.name] = [own]
    found.setdefault("other waveform detail", [np.eye(size)[1:]])
    return {name: np.vstack(axes) for name, axes in found.items()}


def along(axes: np.ndarray, gaps: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Each row's gap along each axis, in standard deviations: (rows, axes)."""
    return (gaps / variance) @ axes.T / np.sqrt((1 / variance) @ np.square(axes).T)


def departure(axes: np.ndarray, gaps: np.ndarray, variance: np.ndarray) -> np.ndarray:
    """Each row's gap in one feature. With several axes it is the largest, less what chance alone gives."""
    sigmas = along(axes, gaps, variance)
    if len(axes) == 1:
        return sigmas[:, 0]
    return np.sqrt(np.maximum(np.square(sigmas).max(axis=1) - 2 * np.log(len(axes)), 0))


def separation(meter: Meter, judge: Judge) -> dict[str, float]:
    """Each feature's spread among the enrolled devices over its spread in one."""
    centres = judge.gallery.centres
    if len(centres) < 2:
        return {}
    variance = np.broadcast_to(judge.usual_variance, centres.shape)
    spreads = {
        name: float(along(axes, centres, variance).std(axis=0, ddof=1).max())
        for name, axes in feature_axes(meter, judge).items()
    }
    return dict(sorted(spreads.items(), key=lambda item: -item[1]))


def confusable_pairs(judge: Judge) -> list[tuple[int, int]]:
    """The closest first."""
    gallery = judge.gallery
    variance = judge.usual_variance
    others = gallery.shortlist(Points(gallery.centres, np.broadcast_to(variance, gallery.centres.shape)))
    squares = np.square(gallery.centres[others] - gallery.centres[:, None]) @ (gallery.weights / variance)
    own = np.broadcast_to(np.arange(len(others))[:, None], others.shape)
    close = (squares < _CONFUSABLE**2) & (others != own)
    pairs = np.sort(np.column_stack([own[close], others[close]]), axis=1)[np.argsort(squares[close])]
    return list(dict.fromkeys(map(tuple, pairs.tolist())))[:_MOST_PAIRS]
