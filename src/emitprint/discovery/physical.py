"""New devices among rejected bursts, by their physical features."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from emitprint.discovery.merging import Separation, merge_neighbours
from emitprint.encoders.physical.features import CARRIER, KEYING_RATE
from emitprint.encoders.physical.table import Measurements
from emitprint.io.frames import Frames, is_set
from emitprint.openset import grouped
from emitprint.openset.physical.matching import compare, match
from emitprint.openset.physical.profiles import Profiles, Summaries, makes, profiles_of, summarise
from emitprint.openset.physical.states import occasions_of

_SAME_SCORE = 1.5  # groups that score lower against each other are one transmitter
_FRINGE_SCORE = 3.5  # a far smaller group that scores lower is the larger one's tail
_FRINGE_SHARE = 0.1
_CLEAR_OF_ENROLLED = 0.3  # by how much a new device's score must pass the threshold
_FAR_FROM_ENROLLED = 2.0  # the same, where no feature is `_TAIL_SIGMAS` of the scatter away
_TAIL_SIGMAS = 3.7
_PLACE_DIMENSIONS = 4
_DAY_SECONDS = 18 * 3600


def find_strangers(
    bursts: Measurements, frames: Frames, enrolled: Profiles, threshold: float, fewest: int
) -> np.ndarray:
    """A new-device number from 0 for each burst of `frames`, or -1. A new device has at least `fewest`."""
    found = np.full(len(bursts), -1)
    # What has no keying rate is interference, unless enrolled devices of that modulation lack one too.
    seen = enrolled.seen
    rateless = seen.modulation[seen.occasions[:, KEYING_RATE] < 0.7 * seen.occasions[:, CARRIER]]
    rows = np.flatnonzero(np.isfinite(bursts.values[:, KEYING_RATE]) | np.isin(bursts.modulation, rateless))
    if len(rows) < fewest:
        return found
    bursts, occasions = bursts[rows], occasions_of(frames)[rows]
    make = makes(bursts)
    usual = _usual_profiles(bursts, make, occasions, enrolled)
    if not _span_days(frames.day[rows], frames.timestamp[rows]):
        # They were heard closer together than an enrolment and its use.
        variance = np.square(usual.scale)
        usual = replace(
            usual, scale=np.sqrt(np.maximum(variance - 0.75 * np.square(usual.drift), variance / 4))
        )

    def survey(groups: np.ndarray) -> tuple[np.ndarray, Separation]:
        return _survey(summarise(bursts, groups, occasions, make), np.bincount(groups), usual)

    groups = merge_neighbours(np.arange(len(rows)), survey)
    merged = _group_profiles(summarise(bursts, groups, occasions, make), usual)
    own = compare(bursts, merged, groups)
    belongs = own.same_design() & (own.score() < _FRINGE_SCORE)
    new = np.bincount(groups, belongs) >= fewest
    noise = grouped.quantiles(bursts.errors, groups, len(merged))
    new[new] = _is_new(merged.seen.as_bursts()[new], noise[new], enrolled, threshold)
    found[rows[belongs]] = np.where(new, new.cumsum() - 1, -1)[groups[belongs]]
    return found


def _span_days(days: np.ndarray, timestamps: np.ndarray) -> bool:
    named = set(days[is_set(days)].tolist())
    return len(named) > 1 or np.fmax.reduce(timestamps) - np.fmin.reduce(timestamps) > _DAY_SECONDS


def _is_new(centres: Measurements, noise: np.ndarray, enrolled: Profiles, threshold: float) -> np.ndarray:
    """The falsely rejected bursts of an enrolled device lie just past the threshold, in its scatter."""
    nearest, score = match(centres, enrolled)
    scatter = np.sqrt(
        np.square(enrolled.scale[nearest]) - np.square(enrolled.drift[nearest]) + np.square(noise)
    )
    beyond_scatter = (np.abs(centres.values - enrolled.seen.centre[nearest]) > _TAIL_SIGMAS * scatter).any(
        axis=1
    )
    return score > threshold + np.where(beyond_scatter, _CLEAR_OF_ENROLLED, _FAR_FROM_ENROLLED)


def _usual_profiles(
    bursts: Measurements, make: np.ndarray, occasions: np.ndarray, enrolled: Profiles
) -> Profiles:
    """How a unit of each make varies: as its enrolled units do, or else as physics suggests."""
    whole = summarise(bursts, make, occasions, make)
    # These bursts may come from many units, so their scatter says nothing of one.
    blank = replace(
        whole,
        scatter=0 * whole.scatter,
        doubt=0 * whole.doubt,
        repeats=0 * whole.repeats,
        occasions=0 * whole.occasions + 1,
    )
    prior = profiles_of(blank)
    family = makes(enrolled.seen.joined(blank).as_bursts())
    known, unknown = family[: len(enrolled)], family[len(enrolled) :]

    def learned(name: str) -> np.ndarray:
        typical = grouped.quantiles(getattr(enrolled, name), known, int(family.max()) + 1)[unknown]
        return np.where(np.isnan(typical), getattr(prior, name), typical)

    return replace(prior, scale=learned("scale"), drift=learned("drift"), spread=learned("spread"))


def _group_profiles(seen: Summaries, usual: Profiles) -> Profiles:
    make = seen.labels
    scale = np.sqrt(np.square(usual.scale[make]) + seen.doubt)
    spread, season = usual.spread[make], 0 * scale
    return Profiles(
        seen, scale, usual.drift[make], usual.jitter[make], season, spread, spread, usual.units[make]
    )


def _survey(seen: Summaries, sizes: np.ndarray, usual: Profiles) -> tuple[np.ndarray, Separation]:
    make, centres, profiles = seen.labels, seen.as_bursts(), _group_profiles(seen, usual)
    blur = profiles.scale[:, CARRIER]

    noise = np.hypot(usual.scale, grouped.quantiles(centres.errors, make, len(usual)))
    clarity = np.nan_to_num(usual.spread / noise)
    clarity[:, CARRIER] = np.inf
    clearest = np.argsort(-clarity, axis=1)[make, :_PLACE_DIMENSIONS]
    places = np.nan_to_num((seen.centre - usual.seen.centre[make]) / noise[make])
    places = np.column_stack([np.take_along_axis(places, clearest, axis=1), 1e6 * make])

    def separation(own: np.ndarray, other: np.ndarray) -> np.ndarray:
        limit = np.where(sizes[own] < _FRINGE_SHARE * sizes[other], _FRINGE_SCORE, _SAME_SCORE)
        comparison = compare(centres[own], profiles, other)
        # A blurred group resembles everything, so it may join a sharper one but never draws one in.
        allowed = (make[own] == make[other]) & comparison.same_design() & (blur[other] < 1.3 * blur[own])
        return np.where(allowed, comparison.score() - limit, np.inf)

    return places, separation
