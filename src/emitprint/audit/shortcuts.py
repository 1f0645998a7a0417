"""How well the label follows from things that are not hardware."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np
from sklearn.naive_bayes import CategoricalNB, GaussianNB

from emitprint.audit.checks import Check, cross_validate
from emitprint.audit.sample import UNPLACED, Sample
from emitprint.encoders.physical.table import keying_edges
from emitprint.encoders.waveform.stretch import common_stretch
from emitprint.io.frames import is_set
from emitprint.signals import DEFAULT_SIGNAL

PREDICTS = "predicts the label"
HINTS = "hints at the label"
HARMLESS = "does not predict the label"

_LEVEL_BLUR_DB = 0.5
_RUN_CLASSES = 24
_RUNS_COMPARED = 192
_FEWEST_RUNS = 8


def check_shortcuts(sample: Sample) -> list[Check]:
    # Repeats within one file would give each other away.
    folds = sample.file_folds()
    if (folds == UNPLACED).any():
        folds = sample.random_folds()
    return [
        _level(sample, folds),
        _category("receiver", sample.frames.receiver, sample),
        _category("day", sample.frames.day, sample),
        _payload(sample, folds),
    ]


def levels(sample: Sample) -> np.ndarray:
    """Each burst's level in dB, weighted by power so that its silent stretches do not count."""
    magnitudes = (np.abs(row).astype(np.float64) for row in sample.frames.rows())
    return np.array([10 * math.log10(np.sum(row**4) / np.sum(row**2)) for row in magnitudes])


def _level(sample: Sample, folds: np.ndarray) -> Check:
    # The waveform's own shape moves the level a little, and that must not count.
    level = np.random.default_rng(0).normal(levels(sample), _LEVEL_BLUR_DB)[:, None]
    equal_odds = np.full(len(sample.devices), 1 / len(sample.devices))
    return _graded("level", GaussianNB(priors=equal_odds), level, sample, folds)


def _category(name: str, column: np.ndarray, sample: Sample) -> Check:
    if not is_set(column).any():
        return Check(name, finding="is not stated")
    values, value = np.unique(column.astype(str), return_inverse=True)
    if len(values) == 1:
        return Check(name, finding="is the same for every burst")
    model = CategoricalNB(alpha=0.01, fit_prior=False, min_categories=len(values))
    return _graded(name, model, value[:, None], sample, sample.random_folds())


def _payload(sample: Sample, folds: np.ndarray) -> Check:
    frames = sample.frames
    if frames.signal != DEFAULT_SIGNAL:
        stretch = common_stretch(frames, sample.labels)
        if stretch and stretch.first == 0 and stretch.stop >= 0.9 * np.median(frames.length):
            return Check("payload", finding="is not in the frames: all carry the same symbols")
    patterns = np.array([_keying_pattern(edges) for edges in keying_edges(frames)])
    if patterns.any(axis=1).mean() > 0.5:
        model = CategoricalNB(alpha=0.01, fit_prior=False, min_categories=_RUN_CLASSES)
        return _graded("payload", model, patterns, sample, folds)
    if is_set(frames.claimed).any():
        return _category("payload", frames.claimed, sample)
    return Check("payload", finding="differs among the frames, and cannot be read")


def _keying_pattern(edges: np.ndarray) -> np.ndarray:
    """The lengths of the pulses and gaps, or of the tones, so coarsely that only the bits show."""
    lengths = np.maximum(np.diff(edges), 1e-3)[:_RUNS_COMPARED]
    pattern = np.zeros(_RUNS_COMPARED, int)
    if len(lengths) >= _FEWEST_RUNS:
        half_octaves = np.rint(2 * np.log2(lengths / np.quantile(lengths, 0.15)))
        pattern[: len(lengths)] = np.clip(half_octaves + 2, 1, _RUN_CLASSES - 1)
    return pattern


def _graded(
    name: str,
    model: GaussianNB | CategoricalNB,
    clues: np.ndarray,
    sample: Sample,
    folds: np.ndarray,
) -> Check:
    def predict(learnt: np.ndarray, tested: np.ndarray) -> np.ndarray:
        return model.fit(clues[learnt], sample.labels[learnt]).predict(clues[tested])

    check = cross_validate(name, sample.labels, folds, predict)
    chance = 1 / len(sample.devices)
    gain = check.skill * (1 - chance)
    if gain < max(3 * math.sqrt(chance * (1 - chance) / check.bursts), min(chance / 2, 0.15)):
        return replace(check, finding=HARMLESS)
    return replace(check, finding=PREDICTS if check.skill >= 0.5 else HINTS)
