"""Runs commands with no room to write. It limits the whole process, so call it in one of its own."""

import resource
import sys

from typer.testing import CliRunner

from emitprint.cli import build


def run(room, arguments):
    """The exit status and messages of a command that can write only the first `room` bytes of any file."""
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    app = build()
    sys.dont_write_bytecode = True  # Python would keep the beginning of a .pyc, and fail on it ever after
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, usual[1]))
    try:
        result = CliRunner().invoke(app, [str(word) for word in arguments], catch_exceptions=False)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    return result.exit_code, result.stderr
