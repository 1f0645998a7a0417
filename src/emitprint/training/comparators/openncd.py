"""OpenNCD: prototypes that are trained on every frame, and gathered into groups as training goes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from emitprint.encoders.holdout import frame_digests
from emitprint.openset.comparators.prototypes import TEMPERATURE
from emitprint.training.comparators.grouping import (
    RESOLUTIONS,
    affinities,
    best_partition,
    louvain_partitions,
    spectral_partition,
)
from emitprint.training.examples import UNLABELLED
from emitprint.training.hybrid import HybridEncoder
from emitprint.training.loop import Run
from emitprint.training.objective import Batch, Objective, feed, infer
from emitprint.training.views import viewed

EPOCH_SHARE = 0.6  # of the first stage's epochs
PROJECTED = 32
PROTOTYPES, PROTOTYPES_A_CLASS = 100, 5
BATCH = 128
GROUPING = (0.05, 0.5)  # the shares of the epochs after which it starts and stops
RATE_DROPS = (0.6, 0.8)
MOST_RESOLUTIONS = 6
TINY = 1e-8


class Projected(nn.Module):
    def __init__(self, encoder: HybridEncoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.projector = nn.Linear(encoder.dimensions, PROJECTED)

    def forward(self, samples: Tensor) -> dict[str, Tensor]:
        return {"embedding": functional.normalize(self.projector(self.encoder(samples)["embedding"]).float())}


class Prototyping(Objective):
    groups: Tensor

    def __init__(self, encoder: HybridEncoder, run: Run) -> None:
        super().__init__()
        count = max(PROTOTYPES, PROTOTYPES_A_CLASS * run.classes)
        self.network = Projected(encoder)
        self.prototypes = nn.Parameter(torch.randn(count, PROJECTED))
        self.register_buffer("groups", torch.arange(count))
        self.run = run
        self.examples = run.training + run.unlabelled if run.unlabelled else run.training
        self.supervised = False

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adam(self.parameters(), 2e-3)]

    def rate_factor(self, epoch: int, epochs: int, merits: Sequence[float]) -> float:
        return 0.1 ** sum(epoch >= share * epochs for share in RATE_DROPS)

    def begin_epoch(self, epoch: int, epochs: int, rng: np.random.Generator) -> None:
        first = int(GROUPING[0] * epochs)
        stop = max(int(GROUPING[1] * epochs), first + 1)
        # Without unlabelled frames there can be no new class, so the number of classes is known.
        self.supervised = epoch >= (stop if self.run.unlabelled else first)
        if first <= epoch < stop:
            resolutions = np.geomspace(*RESOLUTIONS, MOST_RESOLUTIONS)
            admitted = int(np.ceil(MOST_RESOLUTIONS * (epoch + 1 - first) / (stop - first)))
            self._regroup(resolutions[:admitted], int(rng.integers(2**31)))

    def batches(self, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        return (viewed(examples, 2, rng) for examples in self.examples.shuffled(BATCH, rng))

    def loss(self, batch: Batch) -> Tensor:
        embeddings, labels = feed(self.network, batch)["embedding"], batch["labels"].chunk(2)[0]
        with torch.autocast(labels.device.type, enabled=False):
            chances = (self._similarities(embeddings) / TEMPERATURE).softmax(dim=1)
            chosen = partners(embeddings.chunk(2)[0].detach(), labels)
            return openncd_loss(chances, chosen, self.groups, labels if self.supervised else None)

    def _similarities(self, embeddings: Tensor) -> Tensor:
        return embeddings @ functional.normalize(self.prototypes).T

    def _regroup(self, resolutions: np.ndarray, seed: int) -> None:
        similarities = self._similarities(infer(self.network, self.examples)["embedding"]).cpu().numpy()
        if self.run.unlabelled:
            partitions = louvain_partitions(affinities(similarities), resolutions, seed)
        else:
            partitions = [spectral_partition(affinities(similarities), self.run.classes, seed)]
        labels = self.run.training.labels
        groups = best_partition(partitions, similarities[: len(labels)].argmax(axis=1), labels)
        if groups is not None:
            self.groups.copy_(torch.from_numpy(groups))


def partners(embeddings: Tensor, labels: Tensor) -> Tensor:
    """For a labelled row another of its class at random, or itself; for an unlabelled one its nearest."""
    itself = torch.eye(len(labels), dtype=torch.bool, device=labels.device)
    cosines = embeddings @ embeddings.T
    draws = torch.where(labels[:, None] == labels, torch.rand_like(cosines), -3)
    appeal = torch.where(labels[:, None] == UNLABELLED, cosines, draws)
    return appeal.masked_fill(itself, -2).argmax(dim=1)


def openncd_loss(chances: Tensor, chosen: Tensor, groups: Tensor, labels: Tensor | None) -> Tensor:
    """`chances` of each prototype, for all first views and then all second ones; `chosen` by `partners`."""
    first, second = chances.chunk(2)
    # Products with one-hot rows, unlike indexing, have the same gradient from run to run on CUDA.
    paired = functional.one_hot(chosen, len(chosen)).to(chances.dtype) @ second
    prototype = -((first * paired).sum(dim=1) + TINY).log().mean()

    members = functional.one_hot(groups).to(chances.dtype)
    shares, twin_shares = first @ members, second @ members
    logs, twin_logs = (shares + TINY).log(), (twin_shares + TINY).log()
    group = -(twin_shares * logs + shares * twin_logs).sum(dim=1).mean() / 2

    used, prior = first.mean(dim=0), 1 / (members.shape[1] * members.sum(dim=0)[groups])
    loss = prototype + group + 10 * (used * (used / prior + TINY).log()).sum()
    if labels is None:
        return loss
    own = labels[:, None] == torch.arange(members.shape[1], device=labels.device)
    return loss - (logs * own).sum() / own.sum().clamp(min=1)


def tune_openncd(encoder: HybridEncoder, run: Run) -> tuple[nn.Module, dict[str, np.ndarray]]:
    objective = Prototyping(encoder, run)
    run.train("Learning prototypes", objective, max(round(EPOCH_SHARE * run.job.options.epochs), 1))
    return objective.network, {
        "prototypes": functional.normalize(objective.prototypes).detach().cpu().numpy(),
        "groups": objective.groups.cpu().numpy(),
        "pool": frame_digests(run.job.unlabelled) if run.job.unlabelled else np.empty(0, np.int64),
    }
