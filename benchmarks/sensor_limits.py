"""How much of the default recipe's error on simulated sensors is its own, and how much is the hardware's.

python benchmarks/sensor_limits.py

On the populations of sensors.py, the h_score of the recipe, of the recipe at its best threshold, and of two
oracles. These learn from other populations how each feature moves and how units differ, at the very levels
of the test, and use the likelihood ratio at its best threshold. One is told which condition it is in; the
other has one rule for other days and colder ones.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from sensors import MAKES, SEEDS, fitted, population

from emitprint.encoders.physical.table import measure
from emitprint.io.frames import Frames
from emitprint.openset import grouped
from emitprint.simulate import Site

STUDIED_SEEDS = range(900, 963)
LATER = ("other days", "16 C colder")
THRESHOLDS = np.arange(-150, 151) / 10


class Trial(NamedTuple):
    """The bursts of one population, with one device left out."""

    score: np.ndarray
    right: np.ndarray  # whether the nearest device is the sender
    known: np.ndarray

    def h_scores(self) -> np.ndarray:
        accepted = self.score[:, None] <= THRESHOLDS
        ccr, urr = (
            (accepted & self.right[:, None])[self.known].mean(axis=0),
            1 - accepted[~self.known].mean(axis=0),
        )
        return 2 * ccr * urr / np.maximum(ccr + urr, 1e-9)


class Seen(NamedTuple):
    centres: np.ndarray  # (devices, features) as enrolled
    values: np.ndarray  # (bursts, features) later
    senders: np.ndarray

    @classmethod
    def of(cls, enrolled: Frames, later: Frames) -> Seen:
        values, owners = measure(enrolled, None).values, grouped.numbered(enrolled.device)
        centres = grouped.means(values, np.ones_like(values), owners)
        return cls(centres, measure(later, None).values, grouped.numbered(later.device))


@np.errstate(divide="ignore", invalid="ignore")
def log_normal(values: np.ndarray, examples: np.ndarray) -> np.ndarray:
    """The log density of each feature under the normal distribution of `examples`."""
    together = np.ones_like(examples), np.zeros(len(examples), int)
    mean = grouped.means(examples, *together)
    variance = grouped.means(np.square(examples - mean), *together)
    return -(np.square(values - mean) / variance + np.log(variance)) / 2


def log_ratio(seen: Seen, studied: list[Seen]) -> np.ndarray:
    """(bursts, devices): that device as the sender, against a stranger."""
    moves = np.concatenate([other.values - other.centres[other.senders] for other in studied])
    anyone = np.concatenate([other.values for other in studied])
    values = seen.values[:, None]
    return np.nansum(log_normal(values - seen.centres, moves) - log_normal(values, anyone), axis=-1)


def oracle_trials(seen: Seen, ratio: np.ndarray) -> Iterator[Trial]:
    for stranger in range(len(seen.centres)):
        enrolled = np.where(np.arange(len(seen.centres)) == stranger, -np.inf, ratio)
        yield Trial(-enrolled.max(axis=1), enrolled.argmax(axis=1) == seen.senders, seen.senders != stranger)


def recipe_trials(enrolled: Frames, conditions: dict[str, Frames]) -> Iterator[tuple[str, Trial]]:
    for stranger in np.unique(enrolled.device):
        recipe, _, names = fitted(enrolled[enrolled.device != stranger])
        for name, later in conditions.items():
            nearest, score, _ = recipe.score(later)
            yield (
                name,
                Trial(
                    score - recipe.threshold,
                    np.array(names)[nearest] == later.device,
                    later.device != stranger,
                ),
            )


def limits(site: Site) -> dict[str, dict[str, float]]:
    studied: dict[tuple[int, str], list[Seen]] = defaultdict(list)
    for seed in STUDIED_SEEDS:
        enrolled, conditions = population(site, seed)
        for name in LATER:
            studied[seed % 9, name].append(Seen.of(enrolled, conditions[name]))
    trials: dict[tuple[str, str], list[Trial]] = defaultdict(list)
    for seed in SEEDS:
        enrolled, conditions = population(site, seed)
        for name, trial in recipe_trials(enrolled, conditions):
            trials["recipe", name].append(trial)
        for name in LATER:
            seen = Seen.of(enrolled, conditions[name])
            ratios = {either: log_ratio(seen, studied[seed % 9, either]) for either in LATER}
            trials["told", name] += oracle_trials(seen, ratios[name])
            trials["untold", name] += oracle_trials(seen, np.logaddexp(*ratios.values()))
    curves = {key: np.mean([trial.h_scores() for trial in runs], axis=0) for key, runs in trials.items()}
    shared = sum(curves["untold", name] for name in LATER).argmax()
    return {
        name: {
            "recipe": curves["recipe", name][len(THRESHOLDS) // 2],
            "best threshold": curves["recipe", name].max(),
            "oracle, not told": curves["untold", name][shared],
            "oracle, told": curves["told", name].max(),
        }
        for name in LATER
    }


def main() -> None:
    for make, site in MAKES.items():
        for condition, result in limits(site).items():
            print(
                f"{make:31}{condition:13}", *(f"{key} {value:.3f}" for key, value in result.items()), sep="  "
            )


if __name__ == "__main__":
    main()
