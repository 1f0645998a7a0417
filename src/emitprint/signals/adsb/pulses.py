"""From an envelope to the bits of Mode S replies. A chip is the half microsecond that one pulse lasts."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from emitprint.signals.packets import peaks

CHIP_RATE = 2e6
PREAMBLE_CHIPS = 16
PULSES = [0, 2, 7, 9]
GAPS = [4, 5, 11, 12, 13, 14]  # no pulse spills into these, wherever the samples fall
SHORT_BITS, LONG_BITS = 56, 112
LONG_CHIPS = PREAMBLE_CHIPS + 2 * LONG_BITS
_PREAMBLE = np.isin(np.arange(PREAMBLE_CHIPS), PULSES).astype(np.float32)


@dataclass(frozen=True)
class Replies:
    lateness: np.ndarray  # chips by which the reply lies later than its row
    belief: np.ndarray  # (replies, LONG_BITS): positive for a 1, and larger when surer
    bits: np.ndarray  # SHORT_BITS or LONG_BITS
    fit: np.ndarray  # correlation of the envelope with the pulses as read
    level: np.ndarray  # a pulse's amplitude


def find_preambles(envelope: np.ndarray, chip: int, noise: float, last: int) -> np.ndarray:
    """The places before `last` where four pulses stand above the gaps between them and the noise.

    `chip` is in samples, and a place is a fractional sample: the first pulse's leading edge.
    """
    count = min(last, len(envelope) - (2 * PREAMBLE_CHIPS + 1) * chip)
    if count <= 0:
        return np.empty(0)
    smooth = envelope[: len(envelope) - chip + 1]
    for lag in range(1, chip):
        smooth = smooth + envelope[lag:][: len(smooth)]
    a, b, c, d = (smooth[pulse * chip :][:count] for pulse in PULSES)
    strength = a + b
    strength += c
    strength += d
    places = np.flatnonzero(strength > 4 * chip * noise**0.5 * (0.9 + 0.85 * chip**-0.5))
    pulses, gaps = (smooth[places + chip * np.c_[at]] for at in (PULSES, GAPS))
    level = strength[places] / 4
    shaped = (
        (level > 1.8 * gaps.mean(axis=0)) & (level > gaps.max(axis=0)) & (pulses.min(axis=0) > 0.4 * level)
    )
    places, level, floor = places[shaped], level[shaped], gaps.mean(axis=0)[shaped]
    # Parts of a reply look like a preamble too, but no bits follow them or their gaps are not quiet.
    following = smooth[places + chip * np.c_[PREAMBLE_CHIPS : 2 * PREAMBLE_CHIPS]].mean(axis=0)
    followed = following > np.maximum(0.35 * level, 1.5 * floor)
    places, level = places[followed], level[followed]
    start = places[peaks(level, places, chip)].astype(float)
    for _ in range(2):
        between = start[:, None] + chip * np.arange(PREAMBLE_CHIPS)
        before = np.floor(between).astype(int)
        lower, upper = smooth.take(before, mode="clip"), smooth.take(before + 1, mode="clip")
        start += chip * _lateness(lower + (between - before) * (upper - lower), _PREAMBLE[None])
    return start - 0.5  # a sample stands for the stretch from half a sample before it


def read_replies(heights: np.ndarray) -> Replies:
    """Demodulate rows of LONG_CHIPS amplitudes, one for each chip from the preamble on."""
    preamble = np.tile(_PREAMBLE, (len(heights), 1))
    floor = heights[:, GAPS].mean(axis=1)
    spill = heights[:, [1, 8]].mean(axis=1) / 2 + heights[:, [3, 6, 10]].mean(axis=1) - 1.5 * floor
    halves = heights[:, PREAMBLE_CHIPS:]
    belief = _untangle(halves[:, ::2] - halves[:, 1::2], np.maximum(spill / 4, 0))
    ones = belief > 0
    bits = np.where(ones[:, 0], LONG_BITS, SHORT_BITS)
    within = np.arange(LONG_CHIPS) < PREAMBLE_CHIPS + 2 * bits[:, None]
    chips = np.hstack([preamble, np.stack([ones, ~ones], axis=2).reshape(len(ones), -1)]) * within
    heights = heights * within
    count, lit, total = PREAMBLE_CHIPS + 2 * bits, len(PULSES) + bits, heights.sum(axis=1, dtype=float)
    variations = (np.vecdot(heights, heights) - total**2 / count) * (lit - lit**2 / count)
    fit = (np.vecdot(heights, chips) - total * lit / count) / np.sqrt(np.maximum(variations, 1e-60))
    # Noise that resembles a preamble just before a real reply would borrow that reply's pulses.
    fit *= heights[:, PULSES].mean(axis=1) > 0.6 * _mean(heights, chips)
    pairs = chips[:, 1:] * chips[:, :-1]  # only two pulses in a row reach the full height
    level = np.maximum(_mean(heights[:, 1:], pairs), _mean(heights, chips))
    return Replies(_lateness(heights, chips), belief, bits, fit, level)


def _lateness(heights: np.ndarray, chips: np.ndarray) -> np.ndarray:
    """How many chips later the pulses lie, from how they spill into empty chips on either side."""
    before, here, after = chips[:, :-2], chips[:, 1:-1], chips[:, 2:]
    inner = heights[:, 1:-1]
    floor = heights[:, GAPS].mean(axis=1)
    late = _mean(inner, before * (1 - here) * (1 - after))
    early = _mean(inner, after * (1 - here) * (1 - before))
    alone = _mean(inner, here * (1 - before) * (1 - after))
    return np.clip((late - early) / np.maximum(early + alone + late - 3 * floor, 1e-30), -0.5, 0.5)


def _mean(values: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    return np.vecdot(values, chosen) / np.maximum(chosen.sum(axis=1), 1)


def _untangle(evidence: np.ndarray, spill: np.ndarray) -> np.ndarray:
    """Each bit's evidence, with what its neighbours add.

    Where samples straddle the chips, a run of equal bits is flat and only its ends tell which bit it is.
    This is the Viterbi algorithm for two states, run both ways.
    """
    count = len(spill)
    short = np.where(np.arange(LONG_BITS) < SHORT_BITS, evidence, -np.inf)
    own = np.hstack([evidence.T, evidence.T[::-1], short.T[::-1]])
    most = np.tile(spill, 3)
    least = -most
    passed = np.empty_like(own)
    # Empty chips lie on either side of the bits: like the end of a 1 before, and the start of a 0 after.
    passed[0] = np.concatenate([spill, -spill, -spill])
    for previous, earlier, message in zip(own[:-1], passed[:-1], passed[1:], strict=True):
        np.minimum(np.maximum(previous + earlier, least), most, out=message)
    forward, if_long, if_short = passed[:, :count], passed[::-1, count:-count], passed[::-1, -count:]
    is_long = evidence[:, 0] + forward[0] + if_long[0] > 0
    return evidence + (forward + np.where(is_long, if_long, if_short)).T
