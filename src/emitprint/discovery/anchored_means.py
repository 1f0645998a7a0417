"""Semi-supervised k-means, and how GCD and OpenGCD choose its number of clusters.

Labels run from 0, and `FREE` marks a vector without one. Cluster i of the first ones is label i.
"""

from __future__ import annotations

import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from emitprint.encoders.holdout import rows_by_label
from emitprint.metrics import match_groups, new_device_accuracy
from emitprint.openset.comparators.centres import class_means
from emitprint.openset.neighbours import nearest_by_distance

FREE = -1
RESTARTS = 10
ROUNDS = 200
SETTLED = 1e-4
MOST_TRIED = 1000  # vectors of each kind on which the number of clusters is chosen


class Clusters(NamedTuple):
    centres: np.ndarray
    members: np.ndarray  # each vector's cluster
    inertia: float


def anchored_means(vectors: np.ndarray, labels: np.ndarray, count: int, rng: np.random.Generator) -> Clusters:
    """The tightest of several runs of k-means in which labelled vectors never leave their own cluster."""
    anchors = class_means(vectors[labels != FREE], labels[labels != FREE])
    starts = (
        _with_seeds(anchors, vectors[labels == FREE], count, rng)
        for _ in range(RESTARTS if count > len(anchors) else 1)
    )
    return min((_settled(vectors, labels, start) for start in starts), key=lambda clusters: clusters.inertia)


def gcd_count(vectors: np.ndarray, labels: np.ndarray, most_new: int, rng: np.random.Generator) -> int:
    """The count at which plain k-means best recovers the labels; of equals, that of the best silhouette."""
    from sklearn.cluster import KMeans
    from sklearn.exceptions import ConvergenceWarning

    vectors, labels = _sample(vectors, labels, rng)
    known = labels != FREE

    def merit(count: int) -> tuple[float, float]:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", ConvergenceWarning)  # of repeated vectors
            members = KMeans(count, n_init=RESTARTS, random_state=rng.integers(2**31)).fit_predict(vectors)
        matching = match_groups(labels[known], members[known])
        recovery = new_device_accuracy(labels[known], members[known], matching) or 0
        return recovery, _silhouette(vectors, members)

    return _best_count(labels, most_new, merit)


def opengcd_count(vectors: np.ndarray, labels: np.ndarray, most_new: int, rng: np.random.Generator) -> int:
    """The count that best recovers a third of the devices with their labels hidden, and parts the rest."""
    from sklearn.metrics import fowlkes_mallows_score

    vectors, labels = _sample(vectors, labels, rng)
    probe = labels >= np.ceil(2 * (labels.max() + 1) / 3)
    hidden, free = np.where(probe, FREE, labels), labels == FREE

    def merit(count: int) -> tuple[float]:
        members = anchored_means(vectors, hidden, count, rng).members
        recovery = fowlkes_mallows_score(labels[probe], members[probe]) if probe.any() else 0
        return (recovery + _silhouette(vectors[free], members[free]),)

    return _best_count(labels, most_new, merit)


def _best_count(labels: np.ndarray, most_new: int, merit: Callable[[int], tuple[float, ...]]) -> int:
    known = int(labels.max()) + 1
    return max(range(known, known + min(most_new, int(np.sum(labels == FREE))) + 1), key=merit)


def _sample(
    vectors: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    free, *devices = map(rng.permutation, rows_by_label(labels - FREE))
    each = max(MOST_TRIED // len(devices), 5)
    rows = np.concatenate([free[:MOST_TRIED], *(own[:each] for own in devices)])
    return vectors[rows], labels[rows]


def _silhouette(vectors: np.ndarray, members: np.ndarray) -> float:
    from sklearn.metrics import silhouette_score

    return silhouette_score(vectors, members) if 1 < len(np.unique(members)) < len(members) else 0


def _with_seeds(centres: np.ndarray, free: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`centres`, and further ones up to `count` drawn from `free` by k-means++."""
    squares = nearest_by_distance(free, centres)[0][:, 0].astype(np.float64) ** 2
    while len(centres) < count and squares.any():
        seed = free[rng.choice(len(free), p=squares / squares.sum())]
        centres = np.vstack([centres, seed])
        squares = np.minimum(squares, np.vecdot(free - seed, free - seed))
    return centres


def _settled(vectors: np.ndarray, labels: np.ndarray, centres: np.ndarray) -> Clusters:
    free, members = np.flatnonzero(labels == FREE), labels.copy()
    loose, identity = vectors[free], np.eye(len(centres), dtype=vectors.dtype)
    for _ in range(ROUNDS):
        distances, nearest = nearest_by_distance(loose, centres)
        members[free] = nearest[:, 0]
        if len(empty := np.flatnonzero(np.bincount(members, minlength=len(centres)) == 0)):
            members[free[np.argsort(-distances[:, 0])[: len(empty)]]] = empty
        belonging = identity[members].T
        sizes = belonging.sum(axis=1, keepdims=True)
        previous, centres = centres, np.where(sizes > 0, belonging @ vectors / np.maximum(sizes, 1), centres)
        if np.linalg.norm(centres - previous, axis=1).sum() ** 2 < SETTLED:
            break
    return Clusters(centres, members, float(np.square(vectors - centres[members]).sum()))
