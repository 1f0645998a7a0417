"""Frames as rectangles of samples, so that one NumPy call serves many bursts."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from emitprint.encoders.physical import lists
from emitprint.io.frames import Frames
from emitprint.signals.excerpts import rows_at

SHORTEST_BURST = 32
BATCH_SAMPLES = 1 << 18
_LEAD_SECONDS = 0.3e-3


class Bursts(NamedTuple):
    samples: np.ndarray  # (bursts, width), zero beyond each length; the length alone decides the width
    lengths: np.ndarray  # (bursts, 1)

    def rows(self, chosen: np.ndarray) -> Bursts:
        """Those that the ascending numbers name."""
        return (
            self if len(chosen) == len(self.lengths) else Bursts(self.samples[chosen], self.lengths[chosen])
        )

    def windows(self, starts: np.ndarray, width: int, owners: np.ndarray | None = None) -> np.ndarray:
        """(lists, runs, width) samples from lists of starts, one a burst unless `owners` says whose they are.

        Where a list has no start, the samples are NaN.
        """
        whole = self.samples.shape[1]
        firsts = np.fmin(np.fmax(np.rint(starts), 0), whole - width).astype(np.intp)
        firsts += whole * (np.arange(len(starts)) if owners is None else owners)[:, None]
        runs = rows_at(self.samples.ravel(), firsts.ravel(), width).reshape(*starts.shape, width)
        runs[np.isnan(starts)] = np.nan
        return runs

    def clear_padding(self) -> None:
        shortest = self.lengths.min()
        self.samples[:, shortest:][np.arange(shortest, self.samples.shape[1]) >= self.lengths] = 0


class Batch(NamedTuple):
    """Frames of about one length."""

    rows: np.ndarray
    width: int

    def sounding(self, frames: Frames) -> tuple[np.ndarray, Bursts] | None:
        """The row numbers and samples of those that hold something, if any do: peaks of about 1, no DC."""
        rows, width = self
        bursts = Bursts(np.empty((len(rows), width), np.complex64), frames.length[rows, None])
        bursts.samples[:, : frames.width] = frames.iq[rows, :width]
        bursts.clear_padding()
        parts = bursts.samples.view(np.float32)
        peak = np.maximum(parts.max(axis=1), -parts.min(axis=1))
        parts *= 1 / peak[:, None]
        sound = lists.rows_where((peak > 1e-30) & (peak < np.inf))
        return (rows[sound], _without_dc(bursts.rows(sound), frames.sample_rate)) if len(sound) else None


def batches_of(frames: Frames) -> Iterator[Batch]:
    # Four widths to an octave.
    step = 1 << np.maximum(np.frexp(frames.length)[1] - 3, 0)
    for width, alike in sorted_by(-(-frames.length // step) * step * (frames.length >= SHORTEST_BURST)):
        size = BATCH_SAMPLES // max(width, 1) + 1
        for first in range(0, len(alike) if width else 0, size):
            yield Batch(alike[first : first + size], width)


def sorted_by(keys: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Each whole number among `keys`, one a burst, with the bursts that have it."""
    keys = keys.ravel()
    return ((int(key), lists.rows_where(keys == key)) for key in set(keys.tolist()))


def sampled(values: np.ndarray, lengths: np.ndarray, share: float) -> np.ndarray:
    """Roughly the level that `share` of each row's values reach, none being negative."""
    stride = values.shape[1] // 512 | 1
    return lists.at(np.sort(values[:, ::stride]), -1 - (lengths * (share / stride)).astype(np.intp))


def _without_dc(bursts: Bursts, rate: float) -> Bursts:
    """Remove the receiver's DC offset from the rows that begin with a quiet stretch that shows one."""
    samples = bursts.samples
    size = max(min(int(_LEAD_SECONDS * rate), samples.shape[1] // 16), 1)
    lead = samples[:, None, :size]
    offset = lead.sum(axis=2) / size
    steady, power = np.square(np.abs(offset)), np.vecdot(lead, lead).real / size
    shows = steady >= (power - steady) * max(16 / size, 0.25)
    if shows.any():
        # Were the stretch a tone near 0 Hz, nothing later would be much louder.
        shows &= np.square(sampled(np.abs(samples), bursts.lengths, 0.03)) > 2.5 * power
        samples -= offset * shows
        bursts.clear_padding()
    return bursts
