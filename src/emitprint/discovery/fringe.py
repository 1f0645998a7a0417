"""Tells a stranger from the false rejections of a busy device, which pile up just beyond the threshold."""

from __future__ import annotations

import numpy as np

# How far past the threshold the fringe reaches, as a share of how far short of it a typical burst stays.
_REACH = 0.6
# One device may suffer this many times the budget, which holds only for all of them together.
_BUDGETS = 2.5


def is_fringe(group: np.ndarray, accepted: np.ndarray, rejected: np.ndarray, frr: float) -> bool:
    """Whether the budget explains the scores `group`, given those of all bursts nearest to one device."""
    if _BUDGETS * frr * len(accepted) < 1:
        return False
    edge = accepted.max() + _REACH * (accepted.max() - np.median(accepted))
    narrow = np.sum(rejected <= edge)
    return bool(np.median(group) <= edge and narrow <= _BUDGETS * frr * (narrow + len(accepted)))
