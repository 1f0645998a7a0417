"""Blocks of samples to frames, for files and live sources alike."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import chain, groupby

import numpy as np

from emitprint.errors import InputError, UsageError
from emitprint.io.frames import LARGEST_SAMPLE, NOT_FINITE, Frames
from emitprint.io.sources import Block, Recording
from emitprint.signals import find_front_end
from emitprint.signals.front_end import Burst, FrontEnd, Tuning
from emitprint.specs import spec_name

log = logging.getLogger(__name__)


def working_tuning(recording: Recording, signal: str) -> Tuning:
    """The tuning that `recording`'s frames get where no registry has fixed one."""
    front_end, options = find_front_end(signal)
    try:
        return front_end.working_tuning(Tuning(recording.sample_rate, recording.frequency), options)
    except UsageError as error:
        raise InputError(recording.source, str(error)) from error


def cut(
    recording: Recording, signal: str, working: Tuning | None = None, blocks: Iterable[Block] | None = None
) -> Iterator[Frames]:
    """Yield the bursts of `recording` as soon as they are complete, in batches that are never empty.

    `blocks` stands in for `recording.blocks()`, for a caller that reads a part or counts what passes.
    """
    front_end_type, options = find_front_end(signal)
    working = working or working_tuning(recording, signal)
    damage = _Damage()
    count = 0
    for _, segment in groupby(recording.blocks() if blocks is None else blocks, lambda block: block.segment):
        first = next(segment)
        try:
            front_end = front_end_type(Tuning(recording.sample_rate, first.frequency), working, options)
        except UsageError as error:
            raise InputError(recording.source, str(error)) from error
        for bursts in _run(front_end, map(damage.repair, chain([first], segment))):
            placed = [damage.mark(replace(burst, start=burst.start + first.start)) for burst in bursts]
            frames = _tabulate(placed, recording, first, working.sample_rate, count)
            frames = replace(frames, signal=spec_name(signal), equalised=front_end.equalised)
            yield front_end.vetted(frames, options)
            count += len(bursts)
    damage.report(recording.source)


def _run(front_end: FrontEnd, pieces: Iterable[np.ndarray]) -> Iterator[list[Burst]]:
    yield from filter(None, map(front_end.push, pieces))
    yield from filter(None, [front_end.flush()])


def _tabulate(bursts: list[Burst], recording: Recording, origin: Block, rate: float, count: int) -> Frames:
    start = np.array([burst.start for burst in bursts])
    elapsed = (start - origin.start) / recording.sample_rate
    return Frames.of_rows(
        [burst.iq for burst in bursts],
        rate,
        source=recording.name,
        part=recording.part,
        receiver=recording.receiver,
        day=recording.day,
        index=count + np.arange(len(bursts)),
        start=start,
        span=[burst.span for burst in bursts],
        time=start / recording.sample_rate,
        timestamp=None if origin.timestamp is None else origin.timestamp + elapsed,
        frequency=[burst.frequency for burst in bursts],
        snr_db=[burst.snr_db for burst in bursts],
        claimed=np.array([burst.claimed for burst in bursts], object),
        reason=np.array([burst.reason for burst in bursts], object),
    )


class _Damage:
    """Zeroes samples that are not finite and remembers where they were, to condemn the bursts there."""

    _RUNS_KEPT = 1 << 20

    def __init__(self) -> None:
        self._runs = np.empty((0, 2), np.int64)  # first and one past last
        self._damaged = 0
        self._seen = 0

    def repair(self, block: Block) -> np.ndarray:
        self._seen += len(block.samples)
        parts = block.samples.view(np.float32)
        if block.within_scale or (
            parts.min(initial=0) >= -LARGEST_SAMPLE and parts.max(initial=0) <= LARGEST_SAMPLE
        ):
            return block.samples
        damaged = ~(np.abs(parts) <= LARGEST_SAMPLE).reshape(-1, 2).all(axis=1)
        edges = np.flatnonzero(np.diff(damaged, prepend=False, append=False)).reshape(-1, 2)
        self._runs = np.concatenate([self._runs, edges + block.start])[-self._RUNS_KEPT :]
        self._damaged += int(damaged.sum())
        return np.where(damaged, np.complex64(0), block.samples)

    def mark(self, burst: Burst) -> Burst:
        following = np.searchsorted(self._runs[:, 1], burst.start)
        touched = following < len(self._runs) and self._runs[following, 0] <= burst.start + burst.span
        return replace(burst, reason=NOT_FINITE) if touched else burst

    def report(self, source: str) -> None:
        cause = f"{self._damaged:,} of {self._seen:,} samples are NaN, infinite or far beyond full scale"
        if 2 * self._damaged > self._seen:
            raise InputError(source, f"{cause}; the file is damaged, or --format is wrong")
        if self._damaged:
            log.warning("%s: %s; bursts that touch them are unusable", source, cause)
