"""OSSEI: a classifier, a contrastive head, and a variational autoencoder of the features for each class."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from emitprint.training.comparators.baseline import Baseline, perceptron
from emitprint.training.loop import Run
from emitprint.training.networks import Classifier
from emitprint.training.objective import Batch
from emitprint.training.views import supervised_contrastive_loss

LATENT = 64
SCORING_BETA = 0.05
FIRST_WEIGHTS, LAST_WEIGHTS = (0.1, 0.005), (1.0, 0.5)  # of contrast and divergence, over the epoch budget


class Autoencoder(nn.Module):
    def __init__(self, dimensions: int) -> None:
        super().__init__()
        hidden = max(32, dimensions)
        self.encoder = perceptron(dimensions, hidden, hidden, 2 * LATENT, activation=nn.Tanh)
        self.decoder = perceptron(LATENT, hidden, hidden, dimensions, activation=nn.Tanh)

    def forward(self, features: Tensor) -> Tensor:
        """(rows, 2): the mean squared error, and the divergence of the latent from the standard normal."""
        encoded = self.encoder(features).float()
        mean, log_variance = encoded[:, :LATENT], encoded[:, LATENT:].clamp(-6, 6)
        latent = mean + torch.randn_like(mean) * (log_variance / 2).exp() if self.training else mean
        error = (self.decoder(latent) - features).float().square().mean(dim=1)
        divergence = (mean.square() + log_variance.exp() - log_variance - 1).sum(dim=1) / 2
        return torch.stack([error, divergence], dim=1)


class ClassAutoencoders(nn.Module):
    def __init__(self, encoder: nn.Module, dimensions: int, classes: int) -> None:
        super().__init__()
        self.classifier = Classifier(encoder, nn.Linear(dimensions, classes))
        self.autoencoders = nn.ModuleList(Autoencoder(dimensions) for _ in range(classes))
        self.dimensions = dimensions

    def forward(self, samples: Tensor) -> dict[str, Tensor]:
        outputs = self.classifier(samples)
        return outputs | {"energies": self.energies(outputs["embedding"], SCORING_BETA / self.dimensions)}

    def energies(self, features: Tensor, weight: float) -> Tensor:
        """(rows, classes): each autoencoder's error, plus `weight` times its divergence."""
        terms = torch.stack([autoencoder(features) for autoencoder in self.autoencoders], dim=1)
        return terms[..., 0] + weight * terms[..., 1]


class ClassAutoencoding(Baseline):
    network: ClassAutoencoders

    def __init__(self, run: Run) -> None:
        super().__init__(run)
        self.projection = perceptron(self.dimensions, 128, 128)
        self.contrast, self.beta = FIRST_WEIGHTS

    @staticmethod
    def classifier(encoder: nn.Module, dimensions: int, classes: int) -> nn.Module:
        return ClassAutoencoders(encoder, dimensions, classes)

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.AdamW(self.parameters(), 1e-3, weight_decay=1e-4)]

    def begin_epoch(self, epoch: int, epochs: int, rng: np.random.Generator) -> None:
        self.contrast, self.beta = np.linspace(FIRST_WEIGHTS, LAST_WEIGHTS, epochs)[epoch].tolist()

    def loss(self, batch: Batch) -> Tensor:
        outputs, labels = self.network.classifier(batch["samples"]), batch["labels"]
        features = outputs["embedding"]
        own = (self.network.energies(features, self.beta) * self.one_hot(labels)).sum(dim=1)
        energies = self.network.energies(features, self.beta / self.dimensions)
        return (
            functional.cross_entropy(outputs["logits"], labels)
            + self.contrast * supervised_contrastive_loss(self.projection(features), labels)
            + 0.5 * own.mean()
            + 0.2 * functional.cross_entropy(-0.1 * energies, labels)
        )
