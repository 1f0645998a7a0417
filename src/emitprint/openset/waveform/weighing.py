"""Chooses how much each view counts, by holding out sessions and whole devices."""

from __future__ import annotations

from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from emitprint.metrics import STRANGER, open_set_metrics
from emitprint.openset import grouped
from emitprint.openset.waveform.judge import Evidence, Judge, Labelled
from emitprint.openset.waveform.priors import Priors
from emitprint.openset.waveform.thresholds import ENOUGH_HELD_OUT
from emitprint.threads import in_threads

_ENOUGH_TRIED = 1200  # held-out frames, after which further folds change nothing
_FEWEST_DEVICES = 3
_TRACES_WEIGHT = 20.0
_MODEL_WEIGHTS = (0.15, 0.5, 1.0)
_STANDARD_ERRORS = 2.0


class Mix(NamedTuple):
    views: list[float]
    traces: float


def mixes(names: list[str], *, fixed: bool, unlike: bool, testable: bool, frames: int) -> list[Mix]:
    """The mixes of the named views worth trying, the likeliest first. If `fixed`, each uses every view.

    The waveform alone suits units of one make, and everything together suits `unlike` devices. A model,
    which comes last, may gain weight only if it is `testable`.
    """
    own = [name for name in names if name != "model"]
    even = [1 / len(own)] * len(own)
    found = []
    for share in [even] if fixed or len(own) == 1 else [*np.eye(len(own)).tolist(), even]:
        found.append(Mix(share, 0.0))
        if "profile" in own and share[own.index("profile")] and frames >= ENOUGH_HELD_OUT:
            found.append(Mix(share, _TRACES_WEIGHT))
    if unlike:
        found.reverse()
    if "model" not in names:
        return found
    weights = _MODEL_WEIGHTS if testable else _MODEL_WEIGHTS[:1]
    return [Mix([*mix.views, weight], mix.traces) for mix, weight in product(found, weights)]


def best_mix(
    choices: list[Mix], known: Labelled, folds: list[np.ndarray], priors: Priors, traced_view: int | None
) -> Mix:
    """The mix that best names held-out frames and tells them from those of held-out devices."""
    if len(choices) == 1 or known.labels.max() + 1 < _FEWEST_DEVICES or len(folds) < 2:
        return choices[0]
    errors, tried = [], 0
    for number, held in enumerate(folds):
        stranger = known.labels % len(folds) == number
        fitted, scored = ~held & ~stranger, (held | stranger) & known.unseen
        if not (scored & stranger).any() or not (scored & ~stranger).any():
            continue
        labels = np.full(len(held), STRANGER)
        labels[~stranger] = grouped.numbered(known.labels[~stranger])
        judge = Judge.fit(known._replace(labels=labels).at(fitted), priors, traced_view)
        evidence = judge.weighted(choices[0].views, _TRACES_WEIGHT).evidence(known.measured.at(scored))
        errors.append(in_threads(partial(_error, judge, evidence, labels[scored]), choices))
        if (tried := tried + scored.sum()) >= _ENOUGH_TRIED:
            break
    if not errors:
        return choices[0]
    error = np.mean(errors, axis=0)
    # The likeliest mix stands unless another beats it by more than chance.
    return choices[
        error.argmin() if error.min() < error[0] - _STANDARD_ERRORS * np.sqrt(error[0] / tried) else 0
    ]


def _error(judge: Judge, evidence: Evidence, truth: np.ndarray, mix: Mix) -> float:
    nearest, score = judge.weighted(*mix).judge(evidence)
    metrics = open_set_metrics(truth, nearest, score, np.ones(len(truth), bool))
    return 1 - (metrics.oscr or 0.0)
