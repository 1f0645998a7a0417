"""Writes the report: Markdown, CSV and LaTeX tables, and a plot for each section."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

from emitprint.bench.results import file_name
from emitprint.bench.runner import Attempt
from emitprint.bench.scoring import SHIFTS
from emitprint.bench.summary import Line, Section, Spread, sections
from emitprint.bench.tables import DAGGER, PLUS_MINUS, Table, csv_text, latex_file, markdown_text
from emitprint.io.atomic import replacing
from emitprint.recipes import find_recipe
from emitprint.specs import spec_name

log = logging.getLogger(__name__)

OPEN_SET = ("closed", "auroc", "oscr", "ccr", "frr", "urr", "acc", "h_score")
BY_SHIFT = ("closed", "auroc", "frr", "urr")
DISCOVERY = ("before", "new", "total", "after", "total_accepted", "ari", "found", "urr_after")
COST = ("training_seconds", "fit_seconds", "frames_per_second", "flops")
ADAPTED = {"gcd": "GCD", "opengcd": "OpenGCD", "openncd": "OpenNCD"}
_DECIMALS = {"found": 1, "training_seconds": 1, "fit_seconds": 2, "frames_per_second": 0, "flops": 0}


def write_report(attempts: Sequence[Attempt], out: Path) -> list[Section]:
    from emitprint.bench.charts import draw_section

    gathered = sections(attempts)
    markdown, latex = ["# emitprint bench"], list[str]()
    for number, section in enumerate(gathered, 1):
        about = " ".join(notes(section))
        markdown += [f"## {markdown_text(section.title)}", markdown_text(about)]
        for table in tables(section):
            markdown += [f"### {table.title}", table.markdown()]
            latex += table.latex(f"{section.title}: {table.title.lower()}. {about}")
        if any(section.swept or result.curves for result in section.results):
            picture = f"plots/{number:02}-{file_name(section.title)}.png"
            draw_section(section, out / picture)
            markdown.append(f"![{'Sweep' if section.swept else 'ROC and OSCR curves'}]({picture})")
    if remarks := list(_remarks(attempts)):
        markdown += ["## Failures and warnings", "\n".join(f"- {markdown_text(line)}" for line in remarks)]
    texts = {
        "report.md": "\n\n".join(markdown) + "\n",
        "report.tex": latex_file(latex),
        "report.csv": csv_text([row for section in gathered for row in _csv_rows(section)]),
    }
    for name, text in texts.items():
        with replacing(out / name) as file:
            file.write(text.encode())
    log.info("Wrote %s, and the same tables as report.csv and report.tex", out / "report.md")
    return gathered


def notes(section: Section) -> Iterator[str]:
    runs = len(section.runs) // len({run.point for run in section.runs})
    if any(result.simulated for result in section.results):
        yield "Simulated data."
    yield f"Mean {PLUS_MINUS} sample deviation over {runs} runs." if runs > 1 else "One run."
    if any(run.altered for run in section.runs):
        yield "The protocol was scaled down or its settings changed."
    recipes = dict.fromkeys(line.recipe for line in section.lines)
    if any(map(_is_pooled, recipes)):
        yield f"{DAGGER} Also trained on the test packets, without their labels."
    if adapted := [name for name in ADAPTED if name in map(spec_name, recipes)]:
        yield " ".join(f"{name} is an RF adaptation of {ADAPTED[name]}." for name in adapted)
    if any(line.published for line in section.lines):
        yield "Rows marked published are the paper's figures, from its own split and implementations."


def tables(section: Section) -> Iterator[Table]:
    yield _table("Identification and rejection", section, OPEN_SET)
    if any(result.discovery for result in section.results):
        yield _table("Discovery", section, DISCOVERY)
    if not section.swept:
        if len(_shifts(section)) > 1:
            for shift in _shifts(section):
                yield _table("No shift" if shift == SHIFTS[0] else f"New {shift}", section, BY_SHIFT, shift)
        yield _table("Cost", section, COST)


def _table(title: str, section: Section, names: Sequence[str], shift: str | None = None) -> Table:
    rows = []
    for line in section.lines:
        point = [f"{line.point:g}"] if section.swept else []
        figures = line.figures(shift)
        rows.append([*point, _label(line), *(_cell(name, figures.get(name)) for name in names)])
        if not shift and line.published.keys() & set(names):
            published = {name: Spread(value, None) for name, value in line.published.items()}
            rows.append([*point, f"{line.recipe}, published", *(_cell(n, published.get(n)) for n in names)])
    labels = [section.swept, "recipe"] if section.swept else ["recipe"]
    return Table(title, [*labels, *names], rows, len(labels))


def _label(line: Line) -> str:
    failed = f" ({line.failed} of {line.failed + len(line.results)} failed)" if line.failed else ""
    return f"{line.recipe}{f' {DAGGER}' if _is_pooled(line.recipe) else ''}{failed}"


def _cell(name: str, spread: Spread | None) -> str:
    numbers = [number for number in spread or () if number is not None]
    return f" {PLUS_MINUS} ".join(f"{number:,.{_DECIMALS.get(name, 3)}f}" for number in numbers) or "-"


def _csv_rows(section: Section) -> Iterator[dict[str, object]]:
    for line in section.lines:
        place = {
            "protocol": section.title,
            "swept": section.swept,
            "point": line.point,
            "recipe": line.recipe,
        }
        about = {"runs": len(line.results), "failed": line.failed, "unlabelled_pool": _is_pooled(line.recipe)}
        origin = "simulated" if any(result.simulated for result in section.results) else "files"
        for shift in (None, *_shifts(section)):
            row: dict[str, object] = {**place, "data": origin, "shift": shift or "pooled", **about}
            for name, spread in line.figures(shift).items():
                row |= {name: spread.mean, f"{name}_sd": spread.deviation}
            yield row
        if line.published:
            yield {**place, "data": "published", "shift": "pooled", **line.published}


def _shifts(section: Section) -> list[str]:
    return [shift for shift in SHIFTS if any(shift in result.shifts for result in section.results)]


def _is_pooled(recipe: str) -> bool:
    return find_recipe(recipe)[0].needs.unlabelled


def _remarks(attempts: Sequence[Attempt]) -> Iterator[str]:
    for attempt in attempts:
        for text in attempt.result.warnings if attempt.result else [f"failed: {attempt.failure}"]:
            yield f"Run {attempt.run.name}, {attempt.recipe}: {text}"
