"""A link as a recording: blocks of bounded length, through stalls and restarts."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Literal, Self

import numpy as np

from emitprint.errors import UsageError
from emitprint.io.live.link import Link, LinkDownError, Piece
from emitprint.io.sources import BLOCK_SAMPLES, Block, Recording

log = logging.getLogger(__name__)

BLOCK_SECONDS = 0.04


@dataclass(frozen=True)
class Patience:
    """Seconds to wait."""

    stall: float = 2.0  # of silence before an outage is reported; the link is reopened after twice as long
    first_retry: float = 0.1
    longest_retry: float = 5.0


@dataclass(frozen=True)
class SourceEvent:
    kind: Literal["outage", "recovered"]
    source: str
    detail: str
    timestamp: float


def log_event(event: SourceEvent) -> None:
    log.warning("%s: %s: %s", event.source, event.kind, event.detail)


@dataclass(frozen=True, kw_only=True)
class LiveRecording(Recording):
    """An open source. Its blocks end when `stop` is called, or when a pipe or a replayed file does."""

    link: Link
    on_event: Callable[[SourceEvent], None] = log_event  # called on the thread that reads the blocks
    patience: Patience = Patience()
    _stopped: threading.Event = field(default_factory=threading.Event, repr=False)

    def blocks(self, size: int = BLOCK_SAMPLES, start: int = 0, stop: int | None = None) -> Iterator[Block]:
        """`start` counts the samples received, so time lost to an outage shows only in `timestamp`."""
        if start or size < 1:
            raise UsageError("a live source is read from its present sample, in blocks of 1 or more")
        size = live_block_size(size, self.sample_rate)
        position = segment = 0
        try:
            for piece in _gathered(self._pieces(), size):
                samples = piece.samples if stop is None else piece.samples[: stop - position]
                segment += piece.after_gap and position > 0
                frequency = self.frequency if piece.frequency is None else piece.frequency
                began = time.time() - len(piece.samples) / self.sample_rate
                for first in range(0, len(samples), size):
                    timestamp = began + first / self.sample_rate
                    yield Block(
                        samples[first : first + size], position + first, segment, frequency, timestamp
                    )
                position += len(samples)
                if position == stop:
                    return
        finally:
            self.close()

    def stop(self) -> None:
        """From any thread: end `blocks` once it has yielded what it has received."""
        self._stopped.set()

    def close(self) -> None:
        """Release the source. `blocks` does so itself when it ends."""
        self.stop()
        self.link.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _pieces(self) -> Iterator[Piece | None]:
        """Pieces that hold samples, and None whenever none came."""
        is_open, after_gap = True, False
        down_since: float | None = None
        silence, retry = 0.0, self.patience.first_retry
        while not self._stopped.is_set():
            try:
                if not is_open:
                    self.link.open()
                    is_open, silence = True, 0.0
                piece, waited = self._timed_read()
                after_gap |= piece is not None and piece.after_gap
                if piece is not None and len(piece.samples):
                    if down_since is not None:
                        self._report(
                            "recovered", f"samples again after {time.monotonic() - down_since:.1f} s"
                        )
                    yield Piece(piece.samples, after_gap or down_since is not None, piece.frequency)
                    after_gap, down_since, silence, retry = False, None, 0.0, self.patience.first_retry
                    continue
                yield None
                silence += waited
                if silence < self.patience.stall:
                    continue
                cause = f"no samples for {self.patience.stall:g} s"
                is_open = silence < 2 * self.patience.stall or not self.link.reopens_when_silent
            except EOFError:
                return
            except (LinkDownError, OSError) as error:
                is_open, cause = False, describe_fault(error)
                yield None
            if down_since is None:
                down_since = time.monotonic() - silence
                self._report("outage", cause)
            if not is_open:
                self.link.close()
                self._stopped.wait(retry)
                retry = min(2 * retry, self.patience.longest_retry)

    def _timed_read(self) -> tuple[Piece | None, float]:
        """Only time spent waiting counts as silence: a slow consumer is no stall."""
        began = time.monotonic()
        return self.link.read(BLOCK_SECONDS), time.monotonic() - began

    def _report(self, kind: Literal["outage", "recovered"], detail: str) -> None:
        self.on_event(SourceEvent(kind, self.source, detail, time.time()))


def live_block_size(most: int, sample_rate: float) -> int:
    return max(1, min(most, int(sample_rate * BLOCK_SECONDS)))


def describe_fault(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)


def _gathered(pieces: Iterator[Piece | None], size: int) -> Iterator[Piece]:
    """Join small pieces, never across a gap and never holding one back for long."""
    held: list[Piece] = []
    count, deadline = 0, 0.0

    def release() -> Iterator[Piece]:
        nonlocal held, count
        if held:
            joined = np.concatenate([piece.samples for piece in held])
            first, held, count = held[0], [], 0
            yield Piece(joined, first.after_gap, first.frequency)

    for piece in pieces:
        if piece is None or piece.after_gap or count + len(piece.samples) > size:
            yield from release()
        if piece is not None:
            deadline = deadline if held else time.monotonic() + BLOCK_SECONDS
            held.append(piece)
            count += len(piece.samples)
            if count >= size or time.monotonic() >= deadline:
                yield from release()
    yield from release()
