"""Standard output: results as a table, or as JSON Lines."""

from __future__ import annotations

import sys
from collections.abc import Callable, Iterable, Mapping, Sequence
from datetime import datetime
from itertools import repeat
from operator import itemgetter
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
        values = {heading: list(map(cell, rows)) for heading, cell in self._columns.items()}
        shown = [
            name for name, cells in values.items() if name in self._widths or cells.count(None) < len(rows)
        ]
        if not rows:
            return
        is_new = shown != list(self._widths)
        texts = {heading: _texts(values[heading]) for heading in shown}
        self._widths = {
            name: max(self._widths.get(name, 0), len(name), max(map(len, texts[name]))) for name in shown
        }
        lines = zip(*(self._aligned(name, texts[name], values[name]) for name in shown), strict=True)
        heading, *body = map(str.rstrip, map("  ".join, lines))
        if is_new:
            typer.secho(heading, bold=True, file=sys.stdout)
        typer.echo("\n".join(body), file=sys.stdout)

    def _aligned(self, heading: str, texts: list[str], values: list[object]) -> list[str]:
        numeric = any(issubclass(kind, int | float) and kind is not bool for kind in set(map(type, values)))
        cells = list(
            map(str.rjust if numeric else str.ljust, (heading, *texts), repeat(self._widths[heading]))
        )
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
    Table({key: itemgetter(key) for key in (rows[0] if rows else ())}).print(rows)


def local_time(timestamp: float | None) -> str | None:
    return None if timestamp is None else datetime.fromtimestamp(timestamp).strftime("%Y-%m-%d %H:%M:%S")


def _texts(values: list[object]) -> list[str]:
    """Names and verdicts recur, so each is prepared once."""
    kinds = set(map(type, values))
    if kinds <= {str, type(None)} or kinds <= {int, type(None)}:
        return list(map({value: _text(value) for value in set(values)}.__getitem__, values))
    return list(map(_text, values))


def _text(value: object) -> str:
    if value is None:
        return "-"
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, float):
        return f"{value:.3f}"
    return printable(str(value))
