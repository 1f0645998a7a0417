"""Verdicts on labelled bursts, set against their labels."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from emitprint.judging.verdicts import Verdicts
from emitprint.metrics import Metrics, labels_among, open_set_metrics


@dataclass(frozen=True)
class Evaluation:
    metrics: Metrics
    verdicts: Verdicts
    devices: list[str]  # the enrolled names, which `truth` and `nearest` index
    truth: np.ndarray
    nearest: np.ndarray


def evaluate(verdicts: Verdicts, devices: Sequence[str]) -> Evaluation:
    """Score `verdicts` by each burst's own `device`. Names that are not among `devices` are the strangers."""
    truth, nearest = labels_among(devices, verdicts.bursts.device), labels_among(devices, verdicts.nearest)
    metrics = open_set_metrics(truth, nearest, verdicts.score, verdicts.accepted)
    return Evaluation(metrics, verdicts, list(devices), truth, nearest)
