"""Training by cross-entropy, as DPR-RFFI does it. Its baselines change the network and the loss."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np
from torch import Tensor, nn
from torch.nn import functional

from emitprint.encoders.intake import Intake
from emitprint.encoders.model import Model
from emitprint.training.loop import Job, Run, training_run
from emitprint.training.networks import DIMENSIONS, Classifier, dpr_encoder, dpr_trunk
from emitprint.training.objective import Batch, Objective, feed, infer

BATCH = 256
PATIENCE = 10
GAIN = 0.001
FEW_EXAMPLES = 200  # with fewer, validation accuracy moves in steps too coarse to choose an epoch by


class Classification(Objective):
    """For any network that gives `logits`."""

    def __init__(self, network: nn.Module, run: Run) -> None:
        super().__init__()
        self.network = network
        self.run = run

    def batches(self, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        return (examples.batch() for examples in self.run.training.shuffled(BATCH, rng))

    def loss(self, batch: Batch) -> Tensor:
        return functional.cross_entropy(feed(self.network, batch)["logits"], batch["labels"])

    def merit(self) -> float:
        outputs = infer(self.network, self.run.validation)
        return classification_merit(outputs["logits"], outputs["labels"])

    def trained(self, epochs: int) -> None:
        self.run.train("Training the encoder", self, epochs, PATIENCE, GAIN)


def classification_merit(logits: Tensor, labels: Tensor) -> float:
    """Accuracy; on few examples, its mean with the probability given to the right class."""
    accuracy = float((logits.argmax(dim=1) == labels).double().mean())
    if len(labels) >= FEW_EXAMPLES:
        return accuracy
    return (accuracy + float(logits.softmax(dim=1).gather(1, labels[:, None]).mean())) / 2


def train_classifier(job: Job) -> Model:
    """A model that gives `embedding` and `logits`."""
    options = job.options
    size = options.dimensions or DIMENSIONS[options.encoder]
    with training_run(job, Intake.suiting(job.frames)) as run:
        network = Classifier(dpr_encoder(dpr_trunk(options.encoder), size), nn.Linear(size, run.classes))
        Classification(network, run).trained(options.epochs)
        return run.model(network, int8=options.int8)
