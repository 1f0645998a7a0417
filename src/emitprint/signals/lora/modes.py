"""Telling a frame's mode from its chirps, since frames of different modes cannot be compared."""

from __future__ import annotations

from functools import lru_cache

import numpy as np

from emitprint.io.frames import Frames, is_set
from emitprint.signals.dsp import fft, power, unit_power
from emitprint.signals.lora.settings import FRAME_CHIRPS, FRAME_SECONDS, RASTER, LoraOptions, Mode

_FRAMES_POLLED = 64
_ROWS_AT_ONCE = 64
_SURE_MATCH = 0.4  # a mode of the same slope, the closest to any other, matches by a quarter
_CLEARLY_BETTER = 2.5
_ABOVE_CHANCE = 5


def commonest_mode(frames: Frames, modes: list[Mode]) -> Mode | None:
    """Of `modes`; None if the frames are no clear chirps of any."""
    usable = np.flatnonzero(~is_set(frames.reason) & np.isfinite(frames.iq).all(axis=1))
    polled = frames[usable[:: len(usable) // _FRAMES_POLLED + 1]]
    matches = np.array([_match(polled, mode) for mode in LoraOptions().modes()])
    votes = np.bincount(matches.argmax(axis=0)[_is_clear(matches)], minlength=len(matches))
    counted = dict(zip(LoraOptions().modes(), votes.tolist(), strict=True))
    best = max(modes, key=counted.__getitem__)
    return best if counted[best] else None


def only_in_mode(frames: Frames, wanted: Mode) -> Frames:
    """`frames` with a reason on each row that is clearly of another mode."""
    own = _match(frames, wanted)
    doubtful = np.flatnonzero((own < _SURE_MATCH) & ~is_set(frames.reason))
    if not len(doubtful):
        return frames
    modes, reasons, suspects = LoraOptions().modes(), frames.reason.copy(), frames[doubtful]
    matches = np.array([_match(suspects, mode) for mode in modes])
    other = _is_clear(matches) & (matches.max(axis=0) > _CLEARLY_BETTER * own[doubtful])
    for row, best in zip(doubtful[other], matches.argmax(axis=0)[other], strict=True):
        reasons[row] = f"sent in mode {modes[best]}, and this registry is for {wanted}"
    return frames.with_columns(reason=reasons)


def _is_clear(matches: np.ndarray) -> np.ndarray:
    """Which frames have a best mode that noise would not give, from their matches (modes, frames)."""
    return matches.max(axis=0) > _ABOVE_CHANCE * np.median(matches, axis=0)


def _match(frames: Frames, mode: Mode) -> np.ndarray:
    """The share of each frame's energy that is `mode`'s preamble, at the best carrier offset."""
    preamble = _preamble(mode, frames.sample_rate)
    size = 2 * len(preamble)
    possible = np.abs(np.fft.fftfreq(size, 1 / frames.sample_rate)) <= 0.55 * RASTER
    scale = size / len(preamble) / np.count_nonzero(preamble)
    found = np.zeros(len(frames))
    if mode.bandwidth > frames.sample_rate:
        return found
    with np.errstate(invalid="ignore", over="ignore"):
        for first in range(0, len(frames), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            tones = fft(unit_power(frames[rows].at_width(len(preamble))) * preamble.conj(), size)
            found[rows] = scale * power(tones[:, possible]).max(axis=1)
    return found


@lru_cache(maxsize=64)
def _preamble(mode: Mode, rate: float) -> np.ndarray:
    symbols = np.arange(max(round(FRAME_SECONDS * rate), 1)) / (mode.seconds * rate)
    return mode.upchirp(symbols % 1 - 0.5) * (symbols < FRAME_CHIRPS)
