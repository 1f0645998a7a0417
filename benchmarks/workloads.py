"""Large inputs for speed.py and scale.py, made from small ones."""

import numpy as np

from emitprint import Frames


def repeated(frames, count):
    """`count` frames drawn in turn from `frames`, without labels, each made unique by a turn of phase."""
    turns = np.exp(2j * np.pi * np.random.default_rng(0).random((count, 1))).astype(np.complex64)
    return Frames.of(frames.iq[np.arange(count) % len(frames)] * turns, frames.sample_rate)


def join_tesla(data, path, size):
    """Write the tyre-sensor recordings end to end, again and again, up to `size` bytes.

    One sample in 500 has its lowest bit flipped afresh in each round, or a registry would store nothing new.
    """
    once = np.concatenate([np.fromfile(file, np.uint8) for file in sorted((data / "tesla").rglob("*.cu8"))])
    generator = np.random.default_rng(0)
    with path.open("wb") as file:
        while file.tell() < size:
            copy = once[: size - file.tell()].copy()
            copy[generator.integers(len(copy), size=len(copy) // 500)] ^= 1
            file.write(copy.data)
    return path
