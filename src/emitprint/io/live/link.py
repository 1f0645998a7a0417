"""What a live source is to the stream that reads it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from urllib.parse import urlsplit

import numpy as np

from emitprint.errors import UsageError
from emitprint.io.datatypes import Datatype


class LinkDownError(Exception):
    """The source is gone or talks nonsense; opening it again may help."""


@dataclass(frozen=True)
class Piece:
    samples: np.ndarray
    after_gap: bool = False  # samples were lost, or the tuning changed, just before these
    frequency: float | None = None  # where it differs from the link's


class Link(ABC):
    """One connection at a time to a source. Methods raise LinkDownError or OSError when it fails."""

    format: str
    sample_rate: float
    frequency: float | None
    reopens_when_silent = True
    tuning_samples = 0  # after each `open`, this many may have been taken at an earlier tuning

    @abstractmethod
    def open(self) -> None: ...

    @abstractmethod
    def read(self, timeout: float) -> Piece | None:
        """None if nothing came within `timeout` seconds. Raises EOFError at the end of a finite source."""

    @abstractmethod
    def close(self) -> None:
        """Safe to call at any time, and more than once."""


class Reassembler:
    """Decodes bytes that may be cut anywhere, even between I and Q."""

    def __init__(self, datatype: Datatype) -> None:
        self._datatype = datatype
        self._left_over = b""

    def decode(self, received: bytes) -> np.ndarray:
        stored = self._left_over + received
        whole = len(stored) - len(stored) % self._datatype.size
        self._left_over = stored[whole:]
        return self._datatype.decode(memoryview(stored)[:whole])


def host_and_port(spec: str, default_port: int | None = None) -> tuple[str, int]:
    try:
        parts = urlsplit("//" + spec.partition("://")[2])
        host, port = parts.hostname, default_port if parts.port is None else parts.port
        if host and port and parts.path in ("", "/") and not parts.query:
            return host.encode("idna").decode(), port
    except ValueError:
        pass
    raise UsageError(f"{spec!r} is not an address; write it like {spec.partition(':')[0]}://127.0.0.1:1234")
