"""The default recipe: no training, and whichever of its two halves suits the enrolment's frames."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from emitprint.encoders.physical.features import Modulation
from emitprint.encoders.physical.table import measure
from emitprint.encoders.waveform.stretch import Stretch, common_stretch, evenly
from emitprint.io.frames import Frames
from emitprint.openset.scores import Scores
from emitprint.recipes.physical import PhysicalRecipe
from emitprint.recipes.recipe import Deviation, Enrolment, Findings, Needs, Recipe, Settings
from emitprint.recipes.waveform import WaveformRecipe
from emitprint.recipes.waveform_fitting import DefaultOptions

log = logging.getLogger(__name__)

_PACKET_SIGNALS = ("wifi", "lora", "adsb", "ble")
_SHORTEST_MESSAGE = 1024  # samples; a shorter frame has too few for the physical features
_FRAMES_LOOKED_AT = 12


@dataclass(frozen=True)
class DefaultRecipe(Recipe):
    """Exactly one of the halves is set."""

    Options = DefaultOptions
    needs = Needs(old_frames=False)
    state_version = WaveformRecipe.state_version + PhysicalRecipe.state_version

    waveform: WaveformRecipe | None = None
    physical: PhysicalRecipe | None = None

    @classmethod
    def fit(cls, enrolment: Enrolment, settings: Settings) -> Self:
        if stretch := _stretch_to_use(enrolment):
            return cls(waveform=WaveformRecipe.fit(enrolment, settings, stretch))
        if settings.model:
            log.warning("the model is not used: these bursts differ in their bits, which it would learn")
        return cls(physical=PhysicalRecipe.fit(enrolment, settings))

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


def _stretch_to_use(enrolment: Enrolment) -> Stretch | None:
    """The samples whose waveform may be fingerprinted, or None if physical features must do."""
    frames = enrolment.frames
    if frames.signal == "burst":
        return None
    stretch, usual = common_stretch(frames, enrolment.labels), int(np.median(frames.length))
    if frames.signal in _PACKET_SIGNALS or stretch is None or usual < _SHORTEST_MESSAGE:
        return stretch
    # One device's message cannot be told from a preamble, and the rest of a message is worth measuring too.
    if enrolment.device_count == 1 or stretch.size < 0.9 * usual:
        modulation = measure(
            frames[evenly(enrolment.labels, _FRAMES_LOOKED_AT)[:_FRAMES_LOOKED_AT]], None
        ).modulation
        if np.isin(modulation, [Modulation.OOK, Modulation.FSK]).mean() > 0.5:
            return None
    return stretch
