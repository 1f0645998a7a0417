"""Fits the waveform half: choose the views, screen out strays, rehearse on held-out sessions, fit on all."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from emitprint.encoders.holdout import rows_by_label
from emitprint.encoders.waveform import views
from emitprint.encoders.waveform.alignment import Aligner
from emitprint.encoders.waveform.expectations import expectations
from emitprint.encoders.waveform.measuring import Measured, Meter
from emitprint.encoders.waveform.paths import apparent_paths
from emitprint.encoders.waveform.stretch import Stretch, evenly
from emitprint.encoders.waveform.whitening import Expected
from emitprint.errors import UsageError
from emitprint.io.frames import Frames
from emitprint.openset import grouped
from emitprint.openset.waveform import rehearsal
from emitprint.openset.waveform.judge import Judge, Labelled
from emitprint.openset.waveform.priors import Priors
from emitprint.openset.waveform.rehearsal import Trial
from emitprint.openset.waveform.sessions import FEWEST_TO_HOLD_OUT, FOLDS, Sessions
from emitprint.openset.waveform.thresholds import ENOUGH_HELD_OUT, Thresholds, thresholds
from emitprint.openset.waveform.weighing import Mix, best_mix, mixes
from emitprint.recipes.recipe import Enrolment, Settings
from emitprint.signals.dsp import power
from emitprint.threads import in_threads

VIEWS = ("waveform", "profile", "spectrogram")
_MOST_FRAMES = 8000  # that directions and thresholds are learned from
_MOST_DEVICES = 200
_TEMPLATE_FRAMES = 400
_SURVEYED_SAMPLES = 1 << 19
_CRYSTAL_PPM = 8.0  # the usual spread among units
_CARRIER_CYCLES = 0.3  # the usual spread in one frame's length, where the frequency is not known
_FEWEST_TO_LEAVE_OUT = 4  # devices
_UNLIKE = 0.05  # variance among the devices' mean waveforms, whose power is 1
_TAILS, _UNLIKE_TAILS = 40.0, 10.0  # unlike devices do not share one way of varying
_FEWEST_TO_CORRELATE = 30  # frames, beyond each device's first
_USUAL_NOISE = 0.03  # of the signal's power
_HARMLESS_STRAYS = 0.005  # share of the enrolment


@dataclass(frozen=True)
class DefaultOptions:
    views: str = "auto"  # or some of VIEWS, joined by +

    def __post_init__(self) -> None:
        if self.named is not None and not set(self.named) <= set(VIEWS):
            raise UsageError(f"views is auto, or some of {', '.join(VIEWS)} joined by +; not {self.views!r}")

    @property
    def named(self) -> list[str] | None:
        names = [name.strip() for name in self.views.lower().split("+")]
        return None if names == ["auto"] else list(dict.fromkeys(names))


class Fitted(NamedTuple):
    meter: Meter
    judge: Judge  # of the devices in `learned` only, in order of their labels
    thresholds: Thresholds
    learned: np.ndarray  # rows of the enrolment
    set_aside: np.ndarray
    held_out: str


def fit(enrolment: Enrolment, settings: Settings, stretch: Stretch) -> Fitted:
    rows = _learning_rows(enrolment, stretch)
    frames, labels = enrolment.frames[rows], grouped.numbered(enrolment.labels[rows])
    named = getattr(settings.options, "named", None)
    meter = _meter(frames, labels, stretch, named or ["waveform", "profile"], settings)
    sessions = Sessions.of(frames, labels)
    unlike = _are_unlike(meter, frames, labels)
    if sessions.paths == 1 and not unlike:
        some = evenly(labels, max(_SURVEYED_SAMPLES // meter.width, _TEMPLATE_FRAMES))
        sessions = replace(sessions, paths=apparent_paths(meter, frames[some], labels[some]))
    unseen = ~settings.model.acquaintance(frames).trained if settings.model else np.ones(len(rows), bool)
    # A network flatters the frames that it was trained on. Where few others remain, it gets little weight.
    testable = bool(unseen.sum() >= ENOUGH_HELD_OUT)
    known = Labelled(measured(meter, frames), labels, sessions.numbers, unseen | (not testable))
    priors = _priors(meter, known, frames, sessions, unlike)

    names = [view.name for view in meter.views]
    choices = mixes(names, fixed=named is not None, unlike=unlike, testable=testable, frames=len(rows))
    if priors.devices_as_paths and not settings.model:
        choices = choices[:1]  # a trial on the same paths rewards whichever view sees most of the path
    mix = best_mix(choices, known, sessions.folds, priors, _traced(names, any(m.traces for m in choices)))
    used = np.flatnonzero(mix.views)
    meter = replace(meter, views=[meter.views[view] for view in used])
    vectors = [known.measured.vectors[view] for view in used]
    plan = _Plan(
        priors._replace(views=[priors.views[view] for view in used]),
        Mix([mix.views[view] for view in used], mix.traces),
        _traced([view.name for view in meter.views], mix.traces > 0),
    )
    known = known._replace(measured=known.measured._replace(vectors=vectors))
    judge, limits, kept = _rehearsed(plan, known, sessions, settings)
    return Fitted(meter, judge, limits, rows[kept], rows[~kept], sessions.held_out)


def measured(meter: Meter, frames: Frames) -> Measured:
    return Measured.join(in_threads(partial(meter.measure, frames), meter.batches(len(frames))))


class _Plan(NamedTuple):
    priors: Priors
    mix: Mix
    traced_view: int | None

    def judge(self, known: Labelled) -> Judge:
        return Judge.fit(known, self.priors, self.traced_view).weighted(*self.mix)

    def trials(self, known: Labelled, folds: list[np.ndarray], kept: np.ndarray) -> list[Trial]:
        def trial(fold: np.ndarray) -> Trial | None:
            fitted = ~fold & kept
            bereft = (np.bincount(known.labels, fitted) == 0)[known.labels]
            rows = np.flatnonzero(fold & ~bereft)
            return Trial(self.judge(known.at(fitted | bereft)), known.at(rows), rows) if len(rows) else None

        return list(filter(None, in_threads(trial, folds)))

    def scatter_on_new_paths(self, known: Labelled) -> float:
        """As held-out devices show it; 0 where they cannot or need not."""
        labels = grouped.numbered(known.labels)
        if not self.priors.devices_as_paths or labels.max(initial=0) + 1 < _FEWEST_TO_LEAVE_OUT:
            return 0.0

        def scatter(held: np.ndarray) -> float:
            judge = self.judge(known.at(~held)._replace(labels=grouped.numbered(labels[~held])))
            return rehearsal.scatter_on_new_paths(Trial(judge, known.at(held), np.flatnonzero(held)))

        return float(np.mean(in_threads(scatter, [labels % FOLDS == fold for fold in range(FOLDS)])))


def _rehearsed(
    plan: _Plan, known: Labelled, sessions: Sessions, settings: Settings
) -> tuple[Judge, Thresholds, np.ndarray]:
    """The judge, its thresholds, and a mask of the rows that are not strays."""
    trials = plan.trials(known, sessions.folds, np.ones(len(known.labels), bool))
    kept = ~rehearsal.strays(trials, known.labels)
    if kept.mean() < 1 - _HARMLESS_STRAYS:  # they have blurred the judges that found them
        trials = plan.trials(known, sessions.folds, kept)
        kept = ~rehearsal.strays(trials, known.labels)
    counted = kept & known.unseen
    trials = [trial.at(counted[trial.rows]) for trial in trials if counted[trial.rows].any()]
    optimism = rehearsal.optimism(trials)
    widening = max(optimism, plan.scatter_on_new_paths(known.at(counted)))
    judge = plan.judge(known.at(kept)).widened(widening)
    trials = [trial.like(judge, widening, sessions) for trial in trials]
    # Some of what was set aside is the device's own, damaged; such frames will be rejected later too.
    frr = settings.frr - min(1 - kept.mean(), settings.frr / 4)
    usual = judge.evidence(
        known.measured.at(np.flatnonzero(kept)[evenly(known.labels[kept], _TEMPLATE_FRAMES)])
    )
    rng = np.random.default_rng(settings.seed)
    return judge, thresholds(trials, judge, usual.points, frr, 1 - optimism / widening, rng), kept


def _learning_rows(enrolment: Enrolment, stretch: Stretch) -> np.ndarray:
    whole = np.flatnonzero(enrolment.frames.length >= stretch.stop)
    sizes = np.bincount(enrolment.labels[whole])
    chosen = np.zeros(len(sizes), bool)
    chosen[np.argsort(-np.minimum(sizes, _MOST_FRAMES // _MOST_DEVICES), kind="stable")[:_MOST_DEVICES]] = (
        True
    )
    rows = whole[chosen[enrolment.labels[whole]]]
    return rows[evenly(enrolment.labels[rows], _MOST_FRAMES)]


def _meter(
    frames: Frames, labels: np.ndarray, stretch: Stretch, names: list[str], settings: Settings
) -> Meter:
    sample = frames[evenly(labels, _TEMPLATE_FRAMES)]
    # One session shows no differences of channel, but raw Wi-Fi will meet them.
    equalise = True if frames.signal == "wifi" and not frames.equalised else None
    aligner = Aligner.fit(sample.iq[:, stretch.first : stretch.stop], stretch.start - stretch.first, equalise)
    meter = Meter.of(stretch.first, aligner, sample)
    aligned = meter.align(sample)
    chosen: list[views.View] = []
    for name in names:
        if name == "waveform":
            chosen.append(views.waveform_view(aligner.template, aligned))
        elif name == "profile":
            chosen.append(views.profile_view(aligned))
        else:
            chosen.append(views.spectrogram_view(meter.width))
    if settings.model:
        chosen.append(views.Learned(settings.model, settings.model.embed(meter.cropped(sample[:1])).shape[1]))
    return replace(meter, views=chosen)


def _priors(meter: Meter, known: Labelled, frames: Frames, sessions: Sessions, unlike: bool) -> Priors:
    sample_rate = frames.sample_rate
    flaws, nuisances, paths = expectations(meter.aligner, sample_rate, frames.signal)
    # A device's mean holds the mean of its paths, so anything unforeseen in it may be theirs.
    suspicion = 1 / sessions.paths
    shapes = np.vstack(list(flaws.values())), nuisances, paths * suspicion**0.5
    hiss = np.random.default_rng(0).normal(0, (_USUAL_NOISE / 2) ** 0.5, (2, meter.width, 2)) @ [1, 1j]
    correlate = bool(len(known.labels) - known.labels.max() > _FEWEST_TO_CORRELATE)
    expected = []
    for view in meter.views:
        between, within, across = (views.changes(view, meter.aligner.template, rows) for rows in shapes)
        noise = float(
            np.square(views.changes(view, meter.aligner.template, hiss)).sum() / (len(hiss) * within.shape[1])
        )
        expected.append(Expected(between, within, across, 0.0 if unlike else suspicion, noise, correlate))
    if meter.frequency and sample_rate > 1:
        spread = _CRYSTAL_PPM * 1e-6 * meter.frequency / sample_rate
    else:
        spread = _CARRIER_CYCLES / min(meter.width, 256)
    return Priors(
        expected,
        spread / meter.carrier_unit,
        sessions.days,
        sessions.paths,
        tails=_UNLIKE_TAILS if unlike else _TAILS,
        misfit_limit=float(max(0.7, 3 * np.quantile(known.measured.misfit, 0.75))),
        devices_as_paths=sessions.paths < FEWEST_TO_HOLD_OUT and not unlike,
    )


def _are_unlike(meter: Meter, frames: Frames, labels: np.ndarray) -> bool:
    """Whether the devices differ by more than units of one make, or their paths, could."""
    rows = evenly(labels, _TEMPLATE_FRAMES)
    aligned = meter.align(frames, rows).iq
    means = [aligned[own].mean(axis=0) for own in rows_by_label(labels[rows])]
    within = (
        power(aligned - np.stack(means)[labels[rows]]).mean() * len(means) / max(len(rows) - len(means), 1)
    )
    return bool(np.var(means, axis=0).mean() - within > _UNLIKE)


def _traced(names: list[str], wanted: bool) -> int | None:
    return names.index("profile") if wanted else None
