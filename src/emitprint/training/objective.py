"""What a method tells the training loop: its batches, its loss, its optimisers and when it is at its best."""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
import torch
from torch import Tensor, nn

from emitprint.training.examples import Examples

INPUTS = ("samples", "features")

Batch = Mapping[str, Tensor]


class Objective(nn.Module, ABC):
    """One stage of training. Its submodules are what is trained.

    Whatever must last from one epoch to the next is a parameter or a buffer of fixed shape, and all chance
    comes from the `rng` handed in or from PyTorch's own. A resumed run then equals an unbroken one.
    """

    def optimisers(self) -> list[torch.optim.Optimizer]:
        """All of them step after each batch."""
        return [torch.optim.Adam(self.parameters(), 1e-3)]

    def rate_factor(self, epoch: int, epochs: int, merits: Sequence[float]) -> float:
        """What every learning rate is multiplied by in `epoch`, from 0, given the merits so far."""
        return 1.0

    def begin_epoch(self, epoch: int, epochs: int, rng: np.random.Generator) -> None:
        """The place to ramp a weight or to regroup. The modules are in evaluation mode."""

    @abstractmethod
    def batches(self, rng: np.random.Generator) -> Iterable[Mapping[str, np.ndarray]]:
        """One epoch of named arrays, which reach `loss` as tensors on the training device."""

    @abstractmethod
    def loss(self, batch: Batch) -> Tensor: ...

    def merit(self) -> float | None:
        """Judge the epoch on validation data; higher is better. With None, the last epoch is kept."""
        return None


def cosine_decay(epoch: int, epochs: int, floor: float = 0.0) -> float:
    return floor + (1 - floor) * (1 + math.cos(math.pi * epoch / epochs)) / 2


def feed(network: nn.Module, batch: Batch) -> dict[str, Tensor]:
    """Run `network` on those entries of `batch` that are network inputs."""
    return network(*(batch[name] for name in INPUTS if name in batch))


def tensors(arrays: Mapping[str, np.ndarray], module: nn.Module) -> dict[str, Tensor]:
    """`arrays` on the device where `module` is."""
    device = next(module.parameters()).device
    return {name: torch.from_numpy(np.asarray(a, order="C")).to(device) for name, a in arrays.items()}


@torch.no_grad()
def infer(network: nn.Module, examples: Examples) -> dict[str, Tensor]:
    """Every output of `network` in evaluation mode, and the `labels`, on the network's device."""
    network.eval()
    batches = (tensors(examples[rows].batch(), network) for rows in examples.intake.batches(len(examples)))
    parts = [feed(network, batch) | {"labels": batch["labels"]} for batch in batches]
    return {name: torch.cat([part[name] for part in parts]) for name in parts[0]}
