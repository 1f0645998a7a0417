"""The way from a transmitter's modulator, through the air, to a receiver's samples."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from emitprint.errors import UsageError
from emitprint.signals.dsp import phasors
from emitprint.simulate import draws, impairments
from emitprint.simulate.hardware import RECEIVER, Spread, Traits, draw_traits, warmed
from emitprint.simulate.protocols.protocol import Protocol
from emitprint.simulate.traffic import Traffic
from emitprint.units import format_hertz

MARGIN = 16  # samples in which the receiver's filter and the echoes die away
BATCH_SAMPLES = 1 << 15  # small enough for the processor's cache
LONGEST_PACKET = 1 << 23
FILTER_ORDER = 6
# How the echoes' power divides among the fixed surroundings, the day's, and what moves between packets.
STEADY, DAILY, MOVING = 0.5, 0.45, 0.05


@dataclass(frozen=True)
class Link:
    protocol: Protocol
    make: Mapping[str, Spread]
    seed: int
    sample_rate: float
    offset: float  # Hz from the receiver's tuning up to the nominal carrier
    snr_db: float
    level_dbfs: float
    level_spread_db: float
    multipath: bool
    perfect_receivers: bool
    bits: int

    def __post_init__(self) -> None:
        needed = self.protocol.band + 2 * abs(self.offset)
        if not self.sample_rate >= needed:
            raise UsageError(
                f"this signal and tuning need a sample rate of {format_hertz(needed, 'S/s')} or more"
            )

    @property
    def oversampling(self) -> int:
        return math.ceil((self.protocol.render_rate + 2 * abs(self.offset)) / self.sample_rate)

    def batch_rows(self, width: int) -> int:
        if width * self.oversampling > LONGEST_PACKET:
            raise UsageError("one such packet has too many samples to simulate; lower the sample rate")
        return max(BATCH_SAMPLES // (width * self.oversampling), 1)

    def receivers(self, receiver: np.ndarray, day: np.ndarray) -> Traits:
        perfect = {name: Spread(0.5 if name == "cutoff" else 0) for name in RECEIVER}
        return draw_traits(
            perfect if self.perfect_receivers else RECEIVER, self.seed, "receiver", receiver, day
        )

    def conditions(self, traffic: Traffic) -> tuple[Traits, Traits]:
        """The state of each packet's transmitter, and that of its path and receiver, as columns."""
        rng = traffic.generator("conditions")
        device, receiver, day = traffic.device[:, None], traffic.receiver[:, None], traffic.day[:, None]
        sender = draw_traits(self.make, self.seed, "transmitter", device, day, rng)
        sender = warmed(sender, traffic.celsius(traffic.device)[:, None], self.protocol.one_crystal)

        def fading(purpose: str, count: int) -> np.ndarray:
            path = np.arange(count)
            return (
                STEADY**0.5 * draws.complex_normal(self.seed, purpose, device, receiver, path)
                + DAILY**0.5 * draws.complex_normal(self.seed, purpose, device, receiver, path, day)
                + MOVING**0.5 * draws.white_noise(rng, len(traffic), count)
            )

        path = self.receivers(receiver, day)
        path["echoes"] = fading("echoes", impairments.ECHOES)
        path["snr_db"] = self.snr_db + self.level_spread_db * 2**0.5 * fading("level", 1).real
        return sender, path

    def arriving(
        self, traffic: Traffic, sender: Traits, path: Traits, start: np.ndarray, width: int
    ) -> np.ndarray:
        """`width` samples of each packet, which begins at its sample `start`, where noise has unit power."""
        from scipy import fft

        protocol, rng = self.protocol, traffic.generator("oscillators")
        rate = self.sample_rate * self.oversampling
        size = fft.next_fast_len(width + 2 * MARGIN) * self.oversampling
        time = np.arange(size) / rate - (MARGIN + start[:, None]) / self.sample_rate
        own_time = time * (1 + 1e-6 * (sender["clock_ppm"] - path["carrier_ppm"]))

        messages = traffic.messages()
        samples = impairments.mix(protocol.baseband(messages, own_time, sender, rng), sender)
        gain, distortion = impairments.amplify(samples, sender)
        gate, pulling = impairments.key(*protocol.keying(messages, own_time), sender)
        gain *= gate * np.exp(-np.float32(sender["droop_per_s"]) * time.astype(np.float32))
        jitter = np.hypot(sender["phase_noise_deg"], path["phase_noise_deg"])
        wander = impairments.phase_noise(rng, jitter, size, rate / (2 * protocol.loop_bandwidth))
        carrier = self.offset + protocol.frequency * 1e-6 * (sender["carrier_ppm"] - path["carrier_ppm"])
        cycles = (carrier + sender["chirp_hz_per_s"] / 2 * time) * time + rng.random(carrier.shape)
        samples *= phasors(cycles + (distortion + pulling + wander)) * gain

        spectra = fft.fft(samples, overwrite_x=True) * self._response(
            sender, path, fft.fftfreq(size, 1 / rate)
        )
        aliased = spectra.reshape(len(spectra), self.oversampling, -1).mean(axis=1)
        return fft.ifft(aliased, overwrite_x=True)[:, MARGIN : MARGIN + width]

    def received(self, arriving: np.ndarray, receiver: Traits, rng: np.random.Generator) -> np.ndarray:
        """Add noise, and pass the sum through the receiver's mixer and converter."""
        gain = 10 ** ((self.level_dbfs + receiver["gain_db"]) / 20) / math.sqrt(1 + 10 ** (self.snr_db / 10))
        samples = (arriving + draws.white_noise(rng, *arriving.shape)) * np.float32(gain)
        return impairments.digitise(impairments.mix(samples, receiver), self.bits)

    def _response(self, sender: Traits, path: Traits, hertz: np.ndarray) -> np.ndarray:
        protocol = self.protocol
        across = np.float32(np.clip((hertz - self.offset) / protocol.band, -1, 1))
        decibels = np.float32(path["snr_db"]) + np.float32(sender["tilt_db"]) * across
        stopped = np.float32((hertz / self.sample_rate) ** (2 * FILTER_ORDER)) * np.float32(
            path["cutoff"] ** (-2 * FILTER_ORDER)
        )
        response = np.exp(decibels * np.float32(math.log(10) / 20)) / np.sqrt(1 + stopped)
        if not self.multipath:
            return response
        return response * impairments.multipath(
            path["echoes"],
            protocol.delay_spread,
            protocol.direct_share,
            protocol.band,
            hertz - self.offset,
        )


def rows_of(traits: Traits, rows: slice) -> Traits:
    return {name: values[rows] for name, values in traits.items()}
