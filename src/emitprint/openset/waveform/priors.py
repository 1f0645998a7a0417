"""How devices are expected to differ and to move, where the enrolment cannot show it."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from emitprint.encoders.waveform.subspace import Learnt
from emitprint.encoders.waveform.whitening import Expected

# How far a device moves from day to day, and from path to path beyond what modelled echoes do.
_DRIFT = 0.15  # as a share of the spread among devices
_CARRIER_DRIFT = 0.08
_LEAST_CARRIER_DRIFT = 0.015  # as a share of the spread that crystals usually have
_LOOSE = 1.5  # times the usual spread


class Priors(NamedTuple):
    """What is expected before any device is seen."""

    views: list[Expected]
    carrier_spread: float
    days: int
    paths: int
    tails: float
    misfit_limit: float
    # Devices of one make, with too few paths each to hold one out. Other devices then stand for other paths.
    devices_as_paths: bool


def carrier_variance(centres: np.ndarray, usual_spread: float) -> float:
    freedom = len(centres) - 1
    seen = np.square(centres).sum() / max(freedom, 1) + (0.1 * usual_spread) ** 2 / len(centres)
    return float(seen ** (freedom / (freedom + 1)) * usual_spread ** (2 / (freedom + 1)))


def expected_shifts(carrier: float, learnt: list[Learnt], priors: Priors) -> tuple[np.ndarray, np.ndarray]:
    """The variance that a new day adds to each coordinate, and that a new path does.

    `carrier` is the variance of the carrier among devices.
    """
    # Oscillators that are set less exactly than crystals drift more, but not in proportion.
    carrier = min(carrier, carrier**0.5 * priors.carrier_spread * _LOOSE)
    least = (priors.carrier_spread * _LEAST_CARRIER_DRIFT) ** 2
    daily, paths = [np.array([max(carrier * _CARRIER_DRIFT**2, least)])], [np.zeros(1)]
    for view, expected in zip(learnt, priors.views, strict=True):
        units, echoes = (
            np.square(shapes @ view.subspace.projection).sum(axis=0)
            for shapes in (expected.flaws, expected.paths)
        )
        # Makes differ far more than units of one make, and it is the latter that drift is a share of.
        spread = np.minimum(view.between, 4 * units + 10)
        daily.append(spread * _DRIFT**2)
        paths.append(echoes + view.suspect + spread * (_DRIFT / priors.paths) ** 2)
    return np.concatenate(daily, dtype=np.float32) / priors.days**2, np.concatenate(paths, dtype=np.float32)
