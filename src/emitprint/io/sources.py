"""What every reader returns: a stream of samples, or a set of frames that are already cut."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from emitprint.errors import UsageError
from emitprint.io.frames import Frames
from emitprint.units import parse_hertz

BLOCK_SAMPLES = 1 << 20


@dataclass(frozen=True)
class Overrides:
    """What the user says about the input, which outranks its metadata and its name."""

    sample_rate: float | None = None
    frequency: float | None = None
    format: str | None = None

    @classmethod
    def typed(cls, rate: float | str | None, freq: float | str | None, format: str | None) -> Overrides:
        """From values such as `2.4M`. One under a kilohertz has lost its prefix."""
        sample_rate, frequency = (None if text is None else parse_hertz(text) for text in (rate, freq))
        for hertz in filter(None, (sample_rate, frequency)):
            if hertz < 1e3:
                raise UsageError(f"{hertz:g} would be hertz; did you mean {hertz:g}k or {hertz:g}M?")
        return cls(sample_rate, frequency, format)


@dataclass(frozen=True)
class Block:
    """Consecutive samples. Nothing spans two blocks that differ in `segment`."""

    samples: np.ndarray  # complex64, full scale 1
    start: int  # index of the first sample in its source
    segment: int = 0  # changes where the receiver was retuned or samples were lost
    frequency: float | None = None
    timestamp: float | None = None  # Unix time of the first sample
    within_scale: bool = False  # known to be, as samples decoded from integers are


@dataclass(frozen=True)
class Annotation:
    start: int
    length: int
    label: str | None
    lower_edge: float | None = None  # Hz, as SigMF gives them
    upper_edge: float | None = None


@dataclass(frozen=True, kw_only=True)
class Source:
    source: str  # a path or address that opens it
    format: str
    sample_rate: float  # a reader that cannot learn the rate raises InputError
    frequency: float | None
    samples: int | None  # None for a live source
    part: str | None = None  # the recording's name, in an archive of several; or its channel
    device: str | None = None  # the labels that a data set's layout gives a whole recording
    receiver: str | None = None
    day: str | None = None
    signal: str | None = None  # the front end's name, where the file or its data set says

    @property
    def name(self) -> str:
        """`source` as text, even if the path is not UTF-8."""
        return self.source.encode(errors="backslashreplace").decode()


@dataclass(frozen=True, kw_only=True)
class Recording(Source, ABC):
    """Raw IQ. A file is a stream that ends."""

    annotations: tuple[Annotation, ...] = ()

    @abstractmethod
    def blocks(self, size: int = BLOCK_SAMPLES, start: int = 0, stop: int | None = None) -> Iterator[Block]:
        """Samples `start` to `stop`, at most `size` at a time."""


@dataclass(frozen=True, kw_only=True)
class FrameSet(Source, ABC):
    """A frames file, or a public data set of cut packets."""

    count: int
    equalised: bool = False

    @abstractmethod
    def batches(self) -> Iterator[Frames]:
        """Every frame in order, in batches of bounded size, with `source` and `index` filled."""
