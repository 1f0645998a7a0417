"""Trains, fits and runs one recipe. Nothing here is given the label of a frame that will be scored."""

from __future__ import annotations

import time
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from emitprint.encoders.model import Model
from emitprint.errors import UnlearntDeviceError, UsageError
from emitprint.io.frames import Frames
from emitprint.judging.judge import Judge
from emitprint.judging.screening import only, screen
from emitprint.openset.scores import Scores
from emitprint.recipes import find_recipe
from emitprint.recipes.fitting import prepare
from emitprint.recipes.recipe import MIN_GROUP, Enrolment, Recipe, Settings
from emitprint.recipes.sharing import starting_spec, training_spec

LARGEST_POOL = 10_000  # unlabelled frames to train on
_WARM_UP = 8  # frames scored before the clock starts


class Groundwork(NamedTuple):
    """The training that a recipe can share with others, and with other runs."""

    spec: str
    on_enrolled: bool  # whether it must be on the enrolled devices, where there are others to pretrain on


@dataclass(frozen=True)
class Discovered:
    rejected: np.ndarray  # the rows of the test that discovery was given
    groups: np.ndarray  # for each of those, the label that it was enrolled under, or -1
    before: Scores  # of the held-out frames
    after: Scores
    seconds: float


@dataclass(frozen=True)
class Predictions:
    test: Scores
    shifted: Scores | None
    discovered: Discovered | None
    model: Model | None
    training_seconds: float  # beyond the groundwork
    fit_seconds: float
    frames_per_second: float


def groundwork(recipe: str) -> Groundwork | None:
    needs = find_recipe(recipe)[0].needs
    if start := starting_spec(recipe):
        return Groundwork(start, on_enrolled=False)
    spec = training_spec(recipe)
    return Groundwork(spec, needs.retraining) if spec and not needs.unlabelled else None


def enrolment_of(frames: Frames) -> tuple[Enrolment, list[str]]:
    """The usable frames, labelled in the order in which their devices appear, and those devices."""
    frames = only(*screen(frames))
    if not len(frames):
        raise UsageError("there is no usable frame to enrol")
    label = {name: number for number, name in enumerate(dict.fromkeys(frames.device))}
    return Enrolment(frames, np.array([label[name] for name in frames.device])), list(label)


def anonymous(frames: Frames) -> Frames:
    """`frames` without any column that could give away who sent them."""
    return frames.with_columns(device=None, claimed=None, group=None, source=None, part=None, index=-1)


def predict(
    spec: str,
    frr: float,
    seed: int,
    shared: Model | None,
    enrolment: Enrolment,
    scored: Sequence[Frames | None],
) -> Predictions:
    """`shared` is the model of the recipe's groundwork. `scored` is the test, shifted and held-out frames."""
    test, shifted, held_out = (None if frames is None else anonymous(frames) for frames in scored)
    assert test is not None
    recipe_type, settings = prepare(spec, frr, seed, shared)
    # The test's rows are in the order of their devices, which would be a label too.
    order = np.random.default_rng(seed).permutation(len(test))
    started = time.perf_counter()
    if recipe_type.needs.unlabelled:
        enrolment = replace(enrolment, unlabelled=only(*screen(test[order[:LARGEST_POOL]])))
    start = shared if starting_spec(spec) else None
    if recipe_type.needs.model and (start or shared is None):
        settings = replace(settings, model=recipe_type.train(enrolment, settings))
    trained = time.perf_counter()
    recipe = recipe_type.fit(enrolment, settings)
    fitted = time.perf_counter()
    _scores(recipe, test[:_WARM_UP])
    warm = time.perf_counter()
    scores = _scores(recipe, test)
    speed = len(test) / (time.perf_counter() - warm)
    discovered = None
    if held_out is not None:
        rejected = order[(~scores.accepted & (scores.nearest >= 0))[order]]
        began = time.perf_counter()
        groups, extended = _discover(recipe, enrolment, settings, start, test[rejected])
        seconds = time.perf_counter() - began
        before, after = _scores(recipe, held_out), _scores(extended, held_out)
        discovered = Discovered(rejected, groups, before, after, seconds)
    elsewhere = None if shifted is None else _scores(recipe, shifted)
    return Predictions(
        scores, elsewhere, discovered, settings.model, trained - started, fitted - trained, speed
    )


def _scores(recipe: Recipe, frames: Frames) -> Scores:
    return Judge(recipe, [], [], {}).scores(frames)[1]


def _discover(
    recipe: Recipe, enrolment: Enrolment, settings: Settings, start: Model | None, rejected: Frames
) -> tuple[np.ndarray, Recipe]:
    """As a registry does: the new label of each rejected frame, and the recipe with those devices added."""
    groups = np.full(len(rejected), -1)
    if len(rejected) >= MIN_GROUP:
        groups = recipe.cluster(rejected, enrolment, settings)
    numbers, sizes = np.unique(groups[groups >= 0], return_counts=True)
    numbers, first_new = numbers[sizes >= MIN_GROUP], enrolment.device_count
    joining = np.isin(groups, numbers)
    labels = np.where(joining, first_new + np.searchsorted(numbers, groups), -1)
    if not joining.any():
        return labels, recipe
    enlarged = Enrolment(
        Frames.join([enrolment.frames, rejected[joining]]),
        np.append(enrolment.labels, labels[joining]),
        rejected[~joining] if recipe.needs.unlabelled and not joining.all() else None,
    )
    with suppress(UnlearntDeviceError):
        return labels, recipe.extended(enlarged, settings, first_new)
    model = recipe.train(enlarged, replace(settings, model=start))
    return labels, recipe.fit(enlarged, replace(settings, model=model))
