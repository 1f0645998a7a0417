"""Plain synthetic bursts with known edges, for the generic front end and for conversion."""

import numpy as np

from emitprint.signals.burst import BurstFrontEnd
from emitprint.signals.front_end import Tuning
from emitprint.specs import NoOptions

RATE = 250e3


def noise(seconds, rate=RATE, seed=0):
    """White noise of unit power in 250 kHz."""
    parts = np.random.default_rng(seed).standard_normal(2 * round(seconds * rate), np.float32)
    return parts.view(np.complex64) * np.float32(np.sqrt(rate / RATE / 2))


def tone(seconds, rate=RATE, snr_db=20, offset=30e3):
    time = np.arange(round(seconds * rate)) / rate
    return (10 ** (snr_db / 20) * np.exp(2j * np.pi * offset * time)).astype(np.complex64)


def fsk(seconds, rate=RATE, snr_db=20, offset=10e3, deviation=30e3, baud=20e3):
    symbol = (np.arange(round(seconds * rate)) * baud / rate).astype(int)
    signs = np.random.default_rng(1).choice([-1, 1], symbol[-1] + 1)[symbol]
    phase = 2 * np.pi * deviation / rate * np.cumsum(signs)
    return (tone(seconds, rate, snr_db, offset) * np.exp(1j * phase)).astype(np.complex64)


def ook(pulses, rate=RATE, snr_db=20, offset=30e3, width=500e-6, gap=2e-3):
    carrier = tone(pulses * (width + gap) - gap, rate, snr_db, offset)
    return carrier * (np.arange(len(carrier)) / rate % (width + gap) < width)


def add(stream, rate=RATE, /, *placed):
    """`stream` with each (seconds, burst) added to it."""
    for seconds, burst in placed:
        part = stream[round(seconds * rate) :][: len(burst)]
        part += burst[: len(part)]
    return stream


def detect(samples, stream=RATE, working=None):
    stream = stream if isinstance(stream, Tuning) else Tuning(stream)
    front_end = BurstFrontEnd(stream, working or stream, NoOptions())
    return front_end.push(samples.astype(np.complex64)) + front_end.flush()
