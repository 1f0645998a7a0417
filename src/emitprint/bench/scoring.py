"""Sets predictions against the truth. The measures themselves are those of `emitprint.metrics`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict

import numpy as np

from emitprint import metrics
from emitprint.bench.methods import Discovered
from emitprint.io.frames import Frames, is_set
from emitprint.openset.scores import Scores

Figures = dict[str, int | float | None]

SHIFTS = ("none", "receiver", "day", "receiver and day")
# Shares of strangers accepted at which the curves are kept; closer together where they are steep.
CURVE_AT = np.linspace(0, 1, 101) ** 2


def open_set(devices: Sequence[str], frames: Frames, scores: Scores) -> Figures:
    return asdict(metrics.open_set_metrics(metrics.labels_among(devices, frames.device), *scores))


def by_shift(devices: Sequence[str], enrolled: Frames, frames: Frames, scores: Scores) -> dict[str, Figures]:
    """The figures among frames whose receiver, day, both or neither are new to the enrolment."""

    def is_new(column: str) -> np.ndarray:
        met, own = set(getattr(enrolled, column)) - {None}, getattr(frames, column)
        return is_set(own) & bool(met) & np.array([name not in met for name in own], bool)

    kinds = is_new("receiver") + 2 * is_new("day")
    return {
        SHIFTS[kind]: open_set(devices, frames[kinds == kind], Scores(*(c[kinds == kind] for c in scores)))
        for kind in np.unique(kinds)
    }


def curves(devices: Sequence[str], frames: Frames, scores: Scores) -> dict[str, list[float]]:
    sweep = metrics.sweep(metrics.labels_among(devices, frames.device), scores.nearest, scores.score)
    if sweep is None:
        return {}
    heights = {"roc": sweep.known, "oscr": sweep.correct}
    sampled = {name: np.interp(CURVE_AT, sweep.unknown, height) for name, height in heights.items()}
    return {name: values.round(5).tolist() for name, values in {"strangers": CURVE_AT, **sampled}.items()}


def discovery(devices: Sequence[str], test: Frames, held_out: Frames, found: Discovered) -> Figures:
    """Accuracies by the nearest device, and with `_accepted` counting a rejection as an error."""
    met = list(dict.fromkeys([*devices, *test.device]))
    rejected, truth = (
        metrics.labels_among(met, test.device)[found.rejected],
        metrics.labels_among(met, held_out.device),
    )
    # A group of wrongly rejected enrolled frames is a surplus device, and matches nobody.
    strangers = rejected >= len(devices)
    matching = {label: label for label in range(len(devices))}
    matching |= metrics.match_groups(rejected[strangers], found.groups[strangers])
    new, known = truth >= len(devices), truth != metrics.STRANGER
    among = {
        "before": (found.before, known & ~new),
        "new": (found.after, new),
        "total": (found.after, known),
        "after": (found.after, known & ~new),
    }
    figures: Figures = {}
    for name, (scores, rows) in among.items():
        accepted = np.where(scores.accepted, scores.nearest, -1)
        figures[name] = metrics.new_device_accuracy(truth[rows], scores.nearest[rows], matching)
        figures[f"{name}_accepted"] = metrics.new_device_accuracy(truth[rows], accepted[rows], matching)
    withheld = metrics.open_set_metrics(truth, *found.after)
    return figures | {
        "ari": metrics.adjusted_rand_index(rejected, found.groups),
        "found": len(set(found.groups.tolist()) - {-1}),
        "urr_after": withheld.urr,
        "auroc_after": withheld.auroc,
    }
