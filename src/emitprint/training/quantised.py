"""The four pretraining stages of `vq`. Only the encoder is kept."""

from __future__ import annotations

from collections.abc import Iterator, Sequence

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from emitprint.encoders.intake import Intake
from emitprint.encoders.model import Model
from emitprint.openset.codebook import LOGIT_SCALE, lbg
from emitprint.training.examples import Examples
from emitprint.training.hybrid import HybridEncoder
from emitprint.training.loop import Job, Run, training_run
from emitprint.training.objective import Batch, Objective, cosine_decay, feed, infer, tensors
from emitprint.training.views import bare_noise, supervised_contrastive_loss, viewed

VALIDATION_SHARE = 0.1
RATES = {"paper": 1e-3, "small": 4e-3}  # of the contrastive stage
BATCH = 128
TOGETHER = 4
WEIGHT_DECAY = 1e-4
PATIENCE = 20
REFINING_PATIENCE = 5
CLASSIFIER_EPOCHS = 20
REFINING_SHARE = 0.3  # of the contrastive stage's epochs
CODEWORDS = 256
COMMITMENT = 0.25
MOST_JUDGED = 512  # validation examples, since the contrastive loss is quadratic in them


class Contrast(Objective):
    """Stage 1: supervised contrastive learning, through a projection head that is then dropped."""

    def __init__(self, encoder: HybridEncoder, run: Run) -> None:
        super().__init__()
        self.encoder = encoder
        self.projection = nn.Sequential(nn.Linear(encoder.dimensions, 128), nn.ReLU(), nn.Linear(128, 64))
        self.run = run

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adam(self.parameters(), RATES[self.encoder.size], weight_decay=WEIGHT_DECAY)]

    def rate_factor(self, epoch: int, epochs: int, merits: Sequence[float]) -> float:
        return cosine_decay(epoch, epochs)

    def batches(self, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        return (viewed(examples, 2, rng) for examples in self.run.training.grouped(BATCH, TOGETHER, rng))

    def loss(self, batch: Batch) -> Tensor:
        projections = self.projection(feed(self.encoder, batch)["embedding"])
        return supervised_contrastive_loss(projections, batch["labels"])

    def merit(self) -> float:
        rng = np.random.default_rng(self.run.job.seed)  # the same views in every epoch
        judged = self.run.validation[rng.permutation(len(self.run.validation))[:MOST_JUDGED]]
        return -float(self.loss(tensors(viewed(judged, 2, rng), self)))

    def trained(self, epochs: int) -> None:
        self.run.train("Contrastive learning", self, epochs, PATIENCE)


class ContrastWithNoise(Contrast):
    """Noise is one more device in each batch. An encoder that has never met any may put it on a real one."""

    def batches(self, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        intake, labels = self.run.intake, np.full(TOGETHER, self.run.classes)
        for examples in self.run.training.grouped(BATCH, TOGETHER, rng):
            yield viewed(examples + Examples(intake, bare_noise(TOGETHER, intake.width, rng), labels), 2, rng)


class Probing(Objective):
    """Stage 2: a classifier on the frozen encoder's latents."""

    def __init__(self, classifier: nn.Linear, latents: np.ndarray, labels: np.ndarray) -> None:
        super().__init__()
        self.classifier = classifier
        self.latents = latents
        self.labels = labels

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adam(self.parameters(), 1e-3, weight_decay=WEIGHT_DECAY)]

    def batches(self, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        batches = np.array_split(rng.permutation(len(self.labels)), max(len(self.labels) // BATCH, 4))
        return ({"latents": self.latents[rows], "labels": self.labels[rows]} for rows in batches if len(rows))

    def loss(self, batch: Batch) -> Tensor:
        return functional.cross_entropy(self.classifier(LOGIT_SCALE * batch["latents"]), batch["labels"])


class Refinement(Objective):
    """Stage 4: encoder, codebook and classifier together."""

    def __init__(
        self, encoder: HybridEncoder, codewords: np.ndarray, classifier: nn.Linear, run: Run
    ) -> None:
        super().__init__()
        self.encoder = encoder
        self.codewords = nn.Parameter(torch.from_numpy(codewords))
        self.classifier = classifier
        self.run = run

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.Adam(self.parameters(), 1e-4, weight_decay=WEIGHT_DECAY)]

    def batches(self, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        return (viewed(examples, 1, rng) for examples in self.run.training.grouped(BATCH, TOGETHER, rng))

    def loss(self, batch: Batch) -> Tensor:
        latents = feed(self.encoder, batch)["embedding"]
        return quantised_loss(latents, batch["labels"], self.codewords, self.classifier)

    def merit(self) -> float:
        outputs = infer(self.encoder, self.run.validation)
        return -float(
            quantised_loss(outputs["embedding"], outputs["labels"], self.codewords, self.classifier)
        )


def quantised_loss(latents: Tensor, labels: Tensor, codewords: Tensor, classifier: nn.Module) -> Tensor:
    """Cross-entropy of the nearest codeword, plus the codebook and commitment terms."""
    # A product with one-hot rows, unlike indexing, has a gradient that is the same from run to run on CUDA.
    with torch.autocast(latents.device.type, enabled=False):
        nearest = torch.cdist(latents.detach(), codewords.detach()).argmin(dim=1)
        quantised = functional.one_hot(nearest, len(codewords)).to(codewords.dtype) @ codewords
    straight_through = latents + (quantised - latents).detach()
    return (
        functional.cross_entropy(classifier(LOGIT_SCALE * straight_through), labels)
        + (latents.detach() - quantised).square().sum(dim=1).mean()
        + COMMITMENT * (latents - quantised.detach()).square().sum(dim=1).mean()
    )


def pretrain(job: Job, intake: Intake) -> Model:
    dimensions, epochs = job.options.dimensions, job.options.epochs
    with training_run(job, intake, VALIDATION_SHARE) as run:
        encoder = HybridEncoder(job.options.size, dimensions, run.training)
        ContrastWithNoise(encoder, run).trained(epochs)

        latents = infer(encoder, run.training)["embedding"].cpu().numpy()
        classifier = nn.Linear(dimensions, run.classes)
        probing = Probing(classifier, latents, run.training.labels)
        run.train("Training the classifier", probing, CLASSIFIER_EPOCHS)

        refinement = Refinement(encoder, lbg(latents, CODEWORDS), classifier, run)
        run.train(
            "Refining with the codebook",
            refinement,
            max(round(REFINING_SHARE * epochs), 1),
            REFINING_PATIENCE,
        )
        return run.model(encoder, int8=job.options.int8)
