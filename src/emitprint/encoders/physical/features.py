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


class Source(NamedTuple):
    """One kind of part that may set a feature."""

    spread: Size  # among units of one make
    drift: float = 0.15  # how far a unit moves from one day to another, as a share of `spread`
    season: float = 0.0  # how much further a change of about 15 C moves it, likewise
    odds_if_ook: float = 1.0  # how common the part is, against the feature's other sources
    odds_otherwise: float = 1.0


class Feature(NamedTuple):
    name: str
    unit: str
    floor: Size  # what level, channel and receiver change, however steady the unit is
    sources: tuple[Source, ...]
    marks_make: bool = False  # set by design, so a large difference means another make
    biased: bool = False  # its errors do not average away over bursts


_CRYSTAL_CARRIER = Source(Size(share=7 * PPM), 0.038, 0.43, odds_otherwise=9)
_SAW_CARRIER = Source(Size(share=60 * PPM), 0.058, 0.17, odds_if_ook=3)
_CRYSTAL_CLOCK = Source(Size(share=20 * PPM), 0.2, 0.5)
_RC_CLOCK = Source(Size(share=0.012), 0.17, 0.25)
_SYNTHESISED_SHIFT = Source(Size(share=0.001))
_PULLED_CRYSTAL = Source(Size(share=0.04))

FEATURES = (
    Feature("carrier", "Hz", Size(share=0.1 * PPM), (_CRYSTAL_CARRIER, _SAW_CARRIER)),
    Feature("keying rate", "Hz", Size(share=10 * PPM), (_CRYSTAL_CLOCK, _RC_CLOCK), marks_make=True),
    Feature("deviation", "Hz", Size(share=0.003), (_SYNTHESISED_SHIFT, _PULLED_CRYSTAL), marks_make=True),
    Feature("pulse width", "%", Size(0.05), (Source(Size(0.4)),), marks_make=True, biased=True),
    Feature("mark bias", "%", Size(0.1, 0.1), (Source(Size(0.2, 0.2)),), biased=True),
    Feature("pulse chirp", "Hz", Size(10, 0.1), (Source(Size(30, 0.3)),)),
    Feature("tone settling", "Hz", Size(50, 0.1), (Source(Size(50, 0.15)),)),
    Feature("burst chirp", "Hz/ms", Size(0.15, 0.3), (Source(Size(0.4, 0.5)),)),
    Feature("turn-on phase", "deg", Size(0.7, 0.1), (Source(Size(1.5, 0.3)),)),
    Feature("rise time", "us", Size(0.5, 0.05), (Source(Size(1, 0.15)),), biased=True),
    Feature("fall time", "us", Size(0.5, 0.05), (Source(Size(1, 0.15)),), biased=True),
    Feature("droop", "%", Size(0.5, 0.1), (Source(Size(0.3, 0.3)),)),
    Feature("bandwidth", "Hz", Size(200, 0.05), (Source(Size(share=0.05)),), marks_make=True, biased=True),
    Feature("envelope ripple", "%", Size(4, 0.1), (Source(Size(2, 0.1)),), biased=True),
)
COLUMN = {feature.name: column for column, feature in enumerate(FEATURES)}
CARRIER, KEYING_RATE = COLUMN["carrier"], COLUMN["keying rate"]
MARKS_MAKE = np.array([feature.marks_make for feature in FEATURES])
BIASED = np.array([feature.biased for feature in FEATURES])
