"""Changes that bring in frames or settings from outside: enrol, refit and calibrate."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from emitprint.encoders.model import Model
from emitprint.errors import EmitprintError, UsageError
from emitprint.io.frames import Frames, is_set
from emitprint.judging.screening import only, screen
from emitprint.metrics import labels_among
from emitprint.openset.scores import Scores
from emitprint.recipes import find_recipe
from emitprint.recipes.fitting import prepare
from emitprint.recipes.recipe import DEFAULT_SEED, MIN_GROUP, Enrolment, Recipe
from emitprint.recipes.sharing import training_spec
from emitprint.registry import frame_store
from emitprint.registry.draft import Draft
from emitprint.registry.frame_store import Held, Role
from emitprint.registry.roster import Device, Roster, tidy_name
from emitprint.specs import spec_name

CROWD_FRAMES = 100_000
_SURE_SHARE = 0.7


@dataclass(frozen=True)
class Method:
    """A user's choice of how to fit. What is None stays as the registry has it."""

    recipe: str | None = None
    model: Model | None = None
    frr: float | None = None

    def over(self, roster: Roster) -> tuple[str, float]:
        """The recipe and budget that follow from this choice. Raises UsageError if either is wrong."""
        recipe, frr = self.recipe or roster.recipe, roster.frr if self.frr is None else self.frr
        prepare(recipe, frr, DEFAULT_SEED, None)
        return recipe, frr


@dataclass(frozen=True)
class EnrolledDevice:
    device: str
    bursts: int  # stored for it in all
    added: int
    set_aside: int  # stored, but unlike its other bursts and so left out of the fit


@dataclass(frozen=True)
class FitReport:
    """What an enrolment or a refit learned."""

    devices: list[EnrolledDevice]
    skipped: dict[str, int] = field(default_factory=dict)  # why bursts were not stored: how many
    separation: dict[str, float] = field(default_factory=dict)  # feature: spread between / within devices
    confusable: list[tuple[str, str]] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)  # the recipe's own tables and figures


@dataclass(frozen=True)
class Calibration:
    """The share of a receiver's calibration bursts that are accepted and named rightly."""

    receiver: str
    bursts: int
    devices: int
    before: float
    after: float


def choose(draft: Draft, method: Method) -> bool:
    """Apply `method` to the draft, and say whether that changed anything."""
    before, model = draft.roster, draft.model
    recipe, frr = method.over(before)
    # A model of the user's own may have been trained with other options, so only the recipe's name counts.
    trained_as = [spec if before.own_model else spec_name(spec) for spec in (recipe, before.recipe)]
    outdated = training_spec(trained_as[0]) != training_spec(trained_as[1])
    if method.model or outdated:
        draft.model = method.model
    own_model = before.own_model and draft.model is model
    draft.roster = replace(before, recipe=recipe, frr=frr, own_model=own_model)
    return draft.roster != before or draft.model != model


def enroll(draft: Draft, frames: Frames, method: Method, fewest_bursts: int = 1) -> FitReport:
    changed = choose(draft, method)
    skipped: Counter[str] = Counter()
    offered = _enrollable(frames, fewest_bursts, skipped)
    joins_a_crowd = not changed and _joins_a_crowd(draft, offered)
    unconfirmed = [device.key for device in draft.roster.devices if not device.confirmed]
    settled = None if joins_a_crowd else draft.enrolled[~np.isin(draft.enrolled.keys, unconfirmed)]
    fresh = (offered if settled is None else offered.without(settled)).distinct()
    skipped["already enrolled"] = len(offered) - len(fresh)
    if not len(fresh) and not changed:
        return _report(draft, draft.burst_counts(), Counter(), skipped)

    names = [tidy_name(name) for name in fresh.frames.device]
    devices = {device.name: device for device in draft.roster.devices}
    newcomers = [name for name in dict.fromkeys(names) if name not in devices]
    devices |= {name: Device(name) for name in newcomers}
    devices |= {name: replace(devices[name], confirmed=True) for name in set(names)}
    draft.roster = replace(draft.roster, devices=tuple(devices.values()))
    fresh = replace(fresh, keys=np.array([devices[name].key for name in names], np.int64))
    draft.move(fresh, Role.ENROLLED)
    if joins_a_crowd:
        draft.fit_apart(fresh)
        stored = draft.burst_counts() + Counter(fresh.keys.tolist())
    else:
        if newcomers and draft.roster.own_model and find_recipe(draft.roster.recipe)[0].needs.retraining:
            draft.model = None
        draft.fit()
        stored = None
    draft.save(f"enroll {len(fresh)} burst{'s' * (len(fresh) != 1)} of {_listed(list(dict.fromkeys(names)))}")
    return _report(draft, stored, Counter(names), skipped)


def refit(draft: Draft, method: Method) -> FitReport:
    draft.require_devices()
    choose(draft, method)
    draft.fit()
    draft.save(f"refit with {draft.roster.recipe} at a false-rejection budget of {draft.roster.frr:g}")
    return _report(draft, None, Counter(), Counter())


