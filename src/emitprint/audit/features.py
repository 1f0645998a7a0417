"""The named features that the default recipe sees in each burst."""

from __future__ import annotations

import numpy as np

from emitprint.audit.sample import Sample
from emitprint.audit.shortcuts import levels
from emitprint.encoders.holdout import rows_by_label
from emitprint.encoders.physical.table import feature_table
from emitprint.identifier import Identifier
from emitprint.openset.waveform import reporting
from emitprint.recipes.default import DefaultRecipe
from emitprint.recipes.waveform import WaveformRecipe

LEVEL = "level, which is not hardware (dB)"


def named_features(sample: Sample) -> dict[str, np.ndarray]:
    """A value for each burst under a title such as `carrier (Hz)`, with NaN where it was not measured."""
    recipe = Identifier().fit(sample.frames, sample.labels).recipe_
    assert isinstance(recipe, DefaultRecipe)
    features = _of_waveform(recipe.waveform, sample) if recipe.waveform else feature_table(sample.frames)
    # A feature that only stray bursts have belongs to some other transmitter.
    sizes = np.bincount(sample.labels)
    return {
        title: values
        for title, values in features.items()
        if (2 * np.bincount(sample.labels, np.isfinite(values)) >= sizes).any()
    } | {LEVEL: levels(sample)}


def _of_waveform(recipe: WaveformRecipe, sample: Sample) -> dict[str, np.ndarray]:
    """A flaw can take several shapes. Each is shown by the one in which the devices differ most."""
    meter, judge = recipe.meter, recipe.judge
    position = judge.evidence(meter.measure(sample.frames, slice(None))).points.position
    carrier = position[:, 0] * meter.carrier_unit * sample.frames.sample_rate
    features = {f"{reporting.CARRIER} (Hz)": carrier}
    variance = np.broadcast_to(judge.usual_variance, position.shape)
    for name, axes in reporting.feature_axes(meter, judge).items():
        if name != reporting.CARRIER and len(axes):
            values = reporting.along(axes, position - np.median(position, axis=0), variance)
            centres = [np.median(values[own], axis=0) for own in rows_by_label(sample.labels)]
            features[f"{name} (sd of one burst)"] = values[:, np.std(centres, axis=0).argmax()]
    return features
