"""OpenNCD: prototypes that are trained on every frame, and gathered into groups as training goes."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from emitprint.encoders.holdout import frame_digests, rows_by_label
from emitprint.openset.comparators.prototypes import TEMPERATURE
from emitprint.training.comparators.backbone import FineTuning
from emitprint.training.comparators.grouping import regrouped
from emitprint.training.examples import UNLABELLED
from emitprint.training.hybrid import HybridEncoder
from emitprint.training.loop import Run
from emitprint.training.objective import Batch, feed, infer
from emitprint.training.views import viewed

EPOCH_SHARE = 0.6  # of the first stage's epochs
PROJECTED = 32
PROTOTYPES, PROTOTYPES_A_CLASS = 100, 5
BATCH = 128
GROUPING = (0.05, 0.5)  # the shares of the epochs after which it starts and stops
RATE_DROPS = (0.6, 0.8)
RESOLUTIONS = np.geomspace(2, 12, 6)  # coarsest first, since a fine one can split a class yet tie
JITTER = 0.05
LENGTH = PROJECTED**0.5  # that of a Gaussian prototype, which sets how fast Adam turns it
TINY = 1e-8


class Projected(nn.Module):
    def __init__(self, encoder: HybridEncoder) -> None:
        super().__init__()
        self.encoder = encoder
        self.projector = nn.Linear(encoder.dimensions, PROJECTED, bias=False)
        nn.init.orthogonal_(self.projector.weight)

    def forward(self, samples: Tensor) -> dict[str, Tensor]:
        return {"embedding": functional.normalize(self.projector(self.encoder(samples)["embedding"]).float())}


class Prototyping(FineTuning):
    groups: Tensor

    def __init__(self, encoder: HybridEncoder, run: Run) -> None:
        super().__init__(encoder, run)
        self.run = run
        self.network = Projected(encoder).to(run.device)
        self.supervised = True
        # Prototypes start at samples, since a few hundred steps would never bring random ones to the data.
        rng, count = np.random.default_rng(run.job.seed), max(PROTOTYPES, PROTOTYPES_A_CLASS * run.classes)
        if run.unlabelled:
            groups, drawn = np.arange(count), np.resize(rng.permutation(len(self.examples)), count)
        else:  # there can be no new class, so the groups are known
            groups, members = np.arange(count) % run.classes, rows_by_label(self.examples.labels)
            drawn = np.array([rng.choice(members[group]) for group in groups])
        starts = infer(self.network, self.examples[drawn])["embedding"].cpu()
        self.prototypes = nn.Parameter(LENGTH * (starts + JITTER * torch.randn(count, PROJECTED)))
        self.register_buffer("groups", torch.from_numpy(groups))

    def optimisers(self) -> list[torch.optim.Optimizer]:
        # At the prototypes' rate, the epochs without labels undo what the small encoder has learnt.
        return [torch.optim.Adam([self.prototypes], 2e-3), torch.optim.Adam(self.network.parameters(), 2e-4)]

    def rate_factor(self, epoch: int, epochs: int, merits: Sequence[float]) -> float:
        return 0.1 ** sum(epoch >= share * epochs for share in RATE_DROPS)

    def begin_epoch(self, epoch: int, epochs: int, rng: np.random.Generator) -> None:
        if not self.run.unlabelled:
            return
        first = int(GROUPING[0] * epochs)
        stop = max(int(GROUPING[1] * epochs), first + 1)
        self.supervised = epoch >= stop
        if first <= epoch < stop:
            embeddings = infer(self.network, self.examples)["embedding"].cpu().numpy()
            labels, seed = self.run.training.labels, int(rng.integers(2**31))
            groups = regrouped(self.unit_prototypes(), embeddings, labels, RESOLUTIONS, seed)
            if groups is not None:
                self.groups.copy_(torch.from_numpy(groups))

    def batches(self, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        return (viewed(examples, 2, rng) for examples in self.examples.shuffled(BATCH, rng))

    def loss(self, batch: Batch) -> Tensor:
        embeddings, labels = feed(self.network, batch)["embedding"], batch["labels"].chunk(2)[0]
        with torch.autocast(labels.device.type, enabled=False):
            chances = (embeddings @ functional.normalize(self.prototypes).T / TEMPERATURE).softmax(dim=1)
            chosen = partners(embeddings.chunk(2)[0].detach(), labels)
            return openncd_loss(chances, chosen, self.groups, labels if self.supervised else None)

    def unit_prototypes(self) -> np.ndarray:
        return functional.normalize(self.prototypes).detach().cpu().numpy()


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
        "prototypes": objective.unit_prototypes(),
        "groups": objective.groups.cpu().numpy(),
        "pool": frame_digests(run.job.unlabelled) if run.job.unlabelled else np.empty(0, np.int64),
    }
