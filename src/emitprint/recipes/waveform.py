"""The default recipe's half for frames of a preamble that every device sends alike."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from emitprint.encoders.alignment import Aligner
from emitprint.io.frames import Frames
from emitprint.openset.scores import Scores, budget_threshold
from emitprint.recipes.recipe import MIN_GROUP, Enrolment, Recipe, Settings


@dataclass(frozen=True)
class WaveformRecipe(Recipe):
    aligner: Aligner
    projection: np.ndarray
    centres: np.ndarray
    threshold: float

    @classmethod
    def fit(cls, enrolment: Enrolment, settings: Settings) -> Self:
        iq, labels = enrolment.frames.iq[:, :512], enrolment.labels
        aligner = Aligner.fit(iq)
        vectors = _vectors(aligner, iq)
        means = np.stack([vectors[labels == label].mean(axis=0) for label in range(enrolment.device_count)])
        residual = vectors - means[labels]
        within = residual.T @ residual / len(residual)
        shrinkage = len(within) / (len(within) + len(residual))
        spread, axes = np.linalg.eigh(within + np.diag(shrinkage * np.diag(within) + 1e-7))
        projection = axes / np.sqrt(spread)
        if len(means) > 2:
            directions = np.linalg.svd((means - means.mean(axis=0)) @ projection, full_matrices=False)[2]
            projection = projection @ directions[: min(len(means) - 1, 32)].T
        fitted = cls(aligner, projection, means @ projection, 0.0)
        genuine = fitted.score(enrolment.frames).score
        return replace(fitted, threshold=budget_threshold(genuine, settings.frr) * (1 + 3 * shrinkage))

    def embed(self, frames: Frames) -> np.ndarray:
        return _vectors(self.aligner, frames.at_width(len(self.aligner.template))) @ self.projection

    def score(self, frames: Frames) -> Scores:
        points = self.embed(frames)
        nearest = (2 * points @ self.centres.T - (self.centres**2).sum(axis=1)).argmax(axis=1)
        score = np.linalg.norm(points - self.centres[nearest], axis=1)
        return Scores(nearest, score, score <= self.threshold)

    def cluster(self, unknown: Frames, enrolment: Enrolment, settings: Settings) -> np.ndarray:
        points = self.embed(unknown)
        groups = np.full(len(points), -1)
        for point in points[:200]:
            near = (groups < 0) & (np.linalg.norm(points - point, axis=1) < 1.4 * self.threshold)
            if near.sum() >= MIN_GROUP:
                groups[near] = groups.max() + 1
        return groups


def _vectors(aligner: Aligner, iq: np.ndarray) -> np.ndarray:
    aligned, offset = aligner.align(iq)
    return np.column_stack([aligned.astype(np.complex64).view(np.float32), offset])
