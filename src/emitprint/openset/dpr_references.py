"""DPR-RFFI's screening of perturbations, and the two reference sets made with those that pass."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import numpy as np

from emitprint.encoders.holdout import rows_by_label
from emitprint.encoders.perturbations import PERTURBATIONS, Perturbation
from emitprint.openset import grouped
from emitprint.openset.neighbours import unit_length

EPSILON = 1e-6
SCREENED_A_CLASS = 25
LOW_IMPACT, HIGH_IMPACT = 0.90, 0.50
CLASS_BUDGET = 1000
CANDIDATES = 4
ELIGIBLE_SPREAD = 0.30

# The encoder's answer for the given rows of some frames, after a change to their unit-power windows.
Change = Callable[[np.ndarray], np.ndarray]
Probe = Callable[[np.ndarray, Change], np.ndarray]


@dataclass(frozen=True)
class Screening:
    clean_accuracy: float
    accuracies: list[float]  # under each of PERTURBATIONS
    classes: int

    @classmethod
    def of(cls, classify: Probe, labels: np.ndarray, classes: int, seed: int) -> Screening:
        """`classify` and `labels` are those of the validation frames."""
        rng = np.random.default_rng(seed)
        rows = np.concatenate([rng.permutation(own)[:SCREENED_A_CLASS] for own in rows_by_label(labels)])

        def accuracy(change: Change) -> float:
            return float(np.mean(classify(rows, change) == labels[rows]))

        perturbed = [accuracy(_bound(perturbation, rng)) for perturbation in PERTURBATIONS]
        return cls(accuracy(lambda iq: iq), perturbed, classes)

    @property
    def above_chance(self) -> bool:
        return self.clean_accuracy > 1 / self.classes + EPSILON

    @property
    def retentions(self) -> list[float]:
        chance = 1 / self.classes
        return [(each - chance) / max(self.clean_accuracy - chance, EPSILON) for each in self.accuracies]

    @property
    def impacts(self) -> list[str]:
        # Rounded, since accuracies are ratios of small counts and often land exactly on a limit.
        kept = np.round(self.retentions, 9) if self.above_chance else np.full(len(PERTURBATIONS), np.nan)
        return np.select([kept >= LOW_IMPACT, kept < HIGH_IMPACT], ["low", "high"], "neutral").tolist()

    def settings(self, impact: str) -> list[Perturbation]:
        return [setting for setting, own in zip(PERTURBATIONS, self.impacts, strict=True) if own == impact]


def class_spread(features: np.ndarray) -> tuple[np.ndarray, float]:
    """The direction of the mean of one class's features, and their RMS cosine distance from it."""
    centre = unit_length(features.mean(axis=0))
    return centre, max(float(np.sqrt(np.mean((1 - unit_length(features) @ centre) ** 2))), EPSILON)


def clean_rows(labels: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The training rows that the low-impact set holds as they are."""
    return np.concatenate([rng.permutation(rows)[:CLASS_BUDGET] for rows in rows_by_label(labels)])


def low_impact_features(
    embed: Probe,
    features: np.ndarray,
    labels: np.ndarray,
    settings: Sequence[Perturbation],
    rng: np.random.Generator,
) -> np.ndarray:
    """Features of harmlessly perturbed training frames that stay near their class's mean."""
    if not settings:
        return features[:0]
    sources = np.arange(len(labels)).repeat(CANDIDATES)
    choices = rng.integers(len(settings), size=len(sources))
    candidates = _perturbed_features(embed, sources, choices, settings, rng)
    families = np.unique([setting.family for setting in settings], return_inverse=True)[1][choices]
    kept = []
    for own, offered in zip(rows_by_label(labels), rows_by_label(labels[sources]), strict=True):
        centre, spread = class_spread(features[own])
        eligible = rng.permutation(offered[1 - candidates[offered] @ centre <= ELIGIBLE_SPREAD * spread])
        kept.append(eligible[taking_turns(families[eligible])][: min(len(own), CLASS_BUDGET)])
    return candidates[np.concatenate(kept)]


def taking_turns(families: np.ndarray) -> np.ndarray:
    """The order in which numbered families give up their members, one each a round."""
    return np.lexsort((families, grouped.ranks(families)))


def high_impact_features(
    embed: Probe, features: np.ndarray, size: int, settings: Sequence[Perturbation], rng: np.random.Generator
) -> np.ndarray:
    """Features of `size` training frames under perturbations that destroy identity, shared among families."""
    if not settings:
        return features[:0]
    families = rows_by_label(np.unique([setting.family for setting in settings], return_inverse=True)[1])
    shares = np.bincount(np.arange(size) % len(families), minlength=len(families))
    choices = np.concatenate([rng.choice(own, share) for own, share in zip(families, shares, strict=True)])
    return _perturbed_features(embed, rng.integers(len(features), size=size), choices, settings, rng)


def _perturbed_features(
    embed: Probe,
    sources: np.ndarray,
    choices: np.ndarray,
    settings: Sequence[Perturbation],
    rng: np.random.Generator,
) -> np.ndarray:
    """The unit feature of each of `sources` under the setting chosen for it."""
    groups = rows_by_label(choices)
    pairs = zip(groups, settings, strict=False)
    parts = [embed(sources[group], _bound(setting, rng)) for group, setting in pairs if len(group)]
    return unit_length(np.concatenate(parts))[np.argsort(np.concatenate(groups))]


def _bound(perturbation: Perturbation, rng: np.random.Generator) -> Change:
    return lambda iq: perturbation(iq, rng)
