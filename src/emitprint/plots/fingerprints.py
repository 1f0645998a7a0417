"""The map of a registry's fingerprints."""

from __future__ import annotations

from pathlib import Path

import numpy as np

from emitprint.io.frames import is_set
from emitprint.plots.figure import LONGEST_NAME, device_colour, drawing
from emitprint.registry.mapping import FingerprintMap

_MOST_NAMED = 60


def plot_map(fingerprints: FingerprintMap, path: Path) -> None:
    with drawing(path, 8, 6.5) as figure:
        axes = figure.subplots()
        devices = np.array(fingerprints.devices, object)
        points = np.array(fingerprints.points).reshape(-1, 2)
        names = list(dict.fromkeys(filter(None, fingerprints.devices)))
        if None in fingerprints.devices:
            unknown = points[~is_set(devices)]
            axes.scatter(
                unknown[:, 0], unknown[:, 1], s=14, c="#999999", marker="x", label="kept unknown bursts"
            )
            figure.legend(loc="outside lower right")
        for number, name in enumerate(names):
            own = points[devices == name]
            axes.scatter(own[:, 0], own[:, 1], s=16, color=device_colour(number), alpha=0.8, linewidths=0)
            if len(names) <= _MOST_NAMED:
                middle = tuple(np.median(own, axis=0))
                axes.annotate(
                    name[:LONGEST_NAME],
                    middle,
                    (0, 12),
                    textcoords="offset points",
                    ha="center",
                    weight="bold",
                )
        axes.margins(0.1)
        axes.set(title="Fingerprints: one point a burst. Near means alike; long distances mean little.")
        axes.set(xticks=[], yticks=[])
