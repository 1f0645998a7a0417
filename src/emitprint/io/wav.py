"""IQ in WAV and RF64 files, including those whose recorder never wrote the true length."""

from __future__ import annotations

import re
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import BinaryIO

from emitprint.errors import InputError
from emitprint.io.choices import Choices, first_stated, require_rate
from emitprint.io.content import foreign_content, read_head
from emitprint.io.datatypes import Datatype
from emitprint.io.names import is_named_as_audio, read_name, unix_time
from emitprint.io.stored import Extent, Store, StoredRecording

MOST_CHUNKS = 1 << 20

_WRAP = 1 << 32
_CHUNK_NAME = re.compile(rb"[A-Za-z_][A-Za-z0-9 _]{3}")
_PCM, _FLOAT, _EXTENSIBLE = 1, 3, 0xFFFE
_DATATYPES = {
    (_PCM, 8): Datatype("u", 8),
    **{(_PCM, bits): Datatype("i", bits) for bits in (16, 24, 32)},
    **{(_FLOAT, bits): Datatype("f", bits) for bits in (32, 64)},
}


@dataclass
class _Contents:
    fmt: bytes = b""
    auxi: bytes = b""
    data: list[tuple[int, int]] = field(default_factory=list)  # offset and size


def is_wav(head: bytes) -> bool:
    return head[:4] in (b"RIFF", b"RF64", b"BW64") and head[8:12] == b"WAVE"


def is_audio(path: Path) -> bool:
    """Whether a WAV holds sound. One that is merely broken does not."""
    if is_named_as_audio(path.name):
        return True
    if not is_wav(read_head(path)):
        return False
    with path.open("rb") as file:
        fmt = next((file.read(min(size, 40)) for name, _, size in _chunks(file) if name == b"fmt "), b"")
    return len(fmt) >= 16 and _sound_in(fmt) is not None


def open_wav(path: Path, choices: Choices) -> StoredRecording:
    contents = _read_contents(path)
    tag, channels, header_rate, bits = _unpack_fmt(contents.fmt)
    if sound := _sound_in(contents.fmt):
        raise InputError(path, f"is {sound}; an IQ WAV has two uncompressed channels, I and Q")
    if is_named_as_audio(path.name) and choices.kind != "wav":
        raise InputError(path, "is named as demodulated audio, not IQ; if it is IQ, give --format wav")
    datatype = choices.datatype or _DATATYPES.get((tag, bits))
    if datatype is None:
        raise InputError(path, f"has {bits}-bit samples, which no IQ recorder writes")

    name = read_name(path.name)
    centre, started = _read_auxi(contents.auxi)
    if name.frequency is not None and name.frequency >= _WRAP > (centre or 0):
        centre = None  # too high for the binary chunk to hold
    frequency = first_stated(choices.frequency, centre, name.frequency)
    timestamp = first_stated(name.timestamp, started)  # the chunk does not say which zone its time is in
    extents, total = [], 0
    for offset, size in contents.data:
        if count := size // (channels // 2 * datatype.size):
            extents.append(Extent(offset, total, count, 0, frequency, None if total else timestamp))
            total += count
    return StoredRecording(
        source=str(path),
        format=datatype.name,
        sample_rate=require_rate(path, choices.sample_rate, header_rate or None, name.sample_rate),
        frequency=frequency,
        samples=total,
        store=Store(path),
        datatype=datatype,
        extents=tuple(extents),
        channels=channels // 2,
    )


def _read_contents(path: Path) -> _Contents:
    if not is_wav(head := read_head(path)):
        content = foreign_content(head)
        raise InputError(path, f"is {content}, not a WAV file" if content else "has no WAV header")
    contents = _Contents()
    with path.open("rb") as file:
        for number, (name, offset, size) in enumerate(_chunks(file)):
            if number == MOST_CHUNKS:
                raise InputError(path, f"has over {MOST_CHUNKS:,} chunks")
            if name == b"data":
                contents.data.append((offset, size))
            elif name == b"fmt " and not contents.fmt:
                contents.fmt = file.read(min(size, 40))
            elif name == b"auxi" and not contents.auxi:
                contents.auxi = file.read(min(size, 1 << 16))
    if len(contents.fmt) < 16:
        raise InputError(path, "its WAV header is cut short or has no format chunk")
    return contents


def _chunks(file: BinaryIO) -> Iterator[tuple[bytes, int, int]]:
    """Each chunk's name, offset and true size, with `file` at its payload. The RIFF size is never trusted."""
    end = file.seek(0, 2)
    position, long_size = 12, None
    while header := _header_at(file, position):
        name, size = header
        offset = position + 8
        if name == b"ds64" and len(sizes := file.read(16)) == 16:
            long_size = int.from_bytes(sizes[8:], "little")
        elif name == b"data":
            size = _data_size(file, offset, long_size if size == _WRAP - 1 else size, end)
        file.seek(offset)
        yield name, offset, min(size, end - offset)
        position = offset + size + size % 2


def _header_at(file: BinaryIO, position: int) -> tuple[bytes, int] | None:
    file.seek(position)
    header = file.read(8)
    if len(header) < 8 or not _CHUNK_NAME.fullmatch(header[:4]):
        return None
    return header[:4], int.from_bytes(header[4:], "little")


def _data_size(file: BinaryIO, offset: int, declared: int | None, end: int) -> int:
    """Samples run to the end of the file unless a chunk follows their declared end, give or take 4 GiB."""
    left = end - offset
    if declared is None or declared >= left:
        return left
    for size in range(declared, left, _WRAP):
        following = offset + size + size % 2
        header = _header_at(file, following)
        if header and (header[0] == b"data" or following + 8 + header[1] <= end):
            return size
        if size and end - following < 32 and (header or end - following < 8):
            return size  # the file was cut inside the next chunk
    return left


def _unpack_fmt(fmt: bytes) -> tuple[int, int, int, int]:
    tag, channels, rate, bits = struct.unpack_from("<HHI6xH", fmt)
    return int.from_bytes(fmt[24:26], "little") if tag == _EXTENSIBLE else tag, channels, rate, bits


def _sound_in(fmt: bytes) -> str | None:
    tag, channels, _, _ = _unpack_fmt(fmt)
    if tag not in (_PCM, _FLOAT):
        return "compressed audio"
    if channels == 1:
        return "mono audio"
    return None if channels in (2, 4) else f"audio with {channels} channels"


def _read_auxi(auxi: bytes) -> tuple[float | None, float | None]:
    """The centre frequency and the start time."""
    if auxi.removeprefix(b"\xff\xfe").startswith(b"<\0"):  # SDR Console's XML
        match = re.search(r"""RadioCenterFreq\s*=\s*["']([0-9]{1,15})""", auxi.decode("utf-16-le", "replace"))
        return (float(match[1]) or None if match else None), None
    if len(auxi) < 36:
        return None, None
    year, month, _, day, hour, minute, second, milliseconds, centre = struct.unpack_from("<8H16xI", auxi)
    started = unix_time(year, month, day, hour, minute, second, utc=False)
    return centre or None, None if started is None else started + milliseconds / 1000
