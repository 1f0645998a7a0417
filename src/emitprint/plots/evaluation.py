"""Scores, ROC and confusion of an evaluation."""

from __future__ import annotations

from pathlib import Path

import numpy as np
from matplotlib.axes import Axes

from emitprint.judging.evaluation import Evaluation
from emitprint.metrics import STRANGER, sweep
from emitprint.plots.figure import KNOWN_COLOUR, LONGEST_NAME, STRANGER_COLOUR, drawing

_MOST_NAMED = 40
_MOST_NUMBERED = 12


def plot_evaluation(evaluation: Evaluation, path: Path) -> None:
    with drawing(path, 14, 4.6) as figure:
        scores, curves, confusion = figure.subplots(1, 3)
        _draw_scores(scores, evaluation)
        _draw_curves(curves, evaluation)
        _draw_confusion(confusion, evaluation)


def _draw_scores(axes: Axes, evaluation: Evaluation) -> None:
    score, accepted = evaluation.verdicts.score, evaluation.verdicts.accepted
    measured, known = np.isfinite(score), evaluation.truth != STRANGER
    axes.set(title="Scores", xlabel="score (the far tails are piled at the ends)", ylabel="bursts")
    if not measured.any():
        return
    clipped = np.clip(score, *np.percentile(score[measured], [0.5, 97]))
    bins = np.histogram_bin_edges(clipped[measured], 50).tolist()
    for rows, colour, name in (
        (known, KNOWN_COLOUR, "enrolled devices"),
        (~known, STRANGER_COLOUR, "strangers"),
    ):
        if rows.any():
            axes.hist(clipped[rows & measured], bins, color=colour, alpha=0.7, label=name)
    if accepted.any():
        axes.axvline(
            clipped[accepted].max(), color="black", linestyle="--", linewidth=1, label="highest accepted"
        )
    axes.legend()


def _draw_curves(axes: Axes, evaluation: Evaluation) -> None:
    axes.set(title="ROC and OSCR", xlabel="strangers accepted", ylabel="bursts of enrolled devices")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    curves = sweep(evaluation.truth, evaluation.nearest, evaluation.verdicts.score)
    metrics = evaluation.metrics
    if curves is None or metrics.urr is None or metrics.ccr is None:
        axes.text(0.5, 0.5, "Needs bursts of both\nenrolled devices and strangers", ha="center", color="grey")
        return
    axes.plot(curves.unknown, curves.known, color=KNOWN_COLOUR, label=f"accepted (AUROC {metrics.auroc:.3f})")
    axes.plot(
        curves.unknown,
        curves.correct,
        "--",
        color="#1b9e77",
        label=f"accepted and right (OSCR {metrics.oscr:.3f})",
    )
    axes.plot(1 - metrics.urr, metrics.ccr, "ko", label=f"at the threshold (H-score {metrics.h_score:.3f})")
    axes.legend(loc="lower right")


def _draw_confusion(axes: Axes, evaluation: Evaluation) -> None:
    from sklearn.metrics import confusion_matrix

    axes.set(title="Confusion", xlabel="verdict", ylabel="truth")
    if not len(evaluation.truth):
        return
    named = np.where(evaluation.verdicts.accepted, evaluation.nearest, STRANGER)
    labels = [*np.setdiff1d([evaluation.truth, named], STRANGER), STRANGER]
    counts = confusion_matrix(evaluation.truth, named, labels=labels)
    shares = counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
    axes.figure.colorbar(axes.imshow(shares, cmap="Blues", vmin=0, vmax=1), label="share of the row")
    if len(labels) <= _MOST_NAMED:
        names = [evaluation.devices[label][:LONGEST_NAME] for label in labels[:-1]]
        axes.set_xticks(range(len(labels)), [*names, "rejected"], rotation=90, fontsize=8)
        axes.set_yticks(range(len(labels)), [*names, "stranger"], fontsize=8)
    if len(labels) <= _MOST_NUMBERED:
        for row, column in np.argwhere(counts):
            colour = "white" if shares[row, column] > 0.5 else "black"
            axes.text(column, row, str(counts[row, column]), ha="center", va="center", color=colour)
