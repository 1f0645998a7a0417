"""Enrolled devices as uncertain points, and the odds that a frame comes from each rather than a stranger.

Coordinate 0 is the carrier offset. The others come from views, and are whitened.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from emitprint.openset import grouped
from emitprint.openset.neighbours import largest_products

CANDIDATES = 3
_CARRIER_TAILS = 20.0  # Student's degrees of freedom
# A crystal may have wandered much further than usual, so the carrier alone never outvotes the rest.
_WANDER = 0.15  # as a share of the spread among devices
_WANDER_ODDS = -4.0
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
        candidates = self.shortlist(points)
        return candidates, self.odds(points, candidates)

    def shortlist(self, points: Points) -> np.ndarray:
        precision = self.weights / (points.variance + self._leeway)
        return largest_products(
            np.hstack([points.position * precision, precision]), self._lifted, CANDIDATES
        )[1]

    def odds(self, points: Points, candidates: np.ndarray) -> np.ndarray:
        """Log likelihood ratios against some other device."""
        # The last row of each table stands for that other device.
        means, spreads = self._tables
        rows = np.column_stack([candidates, np.full(len(candidates), -1)])
        sums, tails, exponents, columns = self._parts
        variance = spreads[rows] + points.variance.take(columns, axis=1)[:, None]
        squares = np.square(means[rows] - points.position.take(columns, axis=1)[:, None]) / variance
        fit = np.log1p(_product(squares, sums) / tails) * exponents - 0.5 * _product(np.log(variance), sums)
        fit = fit[:, :-1] - fit[:, -1:]
        return np.logaddexp(fit[..., 0] + _WANDER_ODDS, fit[..., 1]) + fit[..., 2]

    def sigmas(self, points: Points, labels: np.ndarray) -> np.ndarray:
        """How far each coordinate lies from the device that `labels` names."""
        return (points.position - self.centres[labels]) / np.sqrt(self.allowance(points, labels))

    def allowance(self, points: Points, labels: np.ndarray) -> np.ndarray:
        return points.variance + self.shift + self.doubt[labels]

    @cached_property
    def _leeway(self) -> np.ndarray:
        leeway = self.shift + np.median(self.doubt, axis=0)
        leeway[0] *= 3  # for the carrier's long tails
        return leeway.astype(np.float32)

    @cached_property
    def _lifted(self) -> np.ndarray:
        return np.asfortranarray(np.hstack([self.centres, np.square(self.centres) / -2]), np.float32)

    @cached_property
    def _tables(self) -> tuple[np.ndarray, np.ndarray]:
        columns = self._parts[3]
        means = np.vstack([self.centres, np.zeros_like(self.between)]).take(columns, axis=1)
        spreads = (np.vstack([self.doubt, self.between]) + self.shift).take(columns, axis=1)
        spreads[:-1, 0] += self.between[0] * _WANDER**2
        return means.astype(np.float32), spreads.astype(np.float32)

    @cached_property
    def _parts(self) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
        """Three likelihoods are taken: of a wandering carrier, of a steady one, and of the views."""
        columns = np.append(0, np.arange(len(self.weights)))
        sums = np.eye(3)[np.minimum(np.arange(len(columns)), 2)] * self.weights[columns, None]
        tails = np.array([_CARRIER_TAILS, _CARRIER_TAILS, self.tails])
        exponents = (tails + sums.sum(axis=0)) / -2
        return sums.astype(np.float32), tails.astype(np.float32), exponents.astype(np.float32), columns


def _product(stack: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """`stack @ matrix` in one product, which NumPy would do row by row."""
    return (stack.reshape(-1, len(matrix)) @ matrix).reshape(*stack.shape[:2], matrix.shape[1])
