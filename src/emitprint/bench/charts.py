"""A section's ROC and OSCR curves, or its figures along a sweep."""

from __future__ import annotations

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from matplotlib.figure import Figure

from emitprint.bench.summary import Section
from emitprint.plots.figure import device_colour, drawing

_CURVES = {"roc": ("ROC", "enrolled packets accepted"), "oscr": ("OSCR", "accepted and named rightly")}
_SWEPT = {
    "closed": "Closed-set accuracy",
    "auroc": "AUROC",
    "h_score": "H-score",
    "new": "New-device accuracy",
    "total": "Total accuracy after discovery",
    "ari": "Adjusted Rand index",
}

Styles = Mapping[str, dict[str, Any]]


def draw_section(section: Section, path: Path) -> None:
    recipes = dict.fromkeys(line.recipe for line in section.lines if line.results)
    styles: Styles = {
        recipe: {"color": device_colour(number % 10), "linestyle": ("-", "--", ":")[number // 10 % 3]}
        for number, recipe in enumerate(recipes)
    }
    simulated = any(result.simulated for result in section.results)
    with drawing(path, 12, 6.5 if section.swept else 5) as figure:
        (_draw_sweep if section.swept else _draw_curves)(figure, section, styles)
        figure.suptitle(f"{section.title}{' (simulated data)' if simulated else ''}", x=0.01, ha="left")
        handles = [figure.axes[0].plot([], [], **style)[0] for style in styles.values()]
        if any(line.published for line in section.lines) and section.swept:
            handles += figure.axes[0].plot([], [], "kx")
        figure.legend(handles, [*styles, "published"][: len(handles)], loc="outside right center")


def _draw_curves(figure: Figure, section: Section, styles: Styles) -> None:
    for axes, (name, (title, height)) in zip(figure.subplots(1, 2), _CURVES.items(), strict=True):
        axes.set(title=title, xlabel="strangers accepted", ylabel=height, xlim=(-0.01, 1), ylim=(0, 1.01))
        for line in section.lines:
            if curves := [result.curves for result in line.results if result.curves]:
                mean = np.mean([curve[name] for curve in curves], axis=0)
                axes.plot(curves[0]["strangers"], mean, **styles[line.recipe])


def _draw_sweep(figure: Figure, section: Section, styles: Styles) -> None:
    figures = [(line, line.figures()) for line in sorted(section.lines, key=lambda line: line.point or 0)]
    names = [name for name in _SWEPT if any(name in own for _, own in figures)]
    for place, name in enumerate(names, 1):
        axes = figure.add_subplot((len(names) + 2) // 3, 3, place)
        axes.set(title=_SWEPT[name], xlabel=section.swept, ylim=(-0.03, 1.03))
        axes.set_xticks(sorted({line.point or 0 for line in section.lines}))
        for recipe, style in styles.items():
            own = [
                (line, spreads[name])
                for line, spreads in figures
                if line.recipe == recipe and name in spreads
            ]
            points = [line.point or 0 for line, _ in own]
            means, deviations = [s.mean for _, s in own], [s.deviation or 0 for _, s in own]
            axes.errorbar(points, means, deviations, marker="o", markersize=3, elinewidth=0.6, **style)
            axes.plot(
                points, [line.published.get(name, np.nan) for line, _ in own], "x", color=style["color"]
            )
