"""MeDAE: a denoising autoencoder with a classifier and a centre loss, plain or with residual shrinkage."""

from __future__ import annotations

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn import functional

from emitprint.training.comparators.baseline import Baseline, class_vectors, perceptron
from emitprint.training.loop import Run
from emitprint.training.networks import Classifier, Residual, Trunk, convolution
from emitprint.training.objective import Batch

NOISE = 0.05


class Denoising(Baseline):
    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.decoder = self.decoding(run.intake.width)
        self.centres = class_vectors(run.classes, self.dimensions)

    @staticmethod
    def classifier(encoder: nn.Module, dimensions: int, classes: int) -> nn.Module:
        return Classifier(encoder, nn.Linear(dimensions, classes))

    def decoding(self, width: int) -> nn.Module:
        """Features to (windows, 2, `width`)."""
        return perceptron(self.dimensions, 256, 2 * width).append(nn.Unflatten(1, (2, width)))

    def optimisers(self) -> list[torch.optim.Optimizer]:
        weights = [*self.network.parameters(), *self.decoder.parameters()]
        return [torch.optim.Adam(weights, 1e-3), torch.optim.Adam([self.centres], 5e-4)]

    def loss(self, batch: Batch) -> Tensor:
        clean, labels = batch["samples"], batch["labels"]
        outputs = self.network(clean + NOISE * torch.randn_like(clean))
        features = outputs["embedding"]
        return (
            functional.cross_entropy(outputs["logits"], labels)
            + 0.5 * functional.mse_loss(self.decoder(features), clean)
            + 0.005 * (features.float() - self.one_hot(labels) @ self.centres).square().sum(dim=1).mean()
        )


class Shrinkage(nn.Module):
    """Soft thresholding, at a learnt share of each channel's mean magnitude."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.gate = perceptron(channels, channels // 4, channels).append(nn.Sigmoid())

    def forward(self, maps: Tensor) -> Tensor:
        level = maps.abs().mean(dim=(2, 3))
        return maps.sign() * (maps.abs() - (level * self.gate(level))[..., None, None]).relu()


class ShrinkageDenoising(Denoising):
    @staticmethod
    def trunk(encoder: str) -> Trunk:
        blocks = []
        for inputs, outputs in pairwise([32, 32, 32, 64, 64, 128, 128, 128]):
            blocks.append(Residual(inputs, outputs, stride=outputs // inputs))
            blocks[-1].branch.append(Shrinkage(outputs))
        return Trunk(128, convolution(2, 32, 7, 2), nn.ReLU(), *blocks)

    def decoding(self, width: int) -> nn.Module:
        decoder = nn.Sequential(nn.Linear(self.dimensions, 2048), nn.ReLU(), nn.Unflatten(1, (128, 16)))
        for inputs, outputs in pairwise([128, 128, 64, 64, 32]):
            decoder.extend([nn.ConvTranspose1d(inputs, outputs, 4, 2, 1), nn.BatchNorm1d(outputs), nn.ReLU()])
        return decoder.append(nn.Conv1d(32, 2, 3, padding=1)).append(nn.Upsample(width, mode="linear"))
