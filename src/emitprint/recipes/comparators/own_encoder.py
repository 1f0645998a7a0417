"""OpenSVDD, HyperRSI, MeDAE and OSSEI: the baselines of DPR-RFFI that train by losses of their own."""

from __future__ import annotations

from dataclasses import dataclass

from emitprint.encoders.model import Model
from emitprint.openset.comparators.centres import NearestMean, ParetoTail
from emitprint.openset.comparators.class_outputs import EnergyAndDistance
from emitprint.openset.comparators.svdd import Boundaries
from emitprint.recipes.comparators.comparator import OnClasses, OnEmbedding
from emitprint.recipes.dpr import DprOptions
from emitprint.recipes.recipe import Enrolment, Settings
from emitprint.recipes.trained import training_job


@dataclass(frozen=True)
class OpenSvddRecipe(OnEmbedding):
    Options = DprOptions
    Scorer = Boundaries

    scorer: Boundaries

    @classmethod
    def train(cls, enrolment: Enrolment, settings: Settings) -> Model:
        from emitprint.training.comparators.heads import ReciprocalPoints

        return ReciprocalPoints.model(training_job("opensvdd", enrolment, settings))


@dataclass(frozen=True)
class HyperRsiRecipe(OnEmbedding):
    Options = DprOptions
    Scorer = ParetoTail

    scorer: ParetoTail

    @classmethod
    def train(cls, enrolment: Enrolment, settings: Settings) -> Model:
        from emitprint.training.comparators.heads import CosineMargin

        return CosineMargin.model(training_job("hyperrsi", enrolment, settings))


@dataclass(frozen=True)
class MedaeOptions(DprOptions):
    shrinkage: bool = False  # the residual-shrinkage network, in place of `encoder`


@dataclass(frozen=True)
class MedaeRecipe(OnEmbedding):
    Options = MedaeOptions
    Scorer = NearestMean

    scorer: NearestMean

    @classmethod
    def train(cls, enrolment: Enrolment, settings: Settings) -> Model:
        from emitprint.training.comparators.medae import Denoising, ShrinkageDenoising

        objective = ShrinkageDenoising if settings.options.shrinkage else Denoising
        return objective.model(training_job("medae", enrolment, settings))


@dataclass(frozen=True)
class OsseiRecipe(OnClasses):
    Options = DprOptions
    Scorer = EnergyAndDistance
    output = "energies"

    scorer: EnergyAndDistance

    @classmethod
    def train(cls, enrolment: Enrolment, settings: Settings) -> Model:
        from emitprint.training.comparators.ossei import ClassAutoencoding

        return ClassAutoencoding.model(training_job("ossei", enrolment, settings))
