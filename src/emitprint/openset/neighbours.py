"""Exact nearest-neighbour search, in blocks that stay in the processor's cache."""

from __future__ import annotations

import numpy as np

BLOCK = 1 << 19  # similarities held at once


def unit_length(vectors: np.ndarray) -> np.ndarray:
    """A zero vector stays zero, and so lies at cosine distance 1 from everything."""
    vectors = np.asarray(vectors, np.float32)
    return vectors / np.maximum(np.sqrt(np.vecdot(vectors, vectors)), np.float32(1e-20))[..., None]


def nearest_by_cosine(
    queries: np.ndarray, references: np.ndarray, count: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Distances and rows of the `count` nearest, or of all if fewer, nearest first, among unit vectors."""
    similarity, rows = largest_products(queries, references, count)
    return np.clip(1 - similarity, 0, 2), rows


def nearest_by_distance(
    queries: np.ndarray, references: np.ndarray, count: int = 1
) -> tuple[np.ndarray, np.ndarray]:
    """Euclidean distances and rows of the `count` nearest, or of all if fewer, nearest first."""
    centre = references[0]  # products of small numbers lose less to rounding
    queries, references = queries - centre, references - centre
    # The nearest reference has the largest q.r - |r|^2 / 2, which one more column makes a plain product.
    lifted = np.column_stack([references, np.vecdot(references, references) / -2])
    ones = np.ones(len(queries), queries.dtype)
    _, rows = largest_products(np.column_stack([queries, ones]), lifted, count)
    gaps = (queries - references[column] for column in rows.T)
    return np.sqrt(np.column_stack([np.vecdot(gap, gap) for gap in gaps])), rows


def vote(labels: np.ndarray) -> np.ndarray:
    """The commonest label in each row; of those tied, the smallest."""
    ordered = np.sort(labels, axis=1)
    support = (ordered[:, :, None] == ordered[:, None, :]).sum(axis=2)
    return ordered[np.arange(len(labels)), support.argmax(axis=1)]


def largest_products(
    queries: np.ndarray, references: np.ndarray, count: int
) -> tuple[np.ndarray, np.ndarray]:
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
