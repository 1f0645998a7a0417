"""When bursts are keyed on and off: the edges of their pulses. Everything is in samples."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from emitprint.encoders.physical import lists
from emitprint.encoders.physical.bursts import Bursts, sampled
from emitprint.signals import dsp

_SPECTRUM_BINS = 128
_CLEAN_SNR = 30.0  # above this, filtering would not move an edge
_NEIGHBOURS = np.arange(-1, _SPECTRUM_BINS + 1) % _SPECTRUM_BINS


class Runs(NamedTuple):
    """Lists of stretches in one state, between edges that are found to a fraction of a sample."""

    starts: np.ndarray
    ends: np.ndarray

    @property
    def widths(self) -> np.ndarray:
        return self.ends - self.starts

    def where(self, chosen: np.ndarray) -> Runs:
        sizes = lists.count(chosen)
        return Runs(lists.filled(sizes, self.starts[chosen]), lists.filled(sizes, self.ends[chosen]))

    def rows(self, chosen: np.ndarray | slice) -> Runs:
        """Those lists, padded no further than the longest of them."""
        starts = self.starts[chosen]
        most = max(np.count_nonzero((starts == starts).any(axis=0)), 2)
        return Runs(starts[:, :most], self.ends[chosen, :most])


def denoised(bursts: Bursts, floor: float = 0.0) -> Bursts:
    """Wiener-filter each weak or oversampled burst by its own spectrum, for slicing only.

    Whatever is weaker than the share `floor` of the spectrum's peak counts as noise too.
    """
    count, width = bursts.samples.shape
    if width < 4 * _SPECTRUM_BINS:
        return bursts
    spectra = dsp.fft(bursts.samples, 1 << (width - 1).bit_length())
    bins = spectra.view(np.float32).reshape(count, _SPECTRUM_BINS, -1)
    power = np.vecdot(bins, bins).take(_NEIGHBOURS, axis=1)
    power = power[:, 1:-1] + (power[:, :-2] + power[:, 2:]) / 2
    ranked = np.sort(power)
    noise = np.maximum(ranked[:, _SPECTRUM_BINS // 4], floor * ranked[:, -1])
    weak = noise * (_CLEAN_SNR * _SPECTRUM_BINS) > ranked.sum(axis=1)
    if not len(rows := lists.rows_where(weak & (ranked[:, -1] > 1.5 * noise))):
        return bursts
    gain = np.maximum(1 - 1.5 * noise[rows, None] / power[rows], 0)
    filtered = (bins[rows] * gain[..., None]).reshape(len(rows), -1).view(np.complex64)
    clean = Bursts(bursts.samples.copy(), bursts.lengths)
    clean.samples[rows] = dsp.ifft(filtered)[:, :width]
    clean.clear_padding()
    return clean


def pulses(bursts: Bursts) -> Runs:
    """Where the carrier is on, from half amplitude to half amplitude. A row's ends count as edges."""
    envelope, lengths = np.abs(bursts.samples), bursts.lengths.astype(np.float32)
    # Start clear of the noise even where the pulses are sparse.
    threshold = np.maximum(
        np.sqrt(np.vecdot(envelope, envelope)[:, None] / lengths),
        0.6 * sampled(envelope, lengths, 1 / 60),
    )
    total = envelope.sum(axis=1, keepdims=True)
    for _ in range(3):
        above = (envelope >= threshold * 0.999).astype(np.float32)
        count, on = np.vecdot(above, above)[:, None], np.vecdot(envelope, above)[:, None]
        level, floor = on / np.maximum(count, 1), (total - on) / np.maximum(lengths - count, 1)
        threshold = (level + floor * (floor < level / 2) / 2) / 2
    centred = np.empty((len(envelope), envelope.shape[1] + 2), np.float32)
    np.subtract(envelope, threshold, out=centred[:, 1:-1])
    centred[:, :1] = centred[:, -1:] = -threshold
    edges = crossings(centred, 0.15 * level) - 1
    return _without_glitches(Runs(edges[:, ::2], edges[:, 1::2]))


def crossings(signal: np.ndarray, margin: np.ndarray) -> np.ndarray:
    """Lists of the zero crossings between swings that pass `margin`; chatter counts once, at its centre.

    Every row must begin and end below `-margin`.
    """
    flat = signal.ravel()
    positive = flat > 0
    before = np.flatnonzero(positive[1:] != positive[:-1])
    after, row = before + 1, before // signal.shape[1]
    times = before - row * signal.shape[1] + flat[before] / (flat[before] - flat[after])
    swings = np.maximum.reduceat(np.abs(flat), after) > margin[row, 0]
    if not swings.all():
        last = np.flatnonzero(swings)
        first = np.concatenate([[0], last[:-1] + 1])
        changes = (last - first) & 1 == 0
        first, last = first[changes], last[changes]
        times, row = (times[first] + times[last]) / 2, row[last]
    return lists.filled(np.bincount(row, minlength=len(signal))[:, None], times)


def _without_glitches(runs: Runs) -> Runs:
    """Close gaps, then drop pulses, that are far shorter than the pulses that hold most of the energy."""
    widths = np.sort(runs.widths)
    energy = widths.cumsum(axis=1)
    typical = lists.at(widths, lists.first(energy >= lists.largest(energy) / 8))
    if (joined := runs.starts[:, 1:] - runs.ends[:, :-1] <= np.minimum(typical / 6, 3)).any():
        opens, closes = np.isfinite(runs.starts), np.isfinite(runs.ends)
        opens[:, 1:][joined] = closes[:, :-1][joined] = False
        runs = Runs(lists.packed(runs.starts, opens), lists.packed(runs.ends, closes))
    shortest = typical / 4
    if widths.shape[1] > 40:
        # Many pulses of one width are symbols, however long a wake-up tone before them is.
        common = lists.only(lists.upper_median(runs.widths), widths[:, 40:41] > 0)
        # Among many long pulses, though, far shorter ones are peaks of noise.
        train = lists.count(widths > shortest) > 12
        shortest = np.fmin(shortest, lists.only(common, ~train | (common > typical / 16)))
    return runs.where(runs.widths > 0.8 * shortest)
