"""What the profiles say about the devices, for the user."""

from __future__ import annotations

import numpy as np

from emitprint.encoders.physical.features import FEATURES
from emitprint.openset import grouped
from emitprint.openset.physical.matching import compare, likely_profiles
from emitprint.openset.physical.profiles import Profiles


def separation(profiles: Profiles) -> dict[str, float]:
    """Each feature's spread between devices over the variation allowed within one, largest first."""
    main = grouped.heaviest(profiles.seen.occasions.max(axis=1), profiles.seen.labels)
    ratios = {}
    for feature, centre, scale in zip(
        FEATURES, profiles.seen.centre[main].T, profiles.scale[main].T, strict=True
    ):
        if (present := np.isfinite(centre)).sum() > 1:
            ratios[feature.name] = float(centre[present].std(ddof=1) / np.median(scale[present]))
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
