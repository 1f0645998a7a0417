"""Divides a long recording so that its pieces give exactly the bursts of the whole.

A piece's front end starts early, on the grid that the whole recording's would use, and has its memory
filled by the time it reaches the piece. It then reads on past the piece's end, to the first bursts of the
next piece. Those are witnesses: if the next piece saw them any differently, the two are done again as one.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise, takewhile

import numpy as np

from emitprint.errors import UsageError
from emitprint.inputs import Reading
from emitprint.io.frames import Frames
from emitprint.io.sources import Source
from emitprint.io.stored import StoredRecording
from emitprint.signals import DEFAULT_SIGNAL, find_front_end
from emitprint.signals.adsb.addresses import MEMORY_SECONDS
from emitprint.signals.burst.pulses import LONGEST_SIGNAL_SECONDS, PulseFinder
from emitprint.signals.burst.tracks import LONGEST_SECONDS
from emitprint.signals.cutting import cut
from emitprint.signals.front_end import Tuning, WindowedFrontEnd
from emitprint.specs import spec_name

PIECE_SAMPLES = 1 << 26
LEAST_LEADS = 4  # a piece is at least this many times as long as what is read before it
WITNESSES = 3
# Seconds before and after a burst that can bear on it, beyond the windows of the search. The LoRa front end
# is missing, and so is not divided: each of its searches has a grid of its own.
_REACH_SECONDS = {
    "burst": (LONGEST_SIGNAL_SECONDS + 2, LONGEST_SECONDS + 2),
    "adsb": (MEMORY_SECONDS, 0),
    "wifi": (0, 0),
    "ble": (0, 0),
}


@dataclass(frozen=True)
class Span:
    """A piece has the bursts that start from `start` up to `stop`. All are counts of samples."""

    start: int
    stop: int
    lead: int  # read before `start`
    horizon: int  # witnesses are looked for this far past either end
    tail: int  # read past the horizon, to finish a burst that starts just inside it


def divide(source: Source, reading: Reading, piece_samples: int = PIECE_SAMPLES) -> list[Span]:
    """At least two spans, or none if `source` is to be read whole."""
    signal = reading.signal or DEFAULT_SIGNAL
    if not isinstance(source, StoredRecording) or spec_name(signal) not in _REACH_SECONDS:
        return []
    # A compressed file cannot be entered in the middle, and each segment starts a grid of its own.
    if source.store.packing or source.extents[0].segment != source.extents[-1].segment:
        return []
    if not source.samples or source.samples < 2 * piece_samples or reading.working is None:
        return []
    front_end_type, options = find_front_end(signal)
    try:
        front_end = front_end_type(
            Tuning(source.sample_rate, source.extents[0].frequency), reading.working, options
        )
    except UsageError:
        return []  # reading it will say why
    if isinstance(front_end, WindowedFrontEnd):
        hop, window = front_end.hop, front_end.lead + front_end.separation + front_end.reach
    else:
        hop, window = PulseFinder(source.sample_rate).hop, 0
    lead, tail = (
        hop * (2 + math.ceil((seconds * source.sample_rate + window) / hop))
        for seconds in _REACH_SECONDS[spec_name(signal)]
    )
    length = hop * math.ceil(max(piece_samples, LEAST_LEADS * lead) / hop)
    if source.samples < 2 * length:
        return []
    edges = [*range(0, source.samples - length + 1, length), source.samples]
    return [Span(start, stop, lead, length, tail) for start, stop in pairwise(edges)]


class PieceReader:
    """Yields a span's bursts, numbered from 0. Afterwards `opening` and `closing` hold its witnesses."""

    def __init__(self, recording: StoredRecording, reading: Reading, span: Span) -> None:
        self._recording, self._reading, self._span = recording, reading, span
        self.opening: list[str] = []
        self.closing: list[str] = []

    def __iter__(self) -> Iterator[Frames]:
        recording, span, count = self._recording, self._span, 0
        blocks = recording.blocks(
            start=max(span.start - span.lead, 0), stop=span.stop + span.horizon + span.tail
        )
        wanted = takewhile(lambda _: len(self.closing) < WITNESSES, blocks)
        for frames in cut(recording, self._reading.signal or DEFAULT_SIGNAL, self._reading.working, wanted):
            self._witness(self.opening, frames, span.start)
            self._witness(self.closing, frames, span.stop)
            own = frames[(frames.start >= span.start) & (frames.start < span.stop)]
            began = recording.extents[0].timestamp
            if len(own):
                timestamp = None if began is None else began + own.time
                yield own.with_columns(index=count + np.arange(len(own)), timestamp=timestamp)
                count += len(own)

    def _witness(self, witnesses: list[str], frames: Frames, edge: int) -> None:
        near = (frames.start >= edge) & (frames.start < edge + self._span.horizon)
        for row in np.flatnonzero(near)[: WITNESSES - len(witnesses)]:
            facts = [
                column[row]
                for column in (frames.start, frames.span, frames.snr_db, frames.claimed, frames.reason)
            ]
            samples = frames.iq[row, : frames.length[row]].tobytes()
            witnesses.append(hashlib.sha256(" ".join(map(str, facts)).encode() + samples).hexdigest())
