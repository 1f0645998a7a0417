"""Runs a packet front end over samples, and measures the frames that it cuts."""

import numpy as np
from made_bursts import RATE, noise
from made_files import samples_of

from emitprint.signals import find_front_end
from emitprint.signals.front_end import Tuning
from emitprint.simulate import Site


def white(count, seed=0):
    """Noise of unit power."""
    return noise(count / RATE, seed=seed)


def front_end(signal, stream, working=None):
    kind, options = find_front_end(signal)
    return kind(stream, working or kind.working_tuning(stream, options), options)


def detect(samples, signal, stream, working=None, size=1 << 30):
    finder = front_end(signal, stream, working)
    pieces = np.split(samples.astype(np.complex64), range(size, len(samples), size))
    return [burst for piece in pieces for burst in finder.push(piece)] + finder.flush()


def simulated(signal, devices=2, packets=3, gap=None, **site):
    """Samples, their tuning, and the recording that knows the truth."""
    recording = Site(signal, seed=1, **site).recording(devices, packets, gap=gap)
    samples = samples_of(recording)
    return samples, Tuning(recording.sample_rate, recording.frequency), recording


def shifted(samples, hertz, rate):
    return samples * np.exp(2j * np.pi * hertz / rate * np.arange(len(samples)))


def placed(count, *packets, snr_db=30):
    """`count` samples of noise with each (start, packet of unit power) added."""
    stream = white(count) * 10 ** (-snr_db / 20)
    for start, packet in packets:
        stream[start : start + len(packet)] += packet
    return stream


def likeness(first, second):
    return abs(np.vdot(first, second)) / np.linalg.norm(first) / np.linalg.norm(second)


def carrier_offset(frame, clean, rate):
    """Hz by which `frame` lies above the same waveform without an offset."""
    size = 1 << 20
    return np.fft.fftfreq(size, 1 / rate)[np.abs(np.fft.fft(frame * clean.conj(), size)).argmax()]
