"""A table of text, written as Markdown, LaTeX or CSV so that no name in it is taken for markup."""

from __future__ import annotations

import csv
import io
import re
import unicodedata
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass

PLUS_MINUS, DAGGER = "±", "†"

_LATEX = str.maketrans(
    {letter: f"\\{letter}" for letter in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", '"': "''", "`": r"\`{}"}
    | {"[": "{[}", "]": "{]}", "*": "{*}", "-": "-{}", PLUS_MINUS: r"$\pm$", DAGGER: r"\dag{}"}
)
# pdfLaTeX's default fonts have these, alone or on an ASCII letter.
_LATEX_LETTERS = dict(zip("ßæÆœŒøØłŁ", ("ss", "ae", "AE", "oe", "OE", "o", "O", "l", "L"), strict=True))
_LATEX_ACCENTS = dict(
    zip(
        "\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327",
        "`'^~=u.\"rHvc",
        strict=True,
    )
)
# What fits the text block of a plain article.
_LATEX_FIGURES, _LATEX_ROWS = 4, 40
_LATEX_FLOATS = 16  # between page breaks: LaTeX fails if many more wait for a place
# \section is defined once a class is loaded, so the file can be compiled alone or be \input.
_LATEX_OPENING = r"""\ifdefined\section\def\emitprintend{}\else
\documentclass{article}\setlength{\textwidth}{16cm}\setlength{\oddsidemargin}{0pt}
\begin{document}\def\emitprintend{\end{document}}\fi"""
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

    def latex(self, caption: str) -> Iterator[str]:
        """One float, or as many as it takes to stay on the page."""
        for left in range(self.labels, len(self.columns), _LATEX_FIGURES):
            for top in range(0, len(self.rows), _LATEX_ROWS):
                rows = (self.columns, *self.rows[top : top + _LATEX_ROWS])
                cells = [[*row[: self.labels], *row[left : left + _LATEX_FIGURES]] for row in rows]
                suffix = " Continued." if top or left > self.labels else ""
                yield _latex_float(caption + suffix, cells, self.labels)


def latex_file(floats: Sequence[str]) -> str:
    groups = ("\n\n".join(floats[at : at + _LATEX_FLOATS]) for at in range(0, len(floats), _LATEX_FLOATS))
    return "\n\n".join([_LATEX_OPENING, "\n\n\\clearpage\n\n".join(groups), r"\emitprintend"]) + "\n"


def markdown_text(text: str) -> str:
    return _MARKUP.sub(r"\\\g<0>", _one_line(text))


def csv_text(rows: Sequence[Mapping[str, object]]) -> str:
    def cells(values: Iterable[object]) -> list[object]:
        texts = (_one_line(value) if isinstance(value, str) else value for value in values)
        return [f"'{t}" if isinstance(t, str) and t.startswith(_FORMULA_STARTS) else t for t in texts]

    columns, text = list(dict.fromkeys(column for row in rows for column in row)), io.StringIO()
    csv.writer(text).writerows([cells(columns), *(cells(map(row.get, columns)) for row in rows)])
    return text.getvalue()


def _latex_float(caption: str, rows: list[list[str]], labels: int) -> str:
    heading, *body = (" & ".join(map(_latex_text, row)) + r" \\" for row in rows)
    alignment = "l" * labels + "r" * (len(rows[0]) - labels)
    lines = [r"\begin{table}[!htbp]\centering\footnotesize", rf"\caption{{{_latex_text(caption)}}}\smallskip"]
    lines += [rf"\begin{{tabular}}{{{alignment}}}", r"\hline", heading, r"\hline", *body, r"\hline"]
    return "\n".join([*lines, r"\end{tabular}", r"\end{table}"])


def _latex_text(text: str) -> str:
    return "".join(map(_latex_letter, unicodedata.normalize("NFC", _one_line(text)).translate(_LATEX)))


def _latex_letter(letter: str) -> str:
    """A letter that would stop pdfLaTeX is shown by its code point."""
    if letter.isascii():
        return letter
    if letter in _LATEX_LETTERS:
        return f"\\{_LATEX_LETTERS[letter]}{{}}"
    parts = unicodedata.normalize("NFD", letter)
    base, marks = parts[0], parts[1:]
    if base.isascii() and base.isalpha() and (accent := _LATEX_ACCENTS.get(marks)):
        return f"\\{accent}{{{base}}}"
    return f"{{[}}U+{ord(letter):04X}{{]}}"


def _one_line(text: str) -> str:
    return " ".join("".join(letter if letter.isprintable() else " " for letter in text).split())
