"""Sensor bursts with chosen flaws, written apart from the simulator so that each checks the other."""

from dataclasses import dataclass, replace

import numpy as np

from emitprint.io.frames import Frames

RATE = 250e3
TUNING = 433.92e6
LEAD = 0.5e-3
CHIPS = {
    "nrz": ([0], [1]),
    "manchester": ([0, 1], [1, 0]),
    "pwm": ([1, 0, 0], [1, 1, 0]),
    "ppm": ([1, 0, 0], [1, 0, 0, 0, 0]),
}


@dataclass(frozen=True)
class Sensor:
    """On-off keyed, unless it has a `deviation`. Units are hertz and seconds."""

    carrier: float = 20e3
    code: str = "pwm"
    chip_rate: float = 5000.0
    deviation: float = 0.0
    stretch: float = 0.0  # added to every pulse, or to every run of the upper tone
    rise: float = 8e-6
    fall: float = 8e-6
    pulse_slope: float = 0.0  # hertz a second, from each pulse's start
    burst_slope: float = 0.0
    kick: float = 0.0  # radians at turn-on, gone in 20 us
    sag: float = 0.0  # share of the amplitude lost a second within a pulse

    def samples(self, rng, bits=None, snr_db=30, gain=None, rate=RATE):
        """A burst between two margins of noise; a `gain` above 1 clips I and Q."""
        bits = rng.integers(2, size=48) if bits is None else bits
        chips = np.concatenate([CHIPS[self.code][bit] for bit in bits])
        changes = np.diff(chips, prepend=0, append=0)
        starts = np.flatnonzero(changes > 0) / self.chip_rate
        ends = np.flatnonzero(changes < 0) / self.chip_rate + self.stretch
        duration = len(chips) / self.chip_rate
        time = (np.arange(round((duration + 2 * LEAD) * rate)) + rng.random()) / rate - LEAD
        phase = (
            2 * np.pi * (self.carrier + self.burst_slope / 2 * (time - duration / 2)) * (time - duration / 2)
        )
        if self.deviation:
            upper = np.clip(time[:, None] - starts, 0, ends - starts).sum(axis=1)
            phase += 2 * np.pi * self.deviation * (2 * upper - time)
            envelope = (time > 0) & (time < duration)
        else:
            pulse = np.maximum(np.searchsorted(starts - self.rise, time) - 1, 0)
            since, left = time - starts[pulse], ends[pulse] - time
            envelope = np.clip(np.minimum(since / self.rise, left / self.fall) + 0.5, 0, 1) * (
                1 - self.sag * since
            )
            phase += np.pi * self.pulse_slope * since**2 + self.kick * np.clip(1 - since / 20e-6, 0, 1)
            phase += 2 * np.pi * rng.random(len(starts))[pulse]
        clean = envelope * np.exp(1j * (phase + 2 * np.pi * rng.random()))
        received = clean + noise(rng, len(time)) * 10 ** (-snr_db / 20)
        if gain:
            received = np.clip(gain * received.view(float), -1, 1).view(complex)
        return received.astype(np.complex64)

    def frames(self, count, seed=0, wander=0.0, bits=None, snr_db=30, gain=None, **columns):
        """Bursts whose carrier has the standard deviation `wander`."""
        rng = np.random.default_rng([seed, round(abs(self.carrier))])
        units = [self.moved(wander * rng.standard_normal()) for _ in range(count)]
        rows = [unit.samples(rng, bits, snr_db, gain) for unit in units]
        return Frames.of_rows(rows, RATE, **{"frequency": TUNING, **columns})

    def moved(self, hertz):
        return replace(self, carrier=self.carrier + hertz)


TYRE = Sensor(2e3, "manchester", 19200.0, 35e3)


def noise(rng, count):
    return rng.standard_normal(2 * count).view(complex) / np.sqrt(2)
