"""What an enrolment or a refit learned, for the terminal."""

from __future__ import annotations

from typing import TYPE_CHECKING

import typer

from emitprint.cli.columns import attributes
from emitprint.cli.messages import counted, printable, say
from emitprint.cli.output import Table, print_json, show_rows

if TYPE_CHECKING:
    from emitprint.registry.enrolling import FitReport

_MOST_LISTED = 8


def present(report: FitReport, as_json: bool) -> None:
    for cause, count in report.skipped.items():
        say(f"Not stored: {counted(count, 'burst')}, {cause}")
    if as_json:
        print_json(report.devices)
        return
    Table(attributes("device", "bursts", "added", "set_aside")).print(report.devices)
    if report.separation:
        typer.echo("\nWhat separates the devices (spread between them / spread within one):")
        ranked = sorted(report.separation.items(), key=lambda pair: -pair[1])[:_MOST_LISTED]
        show_rows([{"feature": feature, "ratio": ratio} for feature, ratio in ranked])
    if len(report.devices) > 1 and (report.separation or report.confusable):
        pairs = [f"{one} and {other}" for one, other in report.confusable[:_MOST_LISTED]]
        more = len(report.confusable) - len(pairs)
        listed = "; ".join([*pairs, *([f"{more} more pairs"] if more else [])])
        typer.echo(f"\nHard to tell apart: {printable(listed) or 'none'}")
    for title, detail in report.details.items():
        if isinstance(detail, list):
            typer.echo(f"\n{title}:")
            show_rows(detail)
        else:
            typer.echo(
                printable(f"{title}: {detail:.4g}" if isinstance(detail, float) else f"{title}: {detail}")
            )
