"""Standard error: messages, the library's log and progress bars."""

from __future__ import annotations

import logging
import sys
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING

import typer

from emitprint import progress

if TYPE_CHECKING:
    from rich.progress import Progress

_CONTROLS = {code: f"\\x{code:02x}" for code in (*range(0x20), *range(0x7F, 0xA0))}


def printable(text: str) -> str:
    """`text` with control characters spelt out, so that a name or a path cannot steer the terminal."""
    if text.isprintable():
        return text
    return text.translate(_CONTROLS).encode(errors="backslashreplace").decode()


def say(message: str, colour: str | None = None) -> None:
    typer.secho(printable(message), file=sys.stderr, fg=colour)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def tally(verdicts: Mapping[str, int]) -> str:
    """Such as `12 bursts: 9 known, 3 unknown`."""
    kinds = ", ".join(f"{count:,} {verdict}" for verdict, count in sorted(verdicts.items()))
    return f"{counted(sum(verdicts.values()), 'burst')}: {kinds}" if kinds else "no burst"


class LogOnStderr(logging.Handler):
    """Shows the library's log, and counts its errors: each is an input that failed while the rest went on."""

    count = 0

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.ERROR:
            self.count += 1
            say(f"error: {record.getMessage()}", "red")
        elif record.levelno >= logging.WARNING:
            say(f"warning: {record.getMessage()}", "yellow")
        else:
            say(record.getMessage())


@contextmanager
def messages_on_stderr() -> Iterator[LogOnStderr]:
    logger, handler = logging.getLogger("emitprint"), LogOnStderr()
    with ExitStack() as stack:
        stack.callback(logger.setLevel, logger.level)
        stack.callback(logger.removeHandler, handler)
        logger.setLevel(logging.INFO)
        logger.addHandler(handler)
        if sys.stderr.isatty():
            stack.enter_context(progress.shown_on(_Bars().bar))
        yield handler


class _Bars:
    def __init__(self) -> None:
        self._bars: Progress | None = None

    @contextmanager
    def bar(self, description: str, total: float | None) -> Iterator[progress.Advance]:
        from rich.console import Console
        from rich.markup import escape
        from rich.progress import Progress

        if self._bars is None:
            console = Console(stderr=True, soft_wrap=True)
            self._bars = Progress(console=console, transient=True, redirect_stdout=sys.stdout.isatty())
        bars = self._bars
        bars.start()
        task = bars.add_task(escape(printable(description)), total=total or None)
        try:
            yield lambda amount: bars.advance(task, amount)
        finally:
            bars.remove_task(task)
            if not bars.tasks:
                bars.stop()
