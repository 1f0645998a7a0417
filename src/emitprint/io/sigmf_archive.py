"""SigMF archives, read in place: no member is ever extracted."""

from __future__ import annotations

import re
import tarfile
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath
from typing import Any

from emitprint.errors import InputError
from emitprint.io.choices import Choices
from emitprint.io.content import foreign_content, read_head
from emitprint.io.faults import refuse_bomb
from emitprint.io.sigmf_metadata import META, MOST_METADATA_BYTES, as_metadata, dataset_name, parse_document
from emitprint.io.sigmf_reader import lay_out, missing_data
from emitprint.io.stored import Store, StoredRecording, open_zip

MOST_MEMBERS = 20_000
_MOST_HEADER_BYTES = 1 << 16
_PACKINGS = {b"\x1f\x8b": "gzip", b"\xfd7zXZ\0": "xz", b"PK\x03\x04": "zip"}


@dataclass(frozen=True)
class _Member:
    name: PurePosixPath
    store: Store
    offset: int
    size: int
    text: bytes | None  # of metadata, taken in passing since a compressed tar cannot seek back cheaply


def open_archive(path: Path, choices: Choices) -> list[StoredRecording]:
    head = read_head(path)
    packing = next((packing for magic, packing in _PACKINGS.items() if head.startswith(magic)), None)
    if packing is None and (content := foreign_content(head)):
        raise InputError(path, f"is {content}, not a SigMF archive")
    listing = _zip_members(path) if packing == "zip" else _tar_members(Store(path, packing))
    members = {member.name: member for member in listing}
    described = [(member.name, member.text) for member in members.values() if member.text is not None]
    if not described:
        raise InputError(path, f"holds no {META} file")
    recordings = []
    for name, text in described:
        part = str(name)[: -len(META)] if len(described) > 1 else None
        try:
            recordings.append(replace(_open_member(str(path), name, text, members, choices), part=part))
        except InputError as error:
            raise InputError(path, f"{part}: {error.cause}" if part else error.cause) from error
    return recordings


def _open_member(
    source: str, name: PurePosixPath, text: bytes, members: dict[PurePosixPath, _Member], choices: Choices
) -> StoredRecording:
    metadata = as_metadata(parse_document(text, source), source)
    data_name = dataset_name(name.name, metadata, source)
    data = members.get(name.parent / data_name)
    if data is None:
        raise missing_data(source, data_name)
    return lay_out(source, data_name, metadata, data.store, data.offset, data.size, choices)


class _Limits:
    """Looks at each member before any of its bytes are read or skipped."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._members = self._bytes = self._metadata_bytes = 0

    def admit(self, name: str, size: int) -> bool:
        """Whether the member is metadata."""
        if re.search(r"^[/\\]|^[A-Za-z]:|(^|[/\\])\.\.($|[/\\])", name):
            raise InputError(self._path, f"holds a path that leads outside it: {name[:100]!r}")
        if size < 0:
            raise InputError(self._path, "declares a member of negative size")
        is_metadata = name.lower().endswith(META) and not PurePosixPath(name).name.startswith("._")
        self._members += 1
        self._bytes += size
        self._metadata_bytes += size * is_metadata
        refuse_bomb(self._path, self._bytes)
        if self._members > MOST_MEMBERS:
            raise InputError(self._path, f"has over {MOST_MEMBERS:,} members")
        if self._metadata_bytes > MOST_METADATA_BYTES:
            raise InputError(self._path, f"its SigMF metadata is over {MOST_METADATA_BYTES >> 20} MiB")
        return is_metadata


def _zip_members(path: Path) -> Iterator[_Member]:
    limits = _Limits(path)
    with open_zip(path) as archive:
        for entry in archive.infolist():
            text = None
            if limits.admit(entry.filename, entry.file_size):
                with archive.open(entry) as member:
                    text = member.read(entry.file_size)
            store = Store(path, "zip", entry.filename)
            yield _Member(PurePosixPath(entry.filename), store, 0, entry.file_size, text)


def _tar_members(store: Store) -> Iterator[_Member]:
    limits = _Limits(store.path)
    with store.open() as file:
        headers: Any = _ShortReads(file)
        try:
            for entry in tarfile.TarFile(fileobj=headers):
                is_metadata = limits.admit(entry.name, entry.size)
                if entry.isreg() and not entry.issparse():
                    file.seek(entry.offset_data)
                    text = file.read(entry.size) if is_metadata else None
                    yield _Member(PurePosixPath(entry.name), store, entry.offset_data, entry.size, text)
            # tarfile stops without a word at a damaged header, and a compressor's checksum comes last.
            if file.read(1 << 20).strip(b"\0"):
                raise tarfile.ReadError("a member's header is damaged")
        except (tarfile.TarError, ValueError, IndexError, OverflowError, RecursionError) as error:
            raise InputError(store.path, f"is cut short or not a SigMF archive ({error})") from error


class _ShortReads:
    """Keeps `tarfile` from loading an extended header of whatever size an archive declares."""

    def __init__(self, file: Any) -> None:
        self._file = file
        self._left = MOST_METADATA_BYTES
        self.seek, self.tell = file.seek, file.tell

    def read(self, size: int) -> bytes:
        self._left -= size
        if not 0 <= size <= _MOST_HEADER_BYTES or self._left < 0:
            raise tarfile.ReadError("its headers are too long")
        return self._file.read(size)
