"""Statistics of many groups of rows at once. Groups are numbered from 0, and NaN is a missing value."""

from __future__ import annotations

import numpy as np


def numbered(*keys: np.ndarray) -> np.ndarray:
    """A group number for each distinct combination of the keys."""
    groups = np.zeros(len(keys[0]), np.int64)
    for key in keys:
        codes = (
            _in_order_of_appearance(key) if key.dtype == object else np.unique(key, return_inverse=True)[1]
        )
        groups = np.unique(groups * (codes.max(initial=0) + 1) + codes, return_inverse=True)[1]
    return groups


def _in_order_of_appearance(names: np.ndarray) -> np.ndarray:
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(name, len(numbers)) for name in names.tolist()], np.int64)


def renumbered(groups: np.ndarray, kept: np.ndarray) -> np.ndarray:
    """The groups of the `kept` rows numbered from 0 in their order, and -1 for the other rows."""
    return np.where(kept, np.searchsorted(np.unique(groups[kept]), groups), -1)


def ranks(groups: np.ndarray) -> np.ndarray:
    """For each row, how many earlier rows its group has."""
    order = np.argsort(groups, kind="stable")
    found = np.empty(len(groups), np.int64)
    found[order] = np.arange(len(groups)) - np.searchsorted(groups[order], groups[order])
    return found


def first_rows(groups: np.ndarray) -> np.ndarray:
    return np.unique(groups, return_index=True)[1]


def sums(values: np.ndarray, groups: np.ndarray, count: int) -> np.ndarray:
    """(count, columns) totals of (rows, columns)."""
    width = values.shape[1]
    cells = (groups[:, None] * width + np.arange(width)).ravel()
    present = np.where(np.isnan(values), 0, values)
    return np.bincount(cells, present.ravel(), count * width).reshape(-1, width)


def means(values: np.ndarray, weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """(groups, columns) weighted means of (rows, columns); NaN for a group with no value."""
    count = int(groups.max()) + 1
    with np.errstate(invalid="ignore"):
        return sums(weights * values, groups, count) / sums(weights * np.isfinite(values), groups, count)


def quantiles(values: np.ndarray, groups: np.ndarray, count: int, share: float = 0.5) -> np.ndarray:
    """(count, columns) quantiles of (rows, columns), interpolated as NumPy does; medians by default."""
    found = np.full((count, values.shape[1]), np.nan)
    for column in np.flatnonzero(np.isfinite(values).any(axis=0)):
        present = np.isfinite(values[:, column])
        members, numbers = groups[present], values[present, column]
        ordered = numbers[np.lexsort((numbers, members))]
        sizes = np.bincount(members, minlength=count)
        filled = sizes > 0
        position = (sizes.cumsum() - sizes + share * (sizes - 1))[filled]
        below, above = ordered[np.floor(position).astype(int)], ordered[np.ceil(position).astype(int)]
        found[filled, column] = below + (above - below) * (position % 1)
    return found


def heaviest(weights: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """The row of greatest weight in each group that has rows; the earliest of equals."""
    order = np.lexsort((-weights, groups))
    return order[first_rows(groups[order])]


def split_at_gaps(groups: np.ndarray, values: np.ndarray, widest: np.ndarray | float) -> np.ndarray:
    """Divide groups where their sorted values leap by more than `widest`. Missing ones join the median."""
    count = int(groups.max(initial=-1)) + 1
    filled = np.where(np.isnan(values), quantiles(values[:, None], groups, count)[groups, 0], values)
    order = np.lexsort((filled, groups))
    limits = np.broadcast_to(widest, values.shape)[order]
    leaps = (np.diff(groups[order]) != 0) | (np.diff(filled[order]) > np.fmax(limits[1:], limits[:-1]))
    divided = np.zeros_like(groups)
    divided[order[1:]] = leaps.cumsum()
    return divided
