"""A list of numbers for each of many bursts, as (bursts, most) with NaN wherever a list has no entry.

One number a burst is a (bursts, 1) column. No result depends on other rows or on how wide the table is.
"""

from __future__ import annotations

import numpy as np


def count(chosen: np.ndarray) -> np.ndarray:
    return np.add.reduce(chosen, axis=1, keepdims=True)


def sizes(values: np.ndarray) -> np.ndarray:
    return count(values == values)


def only(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return np.where(chosen, values, np.nan)


def total(values: np.ndarray) -> np.ndarray:
    """Added in order, since `sum` would round differently with more padding."""
    return np.add.accumulate(np.where(values == values, values, 0), -1)[..., -1:]


def totals(*tables: np.ndarray) -> np.ndarray:
    return total(np.array(tables))


def mean(values: np.ndarray) -> np.ndarray:
    return total(values) / sizes(values)


def largest(values: np.ndarray) -> np.ndarray:
    return np.fmax.reduce(values, axis=1, keepdims=True)


def at(values: np.ndarray, columns: np.ndarray) -> np.ndarray:
    return values[np.arange(len(values))[:, None], columns]


def first(chosen: np.ndarray) -> np.ndarray:
    return chosen.argmax(axis=1, keepdims=True)


def steps(values: np.ndarray) -> np.ndarray:
    return values[:, 1:] - values[:, :-1]


def rows_where(chosen: np.ndarray) -> np.ndarray:
    return chosen.nonzero()[0]


def upper_median(values: np.ndarray) -> np.ndarray:
    return at(np.sort(values), sizes(values) >> 1)


def places(ordered: np.ndarray, values: np.ndarray) -> np.ndarray:
    """How many entries of its row of `ordered` lie below each value."""
    return np.array([row.searchsorted(own) for row, own in zip(ordered, values, strict=True)])


def filled(lengths: np.ndarray, values: np.ndarray) -> np.ndarray:
    """`values` dealt out in turn to lists of these lengths. There is always room for one step."""
    most = max(lengths.item(lengths.argmax()), 2)
    if len(values) == most * len(lengths):
        return values.reshape(-1, most)
    present = np.arange(most) < lengths
    table = np.full(present.shape, np.nan)
    table[present] = values
    return table


def packed(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """The chosen entries, with no gaps between them."""
    return filled(count(chosen), values[chosen])
