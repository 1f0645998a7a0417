"""SigMF out: new recordings, and annotations on recordings that exist."""

from __future__ import annotations

import json
import math
import os
from collections.abc import Iterable
from datetime import UTC, datetime
from itertools import pairwise
from pathlib import Path
from typing import Any

import numpy as np

from emitprint.errors import InputError, UsageError
from emitprint.io.atomic import replacing
from emitprint.io.datatypes import CF32, Datatype, parse_datatype
from emitprint.io.faults import reading
from emitprint.io.sigmf_metadata import (
    DATA,
    META,
    MOST_METADATA_BYTES,
    as_metadata,
    dataset_name,
    read_document,
)
from emitprint.io.sigmf_reader import annotation_origin
from emitprint.io.sources import Annotation, Recording
from emitprint.io.stored import Extent, StoredRecording

SIGMF_VERSION = "1.2.5"
GENERATOR = "emitprint"


def write_recording(
    path: Path,
    blocks: Iterable[np.ndarray],
    sample_rate: float,
    frequency: float | None,
    datatype: str = "cf32_le",
    annotations: Iterable[Annotation] = (),
    description: str | None = None,
) -> Path:
    """Write a SigMF pair, and return the path of its metadata. `path` names either file, or their stem.

    `annotations` is read after `blocks`, so it may be a list that grows while they are made.
    """
    stored_as, metadata_path = parse_datatype(datatype), _metadata_path(path)
    with replacing(metadata_path.with_suffix(DATA)) as file:
        for samples in blocks:
            file.write(stored_as.encode(samples))
        # Both are written before the samples take their place, or a full disk could split an older pair.
        file.flush()
        captures = [_core(sample_start=0, frequency=frequency)]
        document = _document(stored_as, sample_rate, captures, annotations)
        document["global"] |= _core(description=description)
        _write(metadata_path, document)
    return metadata_path


def write_annotations(recording: Recording, annotations: Iterable[Annotation], out_path: Path) -> Path:
    """Describe `recording` with `annotations` in a `.sigmf-meta`, and return that file's path.

    The metadata points at the samples where they lie if SigMF can say so; else they are copied beside it.
    Metadata that already describes them is added to, and keeps whatever a person may have put there.
    """
    if not isinstance(recording, StoredRecording):
        raise UsageError("only a recording in a file can be annotated")
    metadata_path = _metadata_path(out_path)
    with reading(metadata_path):
        if metadata_path.exists():
            document = _existing_document(recording, metadata_path)
        else:
            document = _pointing_document(recording, metadata_path) or _copy(recording, metadata_path)
    origin = annotation_origin(as_metadata(document, str(metadata_path)), str(metadata_path))
    notes = [_note(annotation, origin) | _core(generator=GENERATOR) for annotation in annotations]
    document["annotations"] = _merged(document.get("annotations", []), notes)
    _write(metadata_path, document)
    return metadata_path


