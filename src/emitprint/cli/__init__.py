"""The command line: parse, call the library, present."""

from __future__ import annotations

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
    if isinstance(
        sys.stdout, TextIOWrapper
    ):  # a name that the terminal cannot spell must not end the command
        sys.stdout.reconfigure(errors="backslashreplace")
    build(next(iter(sys.argv[1:]), None))(prog_name="emitprint")
