"""The default recipe's half for frames of a preamble that every device sends alike."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from emitprint.discovery.unforeseen import along_axes, unforeseen_axes, with_axes
from emitprint.discovery.waveform import find_strangers
from emitprint.encoders.waveform.measuring import Meter
from emitprint.encoders.waveform.stretch import Stretch, common_stretch, evenly
from emitprint.errors import EmitprintError, UsageError
from emitprint.io.frames import Frames, is_set
from emitprint.openset import grouped
from emitprint.openset.scores import Scores
from emitprint.openset.waveform import reporting
from emitprint.openset.waveform.gallery import Points
from emitprint.openset.waveform.judge import Evidence, Judge
from emitprint.openset.waveform.thresholds import Thresholds
from emitprint.recipes import waveform_fitting
from emitprint.recipes.recipe import MIN_GROUP, Deviation, Enrolment, Findings, Recipe, Settings
from emitprint.recipes.waveform_fitting import DefaultOptions
from emitprint.threads import in_threads

_SURVEYED = 600  # unknown frames in which to look for unforeseen differences
_MOST_PLACED = 240_000  # frames read to place the devices of a very large enrolment
_FEWEST_PLACED = 20  # for each of them


@dataclass(frozen=True)
class WaveformRecipe(Recipe):
    Options = DefaultOptions
    state_version = 2

    meter: Meter
    judge: Judge
    thresholds: Thresholds
    set_aside: np.ndarray
    held_out: str
    receivers: dict[str, np.ndarray] = field(default_factory=dict)  # where each one moves a point

    @classmethod
    def fit(cls, enrolment: Enrolment, settings: Settings, stretch: Stretch | None = None) -> Self:
        stretch = stretch or common_stretch(enrolment.frames, enrolment.labels)
        if stretch is None:
            raise EmitprintError("the frames to enrol have no stretch that every device sends alike")
        fitted = waveform_fitting.fit(enrolment, settings, stretch)
        recipe = cls(fitted.meter, fitted.judge, fitted.thresholds, fitted.set_aside, fitted.held_out)
        return recipe._with_all_devices(enrolment, np.unique(enrolment.labels[fitted.learned]))

    def extended(self, enrolment: Enrolment, settings: Settings, first_new: int) -> Self:
        """Calibrations are kept, and so the coordinates that they are in."""
        if self.receivers or enrolment.labels.min() == first_new:
            return self._with_all_devices(enrolment, np.arange(first_new))
        first, aligner = self.meter.first, self.meter.aligner
        return self.fit(enrolment, settings, Stretch(first, first + aligner.start, first + aligner.stop))

    def embed(self, frames: Frames) -> np.ndarray:
        """In units of a usual frame's scatter."""
        scale = np.sqrt(self.judge.gallery.weights / self.judge.usual_variance)
        return (self._evidence(frames).points.position * scale).astype(np.float32)

    def score(self, frames: Frames) -> Scores:
        batches = self.meter.batches(len(frames.iq))
        if len(batches) == 1:
            return self._scores(*self._judged(self._evidence_in(frames, batches[0])))
        parts = in_threads(lambda rows: self._judged(self._evidence_in(frames, rows)), batches)
        return self._scores(*map(np.concatenate, zip(*parts, strict=True)))

    def fuse(self, frames: Frames, groups: np.ndarray) -> Scores:
        """Judge each group's mean. That averages noise away, but not the shift that its frames share."""
        count = int(groups.max()) + 1
        nearest, score = np.full(count, -1), np.full(count, np.inf)
        evidence = self._evidence(frames)
        rows = np.flatnonzero(np.isfinite(evidence.foreign))
        if len(rows):
            present, members = np.unique(groups[rows], return_inverse=True)
            most = int(self.thresholds.sizes[-1])
            nearest[present], fused = self.judge.judge_groups(evidence.at(rows), members, most)
            score[present] = self.thresholds.levelled(fused, evidence.points.variance[rows], members)
        return self._scores(nearest, score)

    def cluster(self, unknown: Frames, enrolment: Enrolment, settings: Settings) -> np.ndarray:
        evidence = self._evidence(unknown)
        rows = np.flatnonzero(evidence.foreign == 0)
        found = np.full(len(unknown), -1)
        if len(rows) < MIN_GROUP:
            return found
        points, gallery, drift = evidence.points.at(rows), self.judge.gallery, self.judge.drift
        batches = [rows[batch] for batch in self.meter.batches(len(rows))]
        scores = np.concatenate([self._judged(evidence.at(batch))[1] for batch in batches])

        def rest(chosen: np.ndarray) -> np.ndarray:
            subspace = self.judge.subspaces[0]
            return subspace.split(self.meter.measure(unknown, chosen).vectors[0] - subspace.mean)[1]

        axes = unforeseen_axes(rest(rows[:: len(rows) // _SURVEYED + 1]))
        if axes.size:
            added = Points.join([along_axes(rest(batch), axes) for batch in batches])
            gallery, drift = with_axes(gallery, drift, added)
            points = Points(*map(np.hstack, zip(points, added, strict=True)))
        found[rows] = find_strangers(points, scores, float(self.thresholds.single), gallery, drift, MIN_GROUP)
        return found

    def findings(self) -> Findings:
        meter = self.meter
        views = [view.name for view in meter.views] + ["traces"] * bool(self.judge.traces_weight)
        return Findings(
            set_aside=self.set_aside.tolist(),
            separation=reporting.separation(meter, self.judge),
            confusable=reporting.confusable_pairs(self.judge),
            details={
                "Samples fingerprinted": f"{meter.first} to {meter.first + meter.width}",
                "Views": ", ".join(views),
                "Channel removed": "yes" if meter.aligner.equaliser else "no",
                "Threshold set by holding out": self.held_out,
            },
        )

    def explain(self, frames: Frames, labels: np.ndarray) -> list[list[Deviation]]:
        evidence, gallery = self._evidence(frames), self.judge.gallery
        gaps = evidence.points.position - gallery.centres[labels]
        variance = gallery.allowance(evidence.points, labels)
        axes = reporting.feature_axes(self.meter, self.judge)
        sigmas = np.column_stack([reporting.departure(shapes, gaps, variance) for shapes in axes.values()])
        carrier = gaps[:, 0] * self.meter.carrier_unit * frames.sample_rate
        unit = "Hz" if frames.sample_rate > 1 else "cycles a sample"
        explained: list[list[Deviation]] = []
        for row, offset, foreign in zip(
            sigmas.tolist(), carrier.tolist(), evidence.foreign.tolist(), strict=True
        ):
            found = [
                Deviation(reporting.CARRIER, row[0], offset, unit),
                *map(Deviation, list(axes)[1:], row[1:]),
            ]
            if foreign:
                found.append(Deviation("preamble", (2 * foreign) ** 0.5))
            explained.append(sorted(found, key=lambda one: -abs(one.sigmas)) if foreign < np.inf else [])
        return explained

    def calibrated(self, sample: Enrolment) -> Self:
        names = sample.frames.receiver
        evidence = replace(self, receivers={})._evidence(sample.frames)
        receivers = dict(self.receivers)
        for name in np.unique(names[is_set(names)]).tolist():
            rows = np.flatnonzero((names == name) & (evidence.foreign == 0))
            if not len(rows):
                raise UsageError(
                    f"no burst from receiver {name!r} holds the enrolled preamble clearly enough"
                )
            receivers[name] = self.judge.common_offset(evidence.points.at(rows), sample.labels[rows])
        return replace(self, receivers=receivers)

    def _judged(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        nearest, score = self.judge.judge(evidence)
        return nearest, self.thresholds.levelled(score, evidence.points.variance)

    def _scores(self, nearest: np.ndarray, score: np.ndarray) -> Scores:
        measured = np.isfinite(score)
        if np.count_nonzero(measured) < len(score):
            nearest[~measured], score[~measured] = -1, np.nan
        return Scores(nearest, score, score <= self.thresholds.single)

    def _evidence_in(self, frames: Frames, rows: slice | np.ndarray) -> Evidence:
        evidence = self.judge.evidence(self.meter.measure(frames, rows))
        for name, offset in self.receivers.items():
            evidence.points.position[frames.receiver[rows] == name] -= offset
        return evidence

    def _evidence(self, frames: Frames, chosen: np.ndarray | None = None) -> Evidence:
        batches = self.meter.batches(len(frames if chosen is None else chosen))
        return Evidence.join(
            in_threads(
                lambda rows: self._evidence_in(frames, rows if chosen is None else chosen[rows]), batches
            )
        )

    def _with_all_devices(self, enrolment: Enrolment, known: np.ndarray) -> Self:
        """Place the devices that the judge, which has those labelled `known`, has not met."""
        is_new = np.ones(enrolment.device_count, bool)
        is_new[known] = False
        if not is_new.any():
            return self
        rows = np.flatnonzero(is_new[enrolment.labels])
        rows = rows[evenly(enrolment.labels[rows], max(_MOST_PLACED, _FEWEST_PLACED * is_new.sum()))]
        labels, frames = grouped.numbered(enrolment.labels[rows]), enrolment.frames
        sessions = grouped.numbered(labels, frames.day[rows], frames.receiver[rows])
        judge = self.judge.with_devices(self._evidence(frames, rows), labels, sessions)
        return replace(self, judge=judge.reordered(np.argsort(np.append(known, np.flatnonzero(is_new)))))
