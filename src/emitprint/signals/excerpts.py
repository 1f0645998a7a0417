"""Cut stretches out of a stream: each retuned, filtered, resampled and placed to a fraction of a sample."""

from __future__ import annotations

import math
from fractions import Fraction

import numpy as np

from emitprint.signals.dsp import fft, ifft, phasors

# Where the ratio of the two rates is rounded, an excerpt's last sample is off by less than this many samples.
TIMING_TOLERANCE = 0.01


class Excerpter:
    """Gives rows of `count` samples at `new_rate` from a stream at `rate`.

    The filter is flat to `flat` Hz from the centre and closed from `closed` Hz, or at half of `new_rate`.
    """

    def __init__(self, rate: float, new_rate: float, count: int, flat: float, closed: float) -> None:
        closed = min(closed, new_rate / 2)
        flat = min(flat, 0.8 * closed)
        self.rate, self.count, self.step = rate, count, rate / new_rate
        self.margin = math.ceil(2 * rate / (closed - flat))  # stream samples in which the filter dies away
        ratio = _simplest_ratio(self.step, TIMING_TOLERANCE / count)
        multiple = fast_size((count * self.step + 2 * self.margin + 1) / ratio.numerator)
        self.size = multiple * ratio.numerator  # stream samples read for a row, from `margin` before it
        new_size = multiple * ratio.denominator
        self._bins = np.fft.ifftshift(np.arange(new_size) - new_size // 2)
        self._cycles = (self._bins / self.size).astype(np.float32)
        opening = np.clip((closed - np.abs(self._bins) * rate / self.size) / (closed - flat), 0, 1)
        gain = np.sin(np.pi / 2 * opening) ** 2 * math.sqrt(new_size / self.size)
        self._response = gain.astype(np.float32) * phasors(self._bins * self.margin / self.size)

    def __call__(self, samples: np.ndarray, starts: np.ndarray, centre: float = 0.0) -> np.ndarray:
        """A row from each of `starts`, with `centre` Hz moved to 0 Hz. Beyond `samples` lies silence.

        The shift's phase is zero at the first start, and runs on through the others.
        """
        whole = np.floor(starts + 1e-6).astype(np.int64)
        centre_bin = round(centre / self.rate * self.size)
        source = self._bins + centre_bin
        spectra = fft(rows_at(samples, whole - self.margin, self.size)).take(source, axis=1, mode="wrap")
        spectra *= self._response * ((-self.size <= 2 * source) & (2 * source < self.size))
        if np.abs(fractions := starts - whole).max(initial=0) > 1e-6:
            spectra *= phasors(np.outer(fractions.astype(np.float32), self._cycles))
        rows = ifft(spectra)[:, : self.count]
        if centre:
            # Finish the shift that whole bins began, keeping one phase reference for all rows.
            begun = centre_bin / self.size
            rows *= phasors((begun - centre / self.rate) * self.step * np.arange(self.count))
            at_starts = begun * (self.margin + fractions) - centre / self.rate * (starts - starts[:1])
            rows *= phasors(at_starts)[:, None]
        return rows

    def whole(self, samples: np.ndarray, centre: float = 0.0) -> np.ndarray:
        """All of `samples` as one row, converted `count` samples at a time."""
        starts = np.arange(0, len(samples), self.count * self.step)
        return self(samples, starts, centre).ravel()[: math.ceil(len(samples) / self.step)]


def rows_at(samples: np.ndarray, starts: np.ndarray, width: int) -> np.ndarray:
    """`samples[start : start + width]` for each start, with zeros wherever that lies outside `samples`."""
    if len(samples) < width:
        samples = np.pad(samples, (0, width - len(samples)))
    # This is sliding_window_view, without checks that take longer than copying a few short rows.
    shape, strides = (len(samples) - width + 1, width), (samples.itemsize,) * 2
    windows: np.ndarray = np.ndarray(shape, samples.dtype, np.ascontiguousarray(samples), strides=strides)
    inside = (starts >= 0) & (starts < len(windows))
    rows = windows[starts * inside]
    for row in np.nonzero(~inside)[0]:
        start = int(starts[row])
        part = samples[max(start, 0) : max(start + width, 0)]
        rows[row] = 0
        rows[row, max(-start, 0) :][: len(part)] = part
    return rows


def fast_size(least: float) -> int:
    """A length of at least `least` that the Fourier transform handles quickly."""
    return min(odd << max(math.ceil(math.log2(least / odd)), 0) for odd in (1, 3, 5, 9, 15, 25))


def _simplest_ratio(value: float, tolerance: float) -> Fraction:
    ratios = (Fraction(value).limit_denominator(1 << bits) for bits in range(64))
    return next(ratio for ratio in ratios if abs(ratio - value) <= tolerance * value)
