"""Open-world fingerprinting by learning-aided quantisation: a codebook names, core points reject."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

import numpy as np
from msgspec import Meta

from emitprint.discovery.osrwc import device_radius, osrwc_groups
from emitprint.encoders.intake import Intake
from emitprint.encoders.model import Model
from emitprint.encoders.preambles import recognised_preamble
from emitprint.errors import UsageError
from emitprint.io.frames import Frames
from emitprint.openset.codebook import Codebook
from emitprint.openset.core_points import CorePoints
from emitprint.openset.scores import Scores
from emitprint.progress import track
from emitprint.recipes.recipe import MIN_GROUP, Enrolment, Findings, Settings
from emitprint.recipes.trained import Dimensions, Epochs, TrainedRecipe, given_model, training_job

log = logging.getLogger(__name__)

SPECTROGRAM_FROM = 2048  # samples: LoRa preambles are longer, and the other signals' frames shorter


@dataclass(frozen=True)
class VqOptions:
    size: Literal["small", "paper"] = "small"
    input: Literal["auto", "iq", "spectrogram"] = "auto"
    phase_imbalance: bool = False
    dimensions: Dimensions = 64
    epochs: Epochs = 100  # of the contrastive stage; refinement takes three tenths as many
    codewords: Annotated[int, Meta(ge=1, le=65536)] | None = None
    osrwc: bool = True
    int8: bool = True  # where that hardly moves the latents


@dataclass(frozen=True)
class VqRecipe(TrainedRecipe):
    Options = VqOptions

    codebook: Codebook
    cores: CorePoints

    @classmethod
    def train(cls, enrolment: Enrolment, settings: Settings) -> Model:
        from emitprint.training.quantised import pretrain

        return pretrain(
            training_job("vq", enrolment, settings), vq_intake(enrolment.frames, settings.options)
        )

    @classmethod
    def fit(cls, enrolment: Enrolment, settings: Settings) -> Self:
        if len(enrolment.frames) < 2:
            raise UsageError(
                "vq sets its threshold by the distances between bursts, so it needs more than one"
            )
        model = given_model(settings)
        with track("Fitting the codebook and core points", None):
            latents = model.embed(enrolment.frames)
            codebook = Codebook.fit(latents, enrolment.labels, settings.options.codewords, settings.seed)
            return cls(model, codebook, _core_points(model, latents, enrolment, settings))

    def extended(self, enrolment: Enrolment, settings: Settings, first_new: int) -> Self:
        latents, new = self.embed(enrolment.frames), enrolment.labels >= first_new
        codebook = self.codebook.expanded(latents[new], enrolment.labels[new])
        return replace(self, codebook=codebook, cores=_core_points(self.model, latents, enrolment, settings))

    def score(self, frames: Frames) -> Scores:
        latents = self.embed(frames)
        score = self.cores.distance(latents)
        return Scores(self.codebook.label(latents), score, score <= self.cores.threshold)

    def cluster(self, unknown: Frames, enrolment: Enrolment, settings: Settings) -> np.ndarray:
        latents = self.embed(unknown)
        scores = self.cores.distance(latents) if settings.options.osrwc else None
        radius = device_radius(self.embed(enrolment.frames))
        return osrwc_groups(latents, scores, radius, MIN_GROUP, settings.seed)

    def findings(self) -> Findings:
        trial = self.cores.trial
        details = {
            "Codewords": len(self.codebook.labels),
            "Core points": len(self.cores.points),
            "DBSCAN eps": round(trial.radius, 4),
            "DBSCAN minimum samples": trial.min_samples,
            "DBSCAN clusters": trial.clusters,
            "DBSCAN coverage": round(trial.coverage, 3),
        }
        return Findings(details=details)


def vq_intake(frames: Frames, options: VqOptions) -> Intake:
    intake = Intake.suiting(frames)
    long = intake.width >= SPECTROGRAM_FROM
    return replace(
        intake,
        transform=("spectrogram" if long else "iq") if options.input == "auto" else options.input,
        features=4 if options.phase_imbalance else 3,
        preamble=recognised_preamble(intake, frames),
    )


def _core_points(model: Model, latents: np.ndarray, enrolment: Enrolment, settings: Settings) -> CorePoints:
    untrained = ~model.acquaintance(enrolment.frames).trained
    cores = CorePoints.fit(latents, enrolment.labels, untrained, settings.frr, settings.seed)
    if cores.trial.clusters != enrolment.device_count:
        log.warning(
            "The nearest that DBSCAN comes to %d devices is %d clusters, so the encoder may confuse some",
            enrolment.device_count,
            cores.trial.clusters,
        )
    return cores