def calibrate(draft: Draft, frames: Frames, receiver: str) -> Calibration:
    """Replace `receiver`'s calibration with one from `frames`.

    If none of them is labelled with an enrolled device, each is taken to come from its nearest one.
    """
    recipe = draft.recipe
    if not recipe.can("calibrated"):
        raise UsageError(f"the recipe {draft.roster.recipe} cannot be calibrated; the default recipe can")
    sample = Held.of(only(*screen(frames)).with_columns(receiver=None)).distinct()
    sample = sample.without(draft.enrolled)
    if len(sample) < MIN_GROUP:
        raise EmitprintError(
            f"calibration needs {MIN_GROUP} usable bursts that are not enrolled, not {len(sample)}"
        )
    before = recipe.score(sample.frames)
    labels = labels_among(draft.roster.names, (name and tidy_name(name) for name in sample.frames.device))
    if (labels < 0).all():
        labels = _guessed(recipe, sample.frames, before, len(draft.roster.devices))
    used = labels >= 0
    if not used.any():
        raise EmitprintError("no burst of an enrolled device could be measured")
    keys = np.array([device.key for device in draft.roster.devices])[labels]
    sample = Held(sample.frames.with_columns(receiver=receiver), sample.digests, keys)[used]
    former = draft.calibration[draft.calibration.frames.receiver == receiver]
    if set(sample.digests) != set(former.digests):
        draft.move(former, Role.REMOVED)
        draft.move(sample, Role.CALIBRATION)
        draft.fit()
        draft.save(f"calibrate {receiver}")
    after = draft.recipe.score(sample.frames)
    return Calibration(
        receiver,
        bursts=len(sample),
        devices=len(set(sample.keys)),
        before=float(np.mean((before.accepted & (before.nearest == labels))[used])),
        after=float(np.mean(after.accepted & (after.nearest == labels[used]))),
    )


def _guessed(recipe: Recipe, frames: Frames, before: Scores, enrolled: int) -> np.ndarray:
    """Labels for unlabelled bursts. After wrong guesses, most are still rejected."""
    labels, measured = before.nearest, before.nearest >= 0
    if enrolled == 1 or not measured.any() or before.accepted.mean() >= _SURE_SHARE:
        return labels
    named = frames.with_columns(receiver="new")
    after = recipe.calibrated(Enrolment(named[measured], labels[measured])).score(named)
    # Any offset can carry one device onto another, but hardly several.
    if after.accepted.mean() < _SURE_SHARE or len(set(after.nearest[after.accepted])) < 2:
        raise EmitprintError(
            "it is unclear which enrolled devices sent these bursts: "
            "pass --device NAME, or put each device's files in a folder of its name"
        )
    return np.where(after.accepted, after.nearest, -1)


def _enrollable(frames: Frames, fewest_bursts: int, skipped: Counter[str]) -> Held:
    frames, usable = screen(frames)
    skipped.update(frames.reason[~usable])
    labelled = usable & is_set(frames.device)
    skipped["no device name"] = int(np.sum(usable & ~labelled))
    counts = Counter(frames.device[labelled])
    regular = labelled & np.array([counts[name] >= fewest_bursts for name in frames.device], bool)
    skipped[f"address heard fewer than {fewest_bursts} times"] = int(np.sum(labelled & ~regular))
    if not regular.any():
        causes = ", ".join(f"{cause} ({count:,} of the bursts)" for cause, count in (+skipped).items())
        raise EmitprintError(f"nothing to enrol: {causes or 'no burst was found'}")
    return Held.of(only(frames, regular))


def _joins_a_crowd(draft: Draft, offered: Held) -> bool:
    """Whether these are new devices, too few beside the enrolled frames to change what a fit learns."""
    if not draft.base.id or set(map(tidy_name, set(offered.frames.device))) & set(draft.roster.names):
        return False
    if find_recipe(draft.roster.recipe)[0].needs.old_frames:
        return False
    if draft.burst_counts().total() < max(CROWD_FRAMES, 20 * len(offered)):
        return False
    with draft.reading() as connection:
        return not frame_store.fitted_on(connection, offered.digests).any()


def _report(
    draft: Draft, stored: Counter[int] | None, added: Counter[str], skipped: Counter[str]
) -> FitReport:
    """`stored` counts each key's frames. It is None after a fit to all of them, which also finds strays."""
    names, findings = draft.roster.names, draft.recipe.findings()
    strays: Counter[int] = Counter()
    if stored is None:
        stored = Counter(draft.enrolled.keys.tolist())
        strays.update(draft.enrolled.keys[findings.set_aside].tolist())
    return FitReport(
        [
            EnrolledDevice(device.name, stored[device.key], added[device.name], strays[device.key])
            for device in draft.roster.devices
        ],
        dict(+skipped),
        findings.separation,
        [(names[one], names[other]) for one, other in findings.confusable],
        findings.details,
    )


def _listed(names: list[str]) -> str:
    return ", ".join(names) if len(names) <= 5 else f"{len(names)} devices"
