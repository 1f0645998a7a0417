"""Measured frames to the nearest device and a score, by everything that the enrolment has shown."""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from emitprint.encoders.waveform.measuring import Measured
from emitprint.encoders.waveform.subspace import Reading, Subspace
from emitprint.openset import grouped
from emitprint.openset.waveform.gallery import Gallery, Points
from emitprint.openset.waveform.priors import Priors, carrier_variance, expected_shifts
from emitprint.openset.waveform.scatter import Scatter, device_centres, session_shift
from emitprint.openset.waveform.traces import Traces
from emitprint.threads import in_threads

_RECEIVER_SPREAD = 0.3  # how receivers differ, as a share of the spread among devices
_USUAL_READING = 0.8
_MANY_FRAMES = 25  # of one device
# What a frame scores for each factor of e by which it is too unlike the template.
_FOREIGN, _ONE = np.array(20, np.float32), np.array(1, np.float32)


class Labelled(NamedTuple):
    measured: Measured
    labels: np.ndarray
    sessions: np.ndarray
    unseen: np.ndarray  # False where a view's network was trained on the row, and so flatters it

    def at(self, rows: np.ndarray) -> Labelled:
        return Labelled(self.measured.at(rows), self.labels[rows], self.sessions[rows], self.unseen[rows])


class Evidence(NamedTuple):
    points: Points
    foreign: np.ndarray  # added to the score of a frame that is hardly this signal at all
    profile: np.ndarray  # what the traces judge; it has no columns where there are none

    def at(self, rows: np.ndarray) -> Evidence:
        return Evidence(self.points.at(rows), self.foreign[rows], self.profile[rows])

    @classmethod
    def join(cls, parts: list[Evidence]) -> Evidence:
        points, *columns = zip(*parts, strict=True)
        return cls(Points.join(points), *map(np.concatenate, columns))


