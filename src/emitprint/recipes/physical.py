"""The default recipe's half for bursts whose bits differ: physical features, judged with physical priors."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from emitprint.discovery.physical import find_strangers
from emitprint.encoders.physical.features import CARRIER, FEATURES, KEYING_RATE, Modulation
from emitprint.encoders.physical.table import Measurements, measure, usual_tuning
from emitprint.errors import EmitprintError, UsageError
from emitprint.io.frames import Frames, is_set
from emitprint.openset import grouped
from emitprint.openset.physical.matching import compare, match
from emitprint.openset.physical.profiles import Profiles, makes, profiles_of, summarise
from emitprint.openset.physical.reporting import confusable_pairs, separation
from emitprint.openset.physical.screening import occasions_of, screen
from emitprint.openset.physical.threshold import GROUP_SIZES, thresholds_for
from emitprint.openset.scores import Scores
from emitprint.recipes.recipe import MIN_GROUP, Deviation, Enrolment, Findings, Recipe, Settings

_REFIT_UP_TO = 2000  # frames; a larger enrolment is extended without measuring it again


@dataclass(frozen=True)
class ReceiverOffset:
    carrier_ppm: float
    clock_ppm: float


@dataclass(frozen=True)
class PhysicalRecipe(Recipe):
    tuning: float | None  # what a frame of unknown frequency is taken to be tuned to
    profiles: Profiles
    thresholds: np.ndarray  # for each of `GROUP_SIZES`
    set_aside: np.ndarray
    receivers: dict[str, ReceiverOffset] = field(default_factory=dict)

    @classmethod
    def fit(cls, enrolment: Enrolment, settings: Settings) -> Self:
        frames, tuning = enrolment.frames, usual_tuning(enrolment.frames)
        bursts, occasions = measure(frames, tuning), occasions_of(frames)
        states = _states(bursts, enrolment.labels, occasions)
        kept = states >= 0
        if not kept.any():
            raise EmitprintError("no burst to enrol is long and clear enough to measure its carrier")
        profiles = profiles_of(summarise(bursts[kept], states[kept], occasions[kept], enrolment.labels[kept]))
        levels = [
            occasions[kept],
            grouped.numbered(frames.day[kept]),
            grouped.numbered(frames.receiver[kept]),
        ]
        rng = np.random.default_rng(settings.seed)
        thresholds = thresholds_for(settings.frr, bursts[kept], profiles, states[kept], levels, rng)
        return cls(tuning, profiles, thresholds, np.flatnonzero(~kept))

    @property
    def threshold(self) -> float:
        return float(self.thresholds[0])

    def extended(self, enrolment: Enrolment, settings: Settings, first_new: int) -> Self:
        if len(enrolment.frames) <= _REFIT_UP_TO:
            return replace(self.fit(enrolment, settings), receivers=self.receivers)
        rows = np.flatnonzero(enrolment.labels >= first_new)
        frames, labels = enrolment.frames[rows], enrolment.labels[rows]
        bursts, occasions = self._measure(frames), occasions_of(frames)
        states = _states(bursts, labels, occasions)
        kept, seen = states >= 0, self.profiles.seen
        if kept.any():
            seen = seen.joined(summarise(bursts[kept], states[kept], occasions[kept], labels[kept]))
        return replace(self, profiles=profiles_of(seen), set_aside=np.append(self.set_aside, rows[~kept]))

    def embed(self, frames: Frames) -> np.ndarray:
        """Features in units of a device's own variation, compressed so that other makes stay on the map."""
        used = np.isfinite(self.profiles.scale).any(axis=0)
        centre, scale = self.profiles.seen.centre[:, used], self.profiles.scale[:, used]
        bursts = self._measure(frames)
        noise = np.hypot(np.nanmedian(scale, axis=0), bursts.errors[:, used])
        sigmas = np.nan_to_num((bursts.values[:, used] - np.nanmedian(centre, axis=0)) / noise)
        return (20 * np.arcsinh(sigmas / 20)).astype(np.float32)

    def score(self, frames: Frames) -> Scores:
        return self._judge(self._measure(frames))

    def fuse(self, frames: Frames, groups: np.ndarray) -> Scores:
        """Judge each group's mean features. That averages noise away, but not drift, which its bursts share."""
        bursts, count = self._measure(frames), int(groups.max()) + 1
        fused = Scores(np.full(count, -1), np.full(count, np.nan), np.zeros(count, bool))
        rows = np.flatnonzero(bursts.modulation != Modulation.NONE)
        if len(rows):
            rows = rows[_leading_design(bursts[rows], groups[rows])]
            members = grouped.numbered(groups[rows])
            seen = summarise(bursts[rows], members, rows, groups[rows])
            for column, judged in zip(
                fused, self._judge(seen.as_bursts(), np.bincount(members)), strict=True
            ):
                column[seen.labels] = judged
        return fused

    def cluster(self, unknown: Frames, enrolment: Enrolment, settings: Settings) -> np.ndarray:
        return find_strangers(
            self._measure(unknown), occasions_of(unknown), self.profiles, self.threshold, MIN_GROUP
        )

    def findings(self) -> Findings:
        return Findings(
            set_aside=self.set_aside.tolist(),
            separation=separation(self.profiles),
            confusable=confusable_pairs(self.profiles, self.threshold),
        )

    def explain(self, frames: Frames, labels: np.ndarray) -> list[list[Deviation]]:
        bursts = self._measure(frames)
        chosen = self._closest_state(bursts, labels)
        sigmas = compare(bursts, self.profiles, chosen).sigmas
        sigmas[chosen < 0] = np.nan
        amounts = bursts.values - self.profiles.seen.centre[chosen]
        return [
            [
                Deviation(
                    FEATURES[column].name, float(row[column]), float(amount[column]), FEATURES[column].unit
                )
                for column in np.argsort(-np.abs(row))[: np.isfinite(row).sum()]
            ]
            for row, amount in zip(sigmas, amounts, strict=True)
        ]

    def calibrated(self, sample: Enrolment) -> Self:
        names = sample.frames.receiver
        bursts = measure(sample.frames, self.tuning)
        chosen = self._closest_state(bursts, sample.labels)
        usable = (chosen >= 0) & (compare(bursts, self.profiles, chosen).foreign < 0.25)
        centre = self.profiles.seen.centre[chosen]
        ppm = 1e6 * (bursts.values / centre - 1)
        doubt = 1e6 * np.hypot(self.profiles.scale[chosen], bursts.errors) / centre
        offsets = dict(self.receivers)
        for name in np.unique(names[is_set(names)]).tolist():
            rows = usable & (names == name)
            if not rows.any():
                raise UsageError(
                    f"no burst from receiver {name!r} is of the same make as the device it is labelled"
                )
            offsets[name] = _receiver_offset(ppm[rows], doubt[rows], grouped.numbered(chosen[rows]))
        return replace(self, receivers=offsets)

    def _measure(self, frames: Frames) -> Measurements:
        bursts = measure(frames, self.tuning)
        for name, offset in self.receivers.items():
            rows = frames.receiver == name
            bursts.values[rows, CARRIER] /= 1 + 1e-6 * offset.carrier_ppm
            bursts.values[rows, KEYING_RATE] /= 1 + 1e-6 * offset.clock_ppm
        return bursts

    def _judge(self, bursts: Measurements, sizes: np.ndarray | int = 1) -> Scores:
        nearest, score = match(bursts, self.profiles)
        # Shifted so that one threshold, and one ranking, serves groups of every size.
        score -= np.interp(-1 / sizes, -1 / np.array(GROUP_SIZES), self.thresholds) - self.threshold
        return Scores(
            np.where(nearest < 0, -1, self.profiles.seen.labels[nearest]), score, score <= self.threshold
        )

    def _closest_state(self, bursts: Measurements, labels: np.ndarray) -> np.ndarray:
        """For each burst, the likeliest of its device's profiles, or -1 if the device has none."""
        order = np.argsort(self.profiles.seen.labels, kind="stable")
        first, last = (
            np.searchsorted(self.profiles.seen.labels[order], labels, side) for side in ("left", "right")
        )
        candidates = order[np.minimum(first + np.arange((last - first).max(initial=1))[:, None], last - 1)]
        best = compare(bursts, self.profiles, candidates).evidence().argmax(axis=0)
        return np.where(last > first, candidates[best, np.arange(len(labels))], -1)


