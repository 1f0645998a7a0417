"""The short way to a recipe: give each frame a match and a score, and the rest is done here."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from emitprint.discovery.osrwc import device_radius, osrwc_groups
from emitprint.encoders.holdout import validation_rows
from emitprint.errors import UsageError
from emitprint.io.frames import Frames
from emitprint.openset.scores import Scores, budget_threshold
from emitprint.recipes.recipe import MIN_GROUP, Enrolment, Recipe, Settings


@dataclass(frozen=True)
class ThresholdRecipe(Recipe):
    """A subclass writes `embed`, `learn` and `match`.

    A fifth of each device's frames is kept from `learn` and sets the threshold. Discovery is by OSRWC.
    """

    threshold: float = field(default=0.0, kw_only=True)

    @classmethod
    @abstractmethod
    def learn(cls, training: Enrolment, settings: Settings) -> Self:
        """The recipe with its own fields fitted to `training`, in which every device has a frame."""

    @abstractmethod
    def match(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        """Each frame's nearest label, and a score that rises as it looks less like any enrolled device."""

    @classmethod
    def held_out(cls, enrolment: Enrolment, settings: Settings) -> np.ndarray:
        """A mask of the rows that set the threshold."""
        return validation_rows(enrolment.labels, settings.seed)

    @classmethod
    def fit(cls, enrolment: Enrolment, settings: Settings) -> Self:
        held = cls.held_out(enrolment, settings)
        training = replace(enrolment, frames=enrolment.frames[~held], labels=enrolment.labels[~held])
        learnt = cls.learn(training, settings)
        genuine = learnt.match(enrolment.frames[held])[1] if held.any() else np.empty(0)
        genuine = genuine[np.isfinite(genuine)]
        if not len(genuine):
            raise UsageError("this recipe has no held-out burst to set its threshold on; enrol more bursts")
        return replace(learnt, threshold=budget_threshold(genuine, settings.frr))

    def score(self, frames: Frames) -> Scores:
        nearest, score = self.match(frames)
        return Scores(np.where(np.isnan(score), -1, nearest), score, score <= self.threshold)

    def cluster(self, unknown: Frames, enrolment: Enrolment, settings: Settings) -> np.ndarray:
        radius = device_radius(self.embed(enrolment.frames))
        return osrwc_groups(self.embed(unknown), self.match(unknown)[1], radius, MIN_GROUP, settings.seed)
