"""The command line: parse, call the library, present."""

from __future__ import annotations

from importlib import import_module
from pkgutil import iter_modules

import typer


def build() -> typer.Typer:
    """The application, with every module of `emitprint.cli.commands` registered."""
    from emitprint.cli import commands
    from emitprint.cli.app import app

    for module in iter_modules(commands.__path__):
        import_module(f"{commands.__name__}.{module.name}")
    return app


def main() -> None:
    build()(prog_name="emitprint")
