"""A profile is one device in one state: where each feature lies, and how far it may stray."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from emitprint.encoders.physical.features import CARRIER, FEATURES, KEYING_RATE, Modulation
from emitprint.encoders.physical.table import Measurements
from emitprint.openset import grouped

_PRIOR_OCCASIONS = 2  # how many occasions the prior on a unit's scatter is worth
_SPREAD_DOUBT = 0.7  # the standard deviation of the log of a make's spread about its prior
_LADDER = np.exp(np.arange(-2, 2.01, 0.25) * 1.5 * _SPREAD_DOUBT)
_LADDER_ODDS = np.exp(-0.5 * (np.log(_LADDER) / _SPREAD_DOUBT) ** 2)


@dataclass(frozen=True)
class Summaries:
    """What each group of bursts showed. Arrays are (groups, features) unless they say otherwise."""

    labels: np.ndarray  # (groups,) the device
    modulation: np.ndarray  # (groups,)
    centre: np.ndarray
    doubt: np.ndarray  # the variance that measurement errors leave in `centre`
    scatter: np.ndarray  # the variance among the bursts, beyond their measurement errors
    occasions: np.ndarray  # independent looks at the feature

    def joined(self, other: Summaries) -> Summaries:
        names = (field.name for field in fields(self))
        return Summaries(*(np.concatenate([getattr(self, name), getattr(other, name)]) for name in names))

    def as_bursts(self) -> Measurements:
        return Measurements(self.modulation, self.centre, np.sqrt(self.doubt))


@dataclass(frozen=True)
class Profiles:
    seen: Summaries
    scale: np.ndarray  # how far a later burst may stray, measurement error aside
    drift: np.ndarray  # the part of `scale` that the enrolment could not show
    spread: np.ndarray  # how far the units of this make lie from their mean
    proven_spread: np.ndarray  # as much of `spread` as the enrolled units bear out

    def __len__(self) -> int:
        return len(self.scale)


def floors(values: np.ndarray) -> np.ndarray:
    return np.stack([feature.floor.at(column) for feature, column in zip(FEATURES, values.T, strict=True)], 1)


def makes(bursts: Measurements, groups: np.ndarray | None = None) -> np.ndarray:
    """Number the rows, within any `groups`, by what their design fixes: modulation, band and keying rate."""
    make = grouped.numbered(bursts.modulation, *([] if groups is None else [groups]))
    make = grouped.split_at_gaps(make, np.log(np.abs(bursts.values[:, CARRIER]) + 1), 5e-4)
    return grouped.split_at_gaps(make, np.log(bursts.values[:, KEYING_RATE]), 0.1)


def summarise(
    bursts: Measurements, groups: np.ndarray, occasions: np.ndarray, labels: np.ndarray
) -> Summaries:
    """Summarise groups, none empty, of one modulation each. All of one occasion's bursts count as one."""
    count, first = int(groups.max()) + 1, grouped.first_rows(groups)
    cells = grouped.numbered(groups, occasions)
    measured = np.isfinite(bursts.values)
    weights = measured / np.maximum(grouped.sums(measured, cells, len(cells))[cells], 1)
    looks = grouped.sums(weights, groups, count)
    median = grouped.quantiles(bursts.values, groups, count)
    offsets = bursts.values - median[groups]
    usual = np.hypot(1.5 * grouped.quantiles(np.abs(offsets), groups, count), floors(median))
    variance = np.square(usual)[groups] + np.square(bursts.errors)
    offsets = np.clip(offsets, -3 * np.sqrt(variance), 3 * np.sqrt(variance))
    weights = weights / variance
    with np.errstate(invalid="ignore"):
        weights /= grouped.sums(weights, groups, count)[groups]
    shift = grouped.sums(weights * offsets, groups, count)
    noise = np.square(bursts.errors)
    observed = grouped.sums(weights * np.square(offsets - shift[groups]), groups, count)
    scatter = observed * looks / np.maximum(looks - 1, 0.5) - grouped.sums(weights * noise, groups, count)
    doubt = grouped.sums(np.square(weights) * noise, groups, count)
    return Summaries(
        labels[first], bursts.modulation[first], median + shift, doubt, np.maximum(scatter, 0), looks
    )


def profiles_of(seen: Summaries) -> Profiles:
    """Widen what was seen by the scatter of the make's other units and by the drift to come."""
    make = makes(seen.as_bursts())
    count = int(make.max()) + 1
    floor = floors(seen.centre)
    freedom = np.maximum(seen.occasions - 1, 0)
    own = np.square(floor) + seen.doubt + seen.scatter / np.maximum(seen.occasions, 1)
    spread, proven = _spreads(seen, make, own)
    drift = spread * [feature.drift for feature in FEATURES]

    expected = (np.square(drift) + np.square(floor)) / 4
    total, pooled = (
        grouped.sums(freedom, make, count)[make],
        grouped.sums(freedom * seen.scatter, make, count)[make],
    )
    of_make = (pooled + expected * _PRIOR_OCCASIONS / 2) / (total + _PRIOR_OCCASIONS / 2)
    scatter = (freedom * seen.scatter + 2 * _PRIOR_OCCASIONS * of_make) / (freedom + 2 * _PRIOR_OCCASIONS)
    unseen = np.square(drift) + np.square(floor)
    variance = scatter * (1 + 1 / np.maximum(seen.occasions, 1)) + seen.doubt + unseen
    return Profiles(seen, np.sqrt(variance), np.sqrt(unseen), spread, proven)


def _spreads(seen: Summaries, make: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each make's spread among units: its posterior mean, and a value that it surely reaches."""
    count = int(make.max()) + 1
    # A device's further states are no further units.
    units = grouped.heaviest(seen.occasions[:, CARRIER], grouped.numbered(make, seen.labels))
    centres, members = seen.centre[units], make[units]
    typical = grouped.quantiles(centres, members, count)
    noise = grouped.quantiles(own[units], members, count)
    offsets = centres - typical[members]
    reach = 6 * grouped.quantiles(np.abs(offsets), members, count)[members]
    offsets = np.clip(offsets, -reach, reach)
    sizes = np.maximum(grouped.sums(np.isfinite(centres), members, count), 1)
    squares = (
        grouped.sums(np.square(offsets), members, count)
        - np.square(grouped.sums(offsets, members, count)) / sizes
    )
    is_ook = seen.modulation[grouped.first_rows(make), None] == Modulation.OOK

    spread = np.empty_like(typical)
    for column, feature in enumerate(FEATURES):
        value = typical[:, [column]]
        rungs, odds = feature.spread.at(value) * _LADDER, np.tile(_LADDER_ODDS, (count, 1))
        if oscillator := feature.oscillator:
            loose = np.where(is_ook, oscillator.loose_share_of_ook, oscillator.loose_share_of_rest)
            rungs = np.hstack([rungs, oscillator.loose_spread.at(value) * _LADDER])
            odds = np.hstack([odds * (1 - loose), odds * loose])
        variance = np.square(rungs) + noise[:, [column]]
        fit = (
            np.log(odds) - ((sizes[:, [column]] - 1) * np.log(variance) + squares[:, [column]] / variance) / 2
        )
        belief = np.exp(fit - fit.max(axis=1, keepdims=True))
        spread[:, column] = (belief * rungs).sum(axis=1) / belief.sum(axis=1)
    with np.errstate(invalid="ignore"):
        proven = np.sqrt(np.maximum(squares / (sizes + 1) - noise, 0))
    return spread[make], np.minimum(proven, spread)[make]
