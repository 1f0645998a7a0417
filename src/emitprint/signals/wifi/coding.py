"""The bit-level parts of IEEE 802.11 OFDM (clause 17): rates, scrambler, interleaver, convolutional code."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

import numpy as np


class Rate(NamedTuple):
    code: tuple[int, ...]  # the SIGNAL field's first four bits
    depth: int  # coded bits on each subcarrier
    sent: tuple[int, ...]  # which coded bits survive puncturing


RATES = {  # by Mbit/s
    6: Rate((1, 1, 0, 1), 1, (1, 1)),
    9: Rate((1, 1, 1, 1), 1, (1, 1, 1, 0, 0, 1)),
    12: Rate((0, 1, 0, 1), 2, (1, 1)),
    18: Rate((0, 1, 1, 1), 2, (1, 1, 1, 0, 0, 1)),
    24: Rate((1, 0, 0, 1), 4, (1, 1)),
    36: Rate((1, 0, 1, 1), 4, (1, 1, 1, 0, 0, 1)),
    48: Rate((0, 0, 0, 1), 6, (1, 1, 1, 0)),
    54: Rate((0, 0, 1, 1), 6, (1, 1, 1, 0, 0, 1)),
}
GENERATORS = (0o133, 0o171)  # the highest bit taps the newest input
CERTAIN = 31  # the largest soft value; a positive one stands for a 1

_BLOCK = 256  # trellis steps that one column decides
_OVERLAP = 56  # further steps on each side, in which paths merge
_COLUMNS = 512


def _scrambler() -> np.ndarray:
    bits = [1] * 7
    for _ in range(127):
        bits.append(bits[-7] ^ bits[-4])
    return np.array(bits[7:], np.uint8)


SCRAMBLER = _scrambler()
_SCRAMBLER_PHASE = {np.roll(SCRAMBLER, -phase)[:7].tobytes(): phase for phase in range(127)}


def descramble(bits: np.ndarray) -> np.ndarray:
    """A DATA field's bits. Its first seven were zeros, so they give the scrambler's state."""
    phase = _SCRAMBLER_PHASE.get(bits[:7].tobytes(), 0)
    return bits ^ np.tile(SCRAMBLER, len(bits) // 127 + 2)[phase : phase + len(bits)]


@cache
def interleaving(depth: int) -> np.ndarray:
    """Where each coded bit of a symbol is sent, at `depth` bits a subcarrier."""
    size, step = 48 * depth, max(depth // 2, 1)
    spread = size // 16 * (np.arange(size) % 16) + np.arange(size) // 16
    return step * (spread // step) + (spread + size - 16 * spread // size) % step


def _branch_outputs() -> np.ndarray:
    """The two coded bits, as a number, for (the lower 32 states, input bit). Bit 0 of a state is newest."""
    first, second = (int(f"{generator:07b}"[::-1], 2) for generator in GENERATORS)
    registers = np.arange(64).reshape(32, 2)
    return 2 * (np.bitwise_count(registers & first) & 1) + (np.bitwise_count(registers & second) & 1)


_OUTPUTS = _branch_outputs().astype(np.intp)


def viterbi(soft: np.ndarray, terminated: bool = False) -> np.ndarray:
    """The likeliest bits (rows, steps) for soft values (rows, steps, 2), with at most 500 steps.

    A terminated code begins and ends in the zero state.
    """
    rows, steps, _ = soft.shape
    first, second = np.ascontiguousarray(soft.T, np.int16)
    branches = np.stack([-first - second, second - first, first - second, first + second], axis=1)
    metrics = np.zeros((64, rows), np.int16)
    metrics[0] = 1000 * terminated
    from_upper = np.empty((steps, 32, 2, rows), bool)
    for step in range(steps):
        # Both generators tap the oldest bit, so the upper 32 states give the opposite outputs.
        gain = branches[step].take(_OUTPUTS, axis=0)
        lower, upper = metrics[:32, None] + gain, metrics[32:, None] - gain
        np.greater(upper, lower, out=from_upper[step])
        metrics = np.maximum(lower, upper, out=lower).reshape(64, rows)
    states = np.empty((steps, rows), np.intp)
    state = np.zeros(rows, np.intp) if terminated else metrics.argmax(axis=0)
    columns = np.arange(rows)
    choices = from_upper.reshape(steps, 64, rows).view(np.uint8)
    for step in reversed(range(steps)):
        states[step] = state
        state = (state >> 1) + choices[step, state, columns] * 32
    return (states.T & 1).astype(np.uint8)


def decode_all(codes: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Decode terminated codes (steps, 2) of any lengths.

    They are joined and cut into overlapping blocks, so that NumPy works on many blocks at each step.
    """
    pause = 12  # known zeros, which keep one code's errors from the next
    lengths = np.array([len(code) + pause for code in codes])
    starts = np.cumsum(lengths) - lengths
    blocks = -(-lengths.sum() // _BLOCK)
    joined = np.full((blocks * _BLOCK + 2 * _OVERLAP, 2), -CERTAIN, np.int8)
    for start, code in zip(starts + _OVERLAP, codes, strict=True):
        joined[start : start + len(code)] = code
    windows = np.lib.stride_tricks.sliding_window_view(joined, _BLOCK + 2 * _OVERLAP, axis=0)[::_BLOCK]
    batches = np.array_split(windows.transpose(0, 2, 1), -(-blocks // _COLUMNS))
    bits = np.concatenate([viterbi(batch)[:, _OVERLAP:-_OVERLAP] for batch in batches]).ravel()
    return [bits[start : start + len(code)] for start, code in zip(starts, codes, strict=True)]
