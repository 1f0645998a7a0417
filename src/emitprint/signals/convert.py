"""Retune and resample frames to a registry's working tuning."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from emitprint.io.frames import Frames
from emitprint.signals import DEFAULT_SIGNAL
from emitprint.signals.dsp import occupied_band, resample, shift
from emitprint.signals.front_end import Tuning

# The resampler is flat over this share of the lower of its two rates.
PASSBAND = 0.91
# Packets cut about frequencies further apart than this share of their rate are on different channels.
SAME_CHANNEL = 0.02


def convert(frames: Frames, working: Tuning) -> Frames:
    """`frames` at the working tuning. Each row's result depends on that row alone.

    A row whose signal lies outside the working band, or a packet on another channel, keeps a centre of its
    own, given in `frequency`. Where either frequency is unknown, the row is taken as tuned alike.
    """
    if frames.sample_rate == working.sample_rate and (
        working.frequency is None or (frames.frequency == working.frequency).all()
    ):
        return frames
    wanted = np.nan_to_num((np.nan if working.frequency is None else working.frequency) - frames.frequency)
    on_channels = frames.signal not in (None, DEFAULT_SIGNAL)
    if on_channels:
        wanted[np.abs(wanted) > SAME_CHANNEL * frames.sample_rate] = 0
    if frames.sample_rate == working.sample_rate and not wanted.any():
        return frames
    centres = wanted.copy()
    narrowing = (working.sample_rate < frames.sample_rate) & np.isfinite(frames.frequency)
    doubtful = ((wanted != 0) | narrowing) & (frames.length > 0) & (not on_channels)
    rows = []
    with np.errstate(invalid="ignore", over="ignore"):  # rows that are not finite stay so
        for number, row in enumerate(frames.rows()):
            if doubtful[number]:
                band = occupied_band(row, frames.sample_rate)
                centres[number] = choose_centre(band, wanted[number], frames.sample_rate, working.sample_rate)
            rows.append(convert_row(row, frames.sample_rate, working.sample_rate, centres[number]))
    packed = Frames.of_rows(rows, working.sample_rate)
    return replace(
        frames,
        iq=packed.iq,
        length=packed.length,
        sample_rate=packed.sample_rate,
        frequency=frames.frequency + centres,
    )


def choose_centre(band: tuple[float, float], wanted: float, rate: float, new_rate: float) -> float:
    """Where to put a frame's 0 Hz so that it holds `band`. All are in Hz from the present 0 Hz.

    In order of preference: at `wanted`, where it is now, or in the middle of the band.
    """
    low, high = band
    reach = new_rate / 2 * (1 if new_rate == rate else PASSBAND)
    for centre in (wanted, 0.0):
        if centre - reach <= low and high <= centre + reach:
            return centre
    middle = (low + high) / 2
    # A band too wide for any centre loses its edges anyway, so stay on the working tuning if that is near.
    return wanted if high - low > 2 * reach and abs(middle - wanted) < reach else round(middle)


def convert_row(row: np.ndarray, rate: float, new_rate: float, centre: float = 0.0) -> np.ndarray:
    """`row` at `new_rate`, with what lay `centre` Hz from its 0 Hz moved to 0 Hz. Sample 0 keeps its time."""
    # Shifting at the higher rate keeps the band's edge from wrapping round.
    if new_rate > rate:
        return shift(resample(row, rate, new_rate), -centre / new_rate)
    return resample(shift(row, -centre / rate), rate, new_rate)
