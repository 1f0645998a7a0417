"""The generic front end: any on-off-keyed or constant-envelope burst."""

from __future__ import annotations

import math
from collections import deque
from dataclasses import dataclass
from typing import Any

import numpy as np

from emitprint.signals.burst.background import CHANNEL_BINS
from emitprint.signals.burst.pulses import Pulse, PulseFinder
from emitprint.signals.burst.shapes import CHANNEL_HZ, channel_of, is_angle_modulated, is_carrier, rising_edge
from emitprint.signals.burst.tracks import Track, Tracker
from emitprint.signals.convert import choose_centre, convert_row
from emitprint.signals.dsp import power
from emitprint.signals.front_end import CUT_SHORT, TOO_WEAK, Burst, FrontEnd, Tuning

FRAME_SECONDS = 0.131072  # enough pulses of a slow sensor to measure its clock
FRAME_SAMPLES = (32768, 131072)  # the least and the most that a frame's limit can be
HIGHEST_WORKING_RATE = 1.024e6  # above it, frames would grow too short
MARGIN_SECONDS = 0.0005  # of noise on each side of a burst
WEAKEST_DB = 7.0
SHORTEST_CUT_SECONDS = 0.004
CARRIER_SECONDS = 0.05  # a plain tone this long that outlasts the stream is no burst

DROWNED = "overlapped by a stronger burst"
OUT_OF_BAND = "outside the working band, and the recording's frequency is unknown"


def frame_limit(sample_rate: float) -> int:
    """The most samples that a frame holds at this working rate."""
    return int(np.clip(round(FRAME_SECONDS * sample_rate), *FRAME_SAMPLES))


@dataclass(frozen=True)
class _Head:
    """The beginning of a burst, cut while the stream's history still holds it."""

    start: int
    origin: int  # of `iq`, in the stream
    iq: np.ndarray
    centre: float  # Hz from the stream's 0 Hz


@dataclass(frozen=True)
class BurstOptions:
    wide: bool = False  # keep the recording's whole band, at the cost of shorter frames


