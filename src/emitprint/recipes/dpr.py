"""DPR-RFFI (Zhong and Li, 2026): reference sets of harmless and of destructive perturbations."""

from __future__ import annotations

import logging
from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from emitprint.encoders.holdout import rows_by_label
from emitprint.encoders.model import EMBEDDING, Model
from emitprint.encoders.perturbations import PERTURBATIONS
from emitprint.errors import UsageError
from emitprint.io.frames import Frames
from emitprint.openset.dpr_detector import DprDetector, References
from emitprint.openset.dpr_references import (
    Change,
    Probe,
    Screening,
    class_spread,
    clean_rows,
    high_impact_features,
    low_impact_features,
)
from emitprint.openset.neighbours import nearest_by_cosine, unit_length
from emitprint.openset.scores import Scores
from emitprint.progress import track
from emitprint.recipes.recipe import Enrolment, Findings, Needs, Settings
from emitprint.recipes.trained import Dimensions, Epochs, TrainedRecipe, given_model, held_out, training_job

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class DprOptions:
    encoder: Literal["resnet1d", "tiny"] = "resnet1d"
    dimensions: Dimensions | None = None  # 128 for resnet1d, 64 for tiny
    epochs: Epochs = 100
    int8: bool = True  # where that hardly moves the features


@dataclass(frozen=True)
class DprRecipe(TrainedRecipe):
    Options = DprOptions
    needs = Needs(model=True, retraining=True)

    detector: DprDetector
    screening: Screening
    screened_by: str

    @classmethod
    def train(cls, enrolment: Enrolment, settings: Settings) -> Model:
        from emitprint.training.classifier import train_classifier

        return train_classifier(training_job("dpr", enrolment, settings))

    @classmethod
    def fit(cls, enrolment: Enrolment, settings: Settings) -> Self:
        if enrolment.device_count < 2:
            raise UsageError("dpr screens perturbations by telling devices apart, so it needs at least two")
        model = given_model(settings)
        held = held_out(model, enrolment, settings.seed)
        training, labels = enrolment.frames[~held], enrolment.labels[~held]
        validation = enrolment.frames[held]
        with track("Building the reference sets", None):
            features = model.embed(training)
            screened_by, classify = _classifier(model, enrolment, validation, features, labels)
            screening = Screening.of(classify, enrolment.labels[held], enrolment.device_count, settings.seed)
            references = _references(_probe(model, training), features, labels, screening, settings.seed)
            detector = DprDetector.calibrated(references, model.embed(validation), settings.frr)
        _warn_of_weaknesses(screening, len(validation), settings.frr)
        return cls(model, detector, screening, screened_by)

    def score(self, frames: Frames) -> Scores:
        return self.detector.score(self.embed(frames))

    def findings(self) -> Findings:
        screening, references = self.screening, self.detector.references
        outcomes = zip(
            PERTURBATIONS, screening.accuracies, screening.retentions, screening.impacts, strict=True
        )
        table = [
            {
                "family": perturbation.family,
                "setting": perturbation.setting,
                "accuracy": round(accuracy, 3),
                "retention": round(retention, 3) if screening.above_chance else None,
                "impact": impact,
            }
            for perturbation, accuracy, retention, impact in outcomes
        ]
        details = {
            "Screening": table,
            "Screened by": self.screened_by,
            "Accuracy without perturbation": round(screening.clean_accuracy, 3),
            "Low-impact references, clean": len(references.clean),
            "Low-impact references, augmented": len(references.augmented),
            "High-impact references": len(references.high),
            "CCA weight": round(self.detector.weight, 3),
        }
        return Findings(details=details)


def _probe(
    model: Model,
    frames: Frames,
    output: str = EMBEDDING,
    then: Callable[[np.ndarray], np.ndarray] = np.asarray,
) -> Probe:
    def probe(rows: np.ndarray, change: Change) -> np.ndarray:
        windows = model.card.intake.cut(frames[rows])
        return then(windows.pooled(model.run(change(windows.iq), output)[0]))

    return probe


def _classifier(
    model: Model, enrolment: Enrolment, validation: Frames, features: np.ndarray, labels: np.ndarray
) -> tuple[str, Probe]:
    """The encoder's own classifier where it knows every device; else the nearest class mean stands in."""
    columns = model.acquaintance(enrolment.frames).class_of_each_label(enrolment.labels)
    if columns is not None and model.gives_classes("logits"):
        by_logit = _probe(model, validation, "logits", lambda logits: logits[:, columns].argmax(axis=1))
        return "the encoder's classifier", by_logit
    means = np.array([class_spread(features[rows])[0] for rows in rows_by_label(labels)])
    by_mean = _probe(model, validation, then=lambda z: nearest_by_cosine(unit_length(z), means)[1][:, 0])
    return "the nearest class mean", by_mean


def _references(
    embed: Probe, features: np.ndarray, labels: np.ndarray, screening: Screening, seed: int
) -> References:
    low_rng, high_rng = np.random.default_rng(seed).spawn(2)
    clean = clean_rows(labels, low_rng)
    augmented = low_impact_features(embed, features, labels, screening.settings("low"), low_rng)
    size = len(clean) + len(augmented)
    high = high_impact_features(embed, features, size, screening.settings("high"), high_rng)
    return References(unit_length(features), labels, clean, augmented, high)


def _warn_of_weaknesses(screening: Screening, validation_count: int, frr: float) -> None:
    if not screening.above_chance:
        log.warning("The encoder names these devices no better than chance; train it further")
    elif not screening.settings("high"):
        log.warning("No perturbation confuses the encoder, so dpr falls back on nearest-neighbour distances")
    if 0 < frr < 1 / validation_count:
        log.warning(
            "%d held-out bursts are too few to set a false-rejection rate of %g: expect about %.2f",
            validation_count,
            frr,
            1 / (validation_count + 1),
        )
