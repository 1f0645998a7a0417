"""The labelled codebook of `vq`: started by Linde-Buzo-Gray, then trained beside a classifier."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from emitprint.encoders.holdout import rows_by_label
from emitprint.openset import grouped
from emitprint.openset.neighbours import nearest_by_distance

LOGIT_SCALE = 16.0  # latents have unit length, too short for a linear classifier to be sure of anything
SPLIT = 0.01
LLOYD_STEPS = 100
LLOYD_TOLERANCE = 1e-4
EPOCHS = 100
BATCH = 128
FEWEST_STEPS, MOST_STEPS = 500, 5000
RATE = 1e-3
CODEWORDS_A_DEVICE = 4


@dataclass(frozen=True)
class Codebook:
    codewords: np.ndarray
    labels: np.ndarray

    @classmethod
    def fit(cls, latents: np.ndarray, labels: np.ndarray, size: int | None, seed: int) -> Codebook:
        """Without a `size`, the power of two that gives each device at least four codewords."""
        devices = rows_by_label(labels)
        start = lbg(latents, size or 1 << (CODEWORDS_A_DEVICE * len(devices) - 1).bit_length())
        centre, unit = latents.mean(axis=0), _training_unit(latents, start)
        rng = np.random.default_rng(seed)
        trained, owners = _train((start - centre) / unit, (latents - centre) / unit, labels, rng)
        codewords = trained * unit + centre
        used = np.unique(_quantise(latents, codewords)[1])
        bare = np.setdiff1d(labels, owners[used])
        means = [latents[devices[label]].mean(axis=0) for label in bare]
        return cls(np.vstack([codewords[used], *means]), np.concatenate([owners[used], bare]))

    def expanded(self, latents: np.ndarray, labels: np.ndarray) -> Codebook:
        """With codewords of their own for the new devices in `labels`. The old ones do not change."""
        devices = np.unique(labels)
        added = [lbg(latents[labels == device], CODEWORDS_A_DEVICE) for device in devices]
        owners = devices.repeat([len(codewords) for codewords in added])
        return Codebook(np.vstack([self.codewords, *added]), np.concatenate([self.labels, owners]))

    def label(self, latents: np.ndarray) -> np.ndarray:
        return self.labels[_quantise(latents, self.codewords)[1]]


def lbg(latents: np.ndarray, size: int) -> np.ndarray:
    """`size` codewords, or one for each distinct latent if those are fewer."""
    size = min(size, len(np.unique(latents, axis=0)))
    codewords = latents.mean(axis=0, keepdims=True)
    while len(codewords) < size:
        cells = _quantise(latents, codewords)[1]
        squares = _cell_sums((latents - codewords[cells]) ** 2, cells, len(codewords))
        worst = np.argsort(-squares.sum(axis=1), kind="stable")[: size - len(codewords)]
        counts = np.maximum(np.bincount(cells, minlength=len(codewords)), 1)
        nudge = (SPLIT * np.sqrt(squares / counts[:, None])[worst]).astype(latents.dtype)
        codewords = np.vstack([codewords, codewords[worst] + nudge])
        codewords[worst] -= nudge
        _lloyd(latents, codewords)
    return codewords


def _lloyd(latents: np.ndarray, codewords: np.ndarray) -> None:
    """Move `codewords`, in place, to the means of their cells until the distortion settles."""
    previous = np.inf
    for _ in range(LLOYD_STEPS):
        distances, cells = _quantise(latents, codewords)
        counts = np.bincount(cells, minlength=len(codewords))
        codewords[:] = _cell_sums(latents, cells, len(codewords)) / np.maximum(counts, 1)[:, None]
        empty = np.flatnonzero(counts == 0)
        if len(empty):
            codewords[empty] = latents[np.argsort(-distances, kind="stable")[: len(empty)]]
        distortion = float(distances @ distances)
        if distortion >= (1 - LLOYD_TOLERANCE) * previous:
            return
        previous = distortion


def _training_unit(latents: np.ndarray, codewords: np.ndarray) -> float:
    """About a cell's width. In larger units, cross-entropy drags codewords right out of narrow cells."""
    distortion = np.mean(_quantise(latents, codewords)[0] ** 2)
    return 3 * float(np.sqrt(max(distortion, 1e-3 * latents.var(axis=0).sum(), 1e-12)))


def _train(
    codewords: np.ndarray, latents: np.ndarray, labels: np.ndarray, rng: np.random.Generator
) -> tuple[np.ndarray, np.ndarray]:
    """Adam on the quantised loss. Returns the codewords, and the label that the classifier gives each."""
    classes = int(labels.max()) + 1
    weights, bias = np.zeros((latents.shape[1], classes), np.float32), np.zeros(classes, np.float32)
    parameters = [codewords.copy(), weights, bias]
    means, squares = ([np.zeros_like(parameter) for parameter in parameters] for _ in range(2))
    steps = int(np.clip(EPOCHS * len(latents) // BATCH, FEWEST_STEPS, MOST_STEPS))
    for step, rows in enumerate(rng.integers(len(latents), size=(steps, BATCH)), 1):
        gradients = quantised_gradients(latents[rows], labels[rows], *parameters)
        for parameter, gradient, mean, square in zip(parameters, gradients, means, squares, strict=True):
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient**2 - square)
            parameter -= RATE / (1 - 0.9**step) * mean / (np.sqrt(square / (1 - 0.999**step)) + 1e-8)
    return parameters[0], (LOGIT_SCALE * parameters[0] @ weights + bias).argmax(axis=1)


def quantised_gradients(
    latents: np.ndarray, labels: np.ndarray, codewords: np.ndarray, weights: np.ndarray, bias: np.ndarray
) -> list[np.ndarray]:
    """Of the mean of CE(g(q), label) + |z - q|^2, by the codewords, and by the weights and bias of g."""
    cells = _quantise(latents, codewords)[1]
    quantised = codewords[cells]
    logits = LOGIT_SCALE * quantised @ weights + bias
    errors = np.exp(logits - logits.max(axis=1, keepdims=True))
    errors /= errors.sum(axis=1, keepdims=True)
    errors[np.arange(len(labels)), labels] -= 1
    pull = LOGIT_SCALE * errors @ weights.T + 2 * (quantised - latents)
    sums = [_cell_sums(pull, cells, len(codewords)), LOGIT_SCALE * quantised.T @ errors, errors.sum(axis=0)]
    return [total / len(labels) for total in sums]


def _quantise(latents: np.ndarray, codewords: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    distances, cells = nearest_by_distance(latents, codewords)
    return distances[:, 0], cells[:, 0]


def _cell_sums(values: np.ndarray, cells: np.ndarray, count: int) -> np.ndarray:
    return grouped.sums(values, cells, count).astype(values.dtype)
