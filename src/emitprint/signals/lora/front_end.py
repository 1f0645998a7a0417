"""Runs a scanner for each mode over the stream, and turns what they sight into bursts.

Packets last from milliseconds to many seconds, so each is followed as it arrives instead of in a window.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import lru_cache
from itertools import pairwise

import numpy as np

from emitprint.io.frames import Frames
from emitprint.signals.dsp import shift
from emitprint.signals.excerpts import Excerpter
from emitprint.signals.front_end import CUT_SHORT, Burst, FrontEnd, Tuning
from emitprint.signals.lora.dc import DcRemover
from emitprint.signals.lora.modes import commonest_mode, only_in_mode
from emitprint.signals.lora.receiver import SEARCH_SYMBOLS, Lock, Receiver
from emitprint.signals.lora.scanner import SAMPLES_AT_ONCE, Scanner, Sighting
from emitprint.signals.lora.settings import FRAME_CHIRPS, FRAME_SECONDS, RASTER, LoraOptions, Mode
from emitprint.signals.packets import offset_change, require_rate, run_length, snr_db
from emitprint.threads import Spread, shared_cores

HIGHEST_RATE = 64e6
HIGHEST_WORKING_RATE = 1e6
TICK_SECONDS = 32.768e-3  # all work is done at these intervals, so that it does not depend on the pushes
LOOK_BACK = 8  # symbols by which a preamble may precede its first sighting
MOST_UPCHIRPS = 128
SILENT_SYMBOLS = 4  # that end a packet; the downchirps of one that follows without a gap blank only three
MOST_DATA_SYMBOLS = 640  # 255 bytes at the lowest coding rate take 600

_receiver = lru_cache(maxsize=32)(Receiver)
_excerpter = lru_cache(maxsize=8)(Excerpter)


@dataclass
class _Preamble:
    """Sighted, and waiting for its downchirps."""

    scanner: Scanner
    earliest: float
    latest: Sighting


@dataclass
class _Packet:
    """Locked and cut. `excess` says how far each data symbol so far stands above silence."""

    receiver: Receiver
    lock: Lock
    burst: Burst
    excess: np.ndarray = field(default_factory=lambda: np.empty(0))
    ended: bool = False

    def end_after(self, symbols: int) -> None:
        self.excess, self.ended = self.excess[:symbols], True

    def finished(self, limit: int) -> Burst:
        end = round(self.lock.data_start + run_length(self.excess) * self.receiver.symbol)
        return replace(self.burst, span=min(end, limit) - self.burst.start)

    def explains(self, mode: Mode, sighting: Sighting) -> bool:
        """Whether `sighting` is this preamble, seen by a wider mode whose chirps have the same slope."""
        own, lock = self.receiver.mode, self.lock
        return (
            mode.bandwidth > own.bandwidth
            and math.isclose(mode.bandwidth / mode.seconds, own.bandwidth / own.seconds)
            and abs(sighting.place - lock.start) < lock.data_start - lock.start
            and abs(sighting.tone - lock.centre) < mode.bandwidth
        )


class LoraFrontEnd(FrontEnd):
    Options = LoraOptions
    shaping_options = ("sf", "bandwidth", "mode")

    def __init__(self, stream: Tuning, working: Tuning, options: LoraOptions) -> None:
        super().__init__(stream, working, options)
        rate, lower_rate = stream.sample_rate, min(stream.sample_rate, working.sample_rate)
        for given in (rate, working.sample_rate):
            require_rate(
                "this LoRa signal", given, min(mode.bandwidth for mode in options.modes()), HIGHEST_RATE
            )
        self._scanners = [Scanner(mode, rate) for mode in options.modes() if mode.bandwidth <= lower_rate]
        self._tick = math.ceil(TICK_SECONDS * rate - 1e-6)
        self._buffer = np.empty(0, np.complex64)  # holds the stream's samples from `_origin` to `_pushed`
        self._origin = self._pushed = self._done = 0
        self._dc = DcRemover()
        self._preambles: list[_Preamble] = []
        self._packets: list[_Packet] = []

    @classmethod
    def working_tuning(cls, stream: Tuning, options: LoraOptions) -> Tuning:
        channel = None if stream.frequency is None else options.nominal(stream.frequency)
        return Tuning(min(stream.sample_rate, HIGHEST_WORKING_RATE), channel)

    @classmethod
    def settled_options(cls, frames: Frames, options: LoraOptions) -> dict[str, object]:
        return {} if options.mode else {"mode": commonest_mode(frames, options.modes())}

    @classmethod
    def vetted(cls, frames: Frames, options: LoraOptions) -> Frames:
        wanted = options.wanted_mode()
        return only_in_mode(frames, wanted) if wanted else frames

    def push(self, samples: np.ndarray) -> list[Burst]:
        self._hold(samples)
        ticks = range(self._done + self._tick, self._pushed + 1, self._tick)
        bursts: list[Burst] = []
        if ticks:
            # Held while locking too, or BLAS's idle threads would spin through the next scan.
            with shared_cores() as spread:
                self._scan(ticks, spread if len(ticks) * self._tick > SAMPLES_AT_ONCE else map)
                for until in ticks:
                    self._advance(until, final=False)
                    bursts += self._release()
        return bursts

    def flush(self) -> list[Burst]:
        self._scan([self._pushed], map)
        self._advance(self._pushed, final=True)
        return [packet.finished(self._done) for packet in self._packets]

    def _hold(self, samples: np.ndarray) -> None:
        if self._pushed - self._origin + len(samples) > len(self._buffer):
            needed = [scanner.searched(self._done) - LOOK_BACK * scanner.symbol for scanner in self._scanners]
            needed += [preamble.earliest for preamble in self._preambles]
            origin = max(int(min(needed)) - 2 * self._tick, self._origin)
            kept = self._buffer[origin - self._origin : self._pushed - self._origin]
            if len(self._buffer) < 1.25 * len(kept) + len(samples):
                self._buffer = np.empty(2 * len(kept) + len(samples), np.complex64)
            self._buffer[: len(kept)] = kept
            self._origin = origin
        self._buffer[self._pushed - self._origin :][: len(samples)] = samples
        self._pushed += len(samples)

    def _scan(self, ticks: Sequence[int], spread: Spread) -> None:
        """Scanning is most of the work and waits on no packet, so it runs ahead through all the ticks."""
        samples = self._buffer[: ticks[-1] - self._origin]
        for start, stop in pairwise([self._done, *ticks]):
            self._dc.remove(samples[start - self._origin : stop - self._origin])
        list(spread(lambda scanner: scanner.scan(samples, self._origin), self._scanners))

    def _advance(self, until: int, final: bool) -> None:
        samples = self._buffer[: until - self._origin]
        self._done = until
        for scanner in self._scanners:
            for sighting in scanner.take(until):
                self._note(scanner, sighting)
        for packet in self._packets:
            if not packet.ended:
                self._follow(samples, packet, final)
        for preamble in list(self._preambles):
            if final or preamble.latest.place + SEARCH_SYMBOLS * preamble.scanner.symbol <= until:
                self._preambles.remove(preamble)
                self._lock(samples, preamble, final)

    def _note(self, scanner: Scanner, sighting: Sighting) -> None:
        symbol = scanner.symbol
        for preamble in self._preambles:
            recent = sighting.place - preamble.latest.place <= LOOK_BACK * symbol
            if (
                preamble.scanner is scanner
                and recent
                and scanner.same_preamble(sighting.tone, preamble.latest.tone)
            ):
                clearest = max(preamble.latest, sighting, key=lambda seen: seen.strength)
                preamble.latest = replace(clearest, place=sighting.place)
                preamble.earliest = max(preamble.earliest, sighting.place - MOST_UPCHIRPS * symbol)
                return
        self._preambles.append(_Preamble(scanner, sighting.place - LOOK_BACK * symbol, sighting))

    def _lock(self, samples: np.ndarray, preamble: _Preamble, final: bool) -> None:
        receiver, origin = _receiver(preamble.scanner.mode, self.stream.sample_rate), self._origin
        sighting = preamble.latest
        if any(packet.explains(receiver.mode, sighting) for packet in self._packets):
            return
        lock = receiver.lock(samples, preamble.earliest - origin, sighting.place - origin, sighting.tone)
        if lock is None:
            return
        lock = replace(lock, start=lock.start + origin, data_start=lock.data_start + origin)
        for other in self._packets:
            if (
                other.receiver.mode == receiver.mode
                and abs(other.lock.centre - lock.centre) < receiver.mode.bandwidth / 2
            ):
                if abs(other.lock.data_start - lock.data_start) < receiver.symbol:
                    return
                if other.lock.data_start < lock.start:  # without a gap, these chirps pass for its data
                    other.end_after(int((lock.start - other.lock.data_start) / receiver.symbol + 0.1))
        # A preamble that fills all the time looked at may have begun before it.
        silence = lock.start - max(preamble.earliest + receiver.symbol, -1)
        few_at_start = lock.start < receiver.symbol and lock.upchirps < FRAME_CHIRPS
        reason = CUT_SHORT if silence < 0 or few_at_start else None
        frame, channel = self._frame(samples, receiver.mode, lock)
        snr = float(snr_db(lock.signal, lock.noise))
        burst = Burst(max(round(lock.start), 0), 0, frame, channel, snr, reason=reason)
        self._packets.append(_Packet(receiver, lock, burst))
        self._follow(samples, self._packets[-1], final)
        self._packets.sort(key=lambda packet: packet.lock.start)

    def _frame(self, samples: np.ndarray, mode: Mode, lock: Lock) -> tuple[np.ndarray, float | None]:
        """The opening chirps with their carrier offset, and the channel that this is counted from."""
        tuned, rate = self.stream.frequency, self.working.sample_rate
        channel, offset = None, math.remainder(lock.centre, RASTER)
        if tuned is not None:
            channel = self.options.nominal(tuned + lock.centre)
            offset = tuned + lock.centre - channel
        offset += float(offset_change(offset, channel, self.working.frequency))
        width = round(FRAME_SECONDS * rate)
        cutter = _excerpter(self.stream.sample_rate, rate, width, 0.75 * mode.bandwidth, mode.bandwidth)
        frame = shift(cutter(samples, np.array([lock.start - self._origin]), lock.centre)[0], offset / rate)
        frame[round(min(lock.upchirps, FRAME_CHIRPS) * mode.seconds * rate) :] = 0
        return frame, channel

    def _follow(self, samples: np.ndarray, packet: _Packet, final: bool) -> None:
        receiver, lock = packet.receiver, packet.lock
        arrived = min(math.floor((self._done - lock.data_start) / receiver.symbol + 0.1), MOST_DATA_SYMBOLS)
        if arrived > len(packet.excess):
            starts = lock.data_start - self._origin + np.arange(len(packet.excess), arrived) * receiver.symbol
            loudness = receiver.loudness(samples, starts, lock.centre)
            packet.excess = np.append(packet.excess, loudness - lock.threshold)
        silence = (packet.excess < 0).tobytes().find(bytes([True] * SILENT_SYMBOLS))
        if silence >= 0 or final or arrived == MOST_DATA_SYMBOLS:
            packet.end_after(silence if silence >= 0 else max(arrived, 0))

    def _release(self) -> list[Burst]:
        """The packets that have ended, and that no other can now precede."""
        limits = [scanner.searched(self._done) for scanner in self._scanners]
        horizon = min(limits + [preamble.earliest for preamble in self._preambles])
        bursts = []
        while self._packets and self._packets[0].ended and self._packets[0].lock.start <= horizon:
            bursts.append(self._packets.pop(0).finished(self._done))
        return bursts
