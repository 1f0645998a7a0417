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


@dataclass(frozen=True)
class Replies:
    start: np.ndarray  # of the first pulse, in samples of the envelope
    belief: np.ndarray  # (replies, LONG_BITS): positive for a 1, and larger when surer
    chips: np.ndarray  # (replies, LONG_CHIPS): 1 where a pulse was sent
    bits: np.ndarray  # SHORT_BITS or LONG_BITS
    fit: np.ndarray  # correlation of the envelope with the pulses as read
    level: np.ndarray  # a pulse's amplitude


def find_preambles(envelope: np.ndarray, chip: float, noise: float, last: int) -> np.ndarray:
    """The places before `last` where four pulses stand above the gaps between them and the noise."""
    width = round(chip)
    count = min(last, len(envelope) - round(PREAMBLE_CHIPS * chip) - width)
    if count <= 0:
        return np.empty(0)
    smooth = envelope[: len(envelope) - width + 1]
    for lag in range(1, width):
        smooth = smooth + envelope[lag:][: len(smooth)]
    a, b, c, d = (smooth[round(pulse * chip) :][:count] for pulse in PULSES)
    strength = a + b
    strength += c
    strength += d
    places = np.flatnonzero(strength > 4 * width * noise**0.5 * (0.9 + 0.85 * width**-0.5))
    pulses, gaps = (smooth[places + np.rint(chip * np.c_[at]).astype(int)] for at in (PULSES, GAPS))
    level = strength[places] / 4
    shaped = (
        (level > 1.8 * gaps.mean(axis=0)) & (level > gaps.max(axis=0)) & (pulses.min(axis=0) > 0.4 * level)
    )
    places = places[shaped]
    # A sample stands for the stretch from half a sample before it.
    return places[peaks(level[shaped], places, width)] + (width - 1 - chip) / 2


def read_replies(envelope: np.ndarray, chip: float, start: np.ndarray) -> Replies:
    """Time and demodulate what follows each preamble. `chip` is in samples."""
    preamble = np.zeros((len(start), PREAMBLE_CHIPS), np.float32)
    preamble[:, PULSES] = 1
    for _ in range(2):
        heights = _heights(envelope, chip, start, PREAMBLE_CHIPS)
        start = start + chip * _lateness(heights[:, :-1], preamble[:, :-1])
    heights = _heights(envelope, chip, start, LONG_CHIPS)
    floor = heights[:, GAPS].mean(axis=1)
    spill = heights[:, [1, 8]].mean(axis=1) / 2 + heights[:, [3, 6, 10]].mean(axis=1) - 1.5 * floor
    halves = heights[:, PREAMBLE_CHIPS:]
    belief = _untangle(halves[:, ::2] - halves[:, 1::2], np.maximum(spill / 4, 0))
    ones = belief > 0
    bits = np.where(ones[:, 0], LONG_BITS, SHORT_BITS)
    within = np.arange(LONG_CHIPS) < PREAMBLE_CHIPS + 2 * bits[:, None]
    chips = np.hstack([preamble, np.stack([ones, ~ones], axis=2).reshape(len(ones), -1)]) * within
    heights *= within
    start = start + chip * _lateness(heights, chips)
    pattern = (chips - (chips.sum(axis=1) / within.sum(axis=1))[:, None]) * within
    variation = np.vecdot(heights, heights) - heights.sum(axis=1) ** 2 / within.sum(axis=1)
    fit = np.vecdot(heights, pattern) / np.sqrt(np.maximum(variation * np.vecdot(pattern, pattern), 1e-60))
    # Noise that resembles a preamble just before a real reply would borrow that reply's pulses.
    fit *= heights[:, PULSES].mean(axis=1) > 0.6 * _mean(heights, chips)
    pairs = (chips[:, 1:] * chips[:, :-1]).astype(bool)  # only two pulses in a row reach the full height
    level = np.maximum(_mean(heights[:, 1:], pairs), _mean(heights, chips))
    return Replies(start, belief, chips, bits, fit, level)


def _heights(envelope: np.ndarray, chip: float, start: np.ndarray, count: int) -> np.ndarray:
    """The envelope's mean over each of `count` chips from each start."""
    origin = np.floor(start + 0.5)
    stretch = envelope.take(origin.astype(int)[:, None] + np.arange(int(count * chip) + 2), mode="clip")
    edges = np.float32(start + 0.5 - origin)[:, None] + np.arange(count + 1, dtype=np.float32) * chip
    whole = np.floor(edges)
    index = whole.astype(int) + np.arange(len(start))[:, None] * stretch.shape[1]
    areas = stretch.cumsum(axis=1).take(index) - (1 - (edges - whole)) * stretch.take(index)
    return np.diff(areas) / np.float32(chip)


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
    return (values * chosen).sum(axis=1) / np.maximum(chosen.sum(axis=1), 1)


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