def _merged(old: list[dict[str, Any]], new: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Only a bare mark from an earlier run is dropped: anything more may be a person's work."""
    bare = _core(sample_start=0, sample_count=0, generator=GENERATOR).keys()
    kept = [note for note in old if note.keys() != bare or note["core:generator"] != GENERATOR]
    marked = set(map(_place, kept))
    added = [note for note in new if _place(note) not in marked]
    if any("core:label" in note and note.get("core:generator") != GENERATOR for note in kept):
        # Labels name devices, and a packet's address must not take the place of the user's name for it.
        for note in added:
            note |= _core(comment=note.pop("core:label", None))
    return sorted(kept + added, key=lambda note: float(note.get("core:sample_start", 0)))


def _place(note: dict[str, Any]) -> tuple[Any, Any]:
    return note.get("core:sample_start"), note.get("core:sample_count")


def _metadata_path(path: Path) -> Path:
    path = Path(path)
    if path.suffix.lower() == META:
        return path
    return path.with_suffix(META) if path.suffix.lower() in (DATA, ".sigmf") else Path(f"{path}{META}")


def _existing_document(recording: StoredRecording, metadata_path: Path) -> dict[str, Any]:
    source = str(metadata_path)
    document = read_document(metadata_path, source)
    dataset = metadata_path.with_name(dataset_name(metadata_path.name, as_metadata(document, source), source))
    is_copy = document["global"].get("core:description") == _copy_description(recording)
    if not (
        dataset.exists()
        and (dataset.samefile(recording.store.path) or (is_copy and _equal(recording, dataset)))
    ):
        raise InputError(metadata_path, "already describes another recording; choose another name")
    return document


def _pointing_document(recording: StoredRecording, metadata_path: Path) -> dict[str, Any] | None:
    """Metadata for a non-conforming dataset, which must lie beside it and not be named .sigmf-data."""
    dataset = recording.store.path
    beside = os.path.realpath(dataset.parent) == os.path.realpath(metadata_path.parent)
    # SigMF annotations cover every channel, and it has no 24-bit type.
    expressible = not recording.store.packing and recording.channels == 1 and recording.datatype.bits != 24
    if not beside or not expressible or dataset.suffix.lower() in (DATA, ".sigmf"):
        return None
    ends = [0, *(extent.offset + extent.count * recording.datatype.size for extent in recording.extents)]
    headers = [extent.offset - end for extent, end in zip(recording.extents, ends, strict=False)]
    captures = [
        capture | _core(header_bytes=header or None)
        for capture, header in zip(_captures(recording), headers, strict=True)
    ]
    document = _document(recording.datatype, recording.sample_rate, captures, recording.annotations)
    document["global"] |= _core(
        dataset=dataset.name, trailing_bytes=dataset.stat().st_size - ends[-1] or None
    )
    return document


def _copy(recording: StoredRecording, metadata_path: Path) -> dict[str, Any]:
    dataset = metadata_path.with_suffix(DATA)
    if not dataset.exists():
        with replacing(dataset) as file:
            file.writelines(_copied_bytes(recording))
    elif not _equal(recording, dataset):
        raise InputError(dataset, "already holds other samples; choose another name")
    document = _document(
        _copy_type(recording), recording.sample_rate, _captures(recording), recording.annotations
    )
    document["global"] |= _core(description=_copy_description(recording))
    return document


def _copy_type(recording: StoredRecording) -> Datatype:
    return CF32 if recording.datatype.bits == 24 else recording.datatype


def _copy_description(recording: StoredRecording) -> str:
    return f"Samples of {recording.store.path.name}"


def _copied_bytes(recording: StoredRecording) -> Iterable[bytes]:
    return (_copy_type(recording).encode(block.samples) for block in recording.blocks())


def _equal(recording: StoredRecording, dataset: Path) -> bool:
    with dataset.open("rb") as file:
        return all(file.read(len(piece)) == piece for piece in _copied_bytes(recording)) and not file.read(1)


def _captures(recording: StoredRecording) -> list[dict[str, Any]]:
    captures = [_capture(extent) for extent in recording.extents]
    lost = 0
    for capture, (earlier, extent) in zip(captures[1:], pairwise(recording.extents), strict=True):
        # Only the fact of a gap is known here, not its length, so each counts as one sample.
        lost += extent.segment != earlier.segment and extent.frequency == earlier.frequency
        capture |= _core(global_index=extent.start + lost if lost else None)
    return captures


def _capture(extent: Extent) -> dict[str, Any]:
    moment = None if extent.timestamp is None else datetime.fromtimestamp(extent.timestamp, UTC)
    text = moment and moment.isoformat(timespec="microseconds").replace("+00:00", "Z")
    return _core(sample_start=extent.start, frequency=extent.frequency, datetime=text)


def _document(
    datatype: Datatype, rate: float, captures: list[dict[str, Any]], annotations: Iterable[Annotation]
) -> dict[str, Any]:
    return {
        "global": _core(
            datatype=datatype.name, version=SIGMF_VERSION, sample_rate=float(rate), recorder=GENERATOR
        ),
        "captures": captures,
        "annotations": [
            _note(annotation, 0) for annotation in sorted(annotations, key=lambda note: note.start)
        ],
    }


def _note(annotation: Annotation, origin: int) -> dict[str, Any]:
    note = _core(
        sample_start=int(annotation.start) + origin,
        sample_count=int(annotation.length),
        label=annotation.label,
    )
    lower, upper = annotation.lower_edge, annotation.upper_edge
    if lower is not None and upper is not None and math.isfinite(lower + upper):
        note |= _core(freq_lower_edge=float(lower), freq_upper_edge=float(upper))
    return note


def _core(**fields: Any) -> dict[str, Any]:
    return {f"core:{name}": value for name, value in fields.items() if value is not None}


def _write(path: Path, document: dict[str, Any]) -> None:
    text = json.dumps(document, indent=2, default=float).encode() + b"\n"
    if len(text) > MOST_METADATA_BYTES:
        raise InputError(path, f"would be over {MOST_METADATA_BYTES >> 20} MiB, too large to read back")
    with replacing(path) as file:
        file.write(text)
