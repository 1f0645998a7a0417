"""The default recipe: no training, and the half that suits the enrolment's frames."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Self

import numpy as np

from emitprint.io.frames import Frames
from emitprint.openset.scores import Scores
from emitprint.recipes.recipe import Enrolment, Recipe, Settings
from emitprint.recipes.waveform import WaveformRecipe


@dataclass(frozen=True)
class DefaultRecipe(Recipe):
    half: WaveformRecipe

    @classmethod
    def fit(cls, enrolment: Enrolment, settings: Settings) -> Self:
        return cls(WaveformRecipe.fit(enrolment, settings))

    def embed(self, frames: Frames) -> np.ndarray:
        return self.half.embed(frames)

    def score(self, frames: Frames) -> Scores:
        return self.half.score(frames)

    def cluster(self, unknown: Frames, enrolment: Enrolment, settings: Settings) -> np.ndarray:
        return self.half.cluster(unknown, enrolment, settings)
