"""New devices among rejected points, by the model of one device that the enrolment has measured.

A mixture is grown from the cleanest points and pruned. The enrolled devices compete for every point, so
that their own false rejections are explained and never become a device.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from emitprint.openset import grouped
from emitprint.openset.waveform.gallery import Gallery, Points

_SEED_BATCH = 256
_MOST_BATCHES = 60
_ROUNDS = 30
_SETTLING_ROUNDS = 2  # before which components are neither merged nor held to their full size
_ROWS_AT_ONCE = 8192
_SEED_ODDS = 0.0  # a point that no seed explains better than this becomes one
_MEMBER_ODDS = -3.0
_LUMPY = 8.0  # devices whose scatter has heavier tails than this are lumpy, and must lie twice as far apart
_DISTINCT = 2.7  # standard deviations of a usual frame that must lie between two new devices
_CUT = 3.0  # the squared distance between the halves of a normal cloud, in its variances
_HOT_DAY = 0.08  # how much further a stranger's carrier may move, as a share of the spread among devices
_SURE = 12.0  # log odds by which their points must also tell them apart
_SURE_OF_NOVELTY = 8.0
_NARROW_MISS = 1.5  # a group that is rejected by less than this is on the fringe of an enrolled device
_ODD_SESSION = 14.0  # points; a fringe group that small may be one poor path, and needs twice the odds
_FRINGE_DRIFT = 1.5  # and must lie beyond this many times the variance of its drift


def find_strangers(
    points: Points, scores: np.ndarray, threshold: float, enrolled: Gallery, drift: np.ndarray, fewest: int
) -> np.ndarray:
    """A new-device number from 0 for each point, or -1. A new device has at least `fewest` points.

    `scores` are the log odds against the enrolled devices, and `drift` is part of their gallery's shift.
    """
    needed = np.maximum(-scores, _MEMBER_ODDS)
    members = _assign(points, needed, _seeds(points, enrolled))
    for number in range(_ROUNDS):
        settled = number >= _SETTLING_ROUNDS
        members = _without_small(members, (fewest + 1) // 2 if settled else 2)
        if members.max() < 0:
            return members
        merged = _without_small(_merged(points, members, enrolled), 1) if settled else members
        assigned = _assign(points, needed, _components(points, merged, enrolled))
        steady = merged.max() == members.max() and np.mean(assigned != merged) <= 0.002
        members = assigned
        if settled and steady:
            break
    members = _without_small(members, fewest)
    if members.max() < 0:
        return members
    rows = members >= 0
    margin = grouped.quantiles(scores[rows, None], members[rows], members.max() + 1)[:, 0] - threshold
    fringe, sizes = np.clip(2 - margin / _NARROW_MISS, 0, 1), np.bincount(members[rows])
    found = _components(points, members, enrolled)
    centres = Points(found.centres, found.doubt + fringe[:, None] * _FRINGE_DRIFT * drift)
    nearest = enrolled.shortlist(centres)
    novelty = np.min([_evidence(enrolled, centres, rivals) for rivals in nearest.T], axis=0)
    new = novelty > _SURE_OF_NOVELTY * (1 + fringe * _ODD_SESSION / sizes)
    return _without_small(np.where(new[members], members, -1), fewest)


def _seeds(points: Points, enrolled: Gallery) -> Gallery:
    """Points that lie apart from each other, the cleanest first."""

    def lone(rows: np.ndarray) -> Gallery:
        return replace(enrolled, centres=points.position[rows], doubt=points.variance[rows])

    waiting = np.argsort(np.log(points.variance).mean(axis=1))
    seeds = []
    for _ in range(_MOST_BATCHES):
        if not len(waiting):
            break
        batch, waiting = waiting[:_SEED_BATCH], waiting[_SEED_BATCH:]
        everyone = np.tile(np.arange(len(batch)), (len(batch), 1))
        explained = lone(batch).odds(points.at(batch), everyone) > _SEED_ODDS
        chosen: list[int] = []
        for row in range(len(batch)):
            if not explained[row, chosen].any():
                chosen.append(row)
        seeds.append(batch[chosen])
        waiting = waiting[_best(points.at(waiting), lone(seeds[-1]))[1] <= _SEED_ODDS]
    return lone(np.concatenate(seeds))


def _components(points: Points, members: np.ndarray, enrolled: Gallery) -> Gallery:
    rows = members >= 0
    shifted = Points(points.position[rows], points.variance[rows] + enrolled.shift)
    centres = shifted.pooled(members[rows], members.max() + 1)
    return replace(enrolled, centres=centres.position, doubt=centres.variance)


def _assign(points: Points, needed: np.ndarray, components: Gallery) -> np.ndarray:
    nearest, odds = _best(points, components)
    return np.where(odds > needed, nearest, -1)


def _merged(points: Points, members: np.ndarray, enrolled: Gallery) -> np.ndarray:
    """Join each component to its nearest larger one, unless the two are distinct."""
    found = _components(points, members, enrolled)
    centres, own = Points(found.centres, found.doubt), np.arange(len(found.centres))
    groups, points = members[members >= 0], points.at(members >= 0)
    sizes = np.bincount(groups)
    usual = sizes[:, None] / grouped.sums(1 / (points.variance + found.shift), groups, len(sizes))
    usual[:, 0] += _HOT_DAY**2 * found.between[0]
    rank = sizes - own / len(own)

    candidates = found.shortlist(Points(found.centres, usual))
    least = _DISTINCT * (1 + _LUMPY / found.tails)
    apart = np.empty(candidates.shape)
    for column, other in enumerate(candidates.T):
        gap = found.centres - found.centres[other]
        direction = found.weights * gap / usual
        length = np.vecdot(gap, direction)
        # A stranger may scatter more widely than enrolled devices do, so look along the joining line.
        along = np.abs(np.vecdot(points.position - found.centres[groups], direction[groups]))
        width = np.maximum(
            np.square(1.48 * grouped.quantiles(along[:, None], groups, len(own))[:, 0]), length
        )
        chance = ((found.doubt + found.doubt[other]) / usual) @ found.weights
        # The best cut of one cloud follows its longest axis, which few points in many coordinates stretch.
        stretch = np.square(1 + np.sqrt(found.weights.sum() / (sizes + sizes[other]))) - 1
        chance = np.maximum(chance, _CUT * stretch)
        squared = (length - chance) * length / (width + 1e-20)
        distinct = np.minimum(squared / least**2, _evidence(found, centres, other) / _SURE)
        apart[:, column] = np.where(rank[other] > rank, distinct, np.inf)
    target = np.where(apart.min(axis=1) < 1, candidates[own, apart.argmin(axis=1)], own)
    # One whose partner is itself moving waits for the next round.
    target = np.where(target[target] == target, target, own)
    return np.append(target, -1)[members]


def _evidence(gallery: Gallery, centres: Points, rivals: np.ndarray) -> np.ndarray:
    """Roughly the log odds against each centre being its rival device, in another session."""
    return (np.square(gallery.sigmas(centres, rivals)) - 1) @ gallery.weights / 2


def _without_small(members: np.ndarray, fewest: int) -> np.ndarray:
    """Numbered afresh, without the components that have too few points."""
    kept = np.bincount(members[members >= 0]) >= fewest
    return np.append(np.where(kept, kept.cumsum() - 1, -1), -1)[members]


def _best(points: Points, gallery: Gallery) -> tuple[np.ndarray, np.ndarray]:
    count = len(points.position)
    nearest, best = np.empty(count, np.int64), np.empty(count)
    for first in range(0, count, _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        candidates, odds = gallery.match(points.at(rows))
        nearest[rows], best[rows] = candidates[np.arange(len(odds)), odds.argmax(axis=1)], odds.max(axis=1)
    return nearest, best
