"""What the comparators share: a trained model, a scorer on its outputs, and a held-out threshold."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, ClassVar, Self

import numpy as np

from emitprint.encoders.model import EMBEDDING, Model
from emitprint.errors import UnlearntDeviceError, UsageError
from emitprint.io.frames import Frames
from emitprint.openset.grouped import heaviest
from emitprint.recipes.recipe import Enrolment, Needs, Settings
from emitprint.recipes.thresholded import ThresholdRecipe
from emitprint.recipes.trained import TrainedRecipe, given_model, held_out


@dataclass(frozen=True)
class Comparator(TrainedRecipe, ThresholdRecipe):
    needs = Needs(model=True, retraining=True)
    needs_rival: ClassVar[bool] = False  # whether the score weighs one device against the others

    @classmethod
    def held_out(cls, enrolment: Enrolment, settings: Settings) -> np.ndarray:
        return held_out(given_model(settings), enrolment, settings.seed)

    @classmethod
    def fit(cls, enrolment: Enrolment, settings: Settings) -> Self:
        if cls.needs_rival and enrolment.device_count < 2:
            raise UsageError("this recipe scores one device against the others, so it needs at least two")
        return super().fit(enrolment, settings)


@dataclass(frozen=True)
class OnEmbedding(Comparator):
    """Scores the embedding alone, so it can enrol devices that the model has never met."""

    Scorer: ClassVar[Any]

    scorer: Any  # a subclass narrows this to its `Scorer`, for storage

    @classmethod
    def learn(cls, training: Enrolment, settings: Settings) -> Self:
        model = given_model(settings)
        return cls(model, cls.Scorer.fit(model.embed(training.frames), training.labels))

    def match(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        return self.scorer.match(self.embed(frames))


@dataclass(frozen=True)
class OnClasses(Comparator):
    """Scores an `output` with a column for each class. After a merge, a device owns several classes."""

    Scorer: ClassVar[Any]
    output: ClassVar[str] = "logits"

    scorer: Any
    columns: np.ndarray  # the classes that are enrolled
    owners: np.ndarray  # the label of each

    @classmethod
    def learn(cls, training: Enrolment, settings: Settings) -> Self:
        model = given_model(settings)
        features, output = model.outputs(training.frames, EMBEDDING, cls.output)
        if not model.gives_classes(cls.output):
            raise UsageError(f"this recipe needs a model whose {cls.output} have a column for each class")
        owners = class_owners(model, training)
        require_every_device(owners, training)
        own = owners == training.labels[:, None]
        if own.sum() > len(own):  # a merged device's frames go to whichever of its classes they resemble
            own = np.where(own, model.outputs(training.frames, "logits")[0], -np.inf)
        columns, classes = np.unique(own.argmax(axis=1), return_inverse=True)
        return cls(model, cls.Scorer.fit(features, output[:, columns], classes), columns, owners[columns])

    def match(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        features, output = self.model.outputs(frames, EMBEDDING, self.output)
        nearest, score = self.scorer.match(features, output[:, self.columns])
        return self.owners[nearest], score


def class_owners(model: Model, enrolment: Enrolment) -> np.ndarray:
    """For each class that `model` was trained on, the label that most of its frames now have, or -1."""
    classes = model.acquaintance(enrolment.frames).classes
    pairs, counts = np.unique([classes, enrolment.labels], axis=1, return_counts=True)
    met, labels = pairs[:, heaviest(counts, pairs[0])]
    owners = np.full(model.card.classes, -1)
    owners[met[met >= 0]] = labels[met >= 0]
    return owners


def require_every_device(owners: np.ndarray, enrolment: Enrolment) -> None:
    if not np.isin(enrolment.labels, owners).all():
        raise UnlearntDeviceError
