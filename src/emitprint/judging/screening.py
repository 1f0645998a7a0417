"""Keeps frames that hold no signal away from the recipes."""

from __future__ import annotations

import numpy as np

from emitprint.io.frames import NOT_FINITE, Frames
from emitprint.signals.front_end import CUT_SHORT

_SHORTEST_FRAME = np.array(4)
_NO_REASON = np.array(None)


@np.errstate(all="ignore")
def screen(frames: Frames) -> tuple[Frames, np.ndarray]:
    """`frames` with a `reason` on each row that is unusable, and which rows are usable."""
    parts = np.ascontiguousarray(frames.iq).view(np.float32)
    energy = np.vecdot(parts, parts)
    long_enough, unmarked = frames.length >= _SHORTEST_FRAME, np.equal(frames.reason, _NO_REASON)
    usable = np.isfinite(np.log(energy)) & long_enough & unmarked
    if np.count_nonzero(usable) == len(usable):
        return frames, usable
    found = np.where(np.isfinite(energy), np.where(long_enough, "silent", CUT_SHORT), NOT_FINITE)
    return frames.with_columns(reason=np.where(unmarked & ~usable, found, frames.reason)), usable


def only(frames: Frames, rows: np.ndarray) -> Frames:
    """The rows marked true, without a copy when that is all of them."""
    return frames if rows.all() else frames[rows]
