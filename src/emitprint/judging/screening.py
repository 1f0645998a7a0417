"""Keeps frames that hold no signal away from the recipes."""

from __future__ import annotations

import numpy as np

from emitprint.io.frames import NOT_FINITE, Frames, is_set
from emitprint.signals.front_end import CUT_SHORT

_SHORTEST_FRAME = np.array(4)
_SILENCE = np.array(0, np.float32)


@np.errstate(over="ignore", invalid="ignore")
def screen(frames: Frames) -> tuple[Frames, np.ndarray]:
    """`frames` with a `reason` on each row that is unusable, and which rows are usable."""
    parts = np.ascontiguousarray(frames.iq).view(np.float32)
    energy = np.vecdot(parts, parts)
    finite, long_enough = np.isfinite(energy), frames.length >= _SHORTEST_FRAME
    condemned = is_set(frames.reason)
    usable = finite & (energy > _SILENCE) & long_enough & ~condemned
    if np.count_nonzero(usable) == len(usable):
        return frames, usable
    found = np.where(finite, np.where(long_enough, "silent", CUT_SHORT), NOT_FINITE)
    return frames.with_columns(reason=np.where(usable | condemned, frames.reason, found)), usable


def only(frames: Frames, rows: np.ndarray) -> Frames:
    """The rows marked true, without a copy when that is all of them."""
    return frames if rows.all() else frames[rows]
