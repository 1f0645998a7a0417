"""From a path to the reader that fits it."""

from __future__ import annotations

import os
import stat
from dataclasses import replace
from pathlib import Path

from emitprint.errors import InputError
from emitprint.io.choices import Choices
from emitprint.io.content import read_head
from emitprint.io.datasets.oracle import WRAPPER, open_oracle
from emitprint.io.datasets.oregon_state import open_oregon_state, place_of
from emitprint.io.faults import reading
from emitprint.io.frames_file import open_frames
from emitprint.io.raw import open_raw
from emitprint.io.sigmf_metadata import DATA, META, as_metadata, dataset_name, read_document
from emitprint.io.sigmf_reader import open_pair
from emitprint.io.sources import Overrides, Source
from emitprint.io.stored import StoredRecording
from emitprint.io.wav import is_wav, open_wav

_KINDS = {
    META: "sigmf",
    DATA: "sigmf",
    **dict.fromkeys((".sigmf", ".sigmf.gz", ".sigmf.xz", ".sigmf.zip"), "archive"),
    **dict.fromkeys((".wav", ".rf64"), "wav"),
    ".npz": "frames",
    **dict.fromkeys((".pkl", ".pickle"), "wisig"),
    **dict.fromkeys((".h5", ".hdf5"), "shen"),
}


def open_file(path: Path, overrides: Overrides) -> list[Source]:
    """Read the headers of one file. Each recording of an archive, and each channel, is a source."""
    path, choices = Path(path), Choices.of(overrides)
    with reading(path):
        status = path.stat()
        if not stat.S_ISREG(status.st_mode):
            if stat.S_ISDIR(status.st_mode):
                os.scandir(path).close()  # a folder is listed as input only if it cannot be searched
            raise InputError(path, "is not a regular file")
        if not status.st_size:
            raise InputError(path, "is empty")
        return [part for source in _open(path, choices) for part in _channels(source, choices.channel)]


def kind_of(path: Path) -> str | None:
    """The kind of file that its name promises. Raw IQ has none."""
    return next((kind for suffix, kind in _KINDS.items() if path.name.lower().endswith(suffix)), None)


def dataset_of(metadata_path: Path) -> Path:
    """The file of samples that a `.sigmf-meta` describes."""
    source = str(metadata_path)
    document = read_document(metadata_path, source)
    if WRAPPER in document:
        return metadata_path.with_suffix(DATA)
    return metadata_path.with_name(dataset_name(metadata_path.name, as_metadata(document, source), source))


def _open(path: Path, choices: Choices) -> list[Source]:
    kind = kind_of(path) or choices.kind
    if kind == "archive":
        from emitprint.io.sigmf_archive import open_archive

        return list(open_archive(path, choices))
    if kind == "frames":
        return [open_frames(path, choices)]
    if kind in ("wisig", "wisig-raw"):
        from emitprint.io.datasets.wisig import open_wisig

        return [open_wisig(path, False if choices.kind == "wisig-raw" else None, choices)]
    if kind == "shen":
        from emitprint.io.datasets.shen import open_shen

        return [open_shen(path, choices)]
    if place := place_of(path):
        return [open_oregon_state(path, place, choices)]
    if metadata_path := _metadata_for(path):
        document = read_document(metadata_path, str(path))
        if WRAPPER in document:
            return [open_oracle(path, document, choices)]
        return [open_pair(path, metadata_path, document, choices)]
    if kind == "sigmf" and choices.datatype is None:
        raise InputError(
            path, f"its metadata {path.stem}{META} is missing; restore it, or give --format and --rate"
        )
    if kind == "wav" or is_wav(read_head(path)):
        return [open_wav(path, choices)]
    return [open_raw(path, choices)]


def _channels(source: Source, chosen: int | None) -> list[Source]:
    if not isinstance(source, StoredRecording) or (source.channels == 1 and not chosen):
        return [source]
    return [
        replace(source, channel=channel, part=f"{source.part or ''} channel{channel + 1}".lstrip())
        for channel in (range(source.channels) if chosen is None else [chosen])
    ]


def _metadata_for(path: Path) -> Path | None:
    suffix = path.suffix.lower()
    if suffix == META:
        return path
    beside = path.with_suffix(META.upper() if path.suffix == DATA.upper() else META)
    return beside if beside.is_file() and (suffix == DATA or dataset_of(beside) == path) else None
