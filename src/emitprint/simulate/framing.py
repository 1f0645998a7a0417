"""Frames as a front end would cut them, without the search: the simulator knows where its packets are."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from emitprint.errors import UsageError
from emitprint.io.frames import Frames
from emitprint.progress import track
from emitprint.signals import DEFAULT_SIGNAL, find_front_end
from emitprint.signals.adsb.carrier import REPLY_SECONDS, steadied
from emitprint.signals.adsb.front_end import SEARCH_RATE
from emitprint.signals.burst.front_end import MARGIN_SECONDS, frame_limit
from emitprint.signals.excerpts import Excerpter
from emitprint.signals.front_end import Tuning
from emitprint.signals.wifi import preamble
from emitprint.simulate.link import Link, rows_of
from emitprint.simulate.traffic import Traffic, names

TIMING_ERROR = 0.1  # of a front end, in the receiver's samples
MOST_SAMPLES = 1 << 30


@dataclass(frozen=True)
class _Cutter:
    working: Tuning
    lengths: np.ndarray | int
    lead: float  # receiver's samples needed before the packet's start
    needed: int  # receiver's samples needed in all
    cut: Callable[[np.ndarray, np.ndarray], np.ndarray]  # (rows of samples, each packet's start) to frames


def simulate_frames(link: Link, traffic: Traffic, equalised: bool) -> Frames:
    protocol, rng = link.protocol, traffic.generator("noise")
    if equalised and protocol.front_end != "wifi":
        raise UsageError("only wifi frames can be equalised")
    if protocol.front_end == DEFAULT_SIGNAL:
        cutter = _bursts(link, traffic)
    elif protocol.front_end == "adsb":
        cutter = _steadied(link)
    else:
        cutter = _equalised(link) if equalised else _preambles(link)
    width = int(np.max(cutter.lengths))
    if len(traffic) * width > MOST_SAMPLES:
        raise UsageError(f"at most {MOST_SAMPLES // width:,} of these frames can be simulated at once")
    sender, path = link.conditions(traffic)
    starts = cutter.lead + rng.random(len(traffic))
    found = starts + protocol.lateness(sender) * link.sample_rate + rng.normal(0, TIMING_ERROR, len(traffic))
    iq = np.zeros((len(traffic), width), np.complex64)
    together = link.batch_rows(cutter.needed)
    with track("Simulating", len(traffic)) as advance:
        for first in range(0, len(traffic), together):
            rows = slice(first, first + together)
            own = rows_of(path, rows)
            arriving = link.arriving(traffic[rows], rows_of(sender, rows), own, starts[rows], cutter.needed)
            cut = cutter.cut(link.received(arriving, own, rng), found[rows])
            iq[rows, : cut.shape[1]] = cut
            advance(len(cut))
    if np.min(cutter.lengths) < width:
        iq *= np.arange(width) < np.c_[cutter.lengths]
    return Frames.of(
        iq,
        cutter.working.sample_rate,
        signal=protocol.front_end,
        equalised=equalised,
        frequency=cutter.working.frequency,
        length=cutter.lengths,
        device=names("tx", traffic.device),
        receiver=names("rx", traffic.receiver),
        day=names("day", traffic.day),
        claimed=protocol.claimed(traffic.messages()),
        group=np.cumsum(traffic.number == 0) - 1,
        snr_db=path["snr_db"][:, 0],
    )


def _bursts(link: Link, traffic: Traffic) -> _Cutter:
    protocol, rate = link.protocol, link.sample_rate
    margin = min(round(MARGIN_SECONDS * rate), frame_limit(rate) // 16)
    spans = np.rint((protocol.lead + protocol.durations(traffic.messages())) * rate).astype(int)
    lengths = np.minimum(spans + 2 * margin, frame_limit(rate))
    working = Tuning(rate, protocol.frequency - link.offset)
    return _Cutter(working, lengths, margin + protocol.lead * rate, lengths.max(), lambda rows, _: rows)


def _preambles(link: Link) -> _Cutter:
    protocol, rate, opening = link.protocol, link.sample_rate, link.protocol.opening
    assert opening
    front_end, options = find_front_end(protocol.front_end)
    working = front_end.working_tuning(Tuning(rate, protocol.frequency), options)
    count = round(min(opening.seconds, opening.filled) * working.sample_rate)
    cutter = _excerpts(link, _excerpter(link, rate, working.sample_rate, count), opening.lead * rate)
    return replace(cutter, working=working, lengths=round(opening.seconds * working.sample_rate))


def _equalised(link: Link) -> _Cutter:
    raw = _preambles(link)
    whole = _excerpts(link, _excerpter(link, link.sample_rate, preamble.RATE, preamble.PREAMBLE), 0)
    resample = _excerpter(link, preamble.RATE, raw.working.sample_rate, int(raw.lengths))

    def cut(rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        apart = np.pad(preamble.equalise(whole.cut(rows, starts)), ((0, 0), (0, resample.margin)))
        return resample(apart.ravel(), np.arange(len(apart)) * apart.shape[1])

    return replace(whole, working=raw.working, lengths=raw.lengths, cut=cut)


def _steadied(link: Link) -> _Cutter:
    """Mode S preambles, with the carrier offset of their whole reply."""
    raw = _preambles(link)
    replies = _excerpter(link, link.sample_rate, SEARCH_RATE, round(REPLY_SECONDS * SEARCH_RATE))
    whole = _excerpts(link, replies, 0)

    def cut(rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        return steadied(raw.cut(rows, starts), raw.working.sample_rate, whole.cut(rows, starts), SEARCH_RATE)

    return replace(raw, lead=raw.lead + whole.lead, needed=math.ceil(raw.lead) + whole.needed, cut=cut)


def _excerpter(link: Link, rate: float, new_rate: float, count: int) -> Excerpter:
    assert link.protocol.opening
    flat, closed = link.protocol.opening.band
    return Excerpter(rate, new_rate, count, flat, min(closed, rate / 2))


def _excerpts(link: Link, excerpter: Excerpter, lead: float) -> _Cutter:
    needed = math.ceil(excerpter.count * excerpter.step) + 2 * excerpter.margin + 1

    def cut(rows: np.ndarray, starts: np.ndarray) -> np.ndarray:
        return excerpter(rows.ravel(), starts - lead + rows.shape[1] * np.arange(len(rows)), link.offset)

    working = Tuning(link.sample_rate / excerpter.step, link.protocol.frequency)
    return _Cutter(working, excerpter.count, excerpter.margin + lead, needed, cut)
