"""Find the stretches of a stream where something is on the air.

A cell is on when one channel of its spectrum is well above the floor and the cell does not look like
noise. The second test needs no floor, so a step in the receiver's gain turns nothing on.

The floor moves once a hop. Hops are scanned several at a time where that gives the same result.
"""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from emitprint.signals.burst.background import TINY, Background

LONGEST_HOP_SECONDS = 0.095
LOUD = 3.2  # a channel's power over its floor
JUMP = 4.0  # between neighbouring cells of different pulses
RISE = 1.5  # of the floor in one hop, beyond which the cause is looked into
LONGEST_CARRIER_SECONDS = 3.0
LONGEST_SIGNAL_SECONDS = 10.0

_SLOT = 16  # cells averaged to measure the floor
_MOST_HOPS = 64


class Pulse(NamedTuple):
    """Consecutive cells that are on. A pulse that crosses into another hop is reported in two parts."""

    start: int  # in cells
    stop: int
    level: float  # the strongest cell's power
    entry: float  # the power just inside each end
    exit: float
    snr: float  # each cell's power over the floor, summed
    low: int  # the range of the cells' strongest bins, with 0 at 0 Hz
    high: int
    continues: bool  # whether the cell before it was on, at a similar level


class Hop(NamedTuple):
    pulses: list[Pulse]
    absorbed: bool  # whether a signal that never ended became background here


class _Cells(NamedTuple):
    """The cells that are on."""

    number: np.ndarray
    level: np.ndarray
    ratio: np.ndarray  # to the floor
    peak: np.ndarray  # the strongest bin


