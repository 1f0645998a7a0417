"""Interleaved IQ with no header, described by its name or by a PortaPack sidecar."""

from __future__ import annotations

import re
from pathlib import Path

from emitprint.errors import InputError
from emitprint.io.choices import Choices, first_stated, require_rate
from emitprint.io.content import foreign_content, read_head
from emitprint.io.datatypes import Datatype, find_datatype
from emitprint.io.names import read_name
from emitprint.io.stored import Extent, Store, StoredRecording

_PORTAPACK_SUFFIXES = (".c16", ".c8")
_SIDECAR_LINE = re.compile(r"^[ \t]*(center_frequency|sample_rate)[ \t]*=(.*)$", re.IGNORECASE | re.MULTILINE)


def named_datatype(path: Path) -> Datatype | None:
    return find_datatype(path.suffix) or read_name(path.name).datatype


def open_raw(path: Path, choices: Choices) -> StoredRecording:
    if content := foreign_content(read_head(path)):
        raise InputError(path, f"is {content}, not IQ samples")
    datatype = choices.datatype or named_datatype(path)
    if datatype is None:
        raise InputError(
            path, "the sample format is not stated; give it with --format (cu8, cs8, cs16, cf32)"
        )
    name = read_name(path.name)
    sidecar = _read_sidecar(path, choices)
    advice = " (rtl_433 records at 250k unless told otherwise)" if datatype.name == "cu8" else ""
    rate = require_rate(
        path, choices.sample_rate, sidecar.get("sample_rate"), name.sample_rate, advice=advice
    )
    frequency = first_stated(choices.frequency, sidecar.get("center_frequency"), name.frequency)
    count = path.stat().st_size // datatype.size
    return StoredRecording(
        source=str(path),
        format=datatype.name,
        sample_rate=rate,
        frequency=frequency,
        samples=count,
        store=Store(path),
        datatype=datatype,
        extents=(Extent(0, 0, count, frequency=frequency, timestamp=name.timestamp),),
    )


def _read_sidecar(path: Path, choices: Choices) -> dict[str, float]:
    """The values that a PortaPack's `X.TXT` states and the user has not."""
    candidates = (path.with_suffix(suffix) for suffix in (".TXT", ".txt"))
    sidecar = (
        next(filter(Path.is_file, candidates), None) if path.suffix.lower() in _PORTAPACK_SUFFIXES else None
    )
    if sidecar is None:
        return {}
    with sidecar.open(encoding="utf-8-sig", errors="replace") as file:
        text = file.read(1 << 16)
    if "\0" in text and choices.sample_rate is None:
        raise InputError(
            path, f"{sidecar.name} is not UTF-8 text; save it as that, or give --rate and --freq"
        )
    overridden = {"sample_rate": choices.sample_rate, "center_frequency": choices.frequency}
    stated = {key.lower(): value.strip() for key, value in _SIDECAR_LINE.findall(text)}
    needed = {key: value for key, value in stated.items() if overridden[key] is None}
    for key, value in needed.items():
        if not re.fullmatch(r"[0-9]{1,15}(\.0{1,2})?", value):
            raise InputError(path, f"{key} in {sidecar.name} is {value[:40]!r}, not a whole number of Hz")
    return {key: float(value) for key, value in needed.items()}
