"""Shen et al. (IEEE TIFS, 2022): a triplet network on a channel-independent spectrogram, then neighbours."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal

from emitprint.encoders.intake import Transform
from emitprint.encoders.model import Model
from emitprint.openset.comparators.neighbours import EuclideanVote
from emitprint.recipes.comparators.comparator import OnEmbedding
from emitprint.recipes.recipe import Enrolment, Needs, Settings
from emitprint.recipes.trained import Dimensions, Epochs, training_job


@dataclass(frozen=True)
class ShenOptions:
    size: Literal["small", "paper"] = "small"
    input: Transform = "spectrogram"
    multipath: bool = True  # false for training data that has been through random channels already
    dimensions: Dimensions = 512
    epochs: Epochs = 1000


@dataclass(frozen=True)
class ShenRecipe(OnEmbedding):
    Options = ShenOptions
    needs = Needs(model=True)
    Scorer = EuclideanVote

    scorer: EuclideanVote

    @classmethod
    def train(cls, enrolment: Enrolment, settings: Settings) -> Model:
        from emitprint.training.comparators.shen import train_shen

        return train_shen(training_job("shen", enrolment, settings))
