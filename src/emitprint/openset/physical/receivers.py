"""A receiver's own frequency and clock error, learned from devices that were enrolled on another."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from emitprint.encoders.physical.features import CARRIER, KEYING_RATE
from emitprint.encoders.physical.table import Measurements
from emitprint.openset import grouped
from emitprint.openset.physical.profiles import Profiles

_CLOCK_DOUBT_PPM = 30.0  # how far the sampler's error may be from the tuner's


@dataclass(frozen=True)
class ReceiverOffset:
    carrier_ppm: float
    clock_ppm: float
    since_enrolment: bool = False  # this is the enrolment's own receiver, which has moved since

    @classmethod
    def learned(cls, bursts: Measurements, profiles: Profiles, chosen: np.ndarray) -> ReceiverOffset:
        """The mean over the profiles `chosen` for the bursts, since each has also drifted by itself."""
        centre, devices = profiles.seen.centre[chosen], grouped.numbered(chosen)
        columns, count = [CARRIER, KEYING_RATE], int(devices.max()) + 1
        shift = grouped.quantiles(1e6 * (bursts.values[:, columns] / centre[:, columns] - 1), devices, count)
        doubt = 1e6 * np.hypot(profiles.scale[chosen], bursts.errors)[:, columns] / centre[:, columns]
        weights = grouped.quantiles(doubt, devices, count) ** -2
        totals, weights = np.nansum(weights * shift, axis=0), np.nansum(weights, axis=0)
        carrier = totals[0] / weights[0]
        # One crystal usually drives the tuner and the sampler, so the carrier's offset is the clock's prior.
        prior = _CLOCK_DOUBT_PPM**-2
        return cls(float(carrier), float((totals[1] + prior * carrier) / (weights[1] + prior)))


def corrected(values: np.ndarray, receivers: np.ndarray, offsets: dict[str, ReceiverOffset]) -> np.ndarray:
    """(rows, features) values without the offset of each row's receiver."""
    values = values.copy()
    for name, offset in offsets.items():
        rows = receivers == name
        values[rows, CARRIER] /= 1 + 1e-6 * offset.carrier_ppm
        values[rows, KEYING_RATE] /= 1 + 1e-6 * offset.clock_ppm
    return values


def sole_receivers(receivers: np.ndarray, states: np.ndarray) -> list[str | None]:
    """For each state, the receiver that heard all of its bursts, if one did."""
    first = receivers[grouped.first_rows(states)]
    return np.where(np.bincount(states, receivers != first[states]) > 0, np.array(None), first).tolist()
