"""The traits of a transmitter or a receiver, and how they vary among units, days and packets."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from emitprint.simulate import draws

ROOM_CELSIUS = 22.0

Traits = dict[str, np.ndarray]


@dataclass(frozen=True)
class Spread:
    """A trait's typical value and its standard deviations. If `relative`, they are fractions of it."""

    typical: float = 0.0
    unit: float = 0.0
    day: float = 0.0
    packet: float = 0.0
    relative: bool = False

    def value(self, deviation: np.ndarray) -> np.ndarray:
        return self.typical * np.exp(deviation) if self.relative else self.typical + deviation


def log_normal(typical: float, unit: float) -> Spread:
    """A positive trait that varies by the fraction `unit` among units, and a tenth of that in use."""
    return Spread(typical, unit, unit / 10, unit / 10, relative=True)


def normal(typical: float, unit: float) -> Spread:
    """A trait that varies by `unit` among units, and a tenth of that in use."""
    return Spread(typical, unit, unit / 10, unit / 10)


# What a make does not list is perfect.
PERFECT_TRANSMITTER = {
    "carrier_ppm": Spread(),
    "carrier_ppm_per_c": Spread(),
    "carrier_ppm_per_c2": Spread(),
    "clock_ppm": Spread(),  # on top of the carrier's error, where one crystal drives both
    "clock_ppm_per_c": Spread(),
    "iq_gain_db": Spread(),
    "iq_phase_deg": Spread(),
    "leakage_i": Spread(),
    "leakage_q": Spread(),
    "compression": Spread(),  # the fall in gain at mean power, as a fraction
    "am_pm_deg": Spread(),  # the turn in phase at mean power
    "phase_noise_deg": Spread(),
    "tilt_db": Spread(),  # the rise in gain across the signal's bandwidth
    "rise_s": Spread(1e-12),
    "ringing": Spread(),  # radians of oscillation in each `rise_s`
    "fall_s": Spread(1e-12),
    "width_bias_s": Spread(),  # how much too long the amplifier stays on
    "settle_hz": Spread(),  # the carrier's error at turn-on, which decays in `settle_s`
    "settle_s": Spread(1.0),
    "chirp_hz_per_s": Spread(),
    "droop_per_s": Spread(),
    "deviation": Spread(1.0),  # relative to the nominal one
    "edge": Spread(1.0),  # the time that a change of tone takes, relative to the nominal one
}

RECEIVER = {
    "carrier_ppm": Spread(0, 0.5, 0.1),
    "iq_gain_db": Spread(0, 0.05, 0.005),
    "iq_phase_deg": Spread(0, 0.3, 0.03),
    "leakage_i": Spread(0, 3e-4, 1e-4),  # of full scale
    "leakage_q": Spread(0, 3e-4, 1e-4),
    "phase_noise_deg": Spread(0.5, 0.2, relative=True),
    "cutoff": Spread(0.5, 0.03, relative=True),  # of the sample rate
    "gain_db": Spread(0, 1.0, 0.3),
}


def draw_traits(
    make: Mapping[str, Spread],
    seed: int,
    kind: str,
    unit: np.ndarray,
    day: np.ndarray | None = None,
    rng: np.random.Generator | None = None,
) -> Traits:
    """Each trait of the units numbered `unit`: as built, on a `day`, or with `rng` for one packet."""
    traits = {}
    for name, spread in make.items():
        deviation = np.zeros(np.shape(unit))
        if spread.unit:
            deviation += spread.unit * draws.normal(seed, f"{kind} {name}", unit)
        if spread.day and day is not None:
            deviation += spread.day * draws.normal(seed, f"{kind} {name} drift", unit, day)
        if spread.packet and rng is not None:
            deviation += spread.packet * rng.standard_normal(deviation.shape)
        traits[name] = spread.value(deviation)
    return traits


def warmed(traits: Traits, celsius: np.ndarray, one_crystal: bool) -> Traits:
    """`traits` with the carrier and the symbol clock as they run at a temperature."""
    warmth = celsius - ROOM_CELSIUS
    carrier = traits["carrier_ppm"] + warmth * (
        traits["carrier_ppm_per_c"] + warmth * traits["carrier_ppm_per_c2"]
    )
    clock = traits["clock_ppm"] + warmth * traits["clock_ppm_per_c"] + one_crystal * carrier
    return traits | {"carrier_ppm": carrier, "clock_ppm": clock}
