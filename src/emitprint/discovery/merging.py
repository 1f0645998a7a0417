"""Bottom-up grouping in near-linear time, by any test of whether two groups are one transmitter."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

_NEIGHBOURS = 4

# Takes two arrays of group numbers and says how far apart each pair is: under 0 means one transmitter.
Separation = Callable[[np.ndarray, np.ndarray], np.ndarray]
# Takes each row's group and gives the groups' places, (groups, few dimensions), and their separation.
Survey = Callable[[np.ndarray], tuple[np.ndarray, Separation]]


def merge_neighbours(groups: np.ndarray, survey: Survey, rounds: int = 30) -> np.ndarray:
    """Join each group to its least separated neighbour, round after round, until all are distinct.

    The places only propose neighbours. Groups are numbered from 0 without gaps, before and after.
    """
    from scipy.spatial import KDTree

    for _ in range(rounds):
        count = int(groups.max(initial=0)) + 1
        if count == 1:
            break
        places, separation = survey(groups)
        own = np.arange(count)
        near = KDTree(places).query(places, min(_NEIGHBOURS + 1, count), eps=0.5)[1]
        apart = np.stack([np.where(other == own, np.inf, separation(own, other)) for other in near.T], axis=1)
        partner = np.where(apart.min(axis=1) < 0, near[own, apart.argmin(axis=1)], own)
        if (partner == own).all():
            break
        groups = _components(partner)[groups]
    return groups


def _components(partner: np.ndarray) -> np.ndarray:
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    count = len(partner)
    links = coo_array((np.ones(count, bool), (np.arange(count), partner)), shape=(count, count))
    return connected_components(links, directed=False)[1].astype(np.int64)
