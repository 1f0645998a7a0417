"""Forgetting devices so that nothing of them is left."""

from __future__ import annotations

import logging
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from emitprint.errors import EmitprintError, InputError
from emitprint.io import atomic
from emitprint.recipes import DEFAULT_RECIPE
from emitprint.recipes.fitting import prepare
from emitprint.recipes.recipe import DEFAULT_SEED, Enrolment
from emitprint.registry import frame_store, history, sightings, unknowns
from emitprint.registry.draft import Draft
from emitprint.registry.frame_store import Held, Role
from emitprint.registry.roster import tidy_name

log = logging.getLogger(__name__)


def purge(draft: Draft, names: Sequence[str]) -> None:
    """Forget devices, and erase every trace of them and of those forgotten before."""
    if not draft.base.id:
        draft.require_devices()
    with draft.reading() as connection:
        forgotten = history.former_names(connection) - set(draft.roster.names)
    keys = [draft.roster.find(name).key for name in names if tidy_name(name) not in forgotten]
    removed = draft.held(Role.REMOVED)
    former = removed[(draft.labels(removed) < 0) & (removed.keys != 0)]
    theirs = draft.enrolled[np.isin(draft.enrolled.keys, keys)]
    draft.move(theirs, Role.REMOVED)
    theirs += former

    addresses = set(theirs.frames.claimed) - set(draft.enrolled.frames.claimed) - {None}
    suspect = _nearest_to(theirs, draft) | sightings.one_of(draft.unknown.frames.claimed, addresses)
    traces = np.concatenate([theirs.short_digests, draft.unknown.short_digests[suspect]])
    draft.unknown = draft.unknown[~suspect]
    if draft.base.model and (draft.roster.own_model or _may_have_learnt(draft, theirs)):
        log.info("The registry's model may have learnt from their bursts, so it is erased too")
        draft.model = None
    try:
        _fit(draft)
    finally:
        atomic.erase(draft.checkpoint)
    with draft.commit("purge") as connection:
        # Another process may have kept more of their bursts during the fit.
        traces = np.concatenate([traces, sightings.digests_near(connection, np.unique(theirs.keys))])
        staying = list(draft.roster.labels_by_key())
        sightings.erase(connection, staying, traces, addresses)
        unknowns.discard(connection, traces)
        frame_store.remove(connection, Role.RECENT, except_of=staying)
        history.prune(connection, depth=0)


def _may_have_learnt(draft: Draft, theirs: Held) -> bool:
    try:
        return bool(
            draft.model and len(theirs) and draft.model.acquaintance(theirs.frames).classes.max() >= 0
        )
    except InputError:
        return True


def _nearest_to(theirs: Held, draft: Draft) -> np.ndarray:
    """Kept bursts that may be these devices' own: wrongly rejected, or heard while they were not enrolled.

    The registry's own fit knows no forgotten device, and may need PyTorch to learn one.
    """
    if not len(draft.unknown) or not len(theirs):
        return np.zeros(len(draft.unknown), bool)
    everyone = draft.enrolled + theirs
    keys, labels = np.unique(everyone.keys, return_inverse=True)
    recipe_type, settings = prepare(DEFAULT_RECIPE, draft.roster.frr, DEFAULT_SEED, None)
    try:
        nearest = recipe_type.fit(Enrolment(everyone.frames, labels), settings).score(draft.unknown.frames)[0]
    except EmitprintError:
        return np.ones(len(draft.unknown), bool)
    return (nearest < 0) | np.isin(keys[nearest], theirs.keys)


def _fit(draft: Draft) -> None:
    """A purge never fails for want of PyTorch, or of enough devices to train on."""
    atomic.erase(draft.checkpoint)
    try:
        draft.fit()
    except EmitprintError as error:
        if draft.roster.recipe == DEFAULT_RECIPE:
            log.warning("The devices that are left cannot be fitted: %s", error)
            return
        log.warning(
            "The registry now uses the default recipe, since %s cannot be fitted again: %s",
            draft.roster.recipe,
            error,
        )
        draft.model, draft.roster = None, replace(draft.roster, recipe=DEFAULT_RECIPE, own_model=False)
        _fit(draft)
