"""802.11a/g/n packets from raw IQ, cut as the WiSig data set's are."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from emitprint.signals.convert import convert_row
from emitprint.signals.dsp import derotate, fft, power
from emitprint.signals.excerpts import Excerpter, rows_at
from emitprint.signals.front_end import CUT_SHORT, TOO_WEAK, Burst, Tuning, WindowedFrontEnd
from emitprint.signals.packets import offset_change, peaks, require_rate
from emitprint.signals.wifi.payload import LONGEST_PACKET, read_headers, read_senders
from emitprint.signals.wifi.preamble import (
    LEAST_MATCH,
    PREAMBLE,
    RATE,
    SLACK,
    Candidates,
    Locks,
    equalise,
    find_candidates,
    lock,
)

WISIG_RATE = 25e6
FRAME_SECONDS = 256 / WISIG_RATE
LONGEST_LEAD = 256
WEAKEST_DB = 2.0
LARGEST_CARRIER_ERROR = 300e3  # Hz: both radios 25 ppm out at 6 GHz
CHANNELS = np.r_[2412:2473:5, 2484, 4915:7116:5] * 1e6

_HALF_WIDTH = 7e6  # of a channel, which must lie within the stream's band
_MOST_CHANNELS = 12
_PROBES = 4  # unexplained candidates tried in each window


@dataclass(frozen=True)
class WifiOptions:
    equalised: bool = False
    addresses: bool = True
    lead: int = 0  # samples at 25 MS/s kept before the packet's start

    def __post_init__(self) -> None:
        if not 0 <= self.lead <= LONGEST_LEAD:
            raise ValueError(f"lead must be from 0 to {LONGEST_LEAD} samples")
        if self.lead and self.equalised:
            raise ValueError("equalised frames begin at the packet's start, so they take no lead")


def nominal_channel(frequency: float) -> float | None:
    """The centre of the channel that a carrier at `frequency` belongs to."""
    nearest = _nearest_channel(frequency)
    return nearest if abs(nearest - frequency) <= LARGEST_CARRIER_ERROR else None


class WifiFrontEnd(WindowedFrontEnd):
    """Listens on each channel where it has once seen a packet, and looks for more in what is left over."""

    Options = WifiOptions
    shaping_options = ("lead",)

    def __init__(self, stream: Tuning, working: Tuning, options: WifiOptions) -> None:
        super().__init__(stream, working, options)
        require_rate("wifi", stream.sample_rate, RATE)
        rate = stream.sample_rate
        self._ratio = rate / RATE
        self.hop = 1 << 20
        self.lead = int(1024 * self._ratio)
        self.reach = int(((LONGEST_PACKET if options.addresses else 0) + 1024) * self._ratio)
        self.separation = int(PREAMBLE / 2 * self._ratio)
        self._period = round(16 * self._ratio)
        self._centres: list[float] = []  # of the channels, in Hz from the stream's 0 Hz
        if stream.frequency is not None and working.frequency is not None:
            centre = working.frequency - stream.frequency
            if nominal_channel(working.frequency) and abs(centre) <= rate / 2 - _HALF_WIDTH:
                self._centres.append(centre)
        width = round((FRAME_SECONDS + options.lead / WISIG_RATE) * working.sample_rate)
        self._to_frames = _excerpter(RATE if options.equalised else rate, working.sample_rate, width)
        self._to_preambles = _excerpter(rate, RATE, PREAMBLE)
        self._to_probes = _excerpter(rate, RATE, PREAMBLE + 2 * SLACK)

    @classmethod
    def working_tuning(cls, stream: Tuning, options: WifiOptions) -> Tuning:
        require_rate("wifi", stream.sample_rate, RATE)
        if stream.frequency is None:
            return Tuning(WISIG_RATE)
        nearest = _nearest_channel(stream.frequency)
        within = abs(nearest - stream.frequency) <= stream.sample_rate / 2 - _HALF_WIDTH
        return Tuning(WISIG_RATE, nearest if within else stream.frequency)

    @property
    def equalised(self) -> bool:
        return self.options.equalised

    def find(self, window: np.ndarray, first: int, last: int) -> list[Burst]:
        # Beyond this, samples are needed only to finish packets.
        searched = last + self.lead
        candidates = find_candidates(window[:searched], self._period)
        bursts = [
            burst for centre in self._centres for burst in self._receive(window, searched, centre, candidates)
        ]
        for _ in range(_PROBES):
            candidates = self._unexplained(window, candidates, bursts)
            if not len(candidates.start) or len(self._centres) == _MOST_CHANNELS:
                break
            centre = self._probe(window, candidates.start[0], candidates.offset[0])
            candidates = Candidates(candidates.start[1:], candidates.offset[1:])
            if centre is not None and all(abs(centre - known) > 500e3 for known in self._centres):
                self._centres.append(centre)
                bursts += self._receive(window, searched, centre, None)
        return sorted((burst for burst in bursts if first <= burst.start < last), key=lambda b: b.start)

    def _receive(
        self, window: np.ndarray, searched: int, centre: float, found: Candidates | None
    ) -> list[Burst]:
        """The packets on one channel. `found` are the window's candidates, if they are all still there."""
        samples = convert_row(window, self.stream.sample_rate, RATE, centre)
        if found is None or samples is not window:
            found = find_candidates(samples[: int(searched / self._ratio)])
        locks = _lock_all(samples, found)
        if not len(locks.start):
            return []
        headers = read_headers(samples, locks)
        senders = read_senders(samples, locks, headers) if self.options.addresses else None
        starts = locks.start * self._ratio
        firsts = np.maximum(np.rint(starts), 0).astype(np.intp)
        spans = np.minimum(np.rint(headers.span * self._ratio).astype(np.intp), len(window) - firsts)
        cut_short = (locks.start < -8) | (locks.start + PREAMBLE > len(samples) + 8)
        frequency = (
            self.working.frequency if self.stream.frequency is None else self.stream.frequency + centre
        )
        frames = self._frames(window, starts, centre)
        if frequency != self.working.frequency:
            change = offset_change(locks.offset * RATE, frequency, self.working.frequency)
            frames = derotate(frames, -change / self.working.sample_rate)
        return [
            Burst(
                int(firsts[row]),
                int(spans[row]),
                iq,
                frequency,
                float(locks.snr_db[row]),
                senders[row] if senders else None,
                CUT_SHORT if cut_short[row] else TOO_WEAK if locks.snr_db[row] < WEAKEST_DB else None,
            )
            for row, iq in enumerate(frames)
        ]

    def _frames(self, window: np.ndarray, starts: np.ndarray, centre: float) -> np.ndarray:
        if self.options.equalised:
            preambles = equalise(self._to_preambles(window, starts, centre))
            apart = np.pad(preambles, ((0, 0), (0, self._to_frames.size)))
            return self._to_frames(apart.ravel(), np.arange(len(apart)) * apart.shape[1])
        lead = self.options.lead * self.stream.sample_rate / WISIG_RATE
        return self._to_frames(window, starts - lead, centre)

    def _unexplained(self, window: np.ndarray, candidates: Candidates, bursts: list[Burst]) -> Candidates:
        """The candidates outside every packet found that have a short field's many tones, likeliest first."""
        starts = np.array([burst.start for burst in bursts]) - SLACK * self._ratio
        stops = starts + [burst.span for burst in bursts]
        begun, ended = (np.searchsorted(np.sort(edges), candidates.start) for edges in (starts, stops))
        start, offset = candidates.start[begun == ended], candidates.offset[begun == ended]
        rows = rows_at(window, start + 2 * self._period, 7 * self._period).reshape(-1, 7, self._period)
        rows -= rows.mean(axis=2, keepdims=True)
        tones = power(fft(rows)).sum(axis=1)
        many = np.flatnonzero(tones.max(axis=1) < 0.35 * tones.sum(axis=1))
        rows = rows[many] / np.abs(rows[many]).max(axis=(1, 2), keepdims=True)
        repetition = np.abs(np.vecdot(rows[:, :-1], rows[:, 1:]).sum(axis=1)) / power(rows).sum(axis=(1, 2))
        order = many[np.argsort(-repetition)]
        return Candidates(start[order], offset[order])

    def _probe(self, window: np.ndarray, start: int, offset: float) -> float | None:
        """The channel of one candidate, whose carrier is known only up to a multiple of about 1.25 MHz."""
        rate = self.stream.sample_rate
        carriers = (offset + np.arange(-self._period, self._period) / self._period) * rate
        carriers = carriers[np.abs(carriers) <= rate / 2 - _HALF_WIDTH + LARGEST_CARRIER_ERROR]
        origin = np.array([start - SLACK * self._ratio])
        rows = np.concatenate([self._to_probes(window, origin, carrier) for carrier in carriers])
        locks = lock(rows, np.zeros(len(rows)))
        best = locks.match.argmax()
        if locks.match[best] < LEAST_MATCH:
            return None
        carrier = float(carriers[best] + locks.offset[best] * RATE)
        tuned = self.stream.frequency
        if tuned is not None and (channel := nominal_channel(tuned + carrier)):
            return channel - tuned
        # Off the channel plan, take the receiver as tuned a round number away.
        return 0.0 if abs(carrier) < 500e3 else round(carrier / 500e3) * 500e3


def _nearest_channel(frequency: float) -> float:
    return float(CHANNELS[np.abs(CHANNELS - frequency).argmin()])


def _excerpter(rate: float, new_rate: float, count: int) -> Excerpter:
    return Excerpter(rate, new_rate, count, flat=9e6, closed=min(rate, WISIG_RATE) / 2)


def _lock_all(samples: np.ndarray, candidates: Candidates) -> Locks:
    origins = candidates.start - SLACK
    locks = lock(rows_at(samples, origins, PREAMBLE + 2 * SLACK), candidates.offset)
    locks = locks._replace(start=locks.start + origins).where(locks.match >= LEAST_MATCH)
    locks = locks.where(np.argsort(locks.start))
    # An 802.11n header holds a second, shorter pair of training fields, which can lock poorly.
    after = np.diff(locks.start, prepend=-np.inf)
    locks = locks.where((after > 2 * PREAMBLE) | (locks.match > 0.5))
    return locks.where(peaks(locks.match, locks.start, PREAMBLE))
