"""Enrolled devices as uncertain points, and the odds that a frame comes from each rather than a stranger.

Coordinate 0 is the carrier offset. The others come from views, and are whitened.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

import numpy as np

from emitprint.openset import grouped
from emitprint.openset.neighbours import largest_products

CANDIDATES = 3
_FEW_TO_SORT = 64  # devices
_ALWAYS_FIRST = 1e25
_CARRIER_TAILS = 20.0  # Student's degrees of freedom
# A crystal may have wandered much further than usual, so the carrier alone never outvotes the rest.
_WANDER = 0.15  # as a share of the spread among devices
_WANDER_ODDS = np.array(-4, np.float32)
_LEAST_AVERAGING = 0.03  # the share of a frame's noise that its session shares


class Points(NamedTuple):
    position: np.ndarray  # (rows, coordinates)
    variance: np.ndarray  # (rows, coordinates), not counting the shift between sessions

    def at(self, rows: np.ndarray | slice) -> Points:
        return Points(self.position[rows], self.variance[rows])

    @classmethod
    def join(cls, parts: Sequence[Points]) -> Points:
        return cls(*map(np.concatenate, zip(*parts, strict=True)))

    def pooled(self, groups: np.ndarray, count: int, most: float = np.inf) -> Points:
        """Each group's mean, in which clean frames count for more. It is no surer than one of `most`."""
        precision = 1 / self.variance
        total = grouped.sums(precision, groups, count) + 1e-12
        sizes = np.bincount(groups, minlength=count)[:, None]
        position = grouped.sums(self.position * precision, groups, count) / total
        counted = np.clip(sizes, 1, most)
        variance = (1 + _LEAST_AVERAGING * (counted - 1)) * np.maximum(sizes, 1) / counted / total
        return Points(position.astype(np.float32), variance.astype(np.float32))

    def shrunk(self, between: np.ndarray) -> Points:
        """What to believe of devices measured here, knowing that devices vary by `between` about 0."""
        trust = between / (between + self.variance)
        return Points((self.position * trust).astype(np.float32), (self.variance * trust).astype(np.float32))


@dataclass(frozen=True)
class Gallery:
    centres: np.ndarray  # (devices, coordinates)
    doubt: np.ndarray  # the variance of each centre
    between: np.ndarray  # (coordinates,): variance among devices, about 0
    shift: np.ndarray  # (coordinates,): variance of one device among receivers and days
    weights: np.ndarray  # (coordinates,): under 1 where views tell the same thing
    tails: float  # Student's degrees of freedom, for the views together

    def match(self, points: Points) -> tuple[np.ndarray, np.ndarray]:
        """The likeliest few devices for each point, and their log odds: both (rows, candidates)."""
        rivals = self._rivals(points)
        return rivals[:, 1:], self._odds(points, rivals)

    def shortlist(self, points: Points) -> np.ndarray:
        return self._rivals(points)[:, 1:]

    def odds(self, points: Points, candidates: np.ndarray) -> np.ndarray:
        """Log likelihood ratios against some other device."""
        return self._odds(points, np.insert(candidates, 0, len(self.centres), axis=1))

    def sigmas(self, points: Points, labels: np.ndarray) -> np.ndarray:
        """How far each coordinate lies from the device that `labels` names."""
        return (points.position - self.centres[labels]) / np.sqrt(self.allowance(points, labels))

    def allowance(self, points: Points, labels: np.ndarray) -> np.ndarray:
        return points.variance + self.shift + self.doubt[labels]

    def _rivals(self, points: Points) -> np.ndarray:
        """Rows of the tables: first their last, which stands for some other device, then the candidates."""
        weights, leeway, lifted = self._screen
        precision = weights / (points.variance + leeway)
        queries = np.concatenate((points.position * precision, precision), 1)
        if len(lifted) <= _FEW_TO_SORT:
            return queries.dot(lifted.T).argsort()[:, : -CANDIDATES - 2 : -1]
        return largest_products(queries, lifted, CANDIDATES + 1)[1]

    def _odds(self, points: Points, rivals: np.ndarray) -> np.ndarray:
        columns, means, spreads, pooling, exponents, halves = self._terms
        each, rows = rivals.shape[1], rivals.ravel()
        variance = spreads.take(rows, 0) + points.variance.take(columns, 1).repeat(each, 0)
        gaps = means.take(rows, 0) - points.position.take(columns, 1).repeat(each, 0)
        fits = np.log1p((np.square(gaps) / variance).dot(pooling)).dot(exponents)
        fits += np.log(variance).dot(halves)
        return (
            np.logaddexp(fits[:, 0] + _WANDER_ODDS, fits[:, 1]).reshape(-1, each).dot(_less_the_first(each))
        )

    @cached_property
    def _screen(self) -> tuple[np.ndarray, ...]:
        leeway = self.shift + np.median(self.doubt, axis=0)
        leeway[0] *= 3  # for the carrier's long tails
        lifted = np.hstack([self.centres, np.square(self.centres) / -2])
        lifted = np.vstack([lifted, np.repeat([0, _ALWAYS_FIRST], len(leeway))])
        return tuple(
            np.asfortranarray(part, np.float32) for part in (self.weights[None], leeway[None], lifted)
        )

    @cached_property
    def _terms(self) -> tuple[np.ndarray, ...]:
        """Three likelihoods are taken: of a wandering carrier, of a steady one, and of the views.

        The carrier therefore has two columns, and the views' likelihood is joined to each of the others.
        """
        columns = np.append(0, np.arange(len(self.weights)))
        means = np.vstack([self.centres, np.zeros_like(self.between)])[:, columns]
        spreads = (np.vstack([self.doubt, self.between]) + self.shift)[:, columns]
        spreads[:-1, 0] += self.between[0] * _WANDER**2
        sums = np.eye(3)[np.minimum(np.arange(len(columns)), 2)] * self.weights[columns, None]
        tails, joined = (
            np.array([_CARRIER_TAILS, _CARRIER_TAILS, self.tails]),
            np.array([[1, 0], [0, 1], [1, 1]]),
        )
        exponents = (tails + sums.sum(axis=0))[:, None] * joined / -2
        parts = means, spreads, sums / tails, exponents, sums @ joined / -2
        return columns, *(np.ascontiguousarray(part, np.float32) for part in parts)


@lru_cache(maxsize=8)
def _less_the_first(columns: int) -> np.ndarray:
    """The matrix that takes the first column from each of the others."""
    return np.vstack([-np.ones(columns - 1), np.eye(columns - 1)], dtype=np.float32)
