"""Standard output: results as a table, or as JSON Lines."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any

import typer

from emitprint.cli.messages import printable

Columns = Mapping[str, Callable[[Any], object]]  # heading: how to get the cell from a record

_COLOURS = {
    "known": "green",
    "unconfirmed": "cyan",
    "unknown": "yellow",
    "unusable": "bright_black",
    "spoof": "red",
    "alias": "magenta",
}
_COLOURED_COLUMNS = ("verdict", "alert")


def print_json(records: Iterable[object]) -> None:
    """One line for each dataclass or dict."""
    import msgspec

    lines = msgspec.json.Encoder(enc_hook=lambda number: number.item()).encode_lines(records)
    sys.stdout.flush()
    typer.echo(lines, nl=False)


class Table:
    """Aligned text that is printed as it comes, so that it can be of any length.

    A column that is empty in the first rows is left out until it has something to show.
    """

    def __init__(self, columns: Columns) -> None:
        self._columns = columns
        self._widths: dict[str, int] = {}

    def print(self, records: Iterable[object]) -> None:
        rows = list(records)
        values = {heading: [cell(row) for row in rows] for heading, cell in self._columns.items()}
        shown = [
            name
            for name, cells in values.items()
            if name in self._widths or any(v is not None for v in cells)
        ]
        if not rows:
            return
        is_new = shown != list(self._widths)
        texts = {heading: [_text(value) for value in values[heading]] for heading in shown}
        self._widths = {
            name: max(self._widths.get(name, 0), len(name), *map(len, texts[name])) for name in shown
        }
        lines = zip(*(self._aligned(name, texts[name], values[name]) for name in shown), strict=True)
        heading, *body = ("  ".join(cells).rstrip() for cells in lines)
        typer.echo("\n".join([typer.style(heading, bold=True), *body] if is_new else body), file=sys.stdout)

    def _aligned(self, heading: str, texts: list[str], values: list[object]) -> list[str]:
        numeric = any(isinstance(value, int | float) and not isinstance(value, bool) for value in values)
        align = str.rjust if numeric else str.ljust
        cells = [align(text, self._widths[heading]) for text in (heading, *texts)]
        if heading in _COLOURED_COLUMNS and sys.stdout.isatty():
            return [typer.style(cell, fg=_COLOURS.get(cell.strip())) for cell in cells]
        return cells


def show(records: Sequence[object], columns: Columns, as_json: bool) -> None:
    if as_json:
        print_json(records)
    else:
        Table(columns).print(records)


def show_rows(rows: Sequence[Mapping[str, object]]) -> None:
    """A table of dicts, headed by their keys."""
    from operator import itemgetter

    Table({key: itemgetter(key) for key in (rows[0] if rows else ())}).print(rows)


def local_time(timestamp: float | None) -> str | None:
    return None if timestamp is None else datetime.fromtimestamp(timestamp).strftime("%Y-%m-%d %H:%M:%S")


def _text(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}"
    return printable(str(value))
