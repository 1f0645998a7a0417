"""The default recipe: no training, and whichever of its two halves suits the enrolment's frames."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from emitprint.io.frames import Frames
from emitprint.openset.scores import Scores
from emitprint.recipes.physical import PhysicalRecipe
from emitprint.recipes.recipe import Deviation, Enrolment, Findings, Recipe, Settings
from emitprint.recipes.waveform import WaveformRecipe


@dataclass(frozen=True)
class DefaultRecipe(Recipe):
    """Exactly one of the halves is set."""

    waveform: WaveformRecipe | None = None
    physical: PhysicalRecipe | None = None

    @classmethod
    def fit(cls, enrolment: Enrolment, settings: Settings) -> Self:
        if enrolment.frames.signal == "burst":
            return cls(physical=PhysicalRecipe.fit(enrolment, settings))
        return cls(waveform=WaveformRecipe.fit(enrolment, settings))

    def extended(self, enrolment: Enrolment, settings: Settings, first_new: int) -> Self:
        return self._with(self._half.extended(enrolment, settings, first_new))

    def embed(self, frames: Frames) -> np.ndarray:
        return self._half.embed(frames)

    def score(self, frames: Frames) -> Scores:
        return self._half.score(frames)

    def cluster(self, unknown: Frames, enrolment: Enrolment, settings: Settings) -> np.ndarray:
        return self._half.cluster(unknown, enrolment, settings)

    def fuse(self, frames: Frames, groups: np.ndarray) -> Scores:
        return self._half.fuse(frames, groups)

    def findings(self) -> Findings:
        return self._half.findings()

    def explain(self, frames: Frames, labels: np.ndarray) -> list[list[Deviation]]:
        return self._half.explain(frames, labels)

    def calibrated(self, sample: Enrolment) -> Self:
        return self._with(self._half.calibrated(sample))

    @property
    def _half(self) -> Recipe:
        half = self.waveform or self.physical
        if half is None:
            raise ValueError("the recipe holds no fitted state")
        return half

    def _with(self, half: Recipe) -> Self:
        if isinstance(half, WaveformRecipe):
            return replace(self, waveform=half)
        assert isinstance(half, PhysicalRecipe)
        return replace(self, physical=half)
