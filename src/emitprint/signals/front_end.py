"""What every front end does: take a stream of samples and give the bursts in it."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from typing import Any, ClassVar

import numpy as np

from emitprint.io.frames import Frames
from emitprint.specs import NoOptions

CUT_SHORT = "cut short"
TOO_WEAK = "too weak"


@dataclass(frozen=True)
class Tuning:
    sample_rate: float
    frequency: float | None = None


@dataclass(frozen=True)
class Burst:
    start: int  # in the stream's samples, counted from the first one pushed
    span: int  # the whole burst, in the stream's samples
    iq: np.ndarray  # the frame: a complex window of capped length, at the working rate
    frequency: float | None  # Hz on the air that 0 Hz in `iq` stands for
    snr_db: float
    claimed: str | None = None
    reason: str | None = None  # why it is unusable


class FrontEnd(ABC):
    """Finds one kind of signal in one unbroken stream of finite samples.

    The bursts come in order of `start`, and do not depend on how the stream is divided among pushes.
    """

    Options: ClassVar[type[Any]] = NoOptions  # a dataclass, filled from `--signal name:key=value`
    shaping_options: ClassVar[tuple[str, ...]] = ()  # frames that differ in one cannot be compared

    def __init__(self, stream: Tuning, working: Tuning, options: Any) -> None:
        """Prepare to read `stream` and cut frames at `working`. Raises UsageError if `stream` cannot do."""
        self.stream = stream
        self.working = working
        self.options = options

    @classmethod
    def working_tuning(cls, stream: Tuning, options: Any) -> Tuning:
        """The tuning that frames from `stream` get where no registry has fixed one."""
        return stream

    @classmethod
    def settled_options(cls, frames: Frames, options: Any) -> dict[str, object]:
        """The options that a registry's first frames fix, so that later ones can be compared with them."""
        return {}

    @classmethod
    def vetted(cls, frames: Frames, options: Any) -> Frames:
        """`frames`, from anywhere, with a reason on the rows that such options rule out."""
        return frames

    @property
    def equalised(self) -> bool:
        return False

    @abstractmethod
    def push(self, samples: np.ndarray) -> list[Burst]:
        """Take the next samples and return the bursts that are now complete."""

    @abstractmethod
    def flush(self) -> list[Burst]:
        """End the stream and return the bursts still held."""


class WindowedFrontEnd(FrontEnd):
    """A front end for packets of bounded length, which searches overlapping windows on a fixed grid.

    A subclass sets the four lengths, in the stream's samples, and writes `find`.
    """

    hop: int  # new samples searched in each window
    lead: int  # samples needed before a packet's start
    reach: int  # samples needed after a packet's start
    separation: int  # starts closer than this, seen from two windows, are one packet

    def __init__(self, stream: Tuning, working: Tuning, options: Any) -> None:
        super().__init__(stream, working, options)
        self._held: list[np.ndarray] = []
        self._held_from = 0
        self._pushed = 0
        self._searched = 0
        self._previous: list[Burst] = []

    @abstractmethod
    def find(self, window: np.ndarray, first: int, last: int) -> list[Burst]:
        """The packets that start in `window[first:last]`, in order, with `start` counted in `window`.

        Only at the ends of the stream does the window lack its full `lead` or `reach`.
        """

    def push(self, samples: np.ndarray) -> list[Burst]:
        self._held.append(samples)
        self._pushed += len(samples)
        return self._search(self._pushed - self.hop - self.separation - self.reach + 1)

    def flush(self) -> list[Burst]:
        return self._search(self._pushed)

    def _search(self, until: int) -> list[Burst]:
        if self._searched >= until:
            return []
        held = np.concatenate(self._held)
        bursts: list[Burst] = []
        while self._searched < until:
            origin = max(self._searched - self.lead, 0)
            # Hops overlap, or a packet that each window places in the other's hop would be lost.
            last = min(self._searched + self.hop + self.separation, self._pushed)
            window = held[origin - self._held_from : last + self.reach - self._held_from]
            found = self.find(window, self._searched - origin, last - origin)
            placed = [replace(burst, start=burst.start + origin) for burst in found]
            latest = self._previous[-1].start if self._previous else -self.separation
            self._previous = [burst for burst in placed if burst.start >= latest + self.separation]
            bursts += self._previous
            self._searched += self.hop
        keep_from = min(max(self._searched - self.lead, 0), self._pushed)
        self._held = [held[keep_from - self._held_from :]]
        self._held_from = keep_from
        return bursts
