"""Exact nearest-neighbour search. A large one leaves out the references that cannot be the nearest."""

from __future__ import annotations

import math
from collections.abc import Iterable

import numpy as np

from emitprint.encoders.holdout import rows_by_label
from emitprint.threads import Spread, shared_cores

BLOCK = 1 << 19  # similarities held at once, few enough to stay in the processor's cache
MANY = 1024  # queries and references, from which dividing the references into cells pays
MOST_QUERIES = 1 << 15  # whose distances to the cells are held at once
MOST_VISITED = 0.6  # of all pairs; where cells leave out less, one plain search is quicker
ROUNDING = 1e-4  # of the squared lengths, far more than float32 loses

Found = tuple[
    np.ndarray, np.ndarray
]  # (queries, count) values, and the rows of the references that give them


def unit_length(vectors: np.ndarray) -> np.ndarray:
    """A zero vector stays zero, and so lies at cosine distance 1 from everything."""
    vectors = np.asarray(vectors, np.float32)
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), np.float32(1e-20))[..., None]


def nearest_by_cosine(queries: np.ndarray, references: np.ndarray, count: int = 1) -> Found:
    """Distances and rows of the `count` nearest, or of all if fewer, nearest first, among unit vectors."""
    # A zero reference is nearer in space than its product says.
    spatial = len(queries) >= MANY and references.any(axis=1).all()
    similarity, rows = _search(queries, references, count, references.shape[1] if spatial else None)
    return np.clip(1 - similarity, 0, 2), rows


def nearest_by_distance(queries: np.ndarray, references: np.ndarray, count: int = 1) -> Found:
    """Euclidean distances and rows of the `count` nearest, or of all if fewer, nearest first."""
    centre = references[0]  # products of small numbers lose less to rounding
    queries, references = queries - centre, references - centre
    # The nearest reference has the largest q.r - |r|^2 / 2, which one more column makes a plain product.
    lifted = np.column_stack([references, np.vecdot(references, references) / -2])
    asked = np.column_stack([queries, np.ones(len(queries), queries.dtype)])
    _, rows = _search(asked, lifted, count, references.shape[1])
    gaps = (queries - references[column] for column in rows.T)
    return np.sqrt(np.column_stack([np.vecdot(gap, gap) for gap in gaps])), rows


def vote(labels: np.ndarray) -> np.ndarray:
    """The commonest label in each row; of those tied, the smallest."""
    ordered = np.sort(labels, axis=1)
    support = (ordered[:, :, None] == ordered[:, None, :]).sum(axis=2)
    return ordered[np.arange(len(labels)), support.argmax(axis=1)]


def largest_products(queries: np.ndarray, references: np.ndarray, count: int) -> Found:
    """Each query's `count` largest inner products with the references, largest first, and their rows."""
    shape = (len(queries), min(count, len(references)))
    largest, rows = np.empty(shape, np.float32), np.empty(shape, np.int64)
    size = max(BLOCK // len(references), 64)
    for first in range(0, len(queries), size):
        block = slice(first, first + size)
        products = queries[block] @ references.T
        each = np.arange(len(products))
        for rank in range(shape[1]):  # for a handful, repeated scans beat partitioning
            best = rows[block, rank] = products.argmax(axis=1)
            largest[block, rank] = products[each, best]
            products[each, best] = -np.inf
    return largest, rows


def _search(queries: np.ndarray, references: np.ndarray, count: int, axes: int | None) -> Found:
    """`largest_products`, on all cores if there are many queries, and by cells if `axes` allows them."""
    if len(queries) < MANY:
        return largest_products(queries, references, count)
    with shared_cores() as spread:
        if axes is None or len(references) < MANY:
            return _plain_search(queries, references, count, spread)
        cells, count = _Cells(references, axes), min(count, len(references))
        return _stacked(cells.search(part, count, spread) for part in _divided(queries, MOST_QUERIES))


def _plain_search(queries: np.ndarray, references: np.ndarray, count: int, spread: Spread) -> Found:
    parts = _divided(queries, max(BLOCK // len(references), MANY // 4))
    return _stacked(spread(lambda part: largest_products(part, references, count), parts))


class _Cells:
    """References grouped by their nearest centre.

    The first `axes` columns place a row in space, and a larger product must mean a smaller distance there.
    """

    def __init__(self, references: np.ndarray, axes: int) -> None:
        self.references, self.points = references, references[:, :axes]
        seeds = self.points[:: 4 * math.isqrt(len(references))]
        self.centres = np.stack(
            [self.points[rows].mean(axis=0) for rows in self._members(seeds) if len(rows)]
        )
        members = self._members(self.centres)
        self.centres = self.centres[[cell for cell, rows in enumerate(members) if len(rows)]]
        self.members = [rows for rows in members if len(rows)]

    def search(self, queries: np.ndarray, count: int, spread: Spread) -> Found:
        """In each query's own cell first, then in those whose border is nearer than what was found there."""
        points, cells = queries[:, : self.points.shape[1]], range(len(self.members))
        remoteness = _remoteness(points, self.centres)
        each, home = np.arange(len(points)), remoteness.argmin(axis=1)
        largest, rows = (
            np.full((len(each), count), -np.inf, np.float32),
            np.zeros((len(each), count), np.int64),
        )

        def visit(cell: int, visitors: np.ndarray) -> Found:
            products, places = largest_products(queries[visitors], self.references[self.members[cell]], count)
            return products, self.members[cell][places]

        def at_home(cell: int) -> None:
            own, width = np.flatnonzero(home == cell), min(len(self.members[cell]), count)
            largest[own, :width], rows[own, :width] = visit(cell, own)

        list(spread(at_home, cells))
        gap = points - self.points[rows[:, -1]]
        reach = np.sqrt(np.vecdot(gap, gap))[:, None]
        slack = ROUNDING * (np.vecdot(points, points) + np.vecdot(self.points, self.points).max())
        # The border between two cells lies the difference in remoteness, over the centres' distance, away.
        spacing = np.linalg.norm(self.centres[:, None] - self.centres, axis=2)
        near = remoteness - (remoteness[each, home] + slack)[:, None] <= spacing[home] * reach
        near[np.isneginf(largest[:, -1])] = True  # its own cell holds too few
        near[each, home] = False
        if np.average(near.mean(axis=0), weights=list(map(len, self.members))) > MOST_VISITED:
            return _plain_search(queries, self.references, count, spread)

        def abroad(cell: int) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
            visitors = np.flatnonzero(near[:, cell])
            products, found = visit(cell, visitors)
            better = products >= largest[visitors, -1:]
            return visitors[better.nonzero()[0]], products[better], found[better]

        offers = [(each.repeat(count), largest.ravel(), rows.ravel()), *spread(abroad, cells)]
        askers, products, found = map(np.concatenate, zip(*offers, strict=True))
        order = np.lexsort((found, -products, askers))
        best = order[np.searchsorted(askers[order], each)[:, None] + np.arange(count)]
        return products[best], found[best]

    def _members(self, centres: np.ndarray) -> list[np.ndarray]:
        return rows_by_label(_remoteness(self.points, centres).argmin(axis=1))


def _remoteness(points: np.ndarray, centres: np.ndarray) -> np.ndarray:
    """Half the squared distance to each centre, less a term of the point alone."""
    return np.vecdot(centres, centres) / 2 - points @ centres.T


def _divided(queries: np.ndarray, size: int) -> list[np.ndarray]:
    return np.split(queries, range(size, len(queries), size))


def _stacked(parts: Iterable[Found]) -> Found:
    values, rows = map(np.concatenate, zip(*parts, strict=True))
    return values, rows
