"""Gather pulses into bursts. Pulses belong together when close in time, level and frequency."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from emitprint.signals.burst.background import CHANNEL_BINS
from emitprint.signals.burst.pulses import Pulse

GAP_SECONDS = 0.02  # between the pulses of one burst
PACKET_SECONDS = 0.004  # a modulated pulse and a gap, both this long, end a burst
BLIP_SECONDS = 0.002  # so little time on the air is no burst when beside a larger one
LONGEST_SECONDS = 8.0  # a burst that goes on is reported now
LONGEST_BLOCKING_SECONDS = 1.0  # or now, if a later one is waiting for it
LEVEL_RATIO = 10.0
GAIN_STEP = 200.0
CLEAR = 8.0  # mean power over the floor, at which a burst no longer flickers
FAINTEST = 4.3  # mean power over the floor; below it only stray cells of a burst are on
BIN_TOLERANCE = 2
DROPOUT = 2  # cells that may be off within one stretch
MOST_OPEN = 16


def _alike(level: float, other: float, ratio: float) -> bool:
    return level / ratio < other < level * ratio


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
    solid: bool = False  # whether it has two cells in a row
    runs: int = 1
    cells: int = 0
    snr: float = 0.0
    spurious: bool = False
    reported: bool = False  # before its end
    drowned: bool = False  # by a stronger burst in another channel

    def add(self, pulse: Pulse) -> None:
        if pulse.start > self.stop + DROPOUT:
            self.run_start = pulse.start
            self.runs += 1
        self.stop = pulse.stop
        self.solid |= pulse.continues or pulse.stop - pulse.start > 1
        self.cells += pulse.stop - pulse.start
        self.snr += pulse.snr
        if pulse.stop - pulse.start > 1:
            self.exit = pulse.exit
        self.level = max(pulse.level, self.level * 0.8)
        # Alone, a cell is likely to be part-filled, and says little about frequency.
        if pulse.stop - pulse.start > 1 or pulse.level > self.level / 2:
            self.low, self.high = min(self.low, pulse.low), max(self.high, pulse.high)

    def resembles(self, pulse: Pulse) -> bool:
        return _alike(self.level, pulse.level, LEVEL_RATIO) and self.frequency_matches(pulse)

    def runs_into(self, pulse: Pulse, longest_fade: int) -> bool:
        """Whether `pulse` takes up where this left off, as after a change of tone or in a fade."""
        pause = pulse.start - self.stop
        if pause <= DROPOUT and _alike(self.level, pulse.level, LEVEL_RATIO):
            return True
        fades = pause < longest_fade and _alike(self.exit, pulse.entry, 3 * LEVEL_RATIO)
        return fades and self.frequency_matches(pulse)

    def follows_gain_step(self, pulse: Pulse) -> bool:
        """Whether `pulse` is the next of a clear train of pulses, heard at another gain."""
        return (
            self.runs > 2
            and self.snr > CLEAR * self.cells
            and pulse.start > self.stop + DROPOUT
            and max(self.high, pulse.high) - min(self.low, pulse.low) <= BIN_TOLERANCE
            and _alike(self.level, pulse.level, GAIN_STEP)
        )

    def frequency_matches(self, other: Pulse | Track, bins: int = BIN_TOLERANCE) -> bool:
        return other.low <= self.high + bins and self.low <= other.high + bins


class Tracker:
    """Follows several transmitters at once.

    A frame can hold signals up to `frame_bins` apart. `is_modulated` judges a range of cells.
    """

    def __init__(
        self, cell_seconds: float, frame_bins: int, is_modulated: Callable[[Track | Pulse, int, int], bool]
    ) -> None:
        self._cell_seconds = cell_seconds
        self._gap = max(round(GAP_SECONDS / cell_seconds), 2)
        self._packet = max(round(PACKET_SECONDS / cell_seconds), 4)
        self._blip = max(round(BLIP_SECONDS / cell_seconds), 4)
        self._frame_bins = frame_bins
        self._is_modulated = is_modulated
        self.open: list[Track] = []
        self._closed: list[Track] = []
        self._recent: list[Track] = []
        self._latest: Track | None = None

    def add(self, pulse: Pulse) -> None:
        touching = self._latest if self._latest and self._latest.stop == pulse.start else None
        if touching and touching in self.open and pulse.continues:
            track = touching
        else:
            self._close_before(pulse.start)
            track = self._match(pulse) or self._open(pulse, touching)
            if touching and touching is not track and touching.runs == 1 and touching.level < pulse.level:
                # The foot of this pulse: an oscillator starting, or a part-filled cell.
                touching.spurious |= touching.cells < self._gap and touching.frequency_matches(
                    pulse, CHANNEL_BINS
                )
        track.add(pulse)
        self._latest = track

    def discard_endless(self, now: int) -> None:
        """Forget the tracks of a signal that has become background."""
        self.open = [track for track in self.open if now - track.stop > self._packet]

    def take(self, now: int | None, blocking: bool = False) -> list[Track]:
        """The bursts that are over or overdue at cell `now`, or all of them at the end of the stream."""
        over: list[Track] = []
        if now is None:
            self._closed += self.open
            self.open = []
        else:
            self._close_before(now)
            limit = (LONGEST_BLOCKING_SECONDS if blocking else LONGEST_SECONDS) / self._cell_seconds
            over = [track for track in self.open if now - track.start > limit and not track.reported]
        if not over and not self._closed:
            return []
        closed, self._closed = self._closed, []
        neighbours = self._recent + closed + self.open
        earliest = min((track.start for track in self.open), default=now or 0)
        self._recent = [track for track in self._recent + closed if track.stop + self._gap >= earliest]
        del self._recent[:-MOST_OPEN]
        over += [track for track in closed if not track.reported]
        for track in over:
            track.reported = True
        return [track for track in over if self._stands(track, neighbours)]

    def _close_before(self, now: int) -> None:
        for track in [track for track in self.open if now - track.stop > self._gap]:
            self._close(track)

    def _close(self, track: Track) -> None:
        self.open.remove(track)
        self._closed.append(track)

    def _match(self, pulse: Pulse) -> Track | None:
        tracks = [track for track in self.open if not track.spurious]
        fitting = (
            [track for track in tracks if track.resembles(pulse)]
            or [track for track in tracks if track.runs_into(pulse, self._packet)]
            or [track for track in tracks if track.follows_gain_step(pulse)]
        )
        if not fitting:
            return None
        track = max(fitting, key=lambda track: (pulse.start - track.stop <= DROPOUT, track.cells))
        # A modulated packet is whole in itself: it neither goes on after a pause nor follows one.
        pause, length = pulse.start - track.stop, pulse.stop - pulse.start
        if min(pause, track.stop - track.run_start) >= self._packet:
            start = max(track.run_start, track.stop - 2 * self._packet)
            if self._is_modulated(track, start, track.stop):
                self._close(track)
                return self._match(pulse)
        # Coming out of a fade is gradual, and a weak packet flickers.
        abrupt = pulse.entry > pulse.level / 2 and pulse.snr > CLEAR * length and 2 * pause >= self._blip
        if length >= self._blip and (abrupt or pause >= self._packet):
            stop = min(pulse.stop, pulse.start + 2 * self._packet)
            if self._is_modulated(pulse, pulse.start, stop):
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
        if track.spurious or track.snr < FAINTEST * track.cells or not (track.solid or track.cells >= 4):
            return False
        for other in neighbours:
            if other is track or other.spurious:
                continue
            near = other.start - self._gap <= track.stop and track.start <= other.stop + self._gap
            if near and track.cells < self._blip and other.cells > 2 * track.cells:
                return False
            overlaps = other.start <= track.stop and track.start <= other.stop
            stronger = other.level > track.level * LEVEL_RATIO / 2 and other.cells > track.cells / 4
            if overlaps and stronger:
                if track.frequency_matches(other, CHANNEL_BINS):
                    return False
                track.drowned |= track.frequency_matches(other, self._frame_bins)
        return True
