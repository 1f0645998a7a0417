"""The score that keeps a false-rejection budget, from the enrolment alone."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from emitprint.encoders.physical.features import BIASED
from emitprint.encoders.physical.table import Measurements
from emitprint.openset import grouped
from emitprint.openset.physical.matching import TAILS, compare
from emitprint.openset.physical.profiles import Profiles, profiles_of, summarise
from emitprint.openset.scores import budget_threshold

GROUP_SIZES = (1, 3, 20)
_FOLDS = 4
_TRIALS = 4000
_DRIFT_SCALE = ((TAILS - 2) / TAILS) ** 0.5  # gives Student's t unit variance
_PRIOR_OCCASIONS = 30  # held-out occasions that count as much as the model's own predictions


def thresholds_for(
    frr: float,
    bursts: Measurements,
    profiles: Profiles,
    states: np.ndarray,
    levels: list[np.ndarray],
    rng: np.random.Generator,
) -> np.ndarray:
    """One for each of `GROUP_SIZES`, from held-out bursts moved by the drift that the enrolment cannot show.

    `levels` number the rows from the finest division (occasions) to the coarsest (days, receivers). Each
    state is held out along the coarsest that it spans. While occasions are few, the model's draws fill in.
    """
    occasions = levels[0]
    folds = np.full(len(states), -1)
    for level in levels:
        cells = grouped.numbered(states, level)
        rank = cells - np.searchsorted(states[grouped.first_rows(cells)], states)
        folds = np.where(np.bincount(states, rank)[states] > 0, rank % _FOLDS, folds)
    held_out = len(np.unique(grouped.numbered(states, occasions)[folds >= 0]))
    real_share = held_out / (held_out + _PRIOR_OCCASIONS)

    scores = [_predicted_scores(bursts, profiles, states, 1, rng)[: round(_TRIALS * (1 - real_share))]]
    for fold in np.unique(folds[folds >= 0]):
        left = folds != fold
        rest = profiles_of(
            summarise(bursts[left], states[left], occasions[left], profiles.seen.labels[states[left]])
        )
        trials = _TRIALS * real_share * np.sum(~left) / np.sum(folds >= 0)
        rows = rng.choice(np.flatnonzero(~left), round(trials))
        scores.append(_drifted_scores(bursts[rows], rest, states[rows], rng))
    # Means of several bursts score lower. The same draws for each size keep the steps between sizes smooth.
    seed = rng.integers(1 << 32)
    predicted = [
        _predicted_scores(bursts, profiles, states, size, np.random.default_rng(seed)) for size in GROUP_SIZES
    ]
    steps = np.array([budget_threshold(of_size, frr) for of_size in predicted])
    return budget_threshold(np.concatenate(scores), frr) + steps - steps[0]


def _predicted_scores(
    bursts: Measurements, profiles: Profiles, states: np.ndarray, size: int, rng: np.random.Generator
) -> np.ndarray:
    """Scores of genuine groups of `size` bursts, drawn from the profiles."""
    rows = rng.integers(len(states), size=_TRIALS)
    bursts, states = bursts[rows], states[rows]
    errors = bursts.errors / np.where(BIASED, 1, size**0.5)
    own = np.square(profiles.scale) - np.square(profiles.drift) - np.square(profiles.jitter) * (1 - 1 / size)
    noise = np.sqrt(own[states] + np.square(errors)) * rng.standard_normal(errors.shape)
    return _drifted_scores(
        Measurements(bursts.modulation, profiles.seen.centre[states] + noise, errors), profiles, states, rng
    )


def _drifted_scores(
    bursts: Measurements, profiles: Profiles, states: np.ndarray, rng: np.random.Generator
) -> np.ndarray:
    drift = np.nan_to_num(profiles.drift[states]) * _DRIFT_SCALE
    moved = replace(bursts, values=bursts.values + drift * rng.standard_t(TAILS, drift.shape))
    return compare(moved, profiles, states).score()
