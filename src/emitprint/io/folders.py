"""The IQ files in a folder, and the devices that its layout names."""

from __future__ import annotations

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from emitprint.errors import InputError
from emitprint.io.choices import Choices
from emitprint.io.content import foreign_content, read_head
from emitprint.io.datasets.oregon_state import place_of
from emitprint.io.faults import reading
from emitprint.io.frames_file import has_frames
from emitprint.io.names import read_name
from emitprint.io.opening import dataset_of, kind_of
from emitprint.io.raw import named_datatype
from emitprint.io.sigmf_metadata import DATA, META
from emitprint.io.sources import Overrides
from emitprint.io.wav import is_audio

_NEUTRAL_SUFFIXES = (".bin", ".raw", ".iq", ".dat")
_HOUSEKEEPING = (
    "__MACOSX",
    "__pycache__",
    "$RECYCLE.BIN",
    "System Volume Information",
    "lost+found",
    "@eaDir",
)
_NO_OVERRIDES = Overrides()


@dataclass(frozen=True)
class Found:
    path: Path
    device: str | None


def find_files(path: Path, overrides: Overrides = _NO_OVERRIDES) -> list[Found]:
    """`path` itself if it is a file, else each IQ file below it once, in sorted order.

    What looks like IQ but cannot be read is listed too, so that `open_file` says what is wrong with it.
    """
    path, choices = Path(path), Choices.of(overrides)
    with reading(path):
        if not path.is_dir():
            path.stat()
            return [Found(path, None)]
        own_name = path.resolve().name if path.name in ("", "..") else path.name
        found: dict[Path, Found] = {}
        for file in _walk(path, {path.resolve()}, choices):
            parts = file.relative_to(path).parts
            device = parts[0] if len(parts) > 1 else own_name or None
            found.setdefault(Path(os.path.realpath(file)), Found(file, device))
    if not found:
        advice = "" if choices.datatype else "; for raw files named .bin or .dat, give --format"
        raise InputError(path, f"holds no IQ recording or frames file{advice}")
    return sorted(found.values(), key=lambda each: each.path.parts)


def _walk(folder: Path, visited: set[Path], choices: Choices) -> Iterator[Path]:
    entries = [
        entry
        for entry in sorted(folder.iterdir())
        if entry.name[0] != "." and entry.name not in _HOUSEKEEPING
    ]
    passed_over = _described_elsewhere(entries)
    # Links come last, so that a folder goes by its own name.
    for entry in sorted(entries, key=os.path.islink):
        if not os.path.isdir(entry):  # noqa: PTH112 (Path.is_dir raises where access is denied)
            if entry not in passed_over and _is_iq(entry, choices):
                yield entry
        elif (real := entry.resolve()) not in visited and not folder.resolve().is_relative_to(real):
            visited.add(real)
            try:
                yield from _walk(entry, visited, choices)
            except OSError:
                yield entry


def _described_elsewhere(entries: list[Path]) -> set[Path]:
    """The datasets that SigMF metadata stands for, and any second metadata of one dataset."""
    described: set[Path] = set()
    for entry in entries:
        if entry.suffix.lower() == META:
            try:
                dataset = dataset_of(entry) if entry.is_file() else entry.with_suffix(DATA)
            except (InputError, OSError):
                dataset = entry.with_suffix(DATA)
            described.add(entry if dataset in described else dataset)
    return described


def _is_iq(path: Path, choices: Choices) -> bool:
    kind, suffix = kind_of(path), path.suffix.lower()
    if place := place_of(path):
        return suffix == ".dat" and not place.is_spectrum
    try:
        with reading(path):
            if kind == "wav":
                return choices.kind == "wav" or not path.is_file() or not is_audio(path)
            if kind in ("frames", "wisig", "shen"):
                return not path.is_file() or _holds_frames(path, kind)
            if kind or (named_datatype(path) and suffix != ".data"):
                return True
            if suffix not in (*_NEUTRAL_SUFFIXES, ".data") or not path.is_file():
                return False
            name = read_name(path.name)
            promising = (
                choices.datatype or name.sample_rate or name.frequency or suffix not in (".bin", ".dat")
            )
            return bool(name.sample_rate or (promising and not foreign_content(read_head(path))))
    except InputError:
        return True


def _holds_frames(path: Path, kind: str) -> bool:
    """These containers hold all sorts of other things too."""
    if kind == "frames":
        return has_frames(path)
    from emitprint.io.datasets import shen, wisig

    return wisig.is_wisig(path) if kind == "wisig" else shen.is_shen(path)
