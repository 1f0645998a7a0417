"""The physical features, and what is expected of each before any data is seen."""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np

PPM = 1e-6


class Modulation(IntEnum):
    NONE = 0  # nothing could be measured
    OOK = 1
    FSK = 2
    OTHER = 3  # a plain carrier, phase keying, a sweep, noise...


class Size(NamedTuple):
    """A standard deviation: a fixed part in the feature's unit, and a share of the feature's value."""

    fixed: float = 0.0
    share: float = 0.0

    def at(self, value: np.ndarray) -> np.ndarray:
        return np.hypot(self.fixed, self.share * value)


class Oscillator(NamedTuple):
    """A feature that a crystal holds tightly in some makes, and a SAW resonator or an RC loosely in others."""

    loose_spread: Size
    loose_share_of_ook: float
    loose_share_of_rest: float


class Feature(NamedTuple):
    name: str
    unit: str
    spread: Size  # among units of one make
    floor: Size  # what level, channel and receiver change, however steady the unit is
    drift: float = 0.15  # how far a unit moves with temperature, supply and age, as a share of `spread`
    oscillator: Oscillator | None = None
    marks_make: bool = False  # set by design, so a large difference means another make


FEATURES = (
    Feature(
        "carrier", "Hz", Size(0, 8 * PPM), Size(0, 0.15 * PPM), 0.05, Oscillator(Size(0, 70 * PPM), 0.75, 0.1)
    ),
    Feature(
        "keying rate",
        "Hz",
        Size(0, 20 * PPM),
        Size(0, 10 * PPM),
        0.2,
        Oscillator(Size(0, 0.012), 0.5, 0.4),
        True,
    ),
    Feature(
        "deviation", "Hz", Size(0, 0.002), Size(0, 0.002), 0.15, Oscillator(Size(0, 0.04), 0.5, 0.4), True
    ),
    Feature("pulse width", "%", Size(0.5), Size(0.1), marks_make=True),
    Feature("mark bias", "%", Size(0.2), Size(0.1, 0.1)),
    Feature("pulse chirp", "Hz", Size(40, 0.3), Size(10, 0.1)),
    Feature("tone settling", "Hz", Size(100, 0.15), Size(50, 0.1)),
    Feature("burst chirp", "Hz/ms", Size(0.5, 0.5), Size(0.15, 0.3)),
    Feature("turn-on phase", "deg", Size(2, 0.3), Size(0.7, 0.1)),
    Feature("rise time", "us", Size(1, 0.15), Size(0.5, 0.05)),
    Feature("fall time", "us", Size(1, 0.15), Size(0.5, 0.05)),
    Feature("droop", "%", Size(0.5, 0.3), Size(0.5, 0.1)),
    Feature("bandwidth", "Hz", Size(0, 0.05), Size(200, 0.05), marks_make=True),
    Feature("envelope ripple", "%", Size(2, 0.1), Size(4, 0.1)),
)
COLUMN = {feature.name: column for column, feature in enumerate(FEATURES)}
CARRIER, KEYING_RATE = COLUMN["carrier"], COLUMN["keying rate"]
