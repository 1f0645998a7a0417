"""Gather pulses into bursts. Pulses belong together when close in time, level and frequency."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from emitprint.signals.burst.pulses import CHANNEL_BINS, Pulse

GAP_SECONDS = 0.02  # between the pulses of one burst
PACKET_SECONDS = 0.004  # a modulated pulse and a gap, both this long, end a burst
BLIP_SECONDS = 0.002  # so little time on the air is no burst when beside a larger one
LEVEL_RATIO = 10.0
BIN_TOLERANCE = 2
MOST_OPEN = 16


def _alike(level: float, other: float) -> bool:
    return level / LEVEL_RATIO < other < level * LEVEL_RATIO


@dataclass(eq=False)
class Track:
    """A burst in the making, measured in cells."""

    start: int
    stop: int
    level: float
    low: int
    high: int
    run_start: int  # of its latest unbroken stretch
    exit: float = 0.0
    longest_run: int = 0
    cells: int = 0
    snr: float = 0.0
    spurious: bool = False

    def add(self, pulse: Pulse) -> None:
        if pulse.start > self.stop:
            self.run_start = pulse.start
        self.stop = pulse.stop
        self.longest_run = max(self.longest_run, self.stop - self.run_start)
        self.cells += pulse.stop - pulse.start
        self.snr += pulse.snr
        if pulse.stop - pulse.start > 1:
            self.exit = pulse.exit
            self.level = max(pulse.level, self.level * 0.8)
        # Alone, a cell is likely to be part-filled, and says little about frequency.
        if pulse.stop - pulse.start > 1 or pulse.level > self.level / 2:
            self.low, self.high = min(self.low, pulse.low), max(self.high, pulse.high)

    def level_matches(self, pulse: Pulse) -> bool:
        """Whether the two peak alike, or meet at a like level, as in a fade."""
        return _alike(self.level, pulse.level) or _alike(self.exit, pulse.entry)

    def frequency_matches(self, other: Pulse | Track, bins: int = BIN_TOLERANCE) -> bool:
        return other.low <= self.high + bins and self.low <= other.high + bins


class Tracker:
    """Follows several transmitters at once. `is_modulated` judges the cells from one number to another."""

    def __init__(self, cell_seconds: float, is_modulated: Callable[[int, int], bool]) -> None:
        self.gap = max(round(GAP_SECONDS / cell_seconds), 2)
        self._packet = max(round(PACKET_SECONDS / cell_seconds), 4)
        self._blip = max(round(BLIP_SECONDS / cell_seconds), 2)
        self._is_modulated = is_modulated
        self.open: list[Track] = []
        self._closed: list[Track] = []
        self._recent: list[Track] = []
        self._latest: Track | None = None

    def add(self, pulse: Pulse) -> None:
        touching = self._latest if self._latest and self._latest.stop == pulse.start else None
        if touching and touching in self.open and (pulse.continues or touching.level_matches(pulse)):
            track = touching
        else:
            self._close_before(pulse.start)
            track = self._match(pulse) or self._open(pulse, touching)
            if touching and touching.level < pulse.level and touching.run_start == touching.start:
                # The foot of this pulse: an oscillator starting, or a part-filled cell.
                touching.spurious |= touching.cells < self.gap
        track.add(pulse)
        self._latest = track

    def discard_endless(self, now: int) -> None:
        """Forget the tracks of a signal that has become background."""
        self.open = [track for track in self.open if now - track.stop > self._packet]

    def take(self, now: int | None) -> list[Track]:
        """The bursts that are over at cell `now`, or at the end of the stream."""
        if now is None:
            self._closed += self.open
            self.open = []
        else:
            self._close_before(now)
        closed, self._closed = self._closed, []
        neighbours = self._recent + closed + self.open
        self._recent = (self._recent + closed)[-MOST_OPEN:]
        return [track for track in closed if self._stands(track, neighbours)]

    def _close_before(self, now: int) -> None:
        for track in [track for track in self.open if now - track.stop > self.gap]:
            self._close(track)

    def _close(self, track: Track) -> None:
        self.open.remove(track)
        self._closed.append(track)

    def _match(self, pulse: Pulse) -> Track | None:
        fitting = [
            track
            for track in self.open
            if track.level_matches(pulse)
            and (track.frequency_matches(pulse) or pulse.start - track.stop <= 2)
            and not (track.spurious and track.cells < self._blip)
        ]
        if not fitting:
            return None
        track = max(fitting, key=lambda track: track.cells)
        long_enough = min(track.stop - track.run_start, pulse.start - track.stop) >= self._packet
        if long_enough and self._is_modulated(
            max(track.run_start, track.stop - 2 * self._packet), track.stop
        ):
            self._close(track)
            return None
        return track

    def _open(self, pulse: Pulse, touching: Track | None) -> Track:
        if len(self.open) == MOST_OPEN:
            self._close(min(self.open, key=lambda track: track.cells))
        track = Track(pulse.start, pulse.start, pulse.level, pulse.low, pulse.high, pulse.start)
        track.spurious = touching is not None and touching.level > pulse.level  # a decaying tail
        self.open.append(track)
        return track

    def _stands(self, track: Track, neighbours: list[Track]) -> bool:
        if track.spurious or track.longest_run < 2:
            return False
        for other in neighbours:
            if other is track or other.spurious:
                continue
            near = other.start - self.gap <= track.stop and track.start <= other.stop + self.gap
            if near and track.cells < self._blip and other.cells > 2 * track.cells:
                return False
            overlaps = other.start < track.stop and track.start < other.stop
            stronger = other.level > track.level * LEVEL_RATIO / 2 and other.cells > track.cells / 4
            if overlaps and stronger and track.frequency_matches(other, CHANNEL_BINS):
                return False
        return True
