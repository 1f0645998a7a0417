"""An RF adaptation of OpenNCD (Liu et al., 2023): a device is a group of prototypes learnt in training."""

from __future__ import annotations

import logging
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from emitprint.encoders.holdout import frame_digests, rows_by_label
from emitprint.encoders.model import Model
from emitprint.errors import UsageError
from emitprint.io.frames import Frames
from emitprint.openset import grouped
from emitprint.openset.comparators.prototypes import Prototypes
from emitprint.openset.scores import Scores
from emitprint.recipes.comparators.comparator import Comparator, class_owners, require_every_device
from emitprint.recipes.comparators.gcd import BackboneOptions
from emitprint.recipes.recipe import Enrolment, Needs, Settings
from emitprint.recipes.trained import given_model, training_job

log = logging.getLogger(__name__)

# The share of a device's enrolled frames that makes a new group its own:
SHARE_IF_LEARNT = 0.1  # where training has split the device, which would otherwise be rejected as new
SHARE_IF_UNLEARNT = 0.5  # where the model met the device only without a label


@dataclass(frozen=True)
class OpenNcdOptions(BackboneOptions):
    threshold: bool = True  # false rejects only what falls in a new group


@dataclass(frozen=True)
class OpenNcdRecipe(Comparator):
    Options = OpenNcdOptions
    needs = Needs(model=True, retraining=True, unlabelled=True)
    needs_rival = True

    prototypes: Prototypes
    owners: np.ndarray  # the label of each group, or -1 where it is new
    thresholded: bool

    @classmethod
    def train(cls, enrolment: Enrolment, settings: Settings) -> Model:
        from emitprint.training.comparators.backbone import train_backbone
        from emitprint.training.comparators.openncd import tune_openncd

        return train_backbone(training_job("openncd", enrolment, settings), settings.model, tune_openncd)

    @classmethod
    def learn(cls, training: Enrolment, settings: Settings) -> Self:
        model = given_model(settings)
        prototypes = _prototypes(model, model.embed(training.frames[:1]).shape[1])
        owners = class_owners(model, training)
        claims = np.full(prototypes.groups.max() + 1 - len(owners), -1)  # on the new groups
        groups = prototypes.group(model.embed(training.frames))
        for label, rows in enumerate(rows_by_label(training.labels)):
            shares = np.bincount(groups[rows], minlength=len(owners) + len(claims))[len(owners) :] / len(rows)
            enough = SHARE_IF_LEARNT if label in owners else SHARE_IF_UNLEARNT
            claims[(claims < 0) & (shares > enough)] = label
        owners = np.append(owners, claims)
        require_every_device(owners, training)
        return cls(model, prototypes, owners, settings.options.threshold)

    def match(self, frames: Frames) -> tuple[np.ndarray, np.ndarray]:
        return self.score(frames)[:2]

    def score(self, frames: Frames) -> Scores:
        vectors = self.embed(frames)
        shares = self.prototypes.shares(vectors) @ (self.owners[:, None] == np.arange(self.owners.max() + 1))
        score = 1 - shares.max(axis=1)
        within = score <= (self.threshold if self.thresholded else np.inf)
        return Scores(
            shares.argmax(axis=1), score, within & (self.owners[self.prototypes.group(vectors)] >= 0)
        )

    def cluster(self, unknown: Frames, enrolment: Enrolment, settings: Settings) -> np.ndarray:
        learner = self
        if len(unknown) and np.isin(frame_digests(unknown), self.model.arrays["pool"]).mean() <= 0.5:
            log.info("openncd finds new devices by training on their bursts, so it trains again")
            pooled = replace(enrolment, unlabelled=unknown)
            model = self.train(pooled, replace(settings, model=self.model, checkpoint=None))
            learner = self.learn(pooled, replace(settings, model=model))
        groups = learner.prototypes.group(learner.embed(unknown))
        return grouped.renumbered(groups, learner.owners[groups] < 0)


def _prototypes(model: Model, dimensions: int) -> Prototypes:
    if {"prototypes", "groups", "pool"} <= model.arrays.keys():
        vectors, groups = model.arrays["prototypes"], model.arrays["groups"]
        fitting = groups.ndim == 1 and groups.dtype == np.int64 and vectors.shape == (len(groups), dimensions)
        if (
            fitting
            and groups.min(initial=0) == 0
            and model.card.classes <= groups.max(initial=-1) + 1 <= len(groups)
        ):
            return Prototypes(vectors, groups)
    raise UsageError(f"this model, trained by {model.card.recipe}, has no prototypes; train one with openncd")
