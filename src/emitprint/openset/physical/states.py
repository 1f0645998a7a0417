"""Sort an enrolment's bursts into each device's states, and leave out the strays."""

from __future__ import annotations

import numpy as np

from emitprint.encoders.physical.features import CARRIER, Modulation
from emitprint.encoders.physical.table import Measurements
from emitprint.io.frames import Frames, is_set
from emitprint.openset import grouped
from emitprint.openset.physical.matching import compare, match
from emitprint.openset.physical.profiles import Summaries, makes, profiles_of, summarise

_OCCASION_SECONDS = 20.0
_GAP_IN_DRIFTS = 6.0
_SAME_DEVICE_SCORE = 1.5
_STRAY_SCORE = 4.0


def occasions_of(frames: Frames) -> np.ndarray:
    """Number the rows so that those heard together, whose features vary too little, share a number."""
    placed = is_set(frames.group) | np.isfinite(frames.time)
    alone = np.where(placed, -1, np.arange(len(frames)))
    moment = np.nan_to_num(frames.time) // _OCCASION_SECONDS
    return grouped.numbered(
        frames.source, frames.part, frames.receiver, frames.day, frames.group, moment, alone
    )


def find_states(bursts: Measurements, labels: np.ndarray, occasions: np.ndarray) -> np.ndarray:
    """A state number from 0 for each burst, or -1 for a stray. Each measured device keeps a state."""
    states = np.full(len(bursts), -1)
    measured = bursts.modulation != Modulation.NONE
    if measured.any():
        backed = _backed_states(bursts[measured], labels[measured], occasions[measured])
        states[measured] = _without_outliers(bursts[measured], backed, occasions[measured])
    return states


def _backed_states(bursts: Measurements, labels: np.ndarray, occasions: np.ndarray) -> np.ndarray:
    """Keep each device's best-supported state, and others heard nearly as often or on many occasions."""
    designs = makes(bursts, labels)
    states = _split_oscillators(bursts, designs, labels, occasions)
    first = grouped.first_rows(states)
    owner = grouped.numbered(labels[first])
    cells = grouped.numbered(states, occasions)
    heard = states[grouped.first_rows(cells)]
    support = np.bincount(heard, np.sqrt(np.bincount(cells)))
    # Interference can outnumber a sensor's bursts.
    support *= np.where(np.bincount(states, bursts.keyed) > 0, 1, 0.1)
    main = grouped.heaviest(support, owner)[owner]
    share = support / support[main]
    same_design = designs[first] == designs[first][main]
    lasting = (np.bincount(heard) >= 3) & (np.bincount(states) >= 5)
    backed = np.where(same_design, (share >= 0.4) | lasting, share >= 0.7)
    # Another kind of message on the main state's carrier is the same transmitter's.
    seen = summarise(bursts, states, occasions, labels)
    carrier = seen.centre[:, CARRIER]
    backed |= (share >= 0.2) & (np.abs(carrier - carrier[main]) < 2 * profiles_of(seen).scale[main, CARRIER])
    is_main = main == np.arange(len(main))
    kept = (share == 1) | (backed & (support >= 2))
    kept &= is_main | ~_heard_elsewhere(seen, is_main)
    return grouped.renumbered(states, kept[states])


def _split_oscillators(
    bursts: Measurements, designs: np.ndarray, labels: np.ndarray, occasions: np.ndarray
) -> np.ndarray:
    """Part each design's bursts where an oscillator leaps by more than drift and their scatter explain."""
    profiles = profiles_of(summarise(bursts, designs, occasions, labels))
    count = len(profiles)
    offsets = np.abs(bursts.values - grouped.quantiles(bursts.values, designs, count)[designs])
    # Two bursts that disagree say nothing of scatter.
    scatter = grouped.quantiles(offsets, designs, count, 0.3) * (np.bincount(designs) > 2)[:, None]
    steps = np.minimum(scatter, 3 * profiles.drift)
    widest = (_GAP_IN_DRIFTS * profiles.drift + 4 * steps)[designs] + 5 * bursts.errors
    return grouped.split_at_gaps(designs, bursts.values[:, CARRIER], widest[:, CARRIER])


def _heard_elsewhere(seen: Summaries, is_main: np.ndarray) -> np.ndarray:
    """Which states are another device's main one: that device was on the air too, or a file was misplaced."""
    mains = profiles_of(seen[is_main])
    nearest, score = match(seen.as_bursts()[~is_main], mains)
    elsewhere = np.zeros(len(is_main), bool)
    elsewhere[~is_main] = (score < _SAME_DEVICE_SCORE) & (mains.seen.labels[nearest] != seen.labels[~is_main])
    return elsewhere


def _without_outliers(bursts: Measurements, states: np.ndarray, occasions: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero(states >= 0)
    profiles = profiles_of(summarise(bursts[rows], states[rows], occasions[rows], states[rows]))
    score = compare(bursts[rows], profiles, states[rows]).score()
    stray = score > _STRAY_SCORE
    stray[grouped.heaviest(-score, states[rows])] = False
    kept = states >= 0
    kept[rows[stray]] = False
    return grouped.renumbered(states, kept)
