"""Keeps frames that hold no signal away from the recipes."""

from __future__ import annotations

import numpy as np

from emitprint.io.frames import NOT_FINITE, Frames, is_set
from emitprint.signals.front_end import CUT_SHORT

SHORTEST_FRAME = 4


def screen(frames: Frames) -> tuple[Frames, np.ndarray]:
    """`frames` with a `reason` on each row that is unusable, and which rows are usable."""
    parts = np.ascontiguousarray(frames.iq).view(np.float32)
    with np.errstate(over="ignore", invalid="ignore"):
        energy = np.vecdot(parts, parts)
    finite, long_enough = np.isfinite(energy), frames.length >= SHORTEST_FRAME
    condemned = is_set(frames.reason)
    usable = finite & (energy > 0) & long_enough & ~condemned
    if usable.all():
        return frames, usable
    found = np.where(finite, np.where(long_enough, "silent", CUT_SHORT), NOT_FINITE)
    return frames.with_columns(reason=np.where(usable | condemned, frames.reason, found)), usable


def only(frames: Frames, rows: np.ndarray) -> Frames:
    """The rows marked true, without a copy when that is all of them."""
    return frames if rows.all() else frames[rows]
