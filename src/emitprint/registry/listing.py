"""Each device's standing: how much is stored, when it was last seen, and how far it has drifted."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import dataclass

import numpy as np

from emitprint.recipes.recipe import Deviation
from emitprint.registry import sightings
from emitprint.registry.draft import Draft
from emitprint.registry.frame_store import Role

# A device whose typical burst is this far out has little of its allowance left.
RE_ENROL_SIGMAS = 2.0
_FEWEST_FOR_DRIFT = 3


@dataclass(frozen=True)
class DeviceStatus:
    device: str
    bursts: int
    confirmed: bool
    addresses: list[str]
    created: float  # Unix time
    sightings: int
    last_seen: float | None
    drift: Deviation | None  # the feature that its latest bursts have moved furthest in
    re_enrol: bool


def list_devices(draft: Draft) -> list[DeviceStatus]:
    roster = draft.roster
    if not roster.devices:
        return []
    with draft.reading(piles=True) as connection:
        tally = sightings.tally(connection)
    labels = roster.labels_by_key()
    seen: defaultdict[int, list[tuple[int, float]]] = defaultdict(list)
    for key, count, last in tally:
        seen[labels.get(key, -1)].append((count, last))
    addresses: defaultdict[int, list[str]] = defaultdict(list)
    for address, owners in roster.owners.items():
        for label in owners:
            addresses[label].append(address)
    counts, drifts = draft.burst_counts(), _drifts(draft)
    return [
        DeviceStatus(
            device.name,
            counts[device.key],
            device.confirmed,
            addresses[label],
            device.created,
            sightings=sum(count for count, _ in seen[label]),
            last_seen=max((last for _, last in seen[label]), default=None),
            drift=drifts.get(label),
            re_enrol=label in drifts and abs(drifts[label].sigmas) >= RE_ENROL_SIGMAS,
        )
        for label, device in enumerate(roster.devices)
    ]


def _drifts(draft: Draft) -> dict[int, Deviation]:
    recent = draft.held(Role.RECENT)
    recent = recent[draft.labels(recent) >= 0]
    if not len(recent) or not draft.recipe.can("explain"):
        return {}
    labels = draft.labels(recent)
    by_feature: defaultdict[tuple[int, str], list[Deviation]] = defaultdict(list)
    for label, deviations in zip(labels.tolist(), draft.recipe.explain(recent.frames, labels), strict=True):
        for deviation in deviations:
            by_feature[label, deviation.feature].append(deviation)
    typical = [
        (label, _median(found)) for (label, _), found in by_feature.items() if len(found) >= _FEWEST_FOR_DRIFT
    ]
    return dict(sorted(typical, key=lambda pair: abs(pair[1].sigmas)))


def _median(deviations: list[Deviation]) -> Deviation:
    # Ordered by signed amount, so that scatter to both sides does not pass for drift.
    order = np.argsort([one.sigmas if one.amount is None else one.amount for one in deviations])
    return deviations[order[len(order) // 2]]