def _states(bursts: Measurements, labels: np.ndarray, occasions: np.ndarray) -> np.ndarray:
    states = np.full(len(bursts), -1)
    measured = bursts.modulation != Modulation.NONE
    if measured.any():
        states[measured] = screen(bursts[measured], labels[measured], occasions[measured])
    return states


def _leading_design(bursts: Measurements, groups: np.ndarray) -> np.ndarray:
    """Which bursts are of their group's commonest design; those that carry no symbols hardly count."""
    designs = makes(bursts, groups)
    votes = np.bincount(designs, np.where(bursts.keyed, 1, 0.01))
    return np.isin(designs, grouped.heaviest(votes, groups[grouped.first_rows(designs)]))


def _receiver_offset(ppm: np.ndarray, doubt: np.ndarray, devices: np.ndarray) -> ReceiverOffset:
    """Average over devices, since each has drifted by itself."""
    count = int(devices.max()) + 1
    shift = grouped.quantiles(ppm, devices, count)
    weight = np.nan_to_num(grouped.quantiles(doubt, devices, count) ** -2)
    carrier = np.average(shift[:, CARRIER], weights=weight[:, CARRIER])
    # One crystal usually drives the tuner and the sampler, so the carrier's offset is the clock's prior.
    prior = 30.0**-2
    clock = (np.nansum(weight[:, KEYING_RATE] * shift[:, KEYING_RATE]) + prior * carrier) / (
        weight[:, KEYING_RATE].sum() + prior
    )
    return ReceiverOffset(float(carrier), float(clock))
