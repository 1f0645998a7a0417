"""Random numbers fixed by a seed, a purpose and some whole numbers, whatever else is drawn."""

from __future__ import annotations

import zlib

import numpy as np

Key = int | np.ndarray


def words(seed: int, purpose: str, *keys: Key) -> np.ndarray:
    """64 random bits for each element of the broadcast `keys`: the SplitMix64 mixer, chained."""
    state = np.array([zlib.crc32(purpose.encode())], np.uint64)
    for key in (seed % 2**63, *keys):
        state = state + np.asarray(key).astype(np.uint64) + np.uint64(0x9E3779B97F4A7C15)
        state = (state ^ state >> np.uint64(30)) * np.uint64(0xBF58476D1CE4E5B9)
        state = (state ^ state >> np.uint64(27)) * np.uint64(0x94D049BB133111EB)
        state = state ^ state >> np.uint64(31)
    return state


def normal(seed: int, purpose: str, *keys: Key) -> np.ndarray:
    return complex_normal(seed, purpose, *keys).real * np.sqrt(2)


def complex_normal(seed: int, purpose: str, *keys: Key) -> np.ndarray:
    """Circular Gaussian values of unit power."""
    bits = words(seed, purpose, *keys)
    first, second = ((bits >> np.uint64(32)) + 0.5) / 2**32, (bits & np.uint64(2**32 - 1)) / 2**32
    return np.sqrt(-np.log(first)) * np.exp(2j * np.pi * second)


def generator(seed: int, purpose: str, *keys: int) -> np.random.Generator:
    return np.random.default_rng(words(seed, purpose, *keys))


def white_noise(rng: np.random.Generator, *shape: int) -> np.ndarray:
    """Complex64 noise of unit power."""
    return (rng.standard_normal((*shape, 2), np.float32) * np.float32(0.5**0.5)).view(np.complex64)[..., 0]
