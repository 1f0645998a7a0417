"""Recognising, by its first bytes, a file that is something other than samples."""

from __future__ import annotations

import codecs
import re
from pathlib import Path

HEAD_BYTES = 2048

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
