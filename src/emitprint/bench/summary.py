"""Results gathered into sections, with the mean and sample deviation of each figure over the splits."""

from __future__ import annotations

import statistics
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from emitprint.bench.plan import Run, tidy_spec
from emitprint.bench.protocol import Shift
from emitprint.bench.results import Result
from emitprint.bench.runner import Attempt
from emitprint.bench.scoring import Figures


class Spread(NamedTuple):
    mean: float
    deviation: float | None  # None for a single run


@dataclass(frozen=True)
class Line:
    """One recipe at one point of a sweep."""

    recipe: str
    point: int | float | None
    results: list[Result]
    failed: int
    published: dict[str, float]  # empty for simulated data

    def figures(self, shift: str | None = None) -> dict[str, Spread]:
        """All the pooled figures, or those of one kind of shift. What is undefined is left out."""
        if shift:
            return _spreads([result.shifts.get(shift, {}) for result in self.results])
        return _spreads([result.metrics | result.discovery | result.cost for result in self.results])


@dataclass(frozen=True)
class Section:
    title: str
    runs: list[Run]
    lines: list[Line]

    @property
    def swept(self) -> str | None:
        sweep = self.runs[0].protocol.sweep
        return sweep.setting if sweep else None

    @property
    def results(self) -> list[Result]:
        return [result for line in self.lines for result in line.results]


def sections(attempts: Sequence[Attempt]) -> list[Section]:
    """One for each family of shift protocols, over all its runs, then one for each protocol."""
    families: dict[str, list[Attempt]] = {}
    protocols: dict[str, list[Attempt]] = {}
    for attempt in attempts:
        protocol = attempt.run.protocol
        protocols.setdefault(protocol.name, []).append(attempt)
        if isinstance(protocol, Shift) and not protocol.sweep:
            families.setdefault(f"{attempt.run.family}, all protocols", []).append(attempt)
    several = {title: own for title, own in families.items() if len({a.run.protocol.name for a in own}) > 1}
    return [_section(title, own) for title, own in (several | protocols).items()]


def _section(title: str, attempts: Sequence[Attempt]) -> Section:
    runs = list(dict.fromkeys(attempt.run for attempt in attempts))
    published = runs[0].protocol.published if len({run.protocol.name for run in runs}) == 1 else ()
    lines = []
    for point, recipe in dict.fromkeys((attempt.run.point, attempt.recipe) for attempt in attempts):
        own = [
            attempt.result for attempt in attempts if (attempt.run.point, attempt.recipe) == (point, recipe)
        ]
        results = [result for result in own if result]
        real = results and not any(result.simulated for result in results)
        figures = (
            entry.figures
            for entry in published
            if real and (entry.at, tidy_spec(entry.recipe)) == (point, recipe)
        )
        lines.append(Line(recipe, point, results, len(own) - len(results), next(figures, {})))
    return Section(title, runs, lines)


def _spreads(runs: Iterable[Figures]) -> dict[str, Spread]:
    values: dict[str, list[float]] = {}
    for name, value in (item for figures in runs for item in figures.items()):
        if value is not None:
            values.setdefault(name, []).append(value)
    return {
        name: Spread(statistics.fmean(own), statistics.stdev(own) if len(own) > 1 else None)
        for name, own in values.items()
    }
