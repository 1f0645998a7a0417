"""How unlike a profile a burst is, as a likelihood ratio against another unit of the same make."""

from __future__ import annotations

from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

import numpy as np

from emitprint.encoders.physical.features import FEATURES, MARKS_MAKE, Modulation
from emitprint.encoders.physical.table import Measurements
from emitprint.openset.physical.profiles import Profiles

TAILS = 6  # degrees of freedom of the Student t that a genuine burst's features follow
_MAKE_TOLERANCE = 0.05
_OTHER_MAKE = 4.0  # added to the score for each sign of another design
_SEASON_LOG_ODDS = -3.0
# A match in another season scores `_USUAL_THRESHOLD` where its log likelihood ratio is `_LEAST_SUPPORT`.
_USUAL_THRESHOLD = 1.5
_LEAST_SUPPORT = 1.5
_SUPPORT_A_STEP = 0.7
_LEAST_CONTRAST = 0.35  # below this, measurement errors exceed what sets units apart
_SHORTLIST = 16
_BATCH_CELLS = 1 << 19


class Comparison(NamedTuple):
    """Bursts against one profile each. A feature that either lacks has NaN `sigmas` and no weight.

    `cost` and `contrast` are (..., 2, features): on an ordinary day, and in another season.
    """

    sigmas: np.ndarray  # (..., features) on an ordinary day
    cost: np.ndarray  # the log likelihood ratio lost, from what a perfect match would have
    contrast: np.ndarray  # the log of how much further another unit strays than this one
    units: np.ndarray  # (...) devices of the profile's make
    foreign: np.ndarray  # (...) signs of another design

    def same_design(self) -> np.ndarray:
        return self.foreign < 0.25

    def evidence(self) -> np.ndarray:
        """Ranks profiles: the log likelihood ratio, with a little plain distance to settle ties."""
        support = (self.contrast - self.cost).sum(axis=-1)
        distance = np.log1p(np.fmax(np.abs(self.sigmas), 0)).sum(axis=-1)
        either = np.logaddexp(support[..., 0], support[..., 1] + _SEASON_LOG_ODDS)
        return either - 10 * self.foreign - distance / 20

    def score(self) -> np.ndarray:
        """The cost as a standard normal deviate of genuine bursts, whichever features could be measured.

        Another season's wider drift is granted only to a match that few strangers would reach.
        """
        contrasts, means, variances = _genuine_cost()
        mean = np.interp(self.contrast, contrasts, means).sum(axis=-1) + 1e-9
        skew = np.interp(self.contrast, contrasts, variances).sum(axis=-1) / (9 * mean**2) + 1e-9
        cost = self.cost.sum(axis=-1)
        # Wilson and Hilferty: the cube root of a gamma variable is nearly normal.
        deviate = (np.cbrt(cost / mean) - 1 + skew) / np.sqrt(skew)
        # Each further device is one more that a stranger may resemble.
        support = self.contrast[..., 1, :].sum(axis=-1) - cost[..., 1] - np.log(np.maximum(self.units / 3, 1))
        seasonal = np.maximum(
            deviate[..., 1], _USUAL_THRESHOLD + (_LEAST_SUPPORT - support) / _SUPPORT_A_STEP
        )
        return np.minimum(deviate[..., 0], seasonal) + _OTHER_MAKE * self.foreign


def compare(bursts: Measurements, profiles: Profiles, chosen: np.ndarray) -> Comparison:
    """Compare each burst with the profile that `chosen` (bursts,) names, or with each of (k, bursts)."""
    centre = profiles.seen.centre[chosen]
    offset = bursts.values - centre
    usual = np.square(profiles.scale[chosen]) + np.square(bursts.errors)
    sigmas = offset / np.sqrt(usual)
    present = np.isfinite(sigmas)[..., None, :]
    variance = np.stack([usual, usual + np.square(profiles.season[chosen])], axis=-2)
    spread = np.stack([profiles.spread[chosen], profiles.proven_spread[chosen]], axis=-2)
    ratio = np.where(present, 1 + 2 * np.square(spread) / variance, 1)
    squared = np.where(present, np.square(offset)[..., None, :] / variance, 0)
    tolerance = np.square(_MAKE_TOLERANCE * centre) + 25 * usual * ratio[..., 0, :]
    foreign = np.nansum(np.minimum(np.square(np.square(offset) / tolerance)[..., MARKS_MAKE], 1), axis=-1) / 2
    foreign += 3 * (bursts.modulation != profiles.seen.modulation[chosen])
    return Comparison(sigmas, _cost(squared, ratio), np.log(ratio) / 2, profiles.units[chosen], foreign)


