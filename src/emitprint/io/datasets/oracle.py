"""ORACLE's Wi-Fi recordings, whose SigMF metadata is wrapped and declares the wrong datatype."""

from __future__ import annotations

import logging
import re
from contextlib import suppress
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

from emitprint.errors import InputError, UsageError
from emitprint.io.choices import Choices
from emitprint.io.datatypes import CF32, Datatype
from emitprint.io.sigmf_metadata import DATA, Capture, Metadata, as_metadata
from emitprint.io.sigmf_reader import lay_out, missing_data
from emitprint.io.stored import Store, StoredRecording
from emitprint.units import parse_hertz

log = logging.getLogger(__name__)

WRAPPER = "_metadata"
_CF64 = Datatype("f", 64)
_LABEL = re.compile(r"_X310_\w+_IQ#(\d+)_|_X310_([0-9A-F]+)_", re.IGNORECASE)


def unwrap(document: dict[str, Any], source: str) -> Metadata:
    """The standard form of wrapped metadata, with its one capture and no annotations."""
    inner = document.get(WRAPPER)
    metadata = as_metadata({"global": inner.get("global")} if isinstance(inner, dict) else inner, source)
    capture = _first(inner, "captures")
    frequency = None
    with suppress(UsageError):
        frequency = parse_hertz(capture.get("frequency") or capture.get("core:frequency", ""))
    return Metadata(metadata.globals, [Capture(frequency=frequency)])


def open_oracle(path: Path, document: dict[str, Any], choices: Choices) -> StoredRecording:
    source, dataset = str(path), path.with_suffix(DATA)
    metadata = unwrap(document, source)
    if not dataset.is_file():
        raise missing_data(source, dataset.name)
    size = dataset.stat().st_size
    if choices.datatype is None and metadata.globals.datatype == "cf32":
        choices = replace(
            choices, datatype=_true_datatype(path, size, _first(document[WRAPPER], "annotations"))
        )
    recording = lay_out(source, dataset.name, metadata, Store(dataset), 0, size, choices)
    label = _LABEL.search(path.name)
    return replace(recording, device=label[1] or label[2].upper() if label else None)


def _first(inner: Any, key: str) -> dict[str, Any]:
    match inner.get(key):
        case [dict() as entry, *_] | (dict() as entry):
            return entry
    return {}


def _true_datatype(path: Path, size: int, annotation: dict[str, Any]) -> Datatype:
    count = annotation.get("core:sample_count")
    if count == size / _CF64.size:
        _report_override(path.parent)
        return _CF64
    if count == size / CF32.size:
        return CF32
    raise InputError(path, "its size fits neither cf32 nor cf64 at the stated sample count; give --format")


@cache
def _report_override(folder: Path) -> None:
    log.warning("%s: ORACLE metadata says cf32, but the file sizes show cf64_le; reading that", folder)
