"""A profile is one device in one state: where each feature lies, and how far it may stray."""

from __future__ import annotations

from dataclasses import dataclass, fields

import numpy as np

from emitprint.encoders.physical.features import BIASED, CARRIER, FEATURES, KEYING_RATE, Modulation
from emitprint.encoders.physical.table import Measurements
from emitprint.openset import grouped

_PRIOR_FREEDOM = 1  # how many occasions the prior on a make's scatter is worth
_MAKE_FREEDOM = 4  # and the make's scatter, for one of its units
_SPREAD_DOUBT = 0.7  # the standard deviation of the log of a make's spread about its prior
# The spreads that are weighed against the data, as multiples of the prior.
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
    jitter: np.ndarray  # the part of `scatter` that shows among the bursts of one occasion
    repeats: np.ndarray  # the degrees of freedom behind `jitter`

    def __getitem__(self, groups: np.ndarray) -> Summaries:
        return Summaries(*(getattr(self, field.name)[groups] for field in fields(self)))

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
    jitter: np.ndarray  # the part of `scale` that averages away over bursts heard together
    season: np.ndarray  # how much further than `scale` an oscillator strays in another season
    spread: np.ndarray  # how far the units of this make lie from their mean
    proven_spread: np.ndarray  # nearer to what the enrolled units bear out, the fewer they are
    units: np.ndarray  # (profiles,) how many devices are of this make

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
    together = np.maximum(grouped.sums(measured, cells, int(cells.max()) + 1), 1)
    weights = measured / together[cells]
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
    shared = np.where(BIASED, weights, np.square(weights))
    doubt = grouped.sums(shared * noise, groups, count)
    jitter = _jitter(offsets, noise, weights, together, cells, groups)
    repeats = grouped.sums(measured, groups, count) - looks
    centre, scatter = median + shift, np.maximum(scatter, 0)
    return Summaries(labels[first], bursts.modulation[first], centre, doubt, scatter, looks, jitter, repeats)


def _jitter(
    offsets: np.ndarray,
    noise: np.ndarray,
    weights: np.ndarray,
    together: np.ndarray,
    cells: np.ndarray,
    groups: np.ndarray,
) -> np.ndarray:
    """Each group's variance about the means of its occasions, which are `cells` of `together` bursts."""
    with np.errstate(invalid="ignore", divide="ignore"):
        apart = offsets - grouped.means(offsets, weights, cells)[cells]
        excess = np.square(apart) * (together / (together - 1))[cells] - noise
    excess[together[cells] == 1] = np.nan
    return np.fmax(grouped.means(excess, weights, groups), 0)


def profiles_of(seen: Summaries) -> Profiles:
    """Widen what was seen by the scatter of the make's other units and by the drift to come."""
    make = makes(seen.as_bursts())
    floor = floors(seen.centre)
    freedom = np.maximum(seen.occasions - 1, 0)
    own = np.square(floor / 3) + seen.doubt + seen.scatter / np.maximum(seen.occasions, 1)
    spread, proven, drift, season, units = (part[make] for part in _make_priors(seen, make, own))

    expected = (np.square(drift) + np.square(floor)) / 4
    scatter = _shrunk(seen.scatter, freedom, make, expected)
    jitter = _shrunk(seen.jitter, seen.repeats, make, 0.75 * scatter)
    scatter = np.maximum(scatter, jitter)
    # An enrolment that already wandered has shown part of the drift.
    unseen = np.maximum(np.square(drift) - scatter, np.square(drift) / 3) + np.square(floor)
    variance = scatter * (1 + 1 / np.maximum(seen.occasions, 1)) + seen.doubt + unseen
    return Profiles(seen, np.sqrt(variance), np.sqrt(unseen), np.sqrt(jitter), season, spread, proven, units)


def _shrunk(variance: np.ndarray, freedom: np.ndarray, make: np.ndarray, prior: np.ndarray) -> np.ndarray:
    """Draw each unit's variance towards its make's, and that towards the prior, as far as data is scarce."""
    count = int(make.max()) + 1
    squares = grouped.sums(freedom * variance, make, count)[make]
    total = grouped.sums(freedom, make, count)[make]
    of_make = (squares + _PRIOR_FREEDOM * prior) / (total + _PRIOR_FREEDOM)
    return (freedom * variance + _MAKE_FREEDOM * of_make) / (freedom + _MAKE_FREEDOM)


def _make_priors(seen: Summaries, make: np.ndarray, own: np.ndarray) -> tuple[np.ndarray, ...]:
    """Each make's spread, proven spread, drift, season and units, from the parts that it most likely uses.

    Units whose carriers lie tens of kilohertz apart have SAW resonators, and drift as those do.
    """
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
    offsets -= (grouped.sums(offsets, members, count) / sizes)[members]
    squares = grouped.sums(np.square(offsets), members, count)
    is_ook = seen.modulation[grouped.first_rows(make), None] == Modulation.OOK

    spread, drift, season = np.empty((3, *typical.shape))
    for column, feature in enumerate(FEATURES):
        sources, own_column = feature.sources, np.s_[:, [column]]
        rungs = np.hstack([source.spread.at(typical[own_column]) * _LADDER for source in sources])
        odds = np.hstack(
            [np.where(is_ook, source.odds_if_ook, source.odds_otherwise) * _LADDER_ODDS for source in sources]
        )
        variance = np.square(rungs) + noise[own_column]
        fit = np.log(odds) - ((sizes[own_column] - 1) * np.log(variance) + squares[own_column] / variance) / 2
        belief = np.exp(fit - fit.max(axis=1, keepdims=True))
        belief /= belief.sum(axis=1, keepdims=True)
        # Units that lie closer together than usual drift less too, but only by the square root.
        shares = np.hstack([np.outer((source.drift, source.season), _LADDER**-0.5) for source in sources])
        drift[:, column], season[:, column] = shares @ (belief * rungs).T
        spread[:, column] = np.exp((belief * np.log(rungs)).sum(axis=1))
    # While the kind of oscillator is in doubt, drift follows the loose kind, and the spread must keep up.
    spread = np.maximum(spread, 4 * (season > 0) * drift)
    shown = np.clip(squares / (sizes + 1) - noise, 0, np.square(spread))
    trust = sizes / (sizes + 3)
    return spread, np.sqrt(shown + trust * (np.square(spread) - shown)), drift, season, sizes[:, CARRIER]
