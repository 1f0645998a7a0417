"""How many radio paths a device's frames came by, where nothing names their receivers and days."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from emitprint.encoders.holdout import rows_by_label
from emitprint.encoders.waveform.expectations import expectations
from emitprint.encoders.waveform.measuring import Meter
from emitprint.io.frames import Frames

_MOST_PATHS = 8
_MOST_ECHOES = 8
_FEWEST_DEVICES = 5  # fewer may by chance have like paths


def apparent_paths(meter: Meter, frames: Frames, labels: np.ndarray) -> int:
    """The mean of n paths varies n times less than they do, so compare echoes within and between devices."""
    devices = rows_by_label(labels)
    if not _FEWEST_DEVICES <= len(devices) <= len(labels) / _MOST_PATHS:
        return 1
    plain = replace(meter, aligner=replace(meter.aligner, equaliser=None))
    shapes = expectations(plain.aligner, frames.sample_rate).paths.astype(np.complex64).view(np.float32)
    _, sizes, axes = np.linalg.svd(shapes, full_matrices=False)
    axes = axes[sizes > sizes[0] / 10][:_MOST_ECHOES]
    rows = plain.align(frames).iq.view(np.float32)
    means = np.stack([rows[own].mean(axis=0) for own in devices])
    residuals = rows - means[labels]
    within = (residuals @ axes.T).var(axis=0)
    noise = (residuals.var(axis=0).sum() - within.sum()) / (rows.shape[1] - len(axes))
    between = (means @ axes.T).var(axis=0, ddof=1)
    # Timing alone varies within a device as one echo does, so most of the echoes must agree.
    share = np.quantile((between + 1e-12) / np.maximum(within - noise, 1e-12), 0.6, method="higher")
    return int(np.clip(1 / share, 1, _MOST_PATHS))
