"""Turning the kept unknown bursts into new, unconfirmed devices."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from emitprint.discovery.fringe import is_fringe
from emitprint.recipes.recipe import MIN_GROUP
from emitprint.registry import sightings
from emitprint.registry.draft import Draft
from emitprint.registry.frame_store import Role
from emitprint.registry.roster import Device


@dataclass(frozen=True)
class NewDevice:
    device: str
    bursts: int
    claimed: list[str]  # the addresses that it used


def discover(draft: Draft, dry_run: bool) -> list[NewDevice]:
    recipe, waiting = draft.recipe, draft.unknown
    if len(waiting) < MIN_GROUP:
        return []
    # Some may have become known since they were kept.
    scores = recipe.score(waiting.frames)
    rejected = ~scores.accepted & (scores.nearest >= 0)
    waiting, nearest, score = waiting[rejected], scores.nearest[rejected], scores.score[rejected]
    if len(waiting) < MIN_GROUP:
        return []
    groups = recipe.cluster(waiting.frames, draft.enrolment(), draft.settings())
    numbers, sizes = np.unique(groups[groups >= 0], return_counts=True)
    members = [np.flatnonzero(groups == number) for number in numbers[sizes >= MIN_GROUP]]
    with draft.reading(piles=True) as connection:
        logged, logged_near, accepted = sightings.scores(connection)

    def is_own_fringe(rows: np.ndarray) -> bool:
        near = logged_near == draft.roster.devices[np.bincount(nearest[rows]).argmax()].key
        return is_fringe(score[rows], logged[near & accepted], logged[near & ~accepted], draft.roster.frr)

    members = [rows for rows in members if not is_own_fringe(rows)]
    members.sort(key=lambda rows: rows[0])
    names = draft.roster.numbered_names("new", draft.roster.discoveries + 1, len(members))
    found = [
        NewDevice(name, len(rows), sorted(set(waiting.frames.claimed[rows]) - {None}))
        for name, rows in zip(names, members, strict=True)
    ]
    if found and not dry_run:
        devices = [Device(name, confirmed=False, discovered=True) for name in names]
        draft.roster = replace(
            draft.roster,
            devices=(*draft.roster.devices, *devices),
            discoveries=draft.roster.discoveries + len(devices),
        )
        keys = np.repeat([device.key for device in devices], [len(rows) for rows in members])
        draft.move(replace(waiting[np.concatenate(members)], keys=keys), Role.ENROLLED)
        draft.fit(extending=recipe)
        draft.save(f"discover {', '.join(names)}")
    return found
