"""The encoder of the three methods adapted from images: the CNN branch of `vq`, after its first stage.

Each of their models keeps that stage's weights, so that further training can start from them.
"""

from __future__ import annotations

import hashlib
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Annotated, Literal, Self

import msgspec
import numpy as np
import torch
from torch import nn

from emitprint.encoders.intake import Intake
from emitprint.encoders.model import Model
from emitprint.errors import UsageError
from emitprint.training.hybrid import HybridEncoder
from emitprint.training.loop import Job, Run, training_run
from emitprint.training.networks import Residual
from emitprint.training.objective import Objective
from emitprint.training.quantised import Contrast

FIRST_STAGE = "first_stage."  # before the name of each weight, among a model's arrays

# Trains the encoder further, and returns the network and arrays for the model file.
Tuner = Callable[[HybridEncoder, Run], tuple[nn.Module, dict[str, np.ndarray]]]


@dataclass(frozen=True)
class Plan:
    """The options that bear on training, as a model's card records them."""

    size: Literal["small", "paper"]
    dimensions: Annotated[int, msgspec.Meta(ge=2, le=4096)]
    epochs: int
    start: str | None = None  # the SHA-256 of the model that gave the first stage's weights


class FineTuning(Objective):
    """Trains the `encoder` from its last residual block on; the layers before it stay as they are."""

    def __init__(self, encoder: HybridEncoder, run: Run) -> None:
        super().__init__()
        self.encoder = encoder
        layers = list(encoder.cnn.children())
        last = max(place for place, layer in enumerate(layers) if isinstance(layer, Residual))
        self.frozen = [layer.requires_grad_(False) for layer in layers[:last]]
        self.examples = run.training + run.unlabelled if run.unlabelled else run.training

    def train(self, mode: bool = True) -> Self:
        super().train(mode)
        for layer in self.frozen:
            layer.eval()
        return self


def train_backbone(job: Job, start: Model | None = None, tune: Tuner | None = None) -> Model:
    """With a `start`, its first stage, size and intake are taken over, and only `tune` trains."""
    plan = Plan(job.options.size, job.options.dimensions, job.options.epochs)
    intake = Intake.suiting(job.frames, job.options.input)
    weights: dict[str, np.ndarray] = {}
    if start:
        weights = {name: array for name, array in start.arrays.items() if name.startswith(FIRST_STAGE)}
        try:
            made = msgspec.convert(start.card.training.get("options") if weights else None, Plan)
        except msgspec.ValidationError as error:
            raise UsageError(
                f"{job.recipe} can start only from a model of gcd, opengcd or openncd"
            ) from error
        intake = start.card.intake
        plan = replace(made, epochs=plan.epochs, start=hashlib.sha256(start.content).hexdigest())
    with training_run(replace(job, options=plan), intake) as run:
        encoder = HybridEncoder(plan.size, plan.dimensions, run.training)
        if weights:
            try:
                encoder.load_state_dict(
                    {k.removeprefix(FIRST_STAGE): torch.tensor(w) for k, w in weights.items()}
                )
            except RuntimeError as error:
                raise UsageError("the model's weights are not those that its card describes") from error
        else:
            Contrast(encoder, run).trained(plan.epochs)
            weights = {FIRST_STAGE + k: w.cpu().numpy().copy() for k, w in encoder.state_dict().items()}
        network, arrays = tune(encoder, run) if tune else (encoder, {})
        return run.model(network, weights | arrays)
