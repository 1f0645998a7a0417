"""What the baselines of DPR-RFFI share: its split, encoder, batches and early stopping."""

from __future__ import annotations

from abc import abstractmethod
from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from emitprint.encoders.intake import Intake
from emitprint.encoders.model import Model
from emitprint.training.classifier import Classification
from emitprint.training.loop import Job, Run, training_run
from emitprint.training.networks import DIMENSIONS, Trunk, dpr_encoder, dpr_trunk


class Baseline(Classification):
    """Its `network` is what the model file keeps; other submodules serve training alone."""

    def __init__(self, run: Run) -> None:
        options = run.job.options
        dimensions = options.dimensions or DIMENSIONS[options.encoder]
        encoder = dpr_encoder(self.trunk(options.encoder), dimensions)
        super().__init__(self.classifier(encoder, dimensions, run.classes), run)
        self.dimensions = dimensions

    @staticmethod
    def trunk(encoder: str) -> Trunk:
        return dpr_trunk(encoder)

    @staticmethod
    @abstractmethod
    def classifier(encoder: nn.Module, dimensions: int, classes: int) -> nn.Module: ...

    @classmethod
    def model(cls, job: Job) -> Model:
        with training_run(job, Intake.suiting(job.frames)) as run:
            objective = cls(run)
            objective.trained(job.options.epochs)
            return run.model(objective.network, int8=job.options.int8)

    def one_hot(self, labels: Tensor) -> Tensor:
        """Products with these rows, unlike indexing, have the same gradient from run to run on CUDA."""
        return functional.one_hot(labels, self.run.classes).float()


def class_vectors(classes: int, dimensions: int) -> nn.Parameter:
    return nn.Parameter(nn.init.xavier_uniform_(torch.empty(classes, dimensions)))


def perceptron(*widths: int, activation: type[nn.Module] = nn.ReLU) -> nn.Sequential:
    """Linear layers through `widths`, with `activation` between them."""
    layers = [layer for pair in pairwise(widths) for layer in (nn.Linear(*pair), activation())]
    return nn.Sequential(*layers[:-1])
