"""What the readers say about files that they cannot use."""

from __future__ import annotations

import codecs
import lzma
import math
import re
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from emitprint.errors import InputError

HEAD_BYTES = 2048
# Noise hardly compresses, so only padding or an attack gets past both of these.
FREE_EXPANSION_BYTES = 256 << 20
MOST_EXPANSION = 100
LOWEST_RATE, HIGHEST_RATE = 1.0, 1e12

_SIGNATURES = {
    rb"version https://git-lfs": "a Git LFS pointer (run `git lfs pull` to fetch the file)",
    rb"(?i)(\xef\xbb\xbf)?\s*<(!doctype|html|head|\?xml)": "a web page (download the file itself)",
    rb"PK\x03\x04": "a zip archive",
    rb"\x1f\x8b\x08[\x00\x08]|\xfd7zXZ\x00|\x28\xb5\x2f\xfd": "a compressed file",
    rb"\x89PNG\r\n|\xff\xd8\xff\xe0..JFIF|GIF8[79]a": "an image",
    rb"%PDF-": "a PDF document",
    rb"SQLite format 3": "a registry or another database",
    rb"\x93NUMPY": "a NumPy array (save it in a frames file, as `iq`)",
    rb"(RIFF|RF64)....WAVE": "a WAV file (name it .wav)",
}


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


def read_head(path: Path) -> bytes:
    with path.open("rb") as file:
        return file.read(HEAD_BYTES)


def foreign_content(head: bytes) -> str | None:
    """What a file that starts with `head` is, if that is plainly not samples."""
    for signature, content in _SIGNATURES.items():
        if re.match(signature, head, re.DOTALL):
            return content
    return "text" if _is_text(head) else None


def _is_text(head: bytes) -> bool:
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        # Any two bytes are some character in UTF-16, so only ASCII counts there.
        text = re.sub(r"[^\0-~]", "\0", head.decode("utf-16", "replace"))
    else:
        text = head.decode("utf-8-sig", "replace")
    odd = len(re.findall("[\0-\x08\x0e-\x1f\x7f-\x9f\ufffd]", text))
    separators = len(re.findall(r'[\s<,;"]', text))
    # A quiet signal can be all printable bytes, but of few values or with nothing to separate words.
    return odd <= len(text) // 50 and separators > len(text) // 200 and len(set(text)) > 2


def require_rate(source: str | Path, *candidates: float | None, advice: str = "") -> float:
    """The first rate that is stated."""
    for rate in candidates:
        if rate is not None:
            if not LOWEST_RATE <= rate <= HIGHEST_RATE:
                raise InputError(source, f"{rate:g} is not a sample rate; give the right one with --rate")
            return float(rate)
    raise InputError(source, f"the sample rate is not stated; give it with --rate{advice}")


def first_stated(*candidates: float | None) -> float | None:
    return next((float(value) for value in candidates if value is not None and math.isfinite(value)), None)


def refuse_bomb(path: Path, expanded: int) -> None:
    if expanded > FREE_EXPANSION_BYTES and expanded > MOST_EXPANSION * path.stat().st_size:
        raise InputError(
            path, f"would expand over {MOST_EXPANSION} times, to {expanded:,} bytes; store it uncompressed"
        )
