"""The blocks that wait between a source and the front end, and what happens when there are too many."""

from __future__ import annotations

import threading
import time
from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import replace

from emitprint.io.sources import Block

BACKLOG_SECONDS = 5.0
MOST_BACKLOG_SAMPLES = 32 << 20  # 256 MiB


class Backlog:
    """One thread calls `fill`, and another iterates.

    A source that runs ahead of the clock, or is `patient`, is made to wait for room. A radio cannot wait, so
    its blocks are dropped until half the backlog is free: one long gap costs fewer bursts than many short.
    """

    def __init__(self, sample_rate: float, patient: bool, seconds: float = BACKLOG_SECONDS) -> None:
        self.held = 0  # samples
        self.dropped_blocks = 0
        self.dropped_samples = 0
        self._rate, self._patient, self._seconds = sample_rate, patient, seconds
        self._room = min(seconds * sample_rate, MOST_BACKLOG_SAMPLES)
        self._blocks: deque[Block | None] = deque()
        self._changed = threading.Condition()
        self._closed = False

    def fill(self, blocks: Iterable[Block]) -> None:
        gaps, is_dropping = 0, False
        lead, before = 0.0, time.monotonic()  # how far the source is ahead of the clock, lately
        try:
            for block in blocks:
                now = time.monotonic()
                lead += len(block.samples) / self._rate - (now - before)
                lead, before = min(max(lead, -self._seconds), self._seconds), now
                mark = self._room / 2 if is_dropping else self._room
                is_kept = self._offer(replace(block, segment=block.segment + gaps), mark, max(lead, 0))
                if not (is_kept or is_dropping):
                    gaps += 1
                is_dropping = not is_kept
        finally:
            self.close()

    def note_outage(self) -> None:
        """Have the iteration give None after the blocks so far: no more of their segment will come."""
        with self._changed:
            self._blocks.append(None)
            self._changed.notify_all()

    def close(self) -> None:
        """End the iteration once what is held has been taken, and make nobody wait any longer."""
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def __iter__(self) -> Iterator[Block | None]:
        while True:
            with self._changed:
                # The timeout lets Ctrl-C through on Windows.
                if not self._changed.wait_for(lambda: self._blocks or self._closed, 0.2):
                    continue
                if not self._blocks:
                    return
                block = self._blocks.popleft()
                self.held -= len(block.samples) if block else 0
                self._changed.notify_all()
            yield block

    def _offer(self, block: Block, mark: float, patience: float) -> bool:
        with self._changed:
            if not self._changed.wait_for(
                lambda: self.held < mark or self._closed, None if self._patient else patience
            ):
                self.dropped_blocks += 1
                self.dropped_samples += len(block.samples)
                return False
            self._blocks.append(block)
            self.held += len(block.samples)
            self._changed.notify_all()
            return True
