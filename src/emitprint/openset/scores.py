"""What every scorer returns, and the rule that turns a false-rejection budget into a threshold."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np


class Scores(NamedTuple):
    """One entry a frame. Where nothing can be measured, `nearest` is -1 and `score` is NaN."""

    nearest: np.ndarray  # label of the best enrolled match, whatever the verdict
    score: np.ndarray  # rises as the frame looks less like any enrolled device
    accepted: np.ndarray


def budget_threshold(genuine_scores: np.ndarray, frr: float) -> float:
    """The lowest of `genuine_scores` that at most a share `frr` of them exceed."""
    kept = math.ceil(round((1 - frr) * len(genuine_scores), 9))
    return float(np.sort(genuine_scores)[max(kept, 1) - 1])
