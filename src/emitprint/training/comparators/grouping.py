"""How OpenNCD gathers its prototypes into groups, one for each known or new device."""

from __future__ import annotations

import warnings

import numpy as np

from emitprint.metrics import match_groups

NEAREST = 3
RESOLUTIONS = (12, 2)


def affinities(similarities: np.ndarray) -> np.ndarray:
    """How far the samples that favour two prototypes overlap, from (samples, prototypes) similarities."""
    favours = np.zeros(similarities.shape, np.float32)
    np.put_along_axis(favours, np.argpartition(-similarities, NEAREST)[:, :NEAREST], 1, axis=1)
    shared = (favours.T @ favours).astype(np.float64)
    overlap = shared / np.maximum(np.minimum.outer(shared.diagonal(), shared.diagonal()), 1)
    np.fill_diagonal(overlap, 0)
    return overlap


def louvain_partitions(affinity: np.ndarray, resolutions: np.ndarray, seed: int) -> list[np.ndarray]:
    """A group number for each prototype, at each resolution."""
    import networkx

    graph = networkx.from_numpy_array(affinity)
    partitions = [np.empty(len(affinity), np.int64) for _ in resolutions]
    for partition, resolution in zip(partitions, resolutions, strict=True):
        for number, members in enumerate(
            networkx.community.louvain_communities(graph, "weight", resolution, seed=seed)
        ):
            partition[list(members)] = number
    return partitions


def spectral_partition(affinity: np.ndarray, count: int, seed: int) -> np.ndarray:
    from sklearn.cluster import spectral_clustering

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # that the graph falls apart, which is the aim
        return spectral_clustering(affinity, n_clusters=count, random_state=seed)


def best_partition(
    partitions: list[np.ndarray], nearest: np.ndarray, labels: np.ndarray
) -> np.ndarray | None:
    """The first that names the most labelled samples rightly, renumbered so that group i is class i.

    `nearest` is each sample's most similar prototype. Partitions with fewer groups than classes are skipped.
    """
    classes = int(labels.max()) + 1
    usable = [_by_class(one, nearest, labels) for one in partitions if len(np.unique(one)) >= classes]
    return max(usable, key=lambda groups: np.sum(groups[nearest] == labels), default=None)


def _by_class(partition: np.ndarray, nearest: np.ndarray, labels: np.ndarray) -> np.ndarray:
    groups = np.unique(partition, return_inverse=True)[1]
    numbers = np.full(groups.max() + 1, -1)
    for group, label in match_groups(labels, groups[nearest]).items():
        numbers[group] = label
    numbers[numbers < 0] = np.setdiff1d(np.arange(len(numbers)), numbers)
    return numbers[groups]
