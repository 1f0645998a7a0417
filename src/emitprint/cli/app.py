"""The application, and what every command does about messages, progress and errors."""

from __future__ import annotations

import errno
import functools
from collections.abc import Callable
from typing import Annotated, ParamSpec

import typer

from emitprint import __version__
from emitprint.cli.messages import messages_on_stderr, say
from emitprint.errors import EmitprintError, UsageError

Parameters = ParamSpec("Parameters")

SOME_INPUT_FAILED = 1
WRONG_USAGE = 2

app = typer.Typer(
    help="Tell radio transmitters apart by the flaws of their hardware, from raw IQ.",
    epilog="New here? Run: emitprint demo",
    no_args_is_help=True,
    add_completion=False,
    rich_markup_mode=None,
    pretty_exceptions_enable=False,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110},
)


def command(run: Callable[Parameters, None]) -> Callable[Parameters, None]:
    """Register `run` under its own name. Its docstring is its help."""

    @functools.wraps(run)
    def guarded(*arguments: Parameters.args, **options: Parameters.kwargs) -> None:
        try:
            with messages_on_stderr() as failures:
                run(*arguments, **options)
        except BrokenPipeError:
            raise  # Typer ends quietly when the reader of a pipe has gone
        except (EmitprintError, OSError) as error:
            say(f"error: {_explained(error)}", "red")
            raise typer.Exit(WRONG_USAGE if isinstance(error, UsageError) else SOME_INPUT_FAILED) from None
        if failures.count:
            raise typer.Exit(SOME_INPUT_FAILED)

    app.command(run.__name__.rstrip("_"))(guarded)
    return run


def _explained(error: Exception) -> str:
    if not isinstance(error, OSError):
        return str(error)
    if error.filename:
        return f"{error.filename}: {error.strerror}"
    is_full = error.errno in (errno.ENOSPC, errno.EFBIG, errno.EDQUOT)
    return f"the output cannot be written: {error.strerror}" if is_full else str(error)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(f"emitprint {__version__}")
        raise typer.Exit


@app.callback()
def _options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, is_eager=True, help="Show the version.")
    ] = False,
) -> None:
    pass
