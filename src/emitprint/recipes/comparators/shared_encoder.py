"""Energy, kNN, NNDR and OpenMax: four scorers on the very classifier that `dpr` trains."""

from __future__ import annotations

from dataclasses import dataclass

from emitprint.encoders.model import Model
from emitprint.openset.comparators.class_outputs import Energy, OpenMax
from emitprint.openset.comparators.neighbours import CosineVote, DistanceRatio
from emitprint.recipes.comparators.comparator import Comparator, OnClasses, OnEmbedding
from emitprint.recipes.dpr import DprOptions, DprRecipe
from emitprint.recipes.recipe import Enrolment, Settings


class TrainedAsDpr(Comparator):
    Options = DprOptions

    @classmethod
    def train(cls, enrolment: Enrolment, settings: Settings) -> Model:
        return DprRecipe.train(enrolment, settings)


@dataclass(frozen=True)
class EnergyRecipe(OnClasses, TrainedAsDpr):
    Scorer = Energy

    scorer: Energy


@dataclass(frozen=True)
class KnnRecipe(OnEmbedding, TrainedAsDpr):
    Scorer = CosineVote

    scorer: CosineVote


@dataclass(frozen=True)
class NndrRecipe(OnEmbedding, TrainedAsDpr):
    Scorer = DistanceRatio
    needs_rival = True

    scorer: DistanceRatio


@dataclass(frozen=True)
class OpenMaxRecipe(OnClasses, TrainedAsDpr):
    Scorer = OpenMax
    state_version = 2  # the threshold is in log odds
    needs_rival = True

    scorer: OpenMax
