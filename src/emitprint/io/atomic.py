"""Files that appear whole or not at all."""

from __future__ import annotations

import os
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from emitprint.errors import InputError


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends without an error."""
    path = path.resolve() if path.is_symlink() else path
    partial = path.parent / f".{_mark(path)}{os.urandom(4).hex()}.partial"
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with partial.open("xb") as file:
            with suppress(FileNotFoundError):
                partial.chmod(path.stat().st_mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        raise InputError(path, f"cannot be written: {error.strerror or error}") from error
    finally:
        with suppress(OSError):
            partial.unlink()


def erase(path: Path) -> None:
    """Remove a file, with whatever a kill left of an attempt to replace it."""
    for found in (path, *path.parent.glob(f".{_mark(path)}????????.partial")):
        try:
            found.unlink(missing_ok=True)
        except OSError as error:
            raise InputError(found, f"cannot be removed: {error.strerror or error}") from error


def _mark(path: Path) -> str:
    """Stands for the file's name, which may be too long to add to."""
    return f"{zlib.crc32(os.fsencode(path.name)):08x}"
