"""What the profiles say about the devices, for the user."""

from __future__ import annotations

import math
from collections.abc import Iterator

import numpy as np

from emitprint.encoders.physical.features import CARRIER, FEATURES, Modulation
from emitprint.encoders.physical.table import Measurements
from emitprint.openset import grouped
from emitprint.openset.physical.matching import compare, likely_profiles
from emitprint.openset.physical.profiles import Profiles, makes

_OTHER_MODULATION_SIGMAS = 100.0  # it has no scale, and outranks any drift


def deviations(
    bursts: Measurements, profiles: Profiles, chosen: np.ndarray
) -> Iterator[list[tuple[str, float, float | None, str]]]:
    """For each burst, the name, sigmas, amount and unit of each departure from its profile, largest first."""
    all_sigmas = np.where(chosen[:, None] < 0, np.nan, compare(bursts, profiles, chosen).sigmas)
    amounts = bursts.values - profiles.seen.centre[chosen]
    differs = (
        (bursts.modulation != profiles.seen.modulation[chosen])
        & (bursts.modulation != Modulation.NONE)
        & (chosen >= 0)
    )
    for sigmas, amount, other_modulation in zip(all_sigmas.tolist(), amounts.tolist(), differs, strict=True):
        found: list[tuple[str, float, float | None, str]] = [
            (feature.name, size, distance, feature.unit)
            for feature, size, distance in zip(FEATURES, sigmas, amount, strict=True)
            if math.isfinite(size)
        ]
        found.sort(key=lambda parts: -abs(parts[1]))
        yield [("modulation", _OTHER_MODULATION_SIGMAS, None, ""), *found] if other_modulation else found


def separation(profiles: Profiles) -> dict[str, float]:
    """Each feature's spread between devices over the variation allowed within one, largest first.

    Only units of one make are compared, if any make has several: other designs differ in everything.
    """
    main = grouped.heaviest(profiles.seen.occasions[:, CARRIER], profiles.seen.labels)
    make = makes(profiles.seen.as_bursts()[main])
    if make.max() + 1 == len(main):
        make[:] = 0
    centre, count = profiles.seen.centre[main], int(make.max()) + 1
    units = grouped.sums(np.isfinite(centre), make, count)
    offsets = centre - (grouped.sums(centre, make, count) / np.maximum(units, 1))[make]
    sigmas = offsets / grouped.quantiles(profiles.scale[main], make, count)[make]
    squares, freedom = np.nansum(np.square(sigmas), axis=0), np.maximum(units - 1, 0).sum(axis=0)
    ratios = {
        FEATURES[column].name: math.sqrt(squares[column] / freedom[column])
        for column in np.flatnonzero(freedom)
    }
    return dict(sorted(ratios.items(), key=lambda item: -item[1]))


def confusable_pairs(profiles: Profiles, threshold: float) -> list[tuple[int, int]]:
    """Devices of which one's typical burst would be accepted as the other's."""
    pairs: set[tuple[int, int]] = set()
    labels, centres = profiles.seen.labels, profiles.seen.as_bursts()
    for rows, candidates in likely_profiles(centres, profiles):
        close = compare(centres[rows], profiles, candidates).score() <= threshold
        own, other = np.broadcast_to(labels[rows], close.shape)[close], labels[candidates][close]
        pairs.update((min(pair), max(pair)) for pair in zip(own.tolist(), other.tolist(), strict=True))
    return sorted(pair for pair in pairs if pair[0] != pair[1])