@dataclass(frozen=True)
class Judge:
    subspaces: list[Subspace]  # one for each view
    scatter: Scatter
    gallery: Gallery
    drift: np.ndarray  # the part of the gallery's shift that is expected, but that the enrolment cannot show
    daily: np.ndarray  # the part of that which is the device's own, and not its path's
    misfit_limit: np.ndarray
    traces: Traces | None = None
    traced_view: int = 0
    traces_weight: float = 0.0

    @classmethod
    def fit(cls, known: Labelled, priors: Priors, traced_view: int | None) -> Judge:
        """Labels run from 0 without gaps. Every view has weight 1, and the traces 0."""
        measured, labels, count = known.measured, known.labels, int(known.labels.max()) + 1
        sessions = grouped.numbered(known.sessions)
        parts = _independent_parts(labels, sessions, priors.devices_as_paths)
        learnt = in_threads(
            lambda view: Subspace.fit(measured.vectors[view], labels, parts, priors.views[view]),
            range(len(priors.views)),
        )
        subspaces = [view.subspace for view in learnt]
        reading = _read(subspaces, measured)
        scatter = Scatter.fit(reading, sessions)
        # Frames look cleaner to the whitening that was learned from them than they are.
        reading.noise[:] *= np.maximum(_USUAL_READING / np.median(reading.noise, axis=0), 1)
        points = _distrusting_outliers(scatter.points(reading), labels)
        means, owners = points.pooled(sessions, sessions.max() + 1), labels[grouped.first_rows(sessions)]
        shift = session_shift(means, owners)
        centres = device_centres(means, owners, shift, count)
        centres.position[:, 1:] -= np.hstack([view.overfit for view in learnt])

        carrier = carrier_variance(centres.position[:, 0], priors.carrier_spread)
        between = np.concatenate([[carrier], *(view.between for view in learnt)])
        daily, paths = expected_shifts(carrier, learnt, priors)
        drift = daily + np.maximum(paths - shift, 0)
        between *= 1 + 1 / count  # the population's mean is uncertain too
        gallery = Gallery(
            *centres.shrunk(between), between, shift + drift, np.ones(len(between)), priors.tails
        )
        judge = cls(subspaces, scatter, gallery, drift, daily, np.array(priors.misfit_limit, np.float32))
        if traced_view is None:
            return judge
        return replace(
            judge, traces=Traces.fit(measured.vectors[traced_view], labels), traced_view=traced_view
        )

    def weighted(self, views: list[float], traces: float) -> Judge:
        sizes = [subspace.directions.shape[1] for subspace in self.subspaces]
        weights = np.repeat([1.0, *views], [1, *sizes]).astype(np.float32)
        return replace(self, gallery=replace(self.gallery, weights=weights), traces_weight=traces)

    def widened(self, factor: float) -> Judge:
        """With `factor` times the variance in the views' coordinates."""
        factors = np.full(len(self.drift), factor, np.float32)
        factors[0] = 1
        scatter = Scatter(self.scatter.jitter * factors, self.scatter.gain * factors)
        return replace(
            self, scatter=scatter, gallery=replace(self.gallery, doubt=self.gallery.doubt * factors)
        )

    def with_devices(self, evidence: Evidence, labels: np.ndarray, sessions: np.ndarray) -> Judge:
        """With further devices after its own, in the same coordinates. Numberings have no gaps."""
        gallery, traces = self.gallery, self.traces
        points = _distrusting_outliers(evidence.points, labels)
        points.variance[np.isinf(evidence.foreign)] *= 1e6
        owners = labels[grouped.first_rows(sessions)]
        means = points.pooled(sessions, len(owners))
        added = device_centres(means, owners, gallery.shift - self.drift, labels.max() + 1).shrunk(
            gallery.between
        )
        centres, doubt = (
            np.vstack([gallery.centres, added.position]),
            np.vstack([gallery.doubt, added.variance]),
        )
        return replace(
            self,
            gallery=replace(gallery, centres=centres, doubt=doubt),
            traces=traces and traces.with_devices(evidence.profile, labels),
        )

    def reordered(self, order: np.ndarray) -> Judge:
        gallery = replace(self.gallery, centres=self.gallery.centres[order], doubt=self.gallery.doubt[order])
        return replace(self, gallery=gallery, traces=self.traces and self.traces.reordered(order))

    def common_offset(self, points: Points, labels: np.ndarray) -> np.ndarray:
        """How far all these frames lie from their devices, as a receiver would move them."""
        gallery, devices = self.gallery, grouped.numbered(labels)
        present = labels[grouped.first_rows(devices)]
        means = _distrusting_outliers(points, devices).pooled(devices, len(present))
        # Each device has also drifted by itself, and has its own path to the receiver.
        precision = 1 / (means.variance + gallery.doubt[present] + gallery.shift / 2)
        prior = gallery.shift + gallery.between * _RECEIVER_SPREAD**2
        prior[0] = np.inf  # a cheap receiver's crystal may be further off than any transmitter's
        pull = ((means.position - gallery.centres[present]) * precision).sum(axis=0)
        return (pull / (precision.sum(axis=0) + 1 / prior)).astype(np.float32)

    @property
    def usual_variance(self) -> np.ndarray:
        return (self.scatter.jitter + self.scatter.gain)[0] + self.gallery.shift

    def evidence(self, measured: Measured) -> Evidence:
        points = self.scatter.points(_read(self.subspaces, measured))
        foreign = _FOREIGN * np.log(np.maximum(measured.misfit / self.misfit_limit, _ONE))
        profile = measured.vectors[self.traced_view]
        return Evidence(points, foreign, profile if self.traces_weight else profile[:, :0])

    def odds(self, evidence: Evidence, candidates: np.ndarray) -> np.ndarray:
        return self._with_traces(self.gallery.odds(evidence.points, candidates), evidence, candidates)

    def judge(self, evidence: Evidence) -> tuple[np.ndarray, np.ndarray]:
        """The nearest device, and the log odds against the frame being from any enrolled one."""
        candidates, odds = self.gallery.match(evidence.points)
        return _verdict(candidates, self._with_traces(odds, evidence, candidates), evidence.foreign)

    def judge_groups(
        self, evidence: Evidence, groups: np.ndarray, most: int
    ) -> tuple[np.ndarray, np.ndarray]:
        """The same for groups numbered without gaps. A group is no surer than one of `most` frames."""
        sizes = np.bincount(groups)
        position, variance = evidence.points.pooled(groups, len(sizes), most)
        candidates, odds = self.gallery.match(Points(position, variance))
        if self.traces and self.traces_weight:
            traced = self.traces_weight * self.traces.odds(evidence.profile, candidates[groups])
            odds += grouped.sums(traced, groups, len(sizes)) / sizes[:, None]
        foreign = grouped.quantiles(evidence.foreign[:, None], groups, len(sizes))[:, 0]
        return _verdict(candidates, odds, foreign)

    def _with_traces(self, odds: np.ndarray, evidence: Evidence, candidates: np.ndarray) -> np.ndarray:
        if self.traces and self.traces_weight:
            odds += self.traces_weight * self.traces.odds(evidence.profile, candidates)
        return odds


def _verdict(candidates: np.ndarray, odds: np.ndarray, foreign: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    nearest = candidates[np.arange(len(odds)), odds.argmax(1)]
    return nearest, foreign - np.logaddexp.reduce(odds, 1)


def _read(subspaces: list[Subspace], measured: Measured) -> Reading:
    position, noise = measured.carrier
    for more, noisiness in map(Subspace.read, subspaces, measured.vectors):
        position, noise = np.concatenate((position, more), 1), np.concatenate((noise, noisiness), 1)
    return Reading(position, noise)


def _distrusting_outliers(points: Points, labels: np.ndarray) -> Points:
    """With so much more variance for rows far from their device's median that they move no mean."""
    squares = np.square(
        points.position - grouped.quantiles(points.position, labels, labels.max() + 1)[labels]
    )
    squares /= points.variance + 2 * np.median(squares, axis=0)
    excess = np.maximum(squares[:, 0] / 16, squares[:, 1:].mean(axis=1) / 3)
    return Points(
        points.position, points.variance * np.square(np.maximum(excess, 1), dtype=np.float32)[:, None]
    )


def _independent_parts(labels: np.ndarray, sessions: np.ndarray, devices_as_paths: bool) -> np.ndarray:
    """Numbers for rows that may be alike.

    A device's rows are if they share a path, or if they are few and have had their own mean taken away.
    """
    devices = labels.max() + 1
    if devices >= 3 and (devices_as_paths or len(labels) < _MANY_FRAMES * devices):
        return labels
    return sessions if sessions.max() >= 2 * devices + 4 else np.arange(len(labels))
