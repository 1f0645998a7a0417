"""A table of text, written as Markdown, LaTeX or CSV so that no name in it is taken for markup."""

from __future__ import annotations

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass

PLUS_MINUS, DAGGER = "±", "†"

_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': "''", "`": r"\`{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", PLUS_MINUS: r"$\pm$", DAGGER: r"\dag{}"}
)
_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#!]|(?<![^\W_])_|_(?![^\W_])")  # an underscore inside a word is plain
_FORMULA_STARTS = ("=", "+", "-", "@")


@dataclass(frozen=True)
class Table:
    title: str
    columns: list[str]
    rows: list[list[str]]
    labels: int  # leading columns that hold names, not numbers

    def markdown(self) -> str:
        rule = ["---" if number < self.labels else "---:" for number in range(len(self.columns))]
        heading, *body = ([markdown_text(cell) for cell in row] for row in (self.columns, *self.rows))
        return "\n".join(f"| {' | '.join(cells)} |" for cells in (heading, rule, *body))

    def latex(self, caption: str) -> str:
        heading, *body = (" & ".join(map(_latex_text, row)) + r" \\" for row in (self.columns, *self.rows))
        alignment = "l" * self.labels + "r" * (len(self.columns) - self.labels)
        opening = [
            r"\begin{table}",
            rf"\caption{{{_latex_text(caption)}}}",
            rf"\begin{{tabular}}{{{alignment}}}",
        ]
        return "\n".join(
            [*opening, r"\hline", heading, r"\hline", *body, r"\hline", r"\end{tabular}", r"\end{table}"]
        )


def markdown_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _one_line(text))


def csv_text(rows: Sequence[Mapping[str, object]]) -> str:
    def cells(values: Iterable[object]) -> list[object]:
        texts = (_one_line(value) if isinstance(value, str) else value for value in values)
        return [f"'{t}" if isinstance(t, str) and t.startswith(_FORMULA_STARTS) else t for t in texts]

    columns, text = list(dict.fromkeys(column for row in rows for column in row)), io.StringIO()
    csv.writer(text).writerows([cells(columns), *(cells(map(row.get, columns)) for row in rows)])
    return text.getvalue()


def _latex_text(text: str) -> str:
    return _one_line(text).translate(_LATEX)


def _one_line(text: str) -> str:
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
