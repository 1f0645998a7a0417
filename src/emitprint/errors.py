"""Faults that a user can put right. The command line shows them without a traceback."""

from __future__ import annotations

from os import PathLike


class EmitprintError(Exception):
    """The request cannot be met; the message says why and what to do."""


class UsageError(EmitprintError, ValueError):
    """An option or argument is wrong."""


class UnlearntDeviceError(UsageError):
    """The recipe names only devices that its model has learnt. Training it again puts that right."""

    def __str__(self) -> str:
        return (
            "this recipe can name only the devices whose bursts its model was trained on, and would have to "
            "add another: train a model on all of them, or refit with a recipe that can, such as knn or vq"
        )


class InputError(EmitprintError):
    """A file or source cannot be used."""

    def __init__(self, source: str | PathLike[str], cause: str) -> None:
        super().__init__(str(source), cause)
        self.source = str(source)
        self.cause = cause

    def __str__(self) -> str:
        return f"{self.source}: {self.cause}"


class MissingExtraError(EmitprintError):
    """An optional part of emitprint is not installed."""

    def __init__(self, purpose: str, extra: str) -> None:
        super().__init__(purpose, extra)

    def __str__(self) -> str:
        purpose, extra = self.args
        return f'{purpose} needs the "{extra}" extra: run pip install ".[{extra}]" in your emitprint clone'
