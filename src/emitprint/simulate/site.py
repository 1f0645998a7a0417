"""A seeded population of transmitters and receivers, and the two ways to listen to it."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from emitprint.errors import UsageError
from emitprint.io.frames import Frames
from emitprint.simulate.framing import simulate_frames
from emitprint.simulate.hardware import PERFECT_TRANSMITTER, Spread, Traits, draw_traits
from emitprint.simulate.link import Link
from emitprint.simulate.protocols import find_protocol
from emitprint.simulate.protocols.protocol import Protocol
from emitprint.simulate.recording import SimulatedRecording
from emitprint.simulate.traffic import Numbers, Traffic


@dataclass(frozen=True)
class Site:
    """Transmitters of one model and the receivers that hear them. Each depends on `seed` and its number."""

    signal: str = "fsk"  # with options, as in `ook:code=ppm`
    seed: int = 0
    snr_db: float = 20.0  # the signal while on, over the noise in the whole sampled band
    sample_rate: float | None = None  # the receiver's; frames come at the front end's working rate
    offset: float = 0.0  # Hz from the receiver's tuning up to the nominal carrier
    level_dbfs: float = -15.0  # a typical packet's RMS; from about 0 up it clips
    level_spread_db: float = 2.0  # how paths differ in SNR
    bits: int | None = None  # of the converter; 0 neither rounds nor clips
    multipath: bool = True
    perfect_receivers: bool = False
    spread: float = 1.0  # scales how much units differ; 0 makes them identical
    traits: Mapping[str, Spread] = field(default_factory=dict)  # replace those of the signal's make

    def __post_init__(self) -> None:
        limits = {
            "the SNR in dB": (self.snr_db, -60, 150),
            "the sample rate": (self.sample_rate or 0, 0, 500e6),
            "the level in dBFS": (self.level_dbfs, -100, 60),
            "the converter's bits": (self.bits or 0, 0, 24),
            "the spread": (self.spread, 0, 10),
        }
        for name, (value, lowest, highest) in limits.items():
            if not lowest <= value <= highest:
                raise UsageError(f"{name} must lie between {lowest:g} and {highest:g}, not {value:g}")

    @cached_property
    def protocol(self) -> Protocol:
        return find_protocol(self.signal)

    @cached_property
    def make(self) -> dict[str, Spread]:
        if stray := self.traits.keys() - PERFECT_TRANSMITTER.keys():
            raise UsageError(
                f"there is no trait {min(stray)!r}; choose from {', '.join(PERFECT_TRANSMITTER)}"
            )
        make = {**PERFECT_TRANSMITTER, **self.protocol.make, **self.traits}
        return {name: replace(trait, unit=trait.unit * self.spread) for name, trait in make.items()}

    def transmitters(self, devices: Iterable[int]) -> Traits:
        """The true traits of `devices`, as built and at room temperature."""
        return draw_traits(self.make, self.seed, "transmitter", np.array(list(devices)))

    def addresses(self, devices: Iterable[int]) -> list[str]:
        """The address that each of `devices` owns."""
        numbers = np.array(list(devices))
        nothing = np.zeros_like(numbers)
        traffic = Traffic(self.seed, 0, None, numbers, nothing, nothing, nothing, numbers, nothing > 0)
        return self.protocol.claimed(traffic.messages())

    def recording(
        self,
        devices: Numbers = 10,
        packets: int = 20,
        *,
        receiver: int = 0,
        day: int = 0,
        take: int = 0,
        temperature: float | None = None,
        spoofers: Mapping[int, int] | None = None,
        randomising: Iterable[int] = (),
        gap: float | None = None,
    ) -> SimulatedRecording:
        """Raw IQ with `packets` from each device, one to two `gap`s (seconds) apart. See `frames`."""
        axes = {"devices": devices, "receiver": [receiver], "day": [day], "packets": packets}
        traffic = Traffic.grid(self.seed, take, temperature, axes, spoofers, randomising)
        return SimulatedRecording.of(self._link(), traffic, gap)

    def frames(
        self,
        devices: Numbers = 10,
        packets: int = 20,
        *,
        receivers: Numbers = 1,
        days: Numbers = 1,
        take: int = 0,
        temperature: float | None = None,
        spoofers: Mapping[int, int] | None = None,
        randomising: Iterable[int] = (),
        equalised: bool = False,
    ) -> Frames:
        """`packets` cut bursts for each device, receiver and day, in that order. A cell is one `group`.

        Another `take` gives other packets in the same conditions. `temperature` (Celsius) replaces the day's.
        `spoofers` maps a device to the one whose exact bits it sends; `randomising` devices keep changing
        their address.
        """
        axes = {"devices": devices, "receivers": receivers, "days": days, "packets": packets}
        traffic = Traffic.grid(self.seed, take, temperature, axes, spoofers, randomising)
        return simulate_frames(self._link(), traffic, equalised)

    def _link(self) -> Link:
        return Link(
            self.protocol,
            self.make,
            self.seed,
            self.sample_rate or self.protocol.sample_rate,
            self.offset,
            self.snr_db,
            self.level_dbfs,
            self.level_spread_db,
            self.multipath,
            self.perfect_receivers,
            self.protocol.adc_bits if self.bits is None else self.bits,
        )