class PulseFinder:
    def __init__(self, rate: float) -> None:
        self._background = Background(rate)
        self.cell = self._background.cell
        self._hop_cells = _SLOT << max(int(np.log2(LONGEST_HOP_SECONDS * rate / self.cell / _SLOT)), 0)
        self.hop = self.cell * self._hop_cells
        self._cells_seen = 0
        self._last_level = 0.0  # of the latest cell, if it was on
        self._busy_seconds = 0.0

    def find(self, samples: np.ndarray) -> Iterator[Hop]:
        """Scan the next samples, which are whole hops except at the stream's end."""
        while len(samples):
            count = min(len(samples) // self.hop, _MOST_HOPS if self._background.simple else 1)
            hops = samples[: count * self.hop] if count else np.pad(samples, (0, self.hop - len(samples)))
            scanned = self._scan(hops.reshape(-1, self.cell), len(samples) // self.cell)
            self._cells_seen += len(scanned) * self._hop_cells
            samples = samples[len(scanned) * self.hop :]
            yield from scanned

    def _scan(self, cells: np.ndarray, real: int) -> list[Hop]:
        """The hops of `cells` up to the first that changes the background's spectrum."""
        background, hops = self._background, len(cells) // self._hop_cells
        sounding = self._sounding(cells, real)
        if background.simple:
            parts = cells.view(np.float32)
            spectra, levels = None, np.einsum("ij,ij->i", parts, parts)[:, None] / self.cell
        else:
            spectra = background.levelled(background.spectra(cells))
            levels = background.channels(spectra)
        heard = levels if sounding.all() else np.where(sounding[:, None], levels, np.inf)
        slots = np.einsum("hsck->hsk", heard.reshape(hops, -1, _SLOT, levels.shape[1])) / _SLOT
        floors = self._floors(cells, slots)
        least = np.maximum(levels.reshape(hops, -1).max(axis=1, keepdims=True) * 1e-9, TINY)
        scales = 1 / np.maximum(floors, least)[:, None]
        ratios = (levels.reshape(hops, self._hop_cells, -1) * scales).reshape(levels.shape)
        on = self._cells_on(cells, spectra, levels, ratios, sounding)
        kept, absorbed = self._follow_background(cells, floors, (slots * scales).max(axis=2), on.number)
        found = [Hop([], absorbed and hop == kept - 1) for hop in range(kept)]
        for pulse in self._join(on):
            if (hop := (pulse.start - self._cells_seen) // self._hop_cells) < kept:
                found[hop].pulses.append(pulse)
        ending = on.level[on.number == kept * self._hop_cells - 1]
        self._last_level = 0.0 if absorbed else float(ending.sum())
        return found

    def _sounding(self, cells: np.ndarray, real: int) -> np.ndarray:
        """Which cells are neither digital silence nor constant padding. Learns a first background too."""
        sounding = cells[:, 0] != cells[:, -1]
        doubtful = np.flatnonzero(~sounding)
        sounding[doubtful] = (cells[doubtful] != cells[doubtful, :1]).any(axis=1)
        if real and not self._background.learnt:
            self._background.begin(cells[:real], sounding[:real])
        sounding[real:] = True
        if self._background.learnt and not sounding.all():  # a cell that is part padding holds a step
            whole = np.pad(sounding.reshape(-1, self._hop_cells), ((0, 0), (1, 1)), constant_values=True)
            sounding &= (whole[:, :-2] & whole[:, 2:]).ravel()
        sounding[real:] = False
        return sounding

    def _floors(self, cells: np.ndarray, slots: np.ndarray) -> np.ndarray:
        """Each hop's floor: its quietest slot, unless even that holds a signal. (hops, channels)"""
        background = self._background
        floors = slots.min(axis=1) * np.float32(1.15)  # the least of many estimates is too low
        if not background.learnt:
            return np.zeros_like(floors)
        holding = True
        for hop, jumps in enumerate([True, *(floors[1:] > RISE * floors[:-1]).any(axis=1).tolist()]):
            if jumps or holding:
                before = floors[hop - 1] if hop else background.floor
                excess = floors[hop] - RISE * before
                channel = int(excess.argmax())
                holding = bool(excess[channel] > 0)
                if holding and np.isfinite(excess[channel]):
                    first = hop * self._hop_cells + int(slots[hop, :, channel].argmin()) * _SLOT
                    holding = background.holds_signal(cells[first : first + _SLOT], channel)
                if holding:
                    floors[hop] = np.where(excess > 0, before, floors[hop])
        return floors

    def _cells_on(
        self,
        cells: np.ndarray,
        spectra: np.ndarray | None,
        levels: np.ndarray,
        ratios: np.ndarray,
        sounding: np.ndarray,
    ) -> _Cells:
        background = self._background
        ratio = ratios.max(axis=1) if ratios.shape[1] > 1 else ratios[:, 0]
        loud = np.flatnonzero((ratio > LOUD) & sounding)
        if not len(loud):
            return _Cells(loud, ratio[loud], ratio[loud], loud)
        loud_cells = cells.take(loud, axis=0)
        if spectra is None:
            spectra = background.spectra(loud_cells)
            level, windowed = levels[loud, 0], background.channels(spectra)[:, 0]
        else:
            spectra = spectra.take(loud, axis=0)
            level = windowed = levels[loud, ratios[loud].argmax(axis=1)]
        signal = background.unlike_noise(loud_cells, spectra, windowed)
        if not signal.all():
            signal &= ~_amid_loud_noise(loud + loud // self._hop_cells * _SLOT, level, signal)
        on = loud[signal]
        return _Cells(on, level[signal], ratio[on], spectra.argmax(axis=1)[signal])

    def _follow_background(
        self, cells: np.ndarray, floors: np.ndarray, loudness: np.ndarray, on: np.ndarray
    ) -> tuple[int, bool]:
        """Learn from each hop's quietest slot. Gives the hops that stand, and `absorbed` of the last."""
        background, hops = self._background, len(floors)
        loudness.ravel()[on // _SLOT] = np.inf
        quietest = loudness.reshape(hops, -1).argmin(axis=1) + np.arange(hops) * loudness.shape[1]
        heard = (
            np.einsum("hcb->hb", background.spectra(cells.reshape(-1, _SLOT, self.cell)[quietest])) / _SLOT
        )
        teaches = np.isfinite(loudness.ravel()[quietest]) & background.learnt
        if background.simple:
            teaches &= ~background.are_simple(heard)
        busy = np.bincount(on // self._hop_cells, minlength=hops) > 0.9 * self._hop_cells
        for hop, (is_busy, does_teach) in enumerate(zip(busy.tolist(), teaches.tolist(), strict=True)):
            self._busy_seconds = self._busy_seconds + self.hop / background.rate if is_busy else 0.0
            if self._busy_seconds > LONGEST_CARRIER_SECONDS:
                own = cells[hop * self._hop_cells :][: self._hop_cells]
                if self._busy_seconds > LONGEST_SIGNAL_SECONDS or background.holds_carrier(own):
                    background.learn_steady_part(own)
                    self._busy_seconds = 0.0
                    return hop + 1, True
            if does_teach:
                background.learn(heard[hop])
                return hop + 1, False
        background.floor = floors[-1]
        return hops, False

    def _join(self, on: _Cells) -> list[Pulse]:
        number, level = on.number, on.level
        if not len(number):
            return []
        before = np.concatenate([np.array([self._last_level], np.float32), level[:-1]])
        adjacent = number - np.concatenate([[-1], number[:-1]]) == 1
        new_hop = number % self._hop_cells == 0
        # A weaker cell at either end of a run is only part-filled, which is no jump.
        opens = np.concatenate([[True], ~adjacent[1:] | new_hop[1:], [True]])
        after_opening = np.concatenate([[False], opens[:-2]]) & ~new_hop
        part_filled = np.where(level > before, after_opening, opens[1:])
        similar = (level < JUMP * before) & (before < JUMP * level)
        continues = adjacent & (before > 0) & (part_filled | similar)
        starts = np.flatnonzero(opens[:-1] | ~continues)
        lasts = np.concatenate([starts[1:], [len(number)]]) - 1
        # A pulse's frequency is that of its strong inner cells: an end may be smeared, or someone else's.
        inner = level.copy()
        long = lasts - starts > 1
        inner[starts[long]] = inner[lasts[long]] = 0
        telling = inner >= (np.maximum.reduceat(inner, starts) / 2).repeat(lasts + 1 - starts)
        columns = (
            number[starts] + self._cells_seen,
            number[lasts] + (self._cells_seen + 1),
            np.maximum.reduceat(level, starts),
            level[np.minimum(starts + 1, lasts)],
            level[np.maximum(lasts - 1, starts)],
            np.add.reduceat(on.ratio, starts),
            np.minimum.reduceat(np.where(telling, on.peak, self.cell), starts) - self.cell // 2,
            np.maximum.reduceat(on.peak * telling, starts) - self.cell // 2,
            continues[starts],
        )
        return list(map(Pulse, *(column.tolist() for column in columns)))


def _amid_loud_noise(places: np.ndarray, level: np.ndarray, signal: np.ndarray) -> np.ndarray:
    """Which loud cells passed for signal by chance, being no stronger than the loud noise around them."""
    noise = np.flatnonzero(~signal)
    reach = np.array([[-_SLOT // 2], [_SLOT // 2 + 1]]) + places
    first, last = places[noise].searchsorted(reach)
    typical = level[noise[np.minimum((first + last) // 2, len(noise) - 1)]]
    return (last - first > _SLOT // 2) & (level < LOUD * typical)
