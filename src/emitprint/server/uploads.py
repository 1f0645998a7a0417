"""Uploaded files as inputs. They go by their own names, and no message shows where they lie."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field

from emitprint.errors import EmitprintError, InputError, UsageError
from emitprint.inputs import Inputs, Reading
from emitprint.io.choices import Choices
from emitprint.io.frames import Frames
from emitprint.io.opening import dataset_of, kind_of, open_file
from emitprint.io.sigmf_metadata import META
from emitprint.io.sources import Overrides, Source
from emitprint.registry.roster import LONGEST_NAME

# These can refer to other files on the server, or leave a cache there.
_DATA_SETS = ("wisig", "wisig-raw", "shen")

Word = Annotated[str, Field(min_length=1, max_length=LONGEST_NAME)]


class ReadOptions(BaseModel):
    model_config = ConfigDict(extra="forbid")

    rate: Word | None = Field(None, description="Such as 250k. Outranks metadata and the file's name.")
    freq: Word | None = Field(None, description="The centre frequency, such as 433.92M.")
    format: Word | None = Field(None, description="The sample format of a raw file, such as cu8 or cf32.")
    receiver: Word | None = Field(None, description="The receiver that recorded it.")


class LabelOptions(ReadOptions):
    device: Word | None = Field(None, description="The device that sent every burst.")
    device_from: Literal["annotation", "claimed"] | None = Field(
        None, description="Name devices by SigMF labels or by packet addresses."
    )


@dataclass
class Uploads(Inputs):
    def by_source(self, reading: Reading) -> Iterator[tuple[Source, Iterator[Frames]]]:
        for source, batches in super().by_source(reading):
            # Files of one name stay apart, or fusing by file would join them.
            path = Path(source.source)
            name = path.name if path.parent.name == "1" else f"{path.name} ({path.parent.name})"
            yield source, (frames.with_columns(source=name) for frames in batches)

    def _tell(self, error: InputError) -> None:
        """The client is told, not the server's log."""

    def have_all_failed(self) -> bool:
        return {source.source for source in self.sources} <= {error.source for error in self.failures}

    def complaints(self) -> list[str]:
        return [without_paths(failure) for failure in self.failures]

    def summary(self) -> str:
        """The complaints in one message, in which each cause stands once."""
        by_cause: dict[str, list[InputError]] = {}
        for failure in self.failures:
            by_cause.setdefault(failure.cause, []).append(failure)
        return "; ".join(
            without_paths(first) + (f" (likewise {len(others)} more)" if others else "")
            for first, *others in by_cause.values()
        )


@contextmanager
def opened(files: Sequence[Path], options: ReadOptions) -> Iterator[Uploads]:
    """Raises UsageError if none of `files` can be opened."""
    overrides = Overrides.typed(options.rate, options.freq, options.format)
    uploads = Uploads(receiver=options.receiver)
    if isinstance(options, LabelOptions):
        if options.device and options.device_from:
            raise UsageError("give either device or device_from, not both")
        uploads.device, uploads.device_from = options.device, options.device_from
    for path in _without_described(files):
        try:
            if {kind_of(path), Choices.of(overrides).kind} & set(_DATA_SETS):
                raise InputError(path, "a public data set cannot be uploaded; send a frames file")
            uploads.sources += open_file(path, overrides)
        except InputError as error:
            uploads.fail(error)
    if not uploads.sources:
        raise UsageError(uploads.summary())
    try:
        yield uploads
    except EmitprintError as error:
        if not uploads.failures:
            raise
        consequence = "" if uploads.have_all_failed() else f"; {without_paths(error)}"
        raise UsageError(uploads.summary() + consequence) from error


def base_name(source: str) -> str:
    """A file's name without its folder. The address of a radio stays whole."""
    return source if re.match(r"[\w+]{2,}://|soapy:", source) else re.split(r"[/\\]", source)[-1]


def without_paths(error: EmitprintError) -> str:
    """The message for a client, in which options are query parameters and files have no folder."""
    text = str(error)
    if isinstance(error, InputError) and (folder := error.source.removesuffix(base_name(error.source))):
        cause = error.cause.replace(folder, "") if folder.strip("/.") else error.cause
        text = f"{base_name(error.source)}: {cause}"
    text = text.replace(" NAME, or put each device's files in a folder of its own", "")
    return re.sub(r"--(rate|freq|format|device|signal)\b", r"`\1`", text)


def _without_described(paths: Sequence[Path]) -> list[Path]:
    described = set()
    for path in paths:
        if path.suffix.lower() == META:
            with suppress(InputError):
                described.add(dataset_of(path))
    return [path for path in paths if path not in described or path.suffix.lower() == META]
