"""What the readers say about files that they cannot use."""

from __future__ import annotations

import lzma
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from emitprint.errors import InputError

# Noise hardly compresses, so only padding or an attack gets past both of these.
FREE_EXPANSION_BYTES = 256 << 20
MOST_EXPANSION = 100


@contextmanager
def reading(source: str | Path) -> Iterator[None]:
    """Report the operating system's and the decompressors' errors as faults of `source`."""
    try:
        yield
    except (EOFError, zlib.error, lzma.LZMAError, zipfile.BadZipFile) as error:
        raise InputError(source, f"is cut short or damaged ({str(error) or 'it ends early'})") from error
    except MemoryError as error:
        raise InputError(source, "needs more memory than there is") from error
    except FileNotFoundError as error:
        raise InputError(source, "no such file or folder") from error
    except OSError as error:
        raise InputError(source, f"cannot be read: {error.strerror or error}") from error


def refuse_bomb(path: Path, expanded: int) -> None:
    if expanded > FREE_EXPANSION_BYTES and expanded > MOST_EXPANSION * path.stat().st_size:
        raise InputError(
            path, f"would expand over {MOST_EXPANSION} times, to {expanded:,} bytes; store it uncompressed"
        )
