"""Small, well separated transmitters, for tests of everything around the recipes."""

import numpy as np

from emitprint import Frames

RATE = 1e6
_PREAMBLE = np.exp(2j * np.pi * np.random.default_rng(0).random(16)).repeat(4)


def bursts(radio, count=12, take=0, **columns):
    """Frames of radio number `radio`, labelled r0, r1... Each `take` gives fresh ones."""
    flaws = np.random.default_rng([1, radio]).normal(size=(len(_PREAMBLE), 2)) @ [1, 1j]
    generator = np.random.default_rng([2, radio, take])
    noise = generator.normal(size=(count, len(_PREAMBLE), 2)) @ [1, 1j]
    carrier = np.exp(2j * np.pi * 4e-4 * (radio - 3) * np.arange(len(_PREAMBLE)))
    phase = np.exp(2j * np.pi * generator.random((count, 1)))
    iq = (_PREAMBLE + 0.12 * flaws) * carrier * phase + 0.02 * noise
    return Frames.of(iq, RATE, **{"device": f"r{radio}", **columns})


def many(radios, count=12, take=0, **columns):
    return Frames.join([bursts(radio, count, take, **columns) for radio in radios])
