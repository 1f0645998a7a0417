"""How well the default recipe names the devices in conditions that it was not enrolled in."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from emitprint.audit.checks import Check, cross_validate
from emitprint.audit.sample import Sample
from emitprint.identifier import Identifier
from emitprint.io.frames import is_set
from emitprint.progress import track

HOLDS = "holds"
FALLS = "falls"

_TOLERATED_FALL = 0.15


def check_shifts(sample: Sample) -> list[Check]:
    """The first check mixes all conditions; the others hold out files, receivers and days."""
    frames, labels = sample.frames, sample.labels

    def predict(learnt: np.ndarray, tested: np.ndarray) -> np.ndarray:
        return Identifier().fit(frames[learnt], labels[learnt]).nearest(frames[tested])

    shifts = {
        "file": (frames.source, sample.file_folds()),
        "receiver": (frames.receiver, sample.folds_by(frames.receiver)),
        "day": (frames.day, sample.folds_by(frames.day)),
    }
    with track("Auditing", 1 + len(shifts)) as advance:
        mixed = cross_validate("burst", labels, sample.random_folds(), predict)
        checks = [replace(mixed, finding="the most that these data can show")]
        advance(1)
        for name, (column, folds) in shifts.items():
            check = cross_validate(name, labels, folds, predict)
            if check.accuracy is not None:
                finding = FALLS if check.skill < mixed.skill - _TOLERATED_FALL else HOLDS
            elif is_set(column).any():
                finding = f"needs devices with more than one {name} each"
            else:
                finding = f"no {name} is stated"
            checks.append(replace(check, finding=finding))
            advance(1)
    return checks
