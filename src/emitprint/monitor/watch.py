"""One live source through the same front end and judge as a file."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import groupby

import numpy as np

from emitprint.errors import UsageError
from emitprint.inputs import Reading
from emitprint.io.frames import Frames
from emitprint.io.live import Patience, SourceEvent, open_live
from emitprint.io.sources import Block, Overrides
from emitprint.monitor.backlog import BACKLOG_SECONDS, Backlog
from emitprint.monitor.events import (
    DROPPED,
    OUTAGE,
    RECOVERED,
    STORAGE_FAILED,
    STORAGE_RECOVERED,
    Event,
    Throttle,
)
from emitprint.monitor.keeper import Keeper
from emitprint.monitor.monitor import Monitor
from emitprint.registry.intake import reading_for
from emitprint.registry.sightings import Judged
from emitprint.signals import DEFAULT_SIGNAL, cutting, find_front_end

SYNC_SECONDS = 0.25
MOST_OUTAGES_A_MINUTE = 5
_CLOCK_STEP_SECONDS = 60


@dataclass(frozen=True)
class WatchStatus:
    source: str
    state: str  # receiving, outage, waiting (for a first enrolment), ended or failed
    sample_rate: float
    frequency: float | None
    seconds: float  # of signal, through the front end or dropped
    bursts: int
    backlog_seconds: float
    dropped_blocks: int
    dropped_seconds: float
    storage_fault: str | None  # why verdicts cannot be stored now


class Watch:
    """Connects at once. `run` reads until the source ends, `duration` seconds of signal pass, or `stop`."""

    def __init__(
        self,
        monitor: Monitor,
        source: str,
        *,
        rate: float | str | None = None,
        freq: float | str | None = None,
        format: str | None = None,
        gain: float | None = None,
        signal: str | None = None,
        receiver: str | None = None,
        duration: float | None = None,
        patience: Patience | None = None,
        backlog: float = BACKLOG_SECONDS,
    ) -> None:
        if duration is not None and not 0 < duration < 1e12:
            raise UsageError(f"the duration must be a positive number of seconds, not {duration:g}")
        self._monitor, self._signal, self._receiver = monitor, signal, receiver
        self._keeper = Keeper(monitor.registry)
        find_front_end(reading_for(monitor.registry.roster, signal).signal or DEFAULT_SIGNAL)
        overrides = Overrides.typed(rate, freq, format)
        self._source = open_live(source, overrides, gain, self._on_source_event, patience)
        self._last_sample = duration and math.ceil(round(duration * self._source.sample_rate, 3))
        # A pipe does not say whether a radio or a file feeds it, so its writer always waits.
        self._backlog = Backlog(self._source.sample_rate, patient=source == "-", seconds=backlog)
        self._newest = Block(np.empty(0, np.complex64), 0, frequency=self._source.frequency)
        self._bursts, self._latest_timestamp = 0, 0.0
        self._tuned_from = 0  # samples before this one may be of the radio's earlier tuning
        self._ending: str | None = None
        self._link = SourceEvent("recovered", source, "", 0)
        self._told_link, self._told_drops, self._told_fault = RECOVERED, 0, False
        self._outages, self._drops = Throttle(MOST_OUTAGES_A_MINUTE), Throttle(1)
        self._telling = threading.Lock()

    def run(self) -> WatchStatus:
        """Returns once every sample received has had its verdict, and every verdict is stored."""
        is_over, ending = threading.Event(), "failed"
        try:
            with ThreadPoolExecutor(2, "watch") as threads:
                reader = threads.submit(
                    self._backlog.fill, self._source.blocks(stop=self._last_sample or None)
                )
                tender = threads.submit(self._tend, is_over)
                tender.add_done_callback(lambda _: self.stop())
                try:
                    self._identify_all()
                finally:
                    self.stop()
                    self._backlog.close()
                    is_over.set()
            reader.result()
            tender.result()
            ending = "ended"
        finally:
            self._ending = ending
            self._note(self._keeper.finish())
        self._tell_of_drops(is_last=True)
        return self.status()

    def stop(self) -> None:
        """From any thread or a signal handler."""
        self._source.stop()

    def status(self) -> WatchStatus:
        rate, newest = self._source.sample_rate, self._newest
        state = OUTAGE if self._link.kind == OUTAGE else "receiving" if self._keeper.present else "waiting"
        return WatchStatus(
            self._source.source,
            self._ending or state,
            rate,
            newest.frequency,
            seconds=(newest.start + len(newest.samples)) / rate,
            bursts=self._bursts,
            backlog_seconds=self._backlog.held / rate,
            dropped_blocks=self._backlog.dropped_blocks,
            dropped_seconds=self._backlog.dropped_samples / rate,
            storage_fault=self._keeper.fault,
        )

    def _identify_all(self) -> None:
        # An outage ends a group, so that the bursts just before it do not wait for the source's return.
        for reading, blocks in groupby(self._blocks(), lambda block: self._reading() if block else None):
            if reading:
                signal = reading.signal or DEFAULT_SIGNAL
                for frames in cutting.cut(self._source, signal, reading.working, filter(None, blocks)):
                    self._identify(frames, reading)

    def _blocks(self) -> Iterator[Block | None]:
        is_reopened = True
        for block in self._backlog:
            if block and is_reopened:
                self._tuned_from = block.start + self._source.link.tuning_samples
            self._newest, is_reopened = block or self._newest, block is None
            yield block

    def _reading(self) -> Reading | None:
        present = self._keeper.present
        return reading_for(present[0], self._signal) if present else None

    def _identify(self, frames: Frames, reading: Reading) -> None:
        present = self._keeper.present
        if not present or present[0].working != reading.working:
            return  # the enrolment that these were cut for has been taken back
        judged = Judged.of(*present, self._placed(frames))
        self._bursts += len(frames)
        # A burst that is rejected while the radio retunes may be of another band, and proves nothing.
        sound = judged.scores.accepted | (frames.start >= self._tuned_from)
        kept = judged if sound.all() else Judged.of(*present, judged.frames[sound])
        if sound.any():
            self._keeper.add(kept)
        self._monitor.observe(judged.verdicts, judged.roster, kept.verdicts)

    def _placed(self, frames: Frames) -> Frames:
        """Times count back from the newest block, since a radio's clock strays by seconds in a week."""
        behind = (self._newest.start - frames.start) / self._source.sample_rate
        arrival = (self._newest.timestamp or time.time()) - behind
        if self._latest_timestamp > arrival[-1] + _CLOCK_STEP_SECONDS:  # the clock has been set back
            self._latest_timestamp = 0.0
        timestamp = np.maximum.accumulate(np.maximum(arrival, self._latest_timestamp))
        self._latest_timestamp = timestamp[-1]
        index = self._bursts + np.arange(len(frames))
        return frames.with_columns(timestamp=timestamp, index=index, receiver=self._receiver)

    def _tend(self, is_over: threading.Event) -> None:
        while not is_over.wait(SYNC_SECONDS):
            self._note(self._keeper.sync())
            self._tell_of_link()
            self._tell_of_storage()
            self._tell_of_drops()

    def _note(self, stored: list[Judged]) -> None:
        for batch in stored:
            self._monitor.note_stored(batch.verdicts)

    def _on_source_event(self, event: SourceEvent) -> None:
        self._link = event
        if event.kind == OUTAGE:
            self._backlog.note_outage()
        self._tell_of_link()

    def _tell_of_link(self) -> None:
        """A source that flaps is reported less often, but its last state always is."""
        with self._telling:
            link = self._link
            if link.kind != self._told_link and (
                link.kind == RECOVERED or self._outages.allows(OUTAGE, time.monotonic())
            ):
                self._told_link = link.kind
                self._monitor.tell(Event(link.kind, link.detail, link.timestamp, link.source, self._receiver))

    def _tell_of_storage(self) -> None:
        fault = self._keeper.fault
        if bool(fault) != self._told_fault:
            self._told_fault = bool(fault)
            kind = STORAGE_FAILED if fault else STORAGE_RECOVERED
            message = (
                f"{fault}; verdicts go on, and wait to be stored" if fault else "verdicts are stored again"
            )
            self._monitor.tell(Event(kind, message, source=self._source.source, receiver=self._receiver))

    def _tell_of_drops(self, is_last: bool = False) -> None:
        status = self.status()
        count = status.dropped_blocks - self._told_drops
        if count and (is_last or self._drops.allows(DROPPED, time.monotonic())):
            self._told_drops += count
            message = (
                f"cannot keep up: {count:,} blocks dropped, {status.dropped_seconds:.1f} s of signal so far"
            )
            self._monitor.tell(
                Event(DROPPED, message, source=status.source, receiver=self._receiver, count=count)
            )