def match(bursts: Measurements, profiles: Profiles) -> tuple[np.ndarray, np.ndarray]:
    """Each burst's likeliest profile and its score against it; -1 and NaN if any unit would fit it."""
    nearest, score = np.full(len(bursts), -1), np.full(len(bursts), np.nan)
    for rows, candidates in likely_profiles(bursts, profiles):
        comparison = compare(bursts[rows], profiles, candidates)
        best = comparison.evidence().argmax(axis=0), np.arange(len(rows))
        nearest[rows] = candidates[best]
        chosen = Comparison(*(part[best] for part in comparison))
        score[rows] = chosen.score()
        blurred = rows[(chosen.contrast[:, 0].sum(axis=1) < _LEAST_CONTRAST) & chosen.same_design()]
        nearest[blurred], score[blurred] = -1, np.nan
    return nearest, score


def closest_states(bursts: Measurements, profiles: Profiles, labels: np.ndarray) -> np.ndarray:
    """For each burst, the likeliest profile of the device that `labels` names; -1 if that has none."""
    order = np.argsort(profiles.seen.labels, kind="stable")
    first = np.searchsorted(profiles.seen.labels[order], labels, "left")
    last = np.searchsorted(profiles.seen.labels[order], labels, "right")
    candidates = order[np.minimum(first + np.arange((last - first).max(initial=1))[:, None], last - 1)]
    best = compare(bursts, profiles, candidates).evidence().argmax(axis=0)
    return np.where(last > first, candidates[best, np.arange(len(labels))], -1)


def likely_profiles(bursts: Measurements, profiles: Profiles) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Batches of the measured bursts' row numbers, each with (k, rows) profiles worth comparing."""
    measured = np.flatnonzero(bursts.modulation != Modulation.NONE)
    shortlist = _Shortlist(profiles) if len(profiles) > _SHORTLIST else None
    step = _BATCH_CELLS // max(len(profiles), _SHORTLIST * len(FEATURES)) + 1
    for first in range(0, len(measured), step):
        rows = measured[first : first + step]
        yield (
            rows,
            shortlist(bursts[rows]) if shortlist else np.tile(np.arange(len(profiles))[:, None], len(rows)),
        )


def _cost(squared_sigmas: np.ndarray, variance_ratio: np.ndarray) -> np.ndarray:
    tail = squared_sigmas / TAILS
    return (TAILS + 1) / 2 * np.log((1 + tail) / (1 + tail / variance_ratio))


@cache
def _genuine_cost() -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """A grid of contrasts, and the mean and variance of a genuine burst's cost at each."""
    contrasts, squared = np.linspace(0, 2.5, 51) ** 2, np.square(np.arange(0.025, 15, 0.05))
    density = (1 + squared / TAILS) ** (-(TAILS + 1) / 2)
    density /= density.sum()
    cost = _cost(squared, np.exp(2 * contrasts)[:, None])
    mean = cost @ density
    return contrasts, mean, np.square(cost) @ density - np.square(mean)


class _Shortlist:
    """Picks the profiles worth a full comparison, by one matrix product."""

    def __init__(self, profiles: Profiles) -> None:
        centre, present = profiles.seen.centre, np.isfinite(profiles.seen.centre)
        self._used = present.any(axis=0)
        centre, present = centre[:, self._used], present[:, self._used]
        self._origin = np.nanmedian(centre, axis=0)
        self._scale = np.nanmedian(profiles.scale[:, self._used], axis=0)
        self._spread = np.nanmedian(profiles.spread[:, self._used], axis=0)
        centre = np.where(present, centre - self._origin, 0)
        other_modulation = profiles.seen.modulation[:, None] != np.arange(len(Modulation))
        self._terms = np.hstack([present, centre, np.square(centre), other_modulation]).T.copy()

    def __call__(self, bursts: Measurements) -> np.ndarray:
        offset = bursts.values[:, self._used] - self._origin
        variance = np.square(self._scale) + np.square(bursts.errors[:, self._used])
        weight = np.nan_to_num(1 / variance - 1 / (variance + 2 * np.square(self._spread)))
        offset = np.nan_to_num(offset)
        own_modulation = 1e12 * (bursts.modulation[:, None] == np.arange(len(Modulation)))
        terms = np.hstack([weight * np.square(offset), -2 * weight * offset, weight, own_modulation])
        return np.argpartition(terms @ self._terms, _SHORTLIST, axis=1)[:, :_SHORTLIST].T
