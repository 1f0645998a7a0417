"""Each feature's histogram, by device."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from emitprint.audit.features import named_features
from emitprint.audit.sample import Sample
from emitprint.io.frames import Frames
from emitprint.plots.figure import LONGEST_NAME, device_colour, drawing

_MOST_DEVICES = 20
_COLUMNS = 3
_BINS = 45


def plot_features(frames: Frames, path: Path) -> None:
    """Of many devices, those with the most bursts are drawn."""
    sample = Sample.of(frames)
    features = named_features(sample)
    shown = np.sort(np.argsort(-np.bincount(sample.labels), kind="stable")[:_MOST_DEVICES])
    rows = -(-len(features) // _COLUMNS)
    with drawing(path, 12, 2.2 * rows + 0.9) as figure:
        for place, (title, values) in enumerate(features.items(), 1):
            axes = figure.add_subplot(rows, _COLUMNS, place, title=title, yticks=[])
            axes.spines["left"].set_visible(False)
            axes.ticklabel_format(axis="x", useOffset=False)
            axes.locator_params(axis="x", nbins=5)
            each = [values[(sample.labels == label) & np.isfinite(values)] for label in shown]
            edges = _edges(each)
            for number, own in enumerate(each):
                shares = np.histogram(own, edges)[0] / max(len(own), 1)
                colour = device_colour(number)
                axes.stairs(shares, edges, fill=True, color=colour, alpha=0.4)
                axes.stairs(np.where(shares > 0, shares, np.nan), edges, color=colour)
        names = [sample.devices[label][:LONGEST_NAME] for label in shown]
        partial = (
            f"{len(shown)} of {len(sample.devices)} devices" if len(shown) < len(sample.devices) else None
        )
        columns = 10 if max(map(len, names)) <= 10 else 5
        figure.legend(
            figure.axes[0].patches[::2], names, loc="outside lower center", ncols=columns, title=partial
        )


def _edges(each: list[np.ndarray]) -> np.ndarray:
    """Bins over the bulk of every device's values, so that a stray burst does not squeeze the rest."""
    ranges = [np.quantile(own, [0.05, 0.95], method="nearest") for own in each if len(own)] or [np.zeros(1)]
    low, high = np.min(ranges), np.max(ranges)
    margin = 0.15 * (high - low) or 1.0
    return np.linspace(low - margin, high + margin, _BINS + 1)
