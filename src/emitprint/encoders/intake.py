"""Frames of any length and rate to the fixed-size inputs of a network, alike in training and in use."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Annotated, Literal, NamedTuple

import numpy as np
from msgspec import Meta

from emitprint.encoders.handcrafted import Preamble, handcrafted_features
from emitprint.encoders.spectrogram import SHORTEST, spectrogram
from emitprint.errors import UsageError
from emitprint.io.frames import Frames
from emitprint.signals.convert import convert
from emitprint.signals.dsp import unit_power
from emitprint.signals.front_end import Tuning

Transform = Literal["iq", "spectrogram"]

WIDEST = 16384
SAMPLES_A_BATCH = 1 << 16  # few enough to stay in the processor's cache
BURST_WINDOW = 256
BURST_WINDOWS = 16
WEAKEST_WINDOW = 0.25  # of the strongest one's energy; below it lie the lead-in and the gaps between pulses
LARGEST_RATE_RATIO = 16  # where the signal is not named, rates further apart are taken for two signals
LARGEST_NAMED_RATIO = 512  # where it is named; this bounds what resampling can cost


class Windows(NamedTuple):
    """Unit-power stretches of one width, in the order of the frames they came from: at least one of each."""

    iq: np.ndarray
    rows: np.ndarray  # the frame that each came from

    def pooled(self, values: np.ndarray) -> np.ndarray:
        """The mean of `values`, which has one entry a window, for each frame."""
        starts = np.flatnonzero(np.diff(self.rows, prepend=-1))
        if len(starts) == len(values):
            return values
        counts = np.diff(starts, append=len(values)).astype(np.float32)
        return (np.add.reduceat(values, starts).T / counts).T


@dataclass(frozen=True)
class Intake:
    sample_rate: Annotated[float, Meta(ge=1e-9, le=1e12)]
    signal: str | None
    width: Annotated[int, Meta(ge=SHORTEST, le=WIDEST)]
    windows: Annotated[int, Meta(ge=1, le=1024)] = 1  # 1: the frame's start; more: its strongest stretches
    transform: Transform = "iq"
    features: Annotated[int, Meta(ge=0, le=4)] = 0  # how many of the hand-crafted features go in
    preamble: Preamble | None = None

    def __post_init__(self) -> None:
        if self.preamble and len(self.preamble.i) > self.width:
            raise ValueError("the preamble is longer than a window")

    @classmethod
    def suiting(cls, frames: Frames, transform: Transform = "iq") -> Intake:
        """Whole frames where they are aligned preambles, and windows where they are long, loose bursts."""
        short, typical, long = np.quantile(frames.length, [0.1, 0.5, 0.9]).astype(int).tolist()
        uneven = short < long or typical > WIDEST
        loose = frames.signal == "burst" or (frames.signal is None and uneven)
        if loose and typical > 2 * BURST_WINDOW:
            return cls(frames.sample_rate, frames.signal, BURST_WINDOW, BURST_WINDOWS, transform)
        return cls(frames.sample_rate, frames.signal, min(max(typical, SHORTEST), WIDEST), 1, transform)

    def cut(self, frames: Frames) -> Windows:
        """Raises UsageError if `frames` hold another kind of signal."""
        self.check(frames)
        frames = convert(frames, Tuning(self.sample_rate))
        if self.windows == 1:
            return Windows(unit_power(frames.at_width(self.width)), np.arange(len(frames)))
        count = max(frames.width // self.width, 1)
        pieces = frames.at_width(count * self.width).reshape(len(frames), count, self.width)
        whole = np.arange(count) < np.maximum(frames.length // self.width, 1)[:, None]
        energy = np.where(whole, np.vecdot(pieces, pieces).real, -1)
        ranked = np.argsort(-energy, axis=1, kind="stable")[:, : self.windows]
        energy = np.take_along_axis(energy, ranked, axis=1)
        rows, ranks = np.nonzero(energy >= WEAKEST_WINDOW * energy[:, :1])
        return Windows(unit_power(pieces[rows, ranked[rows, ranks]]), rows)

    def batches(self, windows: int) -> list[slice]:
        """How to divide so many windows among runs of a network."""
        size = max(SAMPLES_A_BATCH // self.width, 1)
        return [slice(first, first + size) for first in range(0, windows, size)]

    def inputs(self, iq: np.ndarray) -> dict[str, np.ndarray]:
        """What the network is fed for the windows `iq`, by the name of each input."""
        return {"samples": self.samples(iq)} | self.features_of(iq)

    def features_of(self, iq: np.ndarray) -> dict[str, np.ndarray]:
        """The `features` input, if the network takes one."""
        if not self.features:
            return {}
        return {"features": handcrafted_features(iq, self.sample_rate, self.preamble)[:, : self.features]}

    def samples(self, iq: np.ndarray) -> np.ndarray:
        """(windows, 2, width) of I and Q, or (windows, 1, frequencies, times)."""
        if self.transform == "spectrogram":
            return spectrogram(iq)[:, None]
        return np.stack([iq.real, iq.imag], axis=1, dtype=np.float32)

    def check(self, frames: Frames) -> None:
        named, growth = self.signal and frames.signal, self.sample_rate / frames.sample_rate
        if named and self.signal != frames.signal:
            raise UsageError(
                f"the model was trained on {self.signal} frames, but these are {frames.signal}; "
                "train one on this signal"
            )
        if max(growth, 1 / growth) > (LARGEST_NAMED_RATIO if named else LARGEST_RATE_RATIO):
            raise UsageError(
                f"the model was trained at {self.sample_rate:,.0f} S/s, too far from the "
                f"{frames.sample_rate:,.0f} S/s of these frames to be the same signal; train one on them"
            )
