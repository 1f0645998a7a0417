"""RF adaptations of GCD (Vaze et al., 2022) and OpenGCD, which discover by semi-supervised k-means."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

import numpy as np
from msgspec import Meta

from emitprint.discovery.anchored_means import FREE, Clusters, anchored_means, gcd_count, opengcd_count
from emitprint.encoders.intake import Transform
from emitprint.encoders.model import Model
from emitprint.io.frames import Frames
from emitprint.openset import grouped
from emitprint.openset.comparators.centres import class_means
from emitprint.openset.comparators.logistic import Logistic
from emitprint.openset.neighbours import nearest_by_distance
from emitprint.openset.scores import Scores
from emitprint.progress import track
from emitprint.recipes.comparators.comparator import Comparator, OnEmbedding
from emitprint.recipes.recipe import Enrolment, Findings, Needs, Settings
from emitprint.recipes.trained import Dimensions, Epochs, given_model, training_job

CountChooser = Callable[[np.ndarray, np.ndarray, int, np.random.Generator], int]


@dataclass(frozen=True)
class BackboneOptions:
    size: Literal["small", "paper"] = "small"
    input: Transform = "spectrogram"
    dimensions: Dimensions = 64
    epochs: Epochs = 100  # of the contrastive stage; gcd adds half as many, and openncd three fifths


@dataclass(frozen=True)
class OpenGcdOptions(BackboneOptions):
    most_new: Annotated[int, Meta(ge=1, le=1000)] = 15  # devices that one discovery can find


@dataclass(frozen=True)
class GcdOptions(OpenGcdOptions):
    threshold: bool = True  # false rejects only what falls in a new cluster


@dataclass(frozen=True)
class GcdRecipe(Comparator):
    Options = GcdOptions
    needs = Needs(model=True, retraining=True, unlabelled=True)

    means: np.ndarray  # of the enrolled devices
    strangers: np.ndarray  # the centres of the new clusters in the unlabelled pool
    thresholded: bool

    @classmethod
    def train(cls, enrolment: Enrolment, settings: Settings) -> Model:
        from emitprint.training.comparators.backbone import train_backbone
        from emitprint.training.comparators.gcd import tune_gcd

        return train_backbone(training_job("gcd", enrolment, settings), settings.model, tune_gcd)

    @classmethod
    def learn(cls, training: Enrolment, settings: Settings) -> Self:
        model, pool = given_model(settings), training.unlabelled
        means = class_means(model.embed(training.frames), training.labels)
        centres = _clusters(model, pool, training, settings, gcd_count).centres if pool else means
        return cls(model, means, centres[len(means) :], settings.options.threshold)

    def match(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        return self.score(frames)[:2]

    def score(self, frames: Frames) -> Scores:
        vectors = self.embed(frames)
        distance, nearest = (column[:, 0] for column in nearest_by_distance(vectors, self.means))
        accepted = distance <= (self.threshold if self.thresholded else np.inf)
        if len(self.strangers):
            accepted &= distance <= nearest_by_distance(vectors, self.strangers)[0][:, 0]
        return Scores(nearest, distance, accepted)

    def cluster(self, unknown: Frames, enrolment: Enrolment, settings: Settings) -> np.ndarray:
        return _new_groups(self.model, unknown, enrolment, settings, gcd_count)

    def findings(self) -> Findings:
        return Findings(details={"New clusters among the unlabelled bursts": len(self.strangers)})


@dataclass(frozen=True)
class OpenGcdRecipe(OnEmbedding):
    Options = OpenGcdOptions
    needs = Needs(model=True)
    needs_rival = True
    Scorer = Logistic

    scorer: Logistic

    @classmethod
    def train(cls, enrolment: Enrolment, settings: Settings) -> Model:
        from emitprint.training.comparators.backbone import train_backbone

        return train_backbone(training_job("opengcd", replace(enrolment, unlabelled=None), settings))

    def cluster(self, unknown: Frames, enrolment: Enrolment, settings: Settings) -> np.ndarray:
        return _new_groups(self.model, unknown, enrolment, settings, opengcd_count)


def _clusters(
    model: Model, free: Frames, enrolment: Enrolment, settings: Settings, count: CountChooser
) -> Clusters:
    """Of the enrolled frames, then the `free` ones."""
    with track("Estimating the number of devices", None):
        vectors = np.vstack([model.embed(enrolment.frames), model.embed(free)])
        labels = np.append(enrolment.labels, np.full(len(free), FREE))
        rng = np.random.default_rng(settings.seed)
        return anchored_means(vectors, labels, count(vectors, labels, settings.options.most_new, rng), rng)


def _new_groups(
    model: Model, unknown: Frames, enrolment: Enrolment, settings: Settings, count: CountChooser
) -> np.ndarray:
    members = _clusters(model, unknown, enrolment, settings, count).members[len(enrolment.labels) :]
    return grouped.renumbered(members, members >= enrolment.device_count)
