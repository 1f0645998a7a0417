"""The score that keeps a false-rejection budget, from the enrolment alone."""

from __future__ import annotations

import numpy as np

from emitprint.encoders.physical.table import Measurements
from emitprint.openset import grouped
from emitprint.openset.physical.matching import TAILS, compare
from emitprint.openset.physical.profiles import Profiles, profiles_of, summarise
from emitprint.openset.scores import budget_threshold

_FOLDS = 4
_TRIALS = 8000
_PRIOR_OCCASIONS = 30  # held-out occasions that count as much as the model's own predictions


def threshold_for(
    frr: float,
    bursts: Measurements,
    profiles: Profiles,
    states: np.ndarray,
    levels: list[np.ndarray],
    rng: np.random.Generator,
) -> float:
    """Score held-out bursts, moved by the drift that the enrolment is too short to show.

    `levels` number the rows from the finest division (occasions) to the coarsest (days, receivers); each state
    is held out along the coarsest that it spans. While occasions are few, the model's own draws fill in.
    """
    occasions = levels[0]
    folds = np.full(len(states), -1)
    for level in levels:
        cells = grouped.numbered(states, level)
        rank = cells - np.searchsorted(states[grouped.first_rows(cells)], states)
        folds = np.where(np.bincount(states, rank)[states] > 0, rank % _FOLDS, folds)
    held_out = len(np.unique(grouped.numbered(states, occasions)[folds >= 0]))
    real_share = held_out / (held_out + _PRIOR_OCCASIONS)

    rows = rng.integers(len(states), size=round(_TRIALS * (1 - real_share)) + 1)
    noise = np.hypot(profiles.scale[states[rows]], bursts.errors[rows])
    expected = profiles.seen.centre[states[rows]] + noise * rng.standard_t(TAILS, noise.shape)
    drawn = Measurements(bursts.modulation[rows], expected, bursts.errors[rows])
    scores = [compare(drawn, profiles, states[rows]).score()]
    for fold in np.unique(folds[folds >= 0]):
        left = folds != fold
        rest = profiles_of(
            summarise(bursts[left], states[left], occasions[left], profiles.seen.labels[states[left]])
        )
        trials = _TRIALS * real_share * np.sum(~left) / np.sum(folds >= 0)
        rows = rng.choice(np.flatnonzero(~left), round(trials))
        drift = np.nan_to_num(rest.drift[states[rows]])
        moved = bursts.values[rows] + drift * rng.standard_normal(drift.shape)
        scores.append(
            compare(
                Measurements(bursts.modulation[rows], moved, bursts.errors[rows]), rest, states[rows]
            ).score()
        )
    return budget_threshold(np.concatenate(scores), frr)
