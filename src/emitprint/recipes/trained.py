"""What the recipes with a trained encoder share."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np
from msgspec import Meta

from emitprint.discovery.osrwc import device_radius, osrwc_groups
from emitprint.encoders.model import Model
from emitprint.errors import UsageError
from emitprint.io.frames import Frames
from emitprint.openset.neighbours import unit_length
from emitprint.recipes.recipe import MIN_GROUP, Enrolment, Needs, Recipe, Settings

if TYPE_CHECKING:
    from emitprint.training.loop import Job

Epochs = Annotated[int, Meta(ge=1, le=100_000)]
Dimensions = Annotated[int, Meta(ge=2, le=4096)]


@dataclass(frozen=True)
class TrainedRecipe(Recipe):
    """A recipe on a trained encoder. Unless it has a clusterer of its own, it borrows OSRWC from `vq`."""

    needs = Needs(model=True)

    model: Model

    def embed(self, frames: Frames) -> np.ndarray:
        return self.model.embed(frames)

    def cluster(self, unknown: Frames, enrolment: Enrolment, settings: Settings) -> np.ndarray:
        radius = device_radius(unit_length(self.embed(enrolment.frames)))
        vectors, scores = unit_length(self.embed(unknown)), self.score(unknown).score
        return osrwc_groups(vectors, scores, radius, MIN_GROUP, settings.seed)


def training_job(recipe: str, enrolment: Enrolment, settings: Settings) -> Job:
    """Imports PyTorch, or raises MissingExtraError."""
    from emitprint.training.loop import Job

    frames, labels, unlabelled = enrolment.frames, enrolment.labels, enrolment.unlabelled
    return Job(recipe, frames, labels, settings.options, settings.seed, settings.checkpoint, unlabelled)


def given_model(settings: Settings) -> Model:
    if settings.model is None:
        raise UsageError("this recipe needs a model: train one first")
    return settings.model


def held_out(model: Model, enrolment: Enrolment, seed: int) -> np.ndarray:
    """A mask of the rows to set a threshold on: the encoder's own validation frames, where it has any."""
    held = model.acquaintance(enrolment.frames).validation(enrolment.labels, seed)
    if not held.any():
        raise UsageError(
            "this recipe sets its threshold on held-out bursts, so it needs more than one a device"
        )
    return held
