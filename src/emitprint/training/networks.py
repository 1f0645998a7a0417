"""Convolutional trunks, and the classifier that `dpr` and its baselines build on them.

A convolution over time is written as a 2-D one of height 1: it computes the same, and ONNX Runtime has fast
kernels for 2-D alone.
"""

from __future__ import annotations

from collections.abc import Sequence

from torch import Tensor, nn

DIMENSIONS = {"tiny": 64, "resnet1d": 128}


def convolution(
    inputs: int, outputs: int, kernel: int, stride: int = 1, *, bias: bool = False, image: bool = False
) -> nn.Sequential:
    """A convolution over time, or over an `image`, then batch normalisation."""
    size, step = (kernel if image else 1, kernel), (stride if image else 1, stride)
    padding = (size[0] // 2, size[1] // 2)
    return nn.Sequential(nn.Conv2d(inputs, outputs, size, step, padding, bias=bias), nn.BatchNorm2d(outputs))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int, image: bool = False) -> None:
        super().__init__()
        self.branch = nn.Sequential(
            convolution(inputs, outputs, 3, stride, image=image),
            nn.ReLU(inplace=True),
            convolution(outputs, outputs, 3, image=image),
        )
        same = inputs == outputs and stride == 1
        self.shortcut = nn.Identity() if same else convolution(inputs, outputs, 1, stride, image=image)

    def forward(self, maps: Tensor) -> Tensor:
        return (self.branch(maps) + self.shortcut(maps)).relu_()


def residual_blocks(inputs: int, shapes: Sequence[tuple[int, int]], image: bool = False) -> list[nn.Module]:
    """A chain of blocks, each given as (channels, stride)."""
    widths = [inputs, *(channels for channels, _ in shapes)]
    return [Residual(before, *shape, image) for before, shape in zip(widths, shapes, strict=False)]


class Trunk(nn.Sequential):
    """Layers over I and Q, (windows, 2, width), then the mean over time: (windows, `size`)."""

    def __init__(self, size: int, *layers: nn.Module) -> None:
        super().__init__(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten())
        self.size = size

    def forward(self, samples: Tensor) -> Tensor:
        return super().forward(samples.unsqueeze(2))  # type: ignore[no-untyped-call]


def dpr_trunk(encoder: str) -> Trunk:
    """`tiny` or `resnet1d`."""
    if encoder == "tiny":
        first, second = convolution(2, 32, 7, 2, bias=True), convolution(32, 64, 5, 2, bias=True)
        return Trunk(64, first, nn.ReLU(inplace=True), second, nn.ReLU(inplace=True))
    blocks = residual_blocks(64, [(64, 1), (64, 1), (128, 2), (128, 1), (256, 2), (256, 1)])
    pool = nn.MaxPool2d((1, 3), (1, 2), (0, 1))
    return Trunk(256, convolution(2, 64, 7, 2), nn.ReLU(inplace=True), pool, *blocks)


def dpr_encoder(trunk: Trunk, dimensions: int) -> nn.Sequential:
    """Samples to the feature vector, which is non-negative and not normalised."""
    return nn.Sequential(trunk, nn.Linear(trunk.size, dimensions), nn.ReLU())


class Classifier(nn.Module):
    """An encoder with a `head` that turns its features into logits."""

    def __init__(self, encoder: nn.Module, head: nn.Module) -> None:
        super().__init__()
        self.encoder = encoder
        self.head = head

    def forward(self, samples: Tensor) -> dict[str, Tensor]:
        embedding = self.encoder(samples)
        return {"embedding": embedding, "logits": self.head(embedding)}
