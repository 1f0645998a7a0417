"""Find the stretches of a stream where something is on the air.

The stream is cut into cells of about 128 µs. A cell is on when one channel of its spectrum is well
above the background and the cell does not look like noise. The second test needs no noise floor,
so a step in the receiver's gain turns nothing on.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from emitprint.signals.burst.shapes import CHANNEL_HZ, channel_of, is_plain, kurtosis
from emitprint.signals.dsp import fft, hann, power

CHANNEL_BINS = 32
HOP_SECONDS = 0.09
LOUD = 3.2  # a channel's power over its background
PEAKED = 4.5  # a channel's power over the cell's median bin
CONSTANT_ENVELOPE = 1.2  # kurtosis
SPUR = 2.5  # a background bin over the median one
JUMP = 4.0  # between neighbouring cells of different pulses
LONGEST_CARRIER_SECONDS = 0.5
LONGEST_BURST_SECONDS = 10.0

_SLOT = 16  # cells averaged to see a fall in the background
_TINY = np.float32(1e-30)


class Pulse(NamedTuple):
    """Consecutive cells that are on. A pulse that crosses into another hop is reported in two parts."""

    start: int  # in cells
    stop: int
    level: float  # the strongest cell's power
    entry: float  # the power just inside each end
    exit: float
    snr: float  # each cell's power over the background, summed
    low: int  # the range of the cells' strongest bins, with 0 at 0 Hz
    high: int
    continues: bool  # whether the cell before it was on, at a similar level


class PulseFinder:
    """Takes a stream one hop at a time, and learns its background spectrum from the cells that are off."""

    def __init__(self, rate: float) -> None:
        self.rate = rate
        self.cell = CHANNEL_BINS << max(round(np.log2(rate / CHANNEL_HZ)), 0)
        self.hop = self.cell * _SLOT * max(int(HOP_SECONDS * rate / self.cell / _SLOT), 1)
        self.absorbed = False  # whether the last hop took a signal that never ended into the background
        # Alternating signs put 0 Hz in the middle of the spectrum.
        self._window = (hann(self.cell) * (-1) ** np.arange(self.cell)).astype(np.complex64)
        self._weights = np.ones(self.cell, np.float32)
        self._floor = np.zeros(self.cell // (CHANNEL_BINS // 2) - 1, np.float32)  # for each channel
        self._learnt = False
        self._silence_seen = False
        self._cells_seen = 0
        self._last_level = 0.0
        self._busy_seconds = 0.0

    def find(self, hop: np.ndarray) -> list[Pulse]:
        """The pulses in the next hop. Only the stream's last hop may be short."""
        cells = hop[: len(hop) // self.cell * self.cell].reshape(-1, self.cell)
        first, self._cells_seen = self._cells_seen, self._cells_seen + len(cells)
        self.absorbed = False
        if not len(cells):
            return []
        spectra = self._spectra(cells)
        sounding = _sounding(cells)
        if not self._learnt:
            self._begin(cells[sounding], spectra[sounding], silence=not sounding.all())
        levels = self._channels(spectra)
        floor = self._current_floor(levels, sounding)
        ratios = levels / floor
        best = ratios.max(axis=1) if len(floor) > 1 else ratios[:, 0]
        loud = (best > LOUD) & sounding
        on = np.flatnonzero(loud)
        pulses: list[Pulse] = []
        if len(on):
            whitened = spectra[on] * self._weights
            level = levels[on, ratios[on].argmax(axis=1)]
            signal = self._unlike_noise(cells[on], whitened, level)
            on = on[signal]
            pulses = self._join(on, level[signal], best[on], whitened[signal].argmax(axis=1), first)
        self._last_level = float(level[signal][-1]) if len(on) and on[-1] == len(cells) - 1 else 0.0
        self._update(hop, spectra, sounding & ~loud, sounding, on)
        return pulses

    def _spectra(self, cells: np.ndarray) -> np.ndarray:
        return power(fft(cells * self._window))

    def _channels(self, spectra: np.ndarray) -> np.ndarray:
        """The whitened mean power of half-overlapping channels: (cells, channels)."""
        if self.cell == CHANNEL_BINS:
            return (spectra @ self._weights / CHANNEL_BINS)[:, None]
        half = CHANNEL_BINS // 2
        halves = (spectra * self._weights).reshape(-1, half) @ np.full(half, 1 / CHANNEL_BINS, np.float32)
        halves = halves.reshape(len(spectra), -1)
        return halves[:, 1:] + halves[:, :-1]

    def _current_floor(self, levels: np.ndarray, sounding: np.ndarray) -> np.ndarray:
        """The learnt floor, or this hop's own where the gain has fallen."""
        heard = levels if sounding.all() else levels[sounding]
        slots = heard[: len(heard) // _SLOT * _SLOT].reshape(-1, _SLOT, levels.shape[1]).sum(axis=1)
        lowest = slots.min(axis=0, initial=np.inf) * np.float32(1.2 / _SLOT)
        return np.maximum(np.minimum(self._floor, lowest), max(levels.max() * 1e-9, _TINY))

    def _peaked(self, spectra: np.ndarray, level: np.ndarray) -> np.ndarray:
        some_bins = np.sort(spectra[:, :: max(self.cell // 128, 1)], axis=1)
        return level > PEAKED * some_bins[:, some_bins.shape[1] // 2 - 1]

    def _unlike_noise(self, cells: np.ndarray, whitened: np.ndarray, level: np.ndarray) -> np.ndarray:
        signal = self._peaked(whitened, level)
        if not signal.all():
            signal[~signal] = kurtosis(cells[~signal]) < CONSTANT_ENVELOPE
        return signal

    def _join(
        self, on: np.ndarray, level: np.ndarray, ratio: np.ndarray, peak: np.ndarray, first: int
    ) -> list[Pulse]:
        if not len(on):
            return []
        before = np.concatenate([[self._last_level], level[:-1]])
        adjacent = on - np.concatenate([[-1], on[:-1]]) == 1
        # A weaker cell at either end of a run is only part-filled, which is no jump.
        rises = level > before
        part_filled = np.where(rises, np.append(False, ~adjacent[:-1]), np.append(~adjacent[1:], True))
        continues = (
            adjacent & (before > 0) & (part_filled | (level < JUMP * before) & (before < JUMP * level))
        )
        starts = np.concatenate([[0], np.flatnonzero(~continues[1:]) + 1])
        lasts = np.concatenate([starts[1:], [len(on)]]) - 1
        strongest = np.maximum.reduceat(level, starts)
        # Weak and part-filled cells have smeared spectra.
        telling = level >= np.repeat(strongest / 2, lasts + 1 - starts)
        columns = (
            on[starts] + first,
            on[lasts] + (first + 1),
            strongest,
            level[np.minimum(starts + 1, lasts)],
            level[np.maximum(lasts - 1, starts)],
            np.add.reduceat(ratio, starts),
            np.minimum.reduceat(np.where(telling, peak, self.cell), starts) - self.cell // 2,
            np.maximum.reduceat(peak * telling, starts) - self.cell // 2,
            continues[starts],
        )
        return list(map(Pulse, *(column.tolist() for column in columns)))

    def _begin(self, cells: np.ndarray, spectra: np.ndarray, silence: bool) -> None:
        """Learn a first background from cells that may be mostly or wholly burst."""
        self._silence_seen |= silence
        if not len(cells):
            return
        if self._silence_seen:
            # Either padding around a recording, or a recording that has no noise between its bursts.
            varying = self._spectra(cells - cells.mean(axis=1, keepdims=True))
            if np.mean(self._peaked(varying, self._channels(varying).max(axis=1))) > 0.75:
                return
        background = _quietest(spectra)
        if background.sum() > spectra.mean(axis=0).sum() / 2:
            centre = (int(background.argmax()) - self.cell // 2) * self.rate / self.cell
            channel = channel_of(cells[:256].ravel(), self.rate, centre, 2 * CHANNEL_HZ)
            if kurtosis(channel) < 1.3 and not is_plain(channel, self.rate):
                background[:] = min(np.median(background), background.mean() / 30)
        self._learn(background)

    def _update(
        self, hop: np.ndarray, spectra: np.ndarray, quiet: np.ndarray, sounding: np.ndarray, on: np.ndarray
    ) -> None:
        busy = len(on) > 0.9 * len(spectra)
        self._busy_seconds = self._busy_seconds + len(hop) / self.rate if busy else 0.0
        if self._busy_seconds > LONGEST_BURST_SECONDS or (
            self._busy_seconds > LONGEST_CARRIER_SECONDS and is_plain(hop, self.rate)
        ):
            self._learn(_quietest(spectra))
            self.absorbed, self._busy_seconds, self._last_level = True, 0.0, 0.0
            return
        if np.count_nonzero(quiet) < 2 * _SLOT:  # the gain has risen, or a burst fills the hop
            quiet = sounding.copy()
            quiet[on] = False
            if np.count_nonzero(quiet) <= len(spectra) / 2:
                return
        self._learn(quiet.astype(np.float32) @ spectra / np.float32(np.count_nonzero(quiet)))

    def _learn(self, background: np.ndarray) -> None:
        typical = max(np.sort(background)[self.cell // 2], background.max() * 1e-7, _TINY)
        self._weights = typical / np.where(background > SPUR * typical, background, typical)
        self._floor = self._channels(background[None])[0]
        self._learnt = True


def _sounding(cells: np.ndarray) -> np.ndarray:
    """Which cells are neither digital silence nor constant padding."""
    sounding = cells[:, 0] != cells[:, -1]
    doubtful = cells[~sounding]
    sounding[~sounding] = (doubtful != doubtful[:, :1]).any(axis=1)
    return sounding


def _quietest(spectra: np.ndarray) -> np.ndarray:
    """The mean spectrum, with each channel taken over the cells where it is at its weakest."""
    channels = spectra.reshape(len(spectra), -1, CHANNEL_BINS)
    levels = channels.sum(axis=2)
    if len(spectra) > 1:
        levels, channels = levels[1:] + levels[:-1], channels[1:]
    quiet = (levels <= 3 * levels.min(axis=0)).astype(np.float32)
    return (np.einsum("tc,tcb->cb", quiet, channels) / quiet.sum(axis=0)[:, None]).ravel()
