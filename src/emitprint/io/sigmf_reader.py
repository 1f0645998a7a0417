"""SigMF recordings: from metadata to the places and tunings of the samples."""

from __future__ import annotations

from bisect import bisect_right
from dataclasses import replace
from itertools import pairwise
from pathlib import Path
from typing import Any

from emitprint.errors import InputError
from emitprint.io.choices import Choices, first_stated, require_rate
from emitprint.io.content import foreign_content, read_head
from emitprint.io.datatypes import Datatype, find_datatype
from emitprint.io.names import read_name
from emitprint.io.sigmf_metadata import Capture, Metadata, as_metadata, dataset_name
from emitprint.io.sources import Annotation
from emitprint.io.stored import Extent, Store, StoredRecording, check_channels

# Where no global_index says so, a clock this far from the sample count shows that recording paused.
PAUSE_SECONDS = 0.1


def open_pair(path: Path, metadata_path: Path, document: dict[str, Any], choices: Choices) -> StoredRecording:
    """`path` is the file that the user named: the metadata or its dataset."""
    source = str(path)
    metadata = as_metadata(document, source)
    dataset = metadata_path.with_name(dataset_name(metadata_path.name, metadata, source))
    if not dataset.is_file():
        raise missing_data(source, dataset.name)
    content = foreign_content(read_head(dataset))
    if content and not any(capture.header_bytes for capture in metadata.captures[:1]):
        raise InputError(source, f"its data file {dataset.name} is {content}, not IQ samples")
    return lay_out(source, dataset.name, metadata, Store(dataset), 0, dataset.stat().st_size, choices)


def missing_data(source: str, name: str) -> InputError:
    return InputError(source, f"is metadata only, with no data: its data file {name} is missing")


def lay_out(
    source: str, name: str, metadata: Metadata, store: Store, offset: int, size: int, choices: Choices
) -> StoredRecording:
    """The recording whose dataset, called `name`, is the `size` bytes at `offset` in `store`."""
    stated, named = metadata.globals, read_name(name)
    datatype = choices.datatype or _datatype(stated.datatype, source)
    check_channels(source, stated.num_channels)
    rate = require_rate(source, choices.sample_rate, stated.sample_rate, named.sample_rate)
    captures, origin = _numbered_captures(metadata, source)
    tunings_stated = any(capture.frequency is not None for _, capture in captures)
    stride = stated.num_channels * datatype.size
    end = offset + size - stated.trailing_bytes

    extents: list[Extent] = []
    headers, segment = 0, 0
    previous: Capture | None = None
    stops = [start for start, _ in captures[1:]] + [size]
    for (start, capture), stop in zip(captures, stops, strict=True):
        headers += capture.header_bytes
        position = offset + start * stride + headers
        count = min(stop - start, (end - position) // stride)
        if count <= 0:
            continue
        frequency = first_stated(choices.frequency, capture.frequency if tunings_stated else named.frequency)
        timestamp = first_stated(capture.timestamp, None if extents else named.timestamp)
        extent = Extent(position, start, count, segment, frequency, timestamp)
        if previous is not None and not _continues(previous, extents[-1], capture, extent, rate):
            segment += 1
        extents.append(replace(extent, segment=segment))
        previous = capture
    return StoredRecording(
        source=source,
        format=datatype.name,
        sample_rate=rate,
        frequency=first_stated(*(extent.frequency for extent in extents)),
        samples=extents[-1].stop if extents else 0,
        annotations=_annotations(metadata, origin, extents),
        store=store,
        datatype=datatype,
        extents=tuple(extents),
        channels=stated.num_channels,
    )


def annotation_origin(metadata: Metadata, source: str) -> int:
    """The index that annotations give to the file's first sample."""
    return _numbered_captures(metadata, source)[1]


def _datatype(name: str, source: str) -> Datatype:
    if datatype := find_datatype(name):
        return datatype
    if name.startswith("r") and find_datatype("c" + name[1:]):
        raise InputError(source, f"holds real samples ({name}), not IQ")
    raise InputError(
        source, f"core:datatype {name[:40]!r} is no SigMF datatype; give the right one with --format"
    )


def _numbered_captures(metadata: Metadata, source: str) -> tuple[list[tuple[int, Capture]], int]:
    """Each capture with its first sample in the file, and the index that annotations give to sample 0."""
    captures = metadata.captures or [Capture(sample_start=metadata.globals.offset)]
    starts = [captures[0].sample_start or 0]
    for before, capture in pairwise(captures):
        if capture.sample_start is not None:
            starts.append(capture.sample_start)
        elif before.length is not None:
            starts.append(starts[-1] + before.length)
        else:
            raise InputError(source, f"capture {len(starts)} has no core:sample_start")
    # Writers disagree on whether indices include core:offset. One that lies below it cannot.
    offset = metadata.globals.offset
    absolute = min(starts) >= offset
    numbered = [(start - offset * absolute, capture) for start, capture in zip(starts, captures, strict=True)]
    numbered.sort(key=lambda pair: pair[0])
    if numbered[0][0] > 0:
        numbered.insert(0, (0, Capture()))
    notes_absolute = absolute or all(note.sample_start >= offset for note in metadata.annotations)
    return numbered, offset * notes_absolute


def _continues(before: Capture, earlier: Extent, capture: Capture, extent: Extent, rate: float) -> bool:
    if extent.frequency != earlier.frequency:
        return False
    if capture.global_index is not None:
        # SigMF: an absent global_index is taken to equal sample_start.
        began = (before.sample_start or 0) if before.global_index is None else before.global_index
        return capture.global_index - began == earlier.count
    if extent.timestamp is None or earlier.timestamp is None:
        return True
    return extent.timestamp - earlier.timestamp - earlier.count / rate < PAUSE_SECONDS


def _annotations(metadata: Metadata, origin: int, extents: list[Extent]) -> tuple[Annotation, ...]:
    stops = [extent.stop for extent in extents]
    annotations = []
    for note in sorted(metadata.annotations, key=lambda note: note.sample_start):
        start = note.sample_start - origin
        holder = bisect_right(stops, start)
        if holder == len(stops):
            break
        stop = stops[holder] if note.sample_count is None else min(start + note.sample_count, stops[-1])
        if stop > (start := max(start, 0)):
            label = None if note.label is None else str(note.label).strip() or None
            annotations.append(
                Annotation(start, stop - start, label, note.freq_lower_edge, note.freq_upper_edge)
            )
    return tuple(annotations)
