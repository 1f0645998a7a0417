"""OSRWC: density clustering in which a burst counts for more the more clearly it was rejected."""

from __future__ import annotations

import numpy as np

from emitprint.openset import grouped
from emitprint.openset.neighbours import nearest_by_distance

WEIGHTS = np.array([1, 2, 3, 4])  # for the quartiles of the rejection score
JITTER = 0.05
MIN_SAMPLES = 5  # above the largest weight, or the copies of one outlier would look dense
MIN_CLUSTER_SIZE = 15
MIN_ORIGINALS = 8
MOST_CLUSTERED = 3000  # HDBSCAN is quadratic in this many dimensions; further bursts join their neighbours


def score_weights(scores: np.ndarray) -> np.ndarray:
    """How many copies each burst gets. A score on a cut takes the lower weight."""
    cuts = np.quantile(scores, np.arange(1, len(WEIGHTS)) / len(WEIGHTS))
    return WEIGHTS[np.searchsorted(cuts, scores)]


def device_radius(enrolled: np.ndarray) -> float:
    """The DBSCAN eps at which nine in ten `enrolled` vectors are core points."""
    sample = enrolled[:: -(-len(enrolled) // MOST_CLUSTERED)]
    return float(np.quantile(nearest_by_distance(sample, enrolled, MIN_SAMPLES)[0][:, -1], 0.9))


def osrwc_groups(
    vectors: np.ndarray, scores: np.ndarray | None, radius: float, smallest: int, seed: int
) -> np.ndarray:
    """A group number from 0 for each vector, or -1. Without `scores` every vector has weight 1.

    `radius` is the DBSCAN eps that suits one device, and `smallest` the fewest vectors in any group.
    """
    groups = np.full(len(vectors), -1)
    if len(vectors) < max(smallest, MIN_SAMPLES):
        return groups
    rng = np.random.default_rng(seed)
    sample, rest = np.split(rng.permutation(len(vectors)), [MOST_CLUSTERED])
    weights = np.ones(len(sample), np.int64) if scores is None else score_weights(scores[sample])
    # The usual sizes suit a buffer of hundreds; among a few dozen bursts they would merge or drop devices.
    originals, cluster_size = (
        max(min(usual, len(sample) // 10), smallest) for usual in (MIN_ORIGINALS, MIN_CLUSTER_SIZE)
    )

    owners = np.arange(len(sample)).repeat(weights)
    labels = _cluster(_jittered(vectors[sample], owners, rng), cluster_size, radius)
    votes = np.zeros((len(sample), labels.max() + 2), np.int64)
    np.add.at(votes, (owners[labels >= 0], labels[labels >= 0] + 1), 1)
    groups[sample] = votes.argmax(axis=1) - 1
    groups[rest] = groups[sample][nearest_by_distance(vectors[rest], vectors[sample])[1][:, 0]]

    kept = np.flatnonzero(np.bincount(groups[groups >= 0]) >= originals)
    return grouped.renumbered(groups, np.isin(groups, kept))


def _jittered(vectors: np.ndarray, owners: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    spacing = np.median(nearest_by_distance(vectors, vectors, 2)[0][:, 1])
    sigma = JITTER * spacing / np.sqrt(vectors.shape[1])
    return vectors[owners] + rng.normal(0, sigma, (len(owners), vectors.shape[1]))


def _cluster(copies: np.ndarray, cluster_size: int, radius: float) -> np.ndarray:
    """HDBSCAN's leaves, joined wherever they meet within `radius`. Labels need not be consecutive.

    Excess-of-mass selection would merge similar devices, and leaves alone would shred each one. The joining
    is what `cluster_selection_epsilon` does, which raises a TypeError in scikit-learn 1.9 on NumPy 2.4.
    """
    from sklearn.cluster import DBSCAN, HDBSCAN

    # In a small buffer the copies of two bursts would already make a leaf, so excess of mass must choose.
    small = cluster_size <= 2 * WEIGHTS.max()
    selection = {"allow_single_cluster": True} if small else {"cluster_selection_method": "leaf"}
    leaves = HDBSCAN(cluster_size, MIN_SAMPLES, copy=True, **selection).fit_predict(copies)
    dense = DBSCAN(max(radius, 1e-6), min_samples=MIN_SAMPLES).fit_predict(copies)
    if leaves.max() < 1:  # of a lone cluster HDBSCAN labels nothing, or only the densest few points
        sizes = np.bincount(dense[dense >= 0], minlength=1)
        return np.where((dense == sizes.argmax()) & (sizes.max() >= cluster_size), 0, -1)
    labels = leaves.copy()
    for leaf in range(leaves.max() + 1):
        overlap = np.bincount(dense[(leaves == leaf) & (dense >= 0)])
        if len(overlap):
            around = (dense == overlap.argmax()) & (leaves < 0)
            labels[(leaves == leaf) | around] = leaves.max() + 1 + overlap.argmax()
    return labels
