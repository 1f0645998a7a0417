"""Spreading factors, bandwidths and channels."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from emitprint.errors import UsageError
from emitprint.signals.dsp import phasors
from emitprint.units import parse_hertz

SPREADING_FACTORS = range(7, 13)
BANDWIDTHS = (125e3, 250e3, 500e3)
FRAME_SECONDS = 8.192e-3
FRAME_CHIRPS = 8
RASTER = 100e3
# Off the raster: LoRaWAN's EU868 second window, IN865 and EU433, and the middle of the 433 MHz band.
ODD_CHANNELS = (869.525e6, 865.0625e6, 865.4025e6, 865.985e6, 433.175e6, 433.375e6, 433.575e6, 433.92e6)
ODD_CHANNEL_REACH = 40e3


@dataclass(frozen=True)
class Mode:
    sf: int
    bandwidth: float

    def __str__(self) -> str:
        return f"{self.sf}/{self.bandwidth / 1e3:g}k"

    @property
    def chips(self) -> int:
        return 1 << self.sf

    @property
    def seconds(self) -> float:
        """How long a symbol lasts."""
        return self.chips / self.bandwidth

    def upchirp(self, time: np.ndarray) -> np.ndarray:
        """The rising chirp that passes 0 Hz at `time` 0, in symbols."""
        return phasors(self.chips / 2 * time**2)


@dataclass(frozen=True)
class LoraOptions:
    sf: int | None = None
    bandwidth: str | None = None
    channel: str | None = None  # the centre of any one channel, where they are off the usual raster
    mode: str | None = None  # the one that a registry is for, such as 7/125k; other packets are unusable

    def __post_init__(self) -> None:
        if self.sf is not None and self.sf not in SPREADING_FACTORS:
            raise UsageError("sf must be from 7 to 12")
        if self.bandwidth is not None and parse_hertz(self.bandwidth) not in BANDWIDTHS:
            raise UsageError("bandwidth must be 125k, 250k or 500k")
        if self.channel is not None:
            parse_hertz(self.channel)
        self.wanted_mode()

    def wanted_mode(self) -> Mode | None:
        if self.mode is None:
            return None
        sf, _, bandwidth = self.mode.partition("/")
        if not (sf.strip().isdecimal() and bandwidth):
            raise UsageError("mode must be a spreading factor and a bandwidth, such as 7/125k")
        return LoraOptions(int(sf), bandwidth).modes()[0]

    def modes(self) -> list[Mode]:
        factors = SPREADING_FACTORS if self.sf is None else [self.sf]
        bandwidths = BANDWIDTHS if self.bandwidth is None else [parse_hertz(self.bandwidth)]
        return [Mode(sf, bandwidth) for bandwidth in bandwidths for sf in factors]

    def nominal(self, frequency: float) -> float:
        """The centre of the channel that a packet heard at `frequency` was meant for."""
        odd = min(ODD_CHANNELS, key=lambda channel: abs(channel - frequency))
        if self.channel is None and abs(odd - frequency) < ODD_CHANNEL_REACH:
            return odd
        anchor = 0.0 if self.channel is None else parse_hertz(self.channel)
        return anchor + round((frequency - anchor) / RASTER) * RASTER
