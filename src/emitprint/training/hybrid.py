"""The hybrid encoder of `vq`: a CNN on the samples and an MLP on hand-crafted features, then one layer."""

from __future__ import annotations

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional

from emitprint.training.examples import Examples
from emitprint.training.networks import Trunk, convolution, residual_blocks

FEATURE_WIDTH = 32
FEATURE_LIMIT = 8.0  # deviations; an estimate that failed must not drown the rest of the fingerprint

# The first convolution's (channels, stride), then each residual block's.
OVER_TIME = {
    "paper": [(80, 1), (80, 1), (80, 1), (128, 2), (128, 1), (256, 2), (256, 1)],
    "small": [(32, 4), (32, 1), (48, 2), (64, 2)],
}
OVER_SPECTROGRAM = {
    "paper": [(32, 2), (32, 1), (32, 1), (64, 1), (64, 1)],
    "small": [(8, 2), (16, 2), (32, 2)],
}


def vq_cnn(size: str, examples: Examples) -> tuple[nn.Module, int]:
    """The CNN branch for the samples of `examples`, and the length of its output."""
    image = examples.intake.transform == "spectrogram"
    (channels, stride), *shapes = (OVER_SPECTROGRAM if image else OVER_TIME)[size]
    stem = convolution(1 if image else 2, channels, 7, stride, image=image)
    layers = [stem, nn.ReLU(inplace=True), *residual_blocks(channels, shapes, image)]
    if not image:
        return Trunk(shapes[-1][0], *layers), shapes[-1][0]
    cnn = nn.Sequential(*layers).eval()
    blank = torch.zeros(examples.intake.samples(examples.iq[:1]).shape)
    cnn.append(_pool_to_four(*cnn(blank).shape[2:])).append(nn.Flatten())
    return cnn.append(nn.Linear(cnn(blank).shape[1], 256)).append(nn.ReLU()), 256


class HybridEncoder(nn.Module):
    """Gives a unit `embedding`. Where the intake has no hand-crafted features, it is the CNN branch alone."""

    mean: Tensor
    deviation: Tensor

    def __init__(self, size: str, dimensions: int, training: Examples) -> None:
        super().__init__()
        self.size = size
        self.dimensions = dimensions
        self.cnn, fused = vq_cnn(size, training)
        if count := training.intake.features:
            parts = (training.iq[rows] for rows in training.intake.batches(len(training)))
            features = np.concatenate([training.intake.features_of(iq)["features"] for iq in parts])
            self.register_buffer("mean", torch.from_numpy(features.mean(axis=0)))
            self.register_buffer("deviation", torch.from_numpy(np.maximum(features.std(axis=0), 1e-6)))
            first, second = nn.Linear(count, FEATURE_WIDTH), nn.Linear(FEATURE_WIDTH, FEATURE_WIDTH)
            self.mlp = nn.Sequential(first, nn.ReLU(), second, nn.ReLU())
            fused += FEATURE_WIDTH
        self.fusion = nn.Linear(fused, dimensions)

    def forward(self, samples: Tensor, features: Tensor | None = None) -> dict[str, Tensor]:
        branches = [self.cnn(samples)]
        if features is not None:
            standard = (features - self.mean) / self.deviation
            branches.append(self.mlp(standard.clamp(-FEATURE_LIMIT, FEATURE_LIMIT)))
        return {"embedding": functional.normalize(self.fusion(torch.cat(branches, dim=1)).float(), dim=1)}


def _pool_to_four(*sides: int) -> nn.Module:
    """Average pooling to at most 4 x 4. ONNX cannot express the adaptive kind for uneven sizes."""
    height, width = (max(side // 4, 1) for side in sides)
    rows, columns = (
        side - (min(side, 4) - 1) * step for side, step in zip(sides, (height, width), strict=True)
    )
    return nn.AvgPool2d((rows, columns), (height, width))
