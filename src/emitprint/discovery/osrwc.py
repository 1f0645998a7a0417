"""OSRWC: density clustering in which a burst counts for more the more clearly it was rejected."""

from __future__ import annotations

import numpy as np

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
    """The distance at which nearly all `enrolled` vectors are dense: a stand-in for DBSCAN's fitted eps."""
    sample = enrolled[:: -(-len(enrolled) // MOST_CLUSTERED)]
    return float(np.quantile(nearest_by_distance(sample, enrolled, MIN_SAMPLES)[0][:, -1], 0.95))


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
    # The published sizes suit a hundred bursts or more; a few dozen could never reach them.
    originals = int(np.clip(len(sample) // 10, smallest, max(MIN_ORIGINALS, smallest)))
    cluster_size = min(MIN_CLUSTER_SIZE, max(len(sample) // 5, originals))

    owners = np.arange(len(sample)).repeat(weights)
    labels = _cluster(_jittered(vectors[sample], owners, rng), cluster_size, radius)
    votes = np.zeros((len(sample), labels.max() + 2), np.int64)
    np.add.at(votes, (owners[labels >= 0], labels[labels >= 0] + 1), 1)
    groups[sample] = votes.argmax(axis=1) - 1
    groups[rest] = groups[sample][nearest_by_distance(vectors[rest], vectors[sample])[1][:, 0]]

    kept = np.flatnonzero(np.bincount(groups[groups >= 0]) >= originals)
    return np.where(np.isin(groups, kept), np.searchsorted(kept, groups), -1)


def _jittered(vectors: np.ndarray, owners: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    spacing = np.median(nearest_by_distance(vectors, vectors, 2)[0][:, 1])
    sigma = JITTER * spacing / np.sqrt(vectors.shape[1])
    return vectors[owners] + rng.normal(0, sigma, (len(owners), vectors.shape[1]))


def _cluster(copies: np.ndarray, cluster_size: int, radius: float) -> np.ndarray:
    from sklearn.cluster import DBSCAN, HDBSCAN

    labels = HDBSCAN(cluster_size, MIN_SAMPLES, allow_single_cluster=True, copy=True).fit_predict(copies)
    if labels.max() != 0:
        return labels
    # Of a lone cluster HDBSCAN labels only the densest few points, so DBSCAN gives it its extent.
    dense = DBSCAN(max(radius, 1e-6), min_samples=MIN_SAMPLES).fit_predict(copies)
    overlap = np.bincount(dense[(labels == 0) & (dense >= 0)])
    return np.where(dense == overlap.argmax(), 0, -1) if len(overlap) else np.full(len(copies), -1)
