"""The ideal preambles that hand-crafted features are measured against, and which one frames open with."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from emitprint.encoders.handcrafted import Preamble
from emitprint.encoders.intake import Intake
from emitprint.io.frames import Frames
from emitprint.signals.wifi.preamble import LONG, SHORT

FRAMES_COMPARED = 64
LEAST_LIKENESS = 0.25
UPCHIRPS = 8
USUAL_RATES = (25e6, 20e6, 1e6)  # tried for plain arrays, whose rate is given as 1


def recognised_preamble(intake: Intake, frames: Frames) -> Preamble | None:
    """The Wi-Fi or LoRa preamble that explains most of these frames, if one does, named or not."""
    if intake.windows > 1:
        return None
    iq = intake.cut(frames[:: -(-len(frames) // FRAMES_COMPARED)]).iq
    rates = USUAL_RATES if intake.sample_rate == 1 else [intake.sample_rate]
    kinds = (wifi_preambles, lora_preambles)
    candidates = [preamble for kind in kinds for rate in rates for preamble in kind(rate, intake.width)]
    likeness = [np.median(preamble.likeness(iq)) for preamble in candidates]
    return candidates[np.argmax(likeness)] if max(likeness, default=0) >= LEAST_LIKENESS else None


def wifi_preambles(sample_rate: float, width: int) -> Iterator[Preamble]:
    """The 802.11 short and long training fields, if the short one fits in `width`."""
    period = round(0.8e-6 * sample_rate)
    if period < 16 or width < 10 * period:
        return
    time = np.arange(min(width, round(16e-6 * sample_rate)))[:, None] / sample_rate
    subcarriers = 312.5e3 * np.fft.fftfreq(64, 1 / 64)
    short = np.exp(2j * np.pi * subcarriers * time) @ SHORT
    long = np.exp(2j * np.pi * subcarriers * (time - 9.6e-6)) @ LONG
    yield Preamble.of(np.where(time[:, 0] < 8e-6 - 1e-12, short, long), period, 2 * period, 10 * period)


def lora_preambles(sample_rate: float, width: int) -> Iterator[Preamble]:
    """The upchirps of each spreading factor and bandwidth of which at least two fit in `width`."""
    for bandwidth in (125e3, 250e3, 500e3):
        for chips in 2 ** np.arange(5, 13):
            period = chips * sample_rate / bandwidth
            count = min(int(width / period), UPCHIRPS)
            if count >= 2 and bandwidth <= sample_rate:
                swept = np.arange(int(count * period)) / period % 1
                samples = np.exp(1j * np.pi * chips * swept * (swept - 1))
                yield Preamble.of(samples, round(period), 0, len(samples), chirps=True)
