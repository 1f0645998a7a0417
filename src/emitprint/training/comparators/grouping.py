"""How OpenNCD gathers its prototypes into groups, one for each known or new device."""

from __future__ import annotations

import numpy as np

from emitprint.metrics import match_groups
from emitprint.openset.neighbours import nearest_by_cosine

NEAREST = 3


def regrouped(
    prototypes: np.ndarray, embeddings: np.ndarray, labels: np.ndarray, resolutions: np.ndarray, seed: int
) -> np.ndarray | None:
    """A group for each prototype, group i being class i; None if no resolution gives each class a group.

    `labels` are those of the first `embeddings`. The first resolution that names most of them rightly wins.
    """
    favourites = nearest_by_cosine(embeddings, prototypes, NEAREST)[1]
    favoured, places = np.unique(favourites, return_inverse=True)
    # As groups of their own, the prototypes that nothing favours would take most of the prior.
    leaders = nearest_by_cosine(prototypes, prototypes[favoured])[1][:, 0]
    leaders[favoured] = np.arange(len(favoured))
    nearest = favourites[: len(labels), 0]
    candidates = [
        _by_class(partition[leaders], nearest, labels)
        for partition in _louvain(affinities(places), resolutions, seed)
        if partition.max() >= labels.max()
    ]
    return max(candidates, key=lambda groups: np.sum(groups[nearest] == labels), default=None)


def affinities(favourites: np.ndarray) -> np.ndarray:
    """How far the samples that favour two prototypes overlap. `favourites` has a row for each sample."""
    favours = np.zeros((len(favourites), favourites.max() + 1), np.float32)
    np.put_along_axis(favours, favourites, 1, axis=1)
    shared = (favours.T @ favours).astype(np.float64)
    overlap = shared / np.maximum(np.minimum.outer(shared.diagonal(), shared.diagonal()), 1)
    np.fill_diagonal(overlap, 0)
    return overlap


def _louvain(affinity: np.ndarray, resolutions: np.ndarray, seed: int) -> np.ndarray:
    """(resolutions, nodes) community numbers."""
    import networkx

    graph = networkx.from_numpy_array(affinity)
    partitions = np.empty((len(resolutions), len(affinity)), np.int64)
    for partition, resolution in zip(partitions, resolutions, strict=True):
        communities = networkx.community.louvain_communities(graph, resolution=resolution, seed=seed)
        for number, members in enumerate(communities):
            partition[list(members)] = number
    return partitions


def _by_class(groups: np.ndarray, nearest: np.ndarray, labels: np.ndarray) -> np.ndarray:
    numbers = np.full(groups.max() + 1, -1)
    for group, label in match_groups(labels, groups[nearest]).items():
        numbers[group] = label
    numbers[numbers < 0] = np.setdiff1d(np.arange(len(numbers)), numbers)
    return numbers[groups]
