"""The command line: parse, call the library, present."""

from __future__ import annotations

import atexit
import gc
import sys
from importlib import import_module
from io import TextIOWrapper

import typer

# The modules of `emitprint.cli.commands`, in the order of the help.
MODULES = (
    *("demo", "info", "detect", "enroll", "identify", "discover", "devices", "refit", "evaluate", "audit"),
    *("watch", "serve", "scan", "train", "simulate", "bench"),
)


def build(only: str | None = None) -> typer.Typer:
    """The application. Naming `only` the command to be run spares it the time of setting up the others."""
    from emitprint.cli.app import app

    for module in [only] if only in MODULES else MODULES:
        import_module(f"emitprint.cli.commands.{module}")
    return app


def main() -> None:
    # Imports and verdicts make many objects and few cycles, and the last collection frees nothing of use.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    # A name that the terminal cannot spell must not end the command.
    if isinstance(sys.stdout, TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    build(next(iter(sys.argv[1:]), None))(prog_name="emitprint")
