"""OpenSVDD and HyperRSI, which change only the classifier's head and its loss."""

from __future__ import annotations

import torch
from torch import Tensor, nn
from torch.nn import functional

from emitprint.openset.dpr_references import EPSILON
from emitprint.training.comparators.baseline import Baseline, class_vectors
from emitprint.training.loop import Run
from emitprint.training.networks import Classifier
from emitprint.training.objective import Batch, feed

COSINE_SCALE = 8.0
COSINE_MARGIN = 0.2


class ReciprocalHead(nn.Module):
    """A class is likelier the further the features lie from its reciprocal point."""

    def __init__(self, dimensions: int, classes: int) -> None:
        super().__init__()
        self.points = class_vectors(classes, dimensions)

    def forward(self, features: Tensor) -> Tensor:
        return (features[:, None] - self.points).square().mean(dim=2) - features @ self.points.T


class ReciprocalPoints(Baseline):
    """OpenSVDD."""

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.raw_radii = nn.Parameter(torch.zeros(run.classes))

    @staticmethod
    def classifier(encoder: nn.Module, dimensions: int, classes: int) -> nn.Module:
        return Classifier(encoder, ReciprocalHead(dimensions, classes))

    def loss(self, batch: Batch) -> Tensor:
        logits, labels = feed(self.network, batch)["logits"], batch["labels"]
        radii = functional.softplus(self.raw_radii) + EPSILON
        beyond = ((logits - radii) * self.one_hot(labels)).sum(dim=1).relu()
        return functional.cross_entropy(logits, labels) + 0.1 * beyond.mean() + 1e-4 * radii.mean()


class CosineHead(nn.Module):
    def __init__(self, dimensions: int, classes: int) -> None:
        super().__init__()
        self.directions = class_vectors(classes, dimensions)

    def forward(self, features: Tensor) -> Tensor:
        return COSINE_SCALE * functional.normalize(features) @ functional.normalize(self.directions).T


class CosineMargin(Baseline):
    """HyperRSI."""

    @staticmethod
    def classifier(encoder: nn.Module, dimensions: int, classes: int) -> nn.Module:
        return Classifier(encoder, CosineHead(dimensions, classes))

    def loss(self, batch: Batch) -> Tensor:
        margins = COSINE_SCALE * COSINE_MARGIN * self.one_hot(batch["labels"])
        return functional.cross_entropy(feed(self.network, batch)["logits"] - margins, batch["labels"])
