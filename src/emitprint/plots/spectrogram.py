"""Spectrograms of recordings, with their bursts marked."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from emitprint.errors import UsageError
from emitprint.io.frames import Frames, is_set
from emitprint.io.sources import Recording, Source
from emitprint.plots.figure import drawing

log = logging.getLogger(__name__)

MOST_PANELS = 6
_BINS = 256
_COLUMNS = 1200
_MOST_NUMBERED = 40


def plot_bursts(found: Sequence[tuple[Source, Frames]], path: Path) -> None:
    recordings = [(source, frames) for source, frames in found if isinstance(source, Recording)]
    if not recordings:
        raise UsageError("a spectrogram needs a recording; frames files are already cut")
    if len(recordings) > MOST_PANELS:
        log.info("The plot shows the first %d of %d recordings", MOST_PANELS, len(recordings))
    shown = recordings[:MOST_PANELS]
    with drawing(path, 11, 0.6 + 2.4 * len(shown)) as figure:
        for axes, (recording, frames) in zip(
            figure.subplots(len(shown), squeeze=False)[:, 0], shown, strict=True
        ):
            _draw(axes, recording, frames)


def _draw(axes: Axes, recording: Recording, frames: Frames) -> None:
    level = 10 * np.log10(_peak_power(recording) + 1e-20)
    rate = recording.sample_rate
    centre, scale, unit = (
        (recording.frequency, 1e6, "MHz") if recording.frequency else (0, 1e3, "kHz from centre")
    )
    extent = (0, (recording.samples or 0) / rate, (centre - rate / 2) / scale, (centre + rate / 2) / scale)
    floor = np.median(level[level > level.max() - 120])
    axes.imshow(level.T, origin="lower", aspect="auto", extent=extent, cmap="magma", vmin=floor - 3)
    along_time = axes.get_xaxis_transform()
    colours = np.where(is_set(frames.reason), "#aaaaaa", "#3ddc97").tolist()
    spans = list(zip(frames.time, frames.span / rate, strict=True))
    axes.broken_barh(spans, (0.01, 0.98), transform=along_time, facecolors="none", edgecolors=colours)
    for index, time, colour in zip(frames.index, frames.time, colours, strict=True):
        if len(frames) <= _MOST_NUMBERED:
            axes.text(time, 0.96, f"{index} ", transform=along_time, color=colour, ha="right", va="top")
    axes.ticklabel_format(useOffset=False)
    axes.set(title=f"{recording.source}: {len(frames)} found", xlabel="seconds", ylabel=unit, xlim=extent[:2])


def _peak_power(recording: Recording) -> np.ndarray:
    """The highest power of each frequency in each column, so that short bursts show in long recordings."""
    segments = max((recording.samples or 0) // _BINS, 1)
    power = np.zeros((min(segments, _COLUMNS), _BINS), np.float32)
    window = np.hanning(_BINS).astype(np.float32)
    for block in recording.blocks():
        whole = np.nan_to_num(block.samples[: len(block.samples) // _BINS * _BINS], posinf=0, neginf=0)
        if len(whole):
            spectra = np.abs(np.fft.fft(whole.reshape(-1, _BINS) * window)) ** 2
            columns = (block.start // _BINS + np.arange(len(spectra))) * len(power) // segments
            filled, firsts = np.unique(columns, return_index=True)
            power[filled] = np.maximum(power[filled], np.maximum.reduceat(spectra, firsts))
    return np.fft.fftshift(power, axes=1)
