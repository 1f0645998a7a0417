"""The fields of a `.sigmf-meta` that reading depends on, checked."""

from __future__ import annotations

import codecs
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any

import msgspec

from emitprint.errors import InputError
from emitprint.io.content import HEAD_BYTES, foreign_content

META, DATA = ".sigmf-meta", ".sigmf-data"
MOST_METADATA_BYTES = 64 << 20

Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]


class _Core(msgspec.Struct, rename=lambda name: f"core:{name}", frozen=True):
    pass


class Globals(_Core, frozen=True):
    datatype: str
    sample_rate: float | None = None
    num_channels: Count = 1
    offset: Count = 0
    dataset: str | None = None
    trailing_bytes: Count = 0
    extensions: list[dict[str, Any]] | dict[str, Any] = []  # a mapping before SigMF 1.0


class Capture(_Core, frozen=True):
    sample_start: Count | None = None
    length: Count | None = None  # SDRangel writes this in place of sample_start
    global_index: Count | None = None
    header_bytes: Count = 0
    frequency: float | None = None
    datetime: Any = None

    @property
    def timestamp(self) -> float | None:
        """None unless the time is ISO 8601 text: a bare number has no agreed unit or origin."""
        try:
            moment = datetime.fromisoformat(self.datetime.strip().upper())
            return (moment if moment.tzinfo else moment.replace(tzinfo=UTC)).timestamp()
        except (AttributeError, ValueError):
            return None


class Note(_Core, frozen=True):
    """An entry of `annotations`."""

    sample_start: Count = 0
    sample_count: Count | None = None
    label: str | int | None = None
    freq_lower_edge: float | None = None
    freq_upper_edge: float | None = None


class Metadata(msgspec.Struct, frozen=True):
    globals: Globals = msgspec.field(name="global")
    captures: list[Capture] = []
    annotations: list[Note] = []


def read_document(path: Path, source: str) -> dict[str, Any]:
    """The JSON of the metadata at `path`. Faults are reported against `source`."""
    with path.open("rb") as file:
        text = file.read(min(path.stat().st_size, MOST_METADATA_BYTES + 1))
    return parse_document(text, source)


def parse_document(text: bytes, source: str) -> dict[str, Any]:
    if len(text) > MOST_METADATA_BYTES:
        raise InputError(source, f"its SigMF metadata is over {MOST_METADATA_BYTES >> 20} MiB")
    if b"\0" in text[:4]:
        raise InputError(source, "its SigMF metadata is not UTF-8 text")
    try:
        return msgspec.json.decode(text.removeprefix(codecs.BOM_UTF8), type=dict[str, Any])
    except UnicodeDecodeError as error:
        raise InputError(source, "its SigMF metadata is not UTF-8 text") from error
    except (msgspec.DecodeError, RecursionError) as error:
        content = foreign_content(text[:HEAD_BYTES])
        found = content if content not in (None, "text") else f"cut short or not valid JSON ({error})"
        raise InputError(source, f"its SigMF metadata is {found}") from error


def as_metadata(document: Any, source: str) -> Metadata:
    try:
        metadata = msgspec.convert(document, Metadata, strict=False)
    except msgspec.ValidationError as error:
        raise InputError(source, f"its SigMF metadata is wrong: {error}") from error
    extensions = metadata.globals.extensions
    for extension in extensions if isinstance(extensions, list) else ():
        if extension.get("optional") is False:
            raise InputError(
                source, f"needs the SigMF extension {extension.get('name')!r}, which is unsupported"
            )
    return metadata


def dataset_name(metadata_name: str, metadata: Metadata, source: str) -> str:
    """The name of the file of samples, which lies beside the metadata."""
    named = metadata.globals.dataset
    if named is None:
        return metadata_name[: -len(META)] + (DATA.upper() if metadata_name.endswith(META.upper()) else DATA)
    if named in ("", ".", "..") or set(named) & set("/\\\0") or named[1:2] == ":":
        raise InputError(source, f"core:dataset must name a file in the same folder, not {named!r}")
    return named
