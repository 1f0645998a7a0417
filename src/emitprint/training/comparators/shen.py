"""The triplet network of Shen et al., trained on packets sent through random channels."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import torch
from scipy.signal import fftconvolve
from scipy.special import j0
from torch import Tensor, nn
from torch.nn import functional

from emitprint.encoders.intake import Intake
from emitprint.encoders.model import Model
from emitprint.encoders.perturbations import noise
from emitprint.signals.dsp import unit_power
from emitprint.training.examples import FEWEST_STEPS, Examples
from emitprint.training.loop import Job, Run, training_run
from emitprint.training.objective import Batch, Objective, feed, infer

FILTERS = {"paper": 32, "small": 8}  # of the first three stages; the last two have twice as many
VALIDATION_SHARE = 0.1
MARGIN = 0.1
TRIPLETS = 32
JUDGED_TRIPLETS = 2048
SLOWING_AFTER, PATIENCE = 10, 20
DELAY_SPREAD = (10e-9, 300e-9)
K_FACTOR = (0, 10)
DOPPLER_HZ = (0, 10)
SNR_DB = (20, 79)


def _convolution(inputs: int, outputs: int, kernel: int, image: bool, stride: int = 1) -> nn.Conv2d:
    height = kernel if image else 1
    return nn.Conv2d(inputs, outputs, (height, kernel), stride, (height // 2, kernel // 2))


class Block(nn.Module):
    """A residual block without batch normalisation."""

    def __init__(self, inputs: int, outputs: int, image: bool) -> None:
        super().__init__()
        self.first = _convolution(inputs, outputs, 3, image)
        self.second = _convolution(outputs, outputs, 3, image)
        self.shortcut = nn.Identity() if inputs == outputs else _convolution(inputs, outputs, 1, image)

    def forward(self, maps: Tensor) -> Tensor:
        return (self.second(self.first(maps).relu_()) + self.shortcut(maps)).relu_()


class ShenNetwork(nn.Module):
    """On a spectrogram, or on I and Q as two channels of height 1."""

    def __init__(self, size: str, dimensions: int, intake: Intake) -> None:
        super().__init__()
        self.image = image = intake.transform == "spectrogram"
        narrow, wide = FILTERS[size], 2 * FILTERS[size]
        self.trunk = nn.Sequential(
            _convolution(1 if image else 2, narrow, 7, image, stride=2),
            nn.ReLU(inplace=True),
            Block(narrow, narrow, image),
            Block(narrow, narrow, image),
            Block(narrow, wide, image),
            Block(wide, wide, image),
        )
        blank = torch.from_numpy(intake.samples(np.zeros((1, intake.width), np.complex64)))
        height, width = self._maps(blank).shape[2:]
        self.trunk.extend([nn.AvgPool2d((min(height, 2), min(width, 2))), nn.Flatten()])
        self.dense = nn.Linear(self._maps(blank).shape[1], dimensions)
        for name, weights in self.named_parameters():  # as Keras starts them
            (nn.init.zeros_ if name.endswith("bias") else nn.init.xavier_uniform_)(weights)

    def forward(self, samples: Tensor) -> dict[str, Tensor]:
        return {"embedding": functional.normalize(self.dense(self._maps(samples)).float())}

    def _maps(self, samples: Tensor) -> Tensor:
        return self.trunk(samples if self.image else samples.unsqueeze(2))


def rician_channel(iq: np.ndarray, sample_rate: float, rng: np.random.Generator) -> np.ndarray:
    """Each row through its own fading multipath, of unit mean power."""
    rows, width = iq.shape
    lowest, highest = np.transpose([DELAY_SPREAD, K_FACTOR, DOPPLER_HZ])
    spread, k_factor, doppler = rng.uniform(lowest, highest, (rows, 1, 3)).transpose(2, 0, 1)
    last_tap = np.ceil(spread * sample_rate * np.log(1000))
    taps = np.arange(min(last_tap.max() + 1, width))
    powers = np.exp(-taps / (spread * sample_rate)) * (taps <= last_tap)
    early, fresh = (rng.standard_normal((2, rows, len(taps), 2)) @ [1, 1j]) / np.sqrt(2)
    # Fading is slow against a packet, so the gains go straight between two draws with Jakes's correlation.
    likeness = j0(2 * np.pi * doppler * width / sample_rate)
    gains = np.stack([early, likeness * early + np.sqrt(1 - likeness**2) * fresh])
    gains[..., :1] = (gains[..., :1] + np.sqrt(k_factor)) / np.sqrt(k_factor + 1)
    responses = (gains * np.sqrt(powers / powers.sum(axis=1, keepdims=True))).astype(np.complex64)
    first, final = fftconvolve(iq[None], responses, axes=2)[..., :width]
    return first + (final - first) * np.linspace(0, 1, width, dtype=np.float32)


def augmented(examples: Examples, multipath: bool, rng: np.random.Generator) -> Examples:
    faded = rician_channel(examples.iq, examples.intake.sample_rate, rng) if multipath else examples.iq
    return replace(examples, iq=unit_power(noise(faded, rng.uniform(*SNR_DB, len(faded)), rng)))


def random_triplets(labels: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """(3, count) rows: two of one device, different where it has two, and one of another."""
    order = np.argsort(labels, kind="stable")
    _, starts, sizes = np.unique(labels[order], return_index=True, return_counts=True)
    own = rng.integers(len(sizes), size=count)
    other = (own + rng.integers(1, max(len(sizes), 2), count)) % len(sizes)
    anchor = rng.integers(sizes[own])
    positive = (anchor + rng.integers(1, np.maximum(sizes[own], 2))) % sizes[own]
    return order[starts[[own, own, other]] + [anchor, positive, rng.integers(sizes[other])]]


def triplet_loss(anchors: Tensor, positives: Tensor, negatives: Tensor) -> Tensor:
    near, far = ((anchors - others).square().sum(dim=1) for others in (positives, negatives))
    return (near - far + MARGIN).relu().mean()


class Triplets(Objective):
    def __init__(self, network: ShenNetwork, run: Run) -> None:
        super().__init__()
        self.network = network
        self.run = run
        rng = np.random.default_rng(run.job.seed)  # every epoch is judged on the same channels and triplets
        self.judged = augmented(run.validation, run.job.options.multipath, rng)
        self.judged_triplets = random_triplets(self.judged.labels, JUDGED_TRIPLETS, rng)

    def optimisers(self) -> list[torch.optim.Optimizer]:
        return [torch.optim.RMSprop(self.parameters(), 1e-3, alpha=0.9, eps=1e-7)]

    def rate_factor(self, epoch: int, epochs: int, merits: Sequence[float]) -> float:
        factor, best, waited = 1.0, -np.inf, 0
        for merit in merits:
            best, waited = max(best, merit), 0 if merit > best else waited + 1
            if waited == SLOWING_AFTER:
                factor *= 0.2
        return factor

    def batches(self, rng: np.random.Generator) -> Iterator[dict[str, np.ndarray]]:
        training = self.run.training
        steps = max(len(training) // TRIPLETS, FEWEST_STEPS)
        for rows in np.split(random_triplets(training.labels, steps * TRIPLETS, rng), steps, axis=1):
            yield augmented(training[rows.ravel()], self.run.job.options.multipath, rng).batch()

    def loss(self, batch: Batch) -> Tensor:
        return triplet_loss(*feed(self.network, batch)["embedding"].chunk(3))

    def merit(self) -> float:
        embeddings = infer(self.network, self.judged)["embedding"].cpu()
        return -float(triplet_loss(*embeddings[torch.from_numpy(self.judged_triplets)]))


def train_shen(job: Job) -> Model:
    options = job.options
    with training_run(job, Intake.suiting(job.frames, options.input), VALIDATION_SHARE) as run:
        network = ShenNetwork(options.size, options.dimensions, run.intake)
        run.train("Training on triplets", Triplets(network, run), options.epochs, PATIENCE)
        return run.model(network)
