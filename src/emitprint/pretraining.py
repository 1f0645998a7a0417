"""Training an encoder apart from any registry, for later enrolments to use."""

from __future__ import annotations

import logging
from dataclasses import replace
from os import PathLike
from pathlib import Path

import numpy as np

from emitprint.encoders.holdout import frame_digests
from emitprint.encoders.model import Model
from emitprint.errors import EmitprintError, UsageError
from emitprint.inputs import Inputs, conform
from emitprint.io.frames import Frames, is_set
from emitprint.judging.screening import only, screen
from emitprint.recipes.fitting import prepare
from emitprint.recipes.recipe import DEFAULT_FRR, DEFAULT_SEED, Enrolment
from emitprint.registry.intake import gather
from emitprint.registry.roster import Roster, tidy_name
from emitprint.specs import spec_name

log = logging.getLogger(__name__)


def train(
    inputs: Inputs | Frames,
    recipe: str,
    *,
    seed: int = DEFAULT_SEED,
    signal: str | None = None,
    unlabelled: Inputs | Frames | None = None,
    checkpoint: str | PathLike[str] | None = None,
) -> Model:
    """An encoder for `recipe`, such as "dpr:encoder=tiny". `inputs` are read as a first enrolment reads them.

    Unusable, unlabelled and repeated bursts are left out. An interrupted call goes on from its `checkpoint`.
    """
    recipe_type, settings = prepare(recipe, DEFAULT_FRR, seed, None, Path(checkpoint) if checkpoint else None)
    if not recipe_type.needs.model:
        raise UsageError(f"{spec_name(recipe)} has no encoder to train; choose a recipe such as vq or dpr")
    if unlabelled is not None and not recipe_type.needs.unlabelled:
        raise UsageError(f"{spec_name(recipe)} learns from labelled bursts alone: leave out --unlabelled")
    reading, frames = gather(inputs, Roster(), signal, labelled=True)
    pool = None
    if unlabelled is not None:
        reading = replace(reading, labelled=False)
        pool = conform(unlabelled, reading) if isinstance(unlabelled, Frames) else unlabelled.collect(reading)
    return recipe_type.train(_enrolment(frames, pool), settings)


def _enrolment(frames: Frames, pool: Frames | None) -> Enrolment:
    frames, usable = screen(frames)
    offered = np.flatnonzero(usable & is_set(frames.device))
    # A burst given twice could land on both sides of the validation split.
    kept = np.sort(offered[np.unique(frame_digests(frames)[offered], return_index=True)[1]])
    if not len(kept):
        raise EmitprintError("there is no usable, labelled burst to train on")
    if len(kept) < len(frames):
        log.warning(
            "Left out %d of %d bursts: unusable, unlabelled or repeated", len(frames) - len(kept), len(frames)
        )
    labels = np.unique([tidy_name(name) for name in frames.device[kept]], return_inverse=True)[1]
    return Enrolment(frames[kept], labels, only(*screen(pool)) if pool else None)
