"""A multipart body, written once: each file goes straight to a private folder, under its own name."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import AsyncIterator
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import BinaryIO

from anyio import to_thread
from python_multipart.exceptions import FormParserError
from python_multipart.multipart import MultipartParser, parse_options_header
from starlette.requests import Request

from emitprint.errors import UsageError

MOST_FILES = 500
_LONGEST_FILE_NAME = 200  # bytes
_BYTES_A_TURN = 4 << 20  # handing each chunk to a thread would cost more than writing it
_UNSAFE_IN_A_NAME = re.compile(r'[\0-\x1f<>:"|?*]|^(?=(?:con|prn|aux|nul|com\d|lpt\d)\b)', re.I)
_NO_FILE = "no file was sent; use multipart/form-data, as in curl -F files=@capture.cu8"


@asynccontextmanager
async def received_files(request: Request) -> AsyncIterator[list[Path]]:
    """The request's files, in order. They are removed at the end of the block."""
    kind, options = parse_options_header(request.headers.get("content-type"))
    if kind.lower() != b"multipart/form-data" or b"boundary" not in options:
        raise UsageError(_NO_FILE)
    with TemporaryDirectory(prefix="emitprint-") as folder, ExitStack() as files:
        try:
            form, chunks, size = _Form(options[b"boundary"], Path(folder), files), list[bytes](), 0
            async for chunk in request.stream():
                chunks.append(chunk)
                size += len(chunk)
                if size >= _BYTES_A_TURN:
                    await to_thread.run_sync(form.take, chunks)
                    chunks, size = [], 0
            form.take(chunks)
        except FormParserError as error:
            raise UsageError(f"the body is not multipart/form-data: {error}") from error
        if not form.paths:
            raise UsageError(_NO_FILE)
        if not form.is_whole:
            raise UsageError("the upload was cut short")
        yield form.paths


class _Form:
    _file: BinaryIO

    def __init__(self, boundary: bytes, folder: Path, files: ExitStack) -> None:
        self.paths: list[Path] = []
        self.is_whole = False
        self._folder, self._files = folder, files
        self._uses: Counter[str] = Counter()
        self._field, self._value, self._disposition = bytearray(), bytearray(), b""
        self._parser = MultipartParser(
            boundary,
            {
                "on_header_field": lambda data, start, end: self._field.extend(data[start:end]),
                "on_header_value": lambda data, start, end: self._value.extend(data[start:end]),
                "on_header_end": self._end_header,
                "on_headers_finished": self._begin_file,
                "on_part_data": self._write,
                "on_part_end": files.close,
                "on_end": self._end,
            },
        )

    def take(self, chunks: list[bytes]) -> None:
        for chunk in chunks:
            self._parser.write(chunk)

    def _end_header(self) -> None:
        if self._field.lower() == b"content-disposition":
            self._disposition = bytes(self._value)
        self._field, self._value = bytearray(), bytearray()

    def _begin_file(self) -> None:
        """The nth file of a name goes to the folder n, so the two of a SigMF pair stay together."""
        options, self._disposition = parse_options_header(self._disposition)[1], b""
        if b"filename" not in options:
            field = options.get(b"name", b"").decode(errors="replace")
            raise UsageError(f"the form takes only files; put {field[:40]!r} in the query string")
        if len(self.paths) == MOST_FILES:
            raise UsageError(f"a request may hold up to {MOST_FILES} files")
        name = _safe_name(options[b"filename"].decode(errors="replace"))
        self._uses[name.casefold()] += 1
        path = self._folder / str(self._uses[name.casefold()]) / name
        path.parent.mkdir(exist_ok=True)
        self._file = self._files.enter_context(path.open("xb"))
        self.paths.append(path)

    def _write(self, data: bytes, start: int, end: int) -> None:
        self._file.write(memoryview(data)[start:end])

    def _end(self) -> None:
        self.is_whole = True


def _safe_name(given: str) -> str:
    name = _UNSAFE_IN_A_NAME.sub("_", re.split(r"[/\\]", given)[-1]).rstrip(". ") or "upload"
    if len(os.fsencode(name)) > _LONGEST_FILE_NAME:
        raise UsageError(f"{name[:40]}...: a file's name may have up to {_LONGEST_FILE_NAME} bytes")
    return name
