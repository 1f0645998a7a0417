"""GCD's representation: contrast between views of every frame, and between devices where they are known."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from emitprint.training.comparators.backbone import FineTuning
from emitprint.training.comparators.baseline import perceptron
from emitprint.training.examples import UNLABELLED
from emitprint.training.hybrid import HybridEncoder
from emitprint.training.loop import Run
from emitprint.training.objective import Batch, cosine_decay, feed
from emitprint.training.views import supervised_contrastive_loss, viewed

EPOCH_SHARE = 0.5  # of the first stage's epochs
BATCH = 128
SUPERVISED_SHARE = 0.35


class MixedContrast(FineTuning):
    def __init__(self, encoder: HybridEncoder, run: Run) -> None:
        super().__init__(encoder, run)
        self.head = perceptron(encoder.dimensions, 256, 128, activation=nn.GELU)

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.SGD(self.parameters(), 0.01, momentum=0.9, weight_decay=5e-5)]

    def rate_factor(self, epoch: int, epochs: int, merits: Sequence[float]) -> float:
        return cosine_decay(epoch, epochs, floor=1e-3)

    def batches(self, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        kinds = (self.examples.labels == UNLABELLED).astype(np.int64)
        chances = 1 / np.bincount(kinds)[kinds]  # labelled and unlabelled are equally likely
        drawn = self.examples[rng.choice(len(kinds), len(kinds), p=chances / chances.sum())]
        return (viewed(examples, 2, rng) for examples in drawn.shuffled(BATCH, rng))

    def loss(self, batch: Batch) -> Tensor:
        return mixed_contrastive_loss(self.head(feed(self.encoder, batch)["embedding"]), batch["labels"])


def mixed_contrastive_loss(projections: Tensor, labels: Tensor) -> Tensor:
    """Of all first views, then all second ones."""
    twins = torch.arange(len(labels) // 2, device=labels.device).repeat(2)
    known = labels != UNLABELLED
    itself = supervised_contrastive_loss(projections, twins, temperature=1.0)
    supervised = supervised_contrastive_loss(projections[known], labels[known])
    return (1 - SUPERVISED_SHARE) * itself + SUPERVISED_SHARE * supervised


def tune_gcd(encoder: HybridEncoder, run: Run) -> tuple[nn.Module, dict[str, np.ndarray]]:
    epochs = max(round(EPOCH_SHARE * run.job.options.epochs), 1)
    run.train("Contrasting labelled and unlabelled bursts", MixedContrast(encoder, run), epochs)
    return encoder, {}