class BurstFrontEnd(FrontEnd):
    Options = BurstOptions

    def __init__(self, stream: Tuning, working: Tuning, options: Any) -> None:
        super().__init__(stream, working, options)
        rate = stream.sample_rate
        self._finder = PulseFinder(rate)
        self._cell = self._finder.cell
        self._tracker = Tracker(
            self._cell / rate, round(self._cell * working.sample_rate / rate), self._is_modulated
        )
        self._frame_samples = frame_limit(working.sample_rate)
        self._frame_span = int(self._frame_samples * rate / working.sample_rate)
        self._margin = min(round(MARGIN_SECONDS * rate), self._frame_span // 16)
        self._wanted = 0.0
        if stream.frequency is not None and working.frequency is not None:
            self._wanted = working.frequency - stream.frequency
        self._pending: list[np.ndarray] = []
        self._pending_samples = 0
        self._history: deque[np.ndarray] = deque(maxlen=self._frame_span // self._finder.hop + 4)
        self._seen = 0
        self._heads: dict[Track, _Head] = {}
        self._waiting: list[Burst] = []

    @classmethod
    def working_tuning(cls, stream: Tuning, options: BurstOptions) -> Tuning:
        # Only a known frequency can place a burst that lies outside a narrower band.
        if options.wide or stream.frequency is None:
            return stream
        return Tuning(min(stream.sample_rate, HIGHEST_WORKING_RATE), stream.frequency)

    def push(self, samples: np.ndarray) -> list[Burst]:
        self._pending.append(samples)
        self._pending_samples += len(samples)
        if self._pending_samples < self._finder.hop:
            return []
        return self._scan(self._pending_samples - self._pending_samples % self._finder.hop)

    def flush(self) -> list[Burst]:
        bursts = self._scan(self._pending_samples) if self._pending else []
        return bursts + self._release(self._tracker.take(None))

    def _scan(self, count: int) -> list[Burst]:
        held = np.concatenate(self._pending) if len(self._pending) > 1 else self._pending[0]
        held = np.ascontiguousarray(held, np.complex64)
        self._pending_samples -= count
        self._pending = [held[count:]] if self._pending_samples else []
        bursts: list[Burst] = []
        for number, hop in enumerate(self._finder.find(held[:count])):
            self._history.append(held[number * self._finder.hop :][: self._finder.hop])
            self._seen += len(self._history[-1])
            for pulse in hop.pulses:
                self._tracker.add(pulse)
            if hop.absorbed:
                self._tracker.discard_endless(self._seen // self._cell)
            if hop.pulses or self._tracker.open or self._waiting:
                bursts += self._release(self._tracker.take(self._seen // self._cell, bool(self._waiting)))
        return bursts

    def _release(self, over: list[Track]) -> list[Burst]:
        self._waiting += [self._finish(track) for track in over if not self._is_carrier(track)]
        following = [track for track in self._tracker.open if not (track.spurious or track.reported)]
        self._heads = {
            track: self._heads.get(track) or self._cut(track, self._seen)
            for track in following
            if (track.start + 3) * self._cell + self._frame_span <= self._seen
        }
        if not self._waiting:
            return []
        # Bursts leave in order of start, so one that is over may wait for a longer one around it.
        earliest = min((track.start - 2 for track in following), default=self._seen) * self._cell
        ready = sorted((burst for burst in self._waiting if burst.start <= earliest), key=lambda b: b.start)
        self._waiting = [burst for burst in self._waiting if burst.start > earliest]
        return ready

    def _samples(self, start: int, stop: int) -> np.ndarray:
        pieces = []
        origin = self._seen
        for hop in reversed(self._history):
            origin -= len(hop)
            if origin < stop:
                pieces.append(hop[max(start - origin, 0) : stop - origin])
            if origin <= start:
                break
        return np.concatenate(pieces[::-1]) if len(pieces) > 1 else pieces[0]

    def _is_modulated(self, track: Track | Pulse, start: int, stop: int) -> bool:
        samples = self._samples((start + 1) * self._cell, (stop - 1) * self._cell)
        return is_angle_modulated(samples, self.stream.sample_rate, sum(self._band(track)) / 2)

    def _is_carrier(self, track: Track) -> bool:
        length = round(CARRIER_SECONDS * self.stream.sample_rate)
        return (
            (track.stop + 2) * self._cell > self._seen
            and track.cells * self._cell > max(length, 0.9 * (track.stop - track.start) * self._cell)
            and is_carrier(
                self._samples(self._seen - length, self._seen),
                self.stream.sample_rate,
                sum(self._band(track)) / 2,
            )
        )

    def _band(self, track: Track | Pulse) -> tuple[float, float]:
        spacing = self.stream.sample_rate / self._cell
        return (track.low - 0.5) * spacing, (track.high + 0.5) * spacing

    def _powers(self, track: Track, start: int, stop: int) -> np.ndarray:
        low, high = self._band(track)
        samples = self._samples(start, stop)
        return power(channel_of(samples, self.stream.sample_rate, (low + high) / 2, high - low + CHANNEL_HZ))

    def _start(self, track: Track) -> int:
        coarse = track.start * self._cell
        first = max(coarse - 2 * self._cell, 0)
        powers = self._powers(track, first, coarse + 3 * self._cell)
        return first + rising_edge(powers, (coarse - first) // 2)

    def _stop(self, track: Track) -> int:
        coarse = track.stop * self._cell
        last = min(coarse + 2 * self._cell, self._seen)
        powers = self._powers(track, max(coarse - 3 * self._cell, 0), last)
        return last - rising_edge(powers[::-1], (last - coarse) // 2 if last - coarse >= self._cell else 0)

    def _cut(self, track: Track, stop: int) -> _Head:
        rate, new_rate = self.stream.sample_rate, self.working.sample_rate
        start = self._start(track)
        origin = max(start - self._margin, 0)
        centre = 0.0
        if self._wanted or new_rate < rate:
            centre = choose_centre(self._band(track), self._wanted, rate, new_rate)
        samples = self._samples(origin, max(min(origin + self._frame_span, stop), start + 1))
        return _Head(
            start, origin, convert_row(samples, rate, new_rate, centre)[: self._frame_samples].copy(), centre
        )

    def _finish(self, track: Track) -> Burst:
        rate = self.stream.sample_rate
        stop = self._stop(track)
        head = self._heads.get(track) or self._cut(track, stop + self._margin)
        span = max(stop - head.start, 1)
        length = round((head.start + span + self._margin - head.origin) * self.working.sample_rate / rate)
        channel = CHANNEL_BINS * rate / self._cell
        snr = (track.snr / track.cells - 1) * (channel / CHANNEL_HZ if self._cell > CHANNEL_BINS else 1)
        snr_db = 10 * math.log10(snr)
        at_edge = track.start == 0 or (track.stop + 1) * self._cell > self._seen
        reason = None
        if self.stream.frequency is None and head.centre:
            reason = OUT_OF_BAND
        elif at_edge and span < SHORTEST_CUT_SECONDS * rate and (head.start == 0 or stop == self._seen):
            reason = CUT_SHORT
        elif track.drowned:
            reason = DROWNED
        elif snr_db < WEAKEST_DB:
            reason = TOO_WEAK
        frequency = self.working.frequency
        if self.stream.frequency is not None:
            frequency = self.stream.frequency + head.centre
        return Burst(head.start, span, head.iq[:length], frequency, snr_db, reason=reason)
