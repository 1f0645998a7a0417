"""Random views of a window, and the contrastive loss that draws one device's views together."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from emitprint.encoders.perturbations import noise
from emitprint.signals.dsp import unit_power
from emitprint.training.examples import Examples

LARGEST_SHIFT = 0.03  # of the width
SNR_DB = (15, 40)
GAIN = (0.8, 1.2)
TEMPERATURE = 0.07
NOISE_BAND = (0.1, 1.5)  # of the sample rate; from 1 up the noise is white


def random_view(iq: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Each row with its own phase, circular shift, noise and gain."""
    rows, width = iq.shape
    reach = int(LARGEST_SHIFT * width)
    wrapped = np.pad(iq, ((0, 0), (reach, reach)), "wrap")
    shifts = np.lib.stride_tricks.sliding_window_view(wrapped, width, axis=1)
    shifted = shifts[np.arange(rows), rng.integers(2 * reach + 1, size=rows)]
    factor = rng.uniform(*GAIN, rows) * np.exp(2j * np.pi * rng.random(rows))
    return noise(shifted, rng.uniform(*SNR_DB, rows), rng) * factor.astype(np.complex64)[:, None]


def bare_noise(rows: int, width: int, rng: np.random.Generator) -> np.ndarray:
    """Unit-power windows of what a receiver gives when nothing is sent, each through a filter of its own."""
    passed = np.abs(np.fft.fftfreq(width)) <= rng.uniform(*NOISE_BAND, (rows, 1)) / 2
    spectra = rng.standard_normal((rows, 2 * width), np.float32).view(np.complex64)
    return unit_power(np.fft.ifft(spectra * passed))


def viewed(examples: Examples, count: int, rng: np.random.Generator) -> dict[str, np.ndarray]:
    """A batch of `count` views of each example: all first views, then all second ones.

    Hand-crafted features are those of the example itself, since a shift would spoil their estimates.
    """
    batch = examples.intake.features_of(examples.iq) | {"labels": examples.labels}
    samples = examples.intake.samples(random_view(np.tile(examples.iq, (count, 1)), rng))
    return {"samples": samples} | {name: np.concatenate([values] * count) for name, values in batch.items()}


def supervised_contrastive_loss(
    projections: Tensor, labels: Tensor, temperature: float = TEMPERATURE
) -> Tensor:
    """The loss of Khosla et al. (2020) on cosines. Rows with no partner of their label are left out."""
    unit = functional.normalize(projections, dim=1)
    itself = torch.eye(len(unit), dtype=torch.bool, device=unit.device)
    chances = ((unit @ unit.T).float() / temperature).masked_fill(itself, -torch.inf).log_softmax(dim=1)
    partners = (labels[:, None] == labels) & ~itself
    counts = partners.sum(dim=1)
    losses = -chances.masked_fill(~partners, 0).sum(dim=1) / counts.clamp(min=1)
    return losses.sum() / counts.count_nonzero().clamp(min=1)
