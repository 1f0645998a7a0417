"""New devices among rejected points, by the model of one device that the enrolment has measured.

A mixture is grown from the cleanest points and pruned. The enrolled devices are part of it, so that
their own false rejections are explained and never become a device.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from emitprint.openset import grouped
from emitprint.openset.waveform.gallery import Gallery, Points

_SEED_BATCH = 256
_MOST_BATCHES = 60
_ROUNDS = 30
_ROWS_AT_ONCE = 8192
_SEED_ODDS = 0.0  # a point that no component explains better than this starts one
_MEMBER_ODDS = -1.0
_DISTINCT = 3.2  # standard deviations of a usual frame that must lie between two devices
_SURE = 12.0  # log odds by which their points must also tell them apart


def find_strangers(points: Points, enrolled: Gallery, fewest: int) -> np.ndarray:
    """A new-device number from 0 for each point, or -1. A new device has at least `fewest` points."""
    known = len(enrolled.centres)
    members = _assign(points, enrolled, _seeds(points, enrolled))
    for round_ in range(_ROUNDS):
        members = _renumbered(members, known, 2 if round_ < 2 else fewest)
        if members.max(initial=-1) < known:
            break
        if round_ >= 2:
            members = _renumbered(_merged(points, members, enrolled), known, fewest)
        before, members = members, _assign(points, enrolled, _centres(points, members, enrolled))
        if round_ > 2 and np.count_nonzero(before != members) <= 0.002 * len(members):
            break
    return np.maximum(_renumbered(members, known, fewest) - known, -1)


def _seeds(points: Points, enrolled: Gallery) -> Points:
    """Points that lie apart from the enrolled devices and from each other, the cleanest first."""
    waiting = np.argsort(np.log(points.variance).mean(axis=1))
    waiting = waiting[_best(points.at(waiting), enrolled)[1] < _SEED_ODDS + 3]
    seeds: list[int] = []
    for _ in range(_MOST_BATCHES):
        if not len(waiting):
            break
        batch, waiting = waiting[:_SEED_BATCH], waiting[_SEED_BATCH:]
        everyone = np.tile(np.arange(len(batch)), (len(batch), 1))
        explains = (
            _with(enrolled, _lone(points.at(batch), enrolled)).odds(points.at(batch), everyone) > _SEED_ODDS
        )
        chosen: list[int] = []
        for row in range(len(batch)):
            if not explains[row, chosen].any():
                chosen.append(row)
        seeds += batch[chosen].tolist()
        fresh = _with(enrolled, _lone(points.at(batch[chosen]), enrolled))
        waiting = waiting[_best(points.at(waiting), fresh)[1] < _SEED_ODDS]
    return _lone(points.at(np.array(seeds, int)), enrolled)


def _lone(points: Points, enrolled: Gallery) -> Points:
    return Points(points.position, points.variance + enrolled.shift).shrunk(enrolled.between)


def _centres(points: Points, members: np.ndarray, enrolled: Gallery) -> Points:
    rows = members >= len(enrolled.centres)
    groups = members[rows] - len(enrolled.centres)
    shifted = Points(points.position[rows], points.variance[rows] + enrolled.shift)
    return shifted.pooled(groups, groups.max(initial=-1) + 1).shrunk(enrolled.between)


def _assign(points: Points, enrolled: Gallery, centres: Points) -> np.ndarray:
    """Each point's component, the enrolled devices coming first; -1 where none explains it."""
    everyone = Points(
        np.vstack([enrolled.centres, centres.position]), np.vstack([enrolled.doubt, centres.variance])
    )
    nearest, odds = _best(points, _with(enrolled, everyone))
    return np.where(odds > _MEMBER_ODDS, nearest, -1)


def _merged(points: Points, members: np.ndarray, enrolled: Gallery) -> np.ndarray:
    """Join each new component to its nearest larger or enrolled one, unless the two are distinct."""
    known = len(enrolled.centres)
    centres = _centres(points, members, enrolled)
    position = np.vstack([enrolled.centres, centres.position])
    doubt = np.vstack([enrolled.doubt, centres.variance])
    rows = np.flatnonzero(members >= known)
    groups = members[rows] - known
    sizes = np.bincount(groups)
    usual = sizes[:, None] / grouped.sums(1 / (points.variance[rows] + enrolled.shift), groups, len(sizes))
    own = np.arange(known, len(position))

    candidates = _with(enrolled, Points(position, doubt)).shortlist(
        Points(centres.position, usual - enrolled.shift)
    )
    apart = np.full(candidates.shape, np.inf)
    for column, other in enumerate(candidates.T):
        gap = centres.position - position[other]
        uncertain = centres.variance + doubt[other]
        sure = enrolled.weights * np.square(gap) / (uncertain + 2 * enrolled.shift)
        # How widely the members really lie along the line that joins the two.
        direction = enrolled.weights * gap / usual
        along = np.vecdot(points.position[rows] - centres.position[groups], direction[groups])
        length = np.vecdot(gap, direction)
        width = np.maximum(
            (1.48 * grouped.quantiles(np.abs(along)[:, None], groups, len(sizes))[:, 0]) ** 2, length
        )
        distance = (length - (enrolled.weights * uncertain / usual).sum(axis=1)) * length / (width + 1e-20)
        evidence = (sure.sum(axis=1) - enrolled.weights.sum()) / 2
        apart[:, column] = np.where(
            other == own, np.inf, np.minimum(distance / _DISTINCT**2, evidence / _SURE)
        )
    rank = np.concatenate([np.full(known, np.inf), sizes - np.arange(len(sizes)) / len(sizes)])
    apart[rank[candidates] <= rank[own, None]] = np.inf
    target = np.arange(len(position))
    joining = apart.min(axis=1) < 1
    target[own[joining]] = candidates[joining, apart[joining].argmin(axis=1)]
    # One whose partner is itself moving waits for the next round.
    target = np.where(target[target] == target, target, np.arange(len(target)))
    return np.where(members < 0, -1, target[members])


def _renumbered(members: np.ndarray, known: int, fewest: int) -> np.ndarray:
    """Without the new components that have too few points."""
    kept = np.bincount(members[members >= 0], minlength=known) >= fewest
    kept[:known] = True
    return np.append(np.where(kept, kept.cumsum() - 1, -1), -1)[members]


def _with(enrolled: Gallery, centres: Points) -> Gallery:
    return replace(enrolled, centres=centres.position, doubt=centres.variance)


def _best(points: Points, gallery: Gallery) -> tuple[np.ndarray, np.ndarray]:
    count = len(points.position)
    nearest, best = np.empty(count, np.int64), np.empty(count)
    for first in range(0, count, _ROWS_AT_ONCE):
        rows = slice(first, first + _ROWS_AT_ONCE)
        candidates, odds = gallery.match(points.at(rows))
        nearest[rows], best[rows] = candidates[np.arange(len(odds)), odds.argmax(axis=1)], odds.max(axis=1)
    return nearest, best
