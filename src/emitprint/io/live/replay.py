"""A recording played at the speed at which it was made."""

from __future__ import annotations

import time
from collections.abc import Generator
from pathlib import Path

from emitprint.errors import InputError
from emitprint.io.live.link import Link, Piece
from emitprint.io.live.stream import live_block_size
from emitprint.io.opening import open_file
from emitprint.io.sources import BLOCK_SAMPLES, Overrides, Recording


class ReplayLink(Link):
    reopens_when_silent = False

    def __init__(self, path: Path, overrides: Overrides) -> None:
        recording, *others = open_file(path, overrides)
        if others or not isinstance(recording, Recording):
            advice = "; of several channels, choose one with --format channel1" if others else ""
            raise InputError(path, f"is not one continuous recording, so it cannot be replayed{advice}")
        self.format = recording.format
        self.sample_rate = recording.sample_rate
        self.frequency = recording.frequency
        self._pieces = self._play(recording)

    def open(self) -> None:
        """The file is opened, and the clock started, by the first read."""

    def read(self, timeout: float) -> Piece | None:
        if piece := next(self._pieces, None):
            return piece
        raise EOFError

    def close(self) -> None:
        self._pieces.close()

    def _play(self, recording: Recording) -> Generator[Piece, None, None]:
        began, segment = time.monotonic(), 0
        for block in recording.blocks(live_block_size(BLOCK_SAMPLES, self.sample_rate)):
            due = began + (block.start + len(block.samples)) / self.sample_rate
            time.sleep(max(0, due - time.monotonic()))
            yield Piece(block.samples, block.segment != segment, block.frequency)
            segment = block.segment
