"""Finds the stretch of their frames that all devices send alike, so that no fingerprint learns a payload."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from emitprint.encoders.holdout import rows_by_label
from emitprint.encoders.waveform.alignment import Aligner
from emitprint.io.frames import Frames
from emitprint.signals.dsp import power

SHORTEST = 12
_LEAST_SHARE = 1 / 32  # of a frame; less than this is likelier chance than a preamble
_MOST_SAMPLES = 1 << 19
_MOST_DEVICES = 24
_MOST_FRAMES = 288
_LONGEST = 1 << 16
_LONG_ENOUGH_TO_WANDER = 1024
_MOST_NOISE = 0.3
# The most that the front ends cut. A frame of the first two cannot reach its payload in that time.
_PREAMBLE_SECONDS: dict[str | None, float] = {"adsb": 9.5e-6, "lora": 8.2e-3, "wifi": 17e-6, "ble": 72e-6}
_OTHER_BITS = 0.22  # power, against the signal's, by which a device's mean departs where its bits differ
_SHRINK = 0.7


@dataclass(frozen=True)
class Stretch:
    """Samples `start` to `stop` are sent alike. From `first` to `start` the transmitter turns on."""

    first: int
    start: int
    stop: int

    @property
    def size(self) -> int:
        return self.stop - self.first


def evenly(labels: np.ndarray, most: int) -> np.ndarray:
    """About `most` rows in order, shared fairly among the labels and evenly spaced within each."""
    sizes = np.bincount(labels)
    if len(labels) <= most:
        return np.arange(len(labels))
    ordered = np.sort(sizes)
    quotas = (most - ordered.cumsum() + ordered) // np.arange(len(sizes), 0, -1)
    taken = np.minimum(sizes, max(quotas[np.argmax(quotas < ordered)], 1))
    owner = np.arange(len(sizes)).repeat(taken)
    rank = np.arange(len(owner)) - (taken.cumsum() - taken)[owner]
    places = (sizes.cumsum() - sizes)[owner] + rank * sizes[owner] // taken[owner]
    return np.sort(np.argsort(labels, kind="stable")[places])


def common_stretch(frames: Frames, labels: np.ndarray) -> Stretch | None:
    """None if the frames have no such stretch."""
    rows = np.flatnonzero(labels % -(-(labels.max() + 1) // _MOST_DEVICES) == 0)
    rows = rows[evenly(labels[rows], _MOST_FRAMES)]
    # Every device must have frames that reach the end.
    longest = np.zeros(labels.max() + 1, int)
    np.maximum.at(longest, labels, frames.length)
    usual = int(np.median(frames.length[rows]))
    width = min(int(np.quantile(frames.length[rows], 0.1)), int(np.quantile(longest, 0.1)), _LONGEST)
    rows = rows[frames.length[rows] >= width]
    if width < SHORTEST:
        return None
    if frames.signal in ("adsb", "lora") and width <= _PREAMBLE_SECONDS[frames.signal] * frames.sample_rate:
        return Stretch(0, 0, width)
    rows = rows[evenly(labels[rows], max(_MOST_SAMPLES // width, 2 * _MOST_DEVICES))]
    iq, devices = frames.iq[rows, :width], np.unique(labels[rows], return_inverse=True)[1]

    best, shortest = None, max(SHORTEST, _LEAST_SHARE * min(usual, _LONGEST))
    for window in _windows(width):
        if best and (best.size == width or window[1] < best.size * _SHRINK):
            break
        start, stop = _run_around(iq, devices, *window)
        for _ in range(2):  # a run stands only when the rows are aligned on it
            if stop - start >= SHORTEST and (start, stop) != window:
                start, stop = _run_around(iq, devices, *(window := (start, stop)))
        if stop - start >= shortest:
            found = Stretch(0 if _turns_on(iq, start, stop) else start, start, stop)
            best = found if best is None or found.size > best.size else best
    if best is None and frames.signal in _PREAMBLE_SECONDS:  # too noisy to tell, but the standard says
        stop = min(width, int(_PREAMBLE_SECONDS[frames.signal] * frames.sample_rate))
        return Stretch(0, 0, stop if stop >= SHORTEST else width)
    return best


def _windows(width: int) -> Iterator[tuple[int, int]]:
    """Where to look, the widest first: from the first sample, and from further in, past a turn-on."""
    size = width
    while size >= max(SHORTEST, _LEAST_SHARE * width):
        yield 0, size
        if size + size // 2 <= width:
            yield min(size, width - size), min(2 * size, width)
        size = int(size * _SHRINK)


def _run_around(iq: np.ndarray, devices: np.ndarray, start: int, stop: int) -> tuple[int, int]:
    """The first run of samples within or beyond the window in which the rows agree, once aligned on it."""
    end = min(stop + (stop - start) // 2, iq.shape[1])
    aligner = Aligner.fit(iq[:, :end], start, stop=stop)
    aligned = aligner.align(iq[:, :end])
    clear = aligned.misfit <= np.quantile(aligned.misfit, 0.9, method="higher") * 1.5
    clear |= (np.bincount(devices, clear) == 0)[devices]
    rows = aligned.iq[clear] / np.sqrt(1 + np.minimum(aligned.misfit[clear, None], 1e6))
    rows, devices = _steadied(rows, aligner.template, stop - start), devices[clear]
    template = rows.mean(axis=0)
    # No OFDM symbol is shorter than a few periods of its training field.
    smoothing = max(3, (stop - start) // 128, 2 * aligner.ladder[0].lag * aligner.is_wideband)
    on = np.quantile(_smooth(power(rows[:, start:stop]).mean(axis=0), smoothing), 0.9) + 1e-20

    departure = power(rows - template) / on
    scattered = _smooth(departure.mean(axis=0), smoothing)
    lit = power(template) > on / 4
    noise = min(scattered[lit].min(initial=np.inf), _MOST_NOISE)
    means = np.stack([rows[own].mean(axis=0) for own in rows_by_label(devices)])
    apart = power(means - template) / on - 2 * noise / np.bincount(devices)[:, None]
    differs = (
        (scattered > _OTHER_BITS + 2 * noise)
        | (np.quantile(_smooth(apart, smoothing), 0.75, axis=0, method="higher") > _OTHER_BITS)
        | (_smooth(apart, 3 * smoothing).max(axis=0) > 2.5 * _OTHER_BITS)
    )
    for first, last in np.flatnonzero(np.diff(~differs, prepend=False, append=False)).reshape(-1, 2).tolist():
        if last < iq.shape[1]:
            last -= smoothing + 3 + (last - first) // 48  # the first bit that differs has begun by then
        signal = power(template[first:last]).sum() / on
        if (
            min(last, stop) - max(first, start) >= SHORTEST
            and signal > 2 * departure[:, first:last].mean(0).sum()
        ):
            return first, last
    return 0, 0


def _steadied(rows: np.ndarray, template: np.ndarray, size: int) -> np.ndarray:
    """Without slow wander of phase and errors of timing, which are not bits."""
    slope = np.gradient(template)
    slope -= template * np.vdot(template, slope) / np.vdot(template, template)
    delay = np.clip(((rows - template) @ slope.conj()).real / (power(slope).sum() + 1e-20), -0.5, 0.5)
    rows = rows - delay[:, None] * slope
    if size < _LONG_ENOUGH_TO_WANDER:
        return rows
    turn = _smooth(rows * template.conj(), size // 8)
    return rows * turn.conj() / (np.abs(turn) + 1e-20)


def _turns_on(iq: np.ndarray, start: int, stop: int) -> bool:
    """Whether what comes before the common stretch is a transmitter starting, rather than bits."""
    opening = power(iq[:, : max(start // 8, 2)]).mean(axis=1)
    silent = np.median(opening / (power(iq[:, start:stop]).mean(axis=1) + 1e-30)) < 0.15
    return start <= (stop - start) * (1.25 if silent else 0.05)


def _smooth(values: np.ndarray, size: int) -> np.ndarray:
    from scipy.ndimage import uniform_filter1d

    return uniform_filter1d(values, size)
