"""Cut many short rows out of a stream at once, between its samples if need be."""

from __future__ import annotations

import numpy as np

from emitprint.signals.dsp import fft, phasors


def rows_at(samples: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """`width` samples from each whole-numbered start, with zeros beyond the stream's ends."""
    rows = np.zeros((len(starts), width), samples.dtype)
    inside = (starts >= 0) & (starts + width <= len(samples))
    if inside.any():
        rows[inside] = np.lib.stride_tricks.sliding_window_view(samples, width)[starts[inside]]
    for row in np.flatnonzero(~inside):
        skipped = max(-starts[row], 0)
        part = samples[starts[row] + skipped : max(starts[row] + width, 0)]
        rows[row, skipped : skipped + len(part)] = part
    return rows


def derotate(rows: np.ndarray, cycles_per_sample: np.ndarray) -> np.ndarray:
    """Move each row down in frequency, keeping the phase of its first sample."""
    return rows * phasors(np.multiply.outer(-cycles_per_sample, np.arange(rows.shape[-1])))


class Interpolator:
    """Cuts rows of `width` samples at `new_rate`, by band-limited interpolation."""

    def __init__(self, rate: float, new_rate: float, width: int) -> None:
        self._rate = rate
        self._guard = guard = int(32 * max(rate / new_rate, 1))
        self._size = size = -(-(int(width * rate / new_rate) + 2 * guard + 2) // 64) * 64
        edge = np.minimum(np.arange(size), np.arange(size)[::-1]) + 0.5
        self._taper = (np.sin(np.pi / 2 * np.minimum(edge / (0.75 * guard), 1)) ** 2).astype(np.float32)
        frequencies = np.fft.fftfreq(size)
        self._kept = np.flatnonzero(np.abs(frequencies) <= new_rate / rate / 2)
        self._frequencies = frequencies[self._kept]
        times = guard + np.arange(width) * rate / new_rate
        self._synthesis = phasors(np.outer(self._frequencies, times)) / np.float32(np.sqrt(size))

    def cut(self, samples: np.ndarray, starts: np.ndarray, centres: np.ndarray | float = 0.0) -> np.ndarray:
        """A row from each of the fractional `starts`, with what lay at `centres` Hz moved to 0 Hz."""
        whole = np.floor(starts).astype(np.intp)
        return self._interpolate(rows_at(samples, whole - self._guard, self._size), starts - whole, centres)

    def whole_rows(self, rows: np.ndarray) -> np.ndarray:
        """Resample each of `rows` from its first sample, taking it as surrounded by silence."""
        padded = np.zeros((len(rows), self._size), np.complex64)
        kept = rows[:, : self._size - self._guard]
        padded[:, self._guard : self._guard + kept.shape[1]] = kept
        return self._interpolate(padded, np.zeros(1), 0.0)

    def _interpolate(self, rows: np.ndarray, delays: np.ndarray, centres: np.ndarray | float) -> np.ndarray:
        rows *= self._taper
        if np.any(centres):
            rows = derotate(rows, np.asarray(centres) / self._rate)
        spectra = fft(rows)[:, self._kept]
        spectra *= phasors(np.outer(delays, self._frequencies))
        return spectra @ self._synthesis
