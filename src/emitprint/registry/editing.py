"""Changes that a person makes to the devices: confirm, rename, merge, split and forget."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from emitprint.errors import EmitprintError, UsageError
from emitprint.recipes.recipe import DEFAULT_SEED, Enrolment
from emitprint.registry.draft import Draft
from emitprint.registry.frame_store import Held, Role
from emitprint.registry.roster import Device, tidy_name


def confirm(draft: Draft, names: Sequence[str]) -> None:
    for name in names:
        draft.roster = draft.roster.with_device(replace(draft.roster.find(name), confirmed=True))
    if draft.roster != draft.base.roster:
        draft.save(f"confirm {', '.join(names)}")


def rename(draft: Draft, name: str, new_name: str) -> None:
    device = draft.roster.find(name)
    wanted = device.name if tidy_name(new_name) == device.name else draft.roster.free_name(new_name)
    draft.roster = draft.roster.with_device(replace(device, name=wanted, confirmed=True))
    if draft.roster != draft.base.roster:
        draft.save(f"rename {device.name} to {wanted}")


def merge(draft: Draft, names: Sequence[str], into: str | None) -> str:
    """Join devices under the name `into`, else that of the first confirmed one, else the first."""
    into = into and tidy_name(into)
    listed = [*names, into] if into in draft.roster.names else names
    devices = list({device.key: device for device in map(draft.roster.find, listed)}.values())
    if len(devices) < 2:
        raise UsageError("merge needs at least two different devices")
    keeper = min(devices, key=lambda device: (device.name != into, not device.confirmed))
    absorbed = [key for device in devices for key in (device.key, *device.absorbed) if key != keeper.key]
    merged = replace(
        keeper,
        name=into or keeper.name,
        confirmed=any(device.confirmed for device in devices) or into not in (None, keeper.name),
        discovered=all(device.discovered for device in devices),
        absorbed=tuple(absorbed),
    )
    draft.roster = draft.roster.with_device(merged)
    joining = draft.enrolled[np.isin(draft.enrolled.keys, absorbed)]
    draft.move(replace(joining, keys=np.full(len(joining), keeper.key)), Role.ENROLLED)
    draft.fit()
    draft.save(f"merge {', '.join(device.name for device in devices)} into {merged.name}")
    return merged.name


def split(
    draft: Draft, name: str, new_name: str | None, parts: int | None, sources: Sequence[Path]
) -> list[str]:
    """Divide a device. The largest part keeps its name, and the others are unconfirmed until named."""
    device = draft.roster.find(name)
    own = draft.enrolled[draft.enrolled.keys == device.key]
    part = _from_sources(own, sources) if sources else _by_fingerprint(draft, device, own, parts)
    count = int(part.max())
    if count == 0 or not (part == 0).any():
        raise EmitprintError(f"{device.name} cannot be split that way: one side would have no burst")
    offshoots = [
        Device(new, False, device.discovered) for new in draft.roster.numbered_names(device.name, 2, count)
    ]
    if new_name:
        offshoots[0] = replace(offshoots[0], name=draft.roster.free_name(new_name), confirmed=True)
    draft.roster = replace(draft.roster, devices=(*draft.roster.devices, *offshoots))
    keys = np.array([one.key for one in (device, *offshoots)])[part]
    draft.move(replace(own, keys=keys)[part > 0], Role.ENROLLED)
    draft.fit()
    names = [one.name for one in (device, *offshoots)]
    draft.save(f"split {device.name} into {', '.join(names)}")
    return names


def forget(draft: Draft, names: Sequence[str]) -> None:
    devices = [draft.roster.find(name) for name in names]
    draft.move(draft.enrolled[np.isin(draft.enrolled.keys, [one.key for one in devices])], Role.REMOVED)
    draft.fit()
    draft.save(f"forget {', '.join(device.name for device in devices)}")


def _from_sources(own: Held, sources: Sequence[Path]) -> np.ndarray:
    wanted = [source.resolve() for source in sources]
    chosen = {
        source: source is not None and any(map(Path(source).resolve().is_relative_to, wanted))
        for source in set(own.frames.source)
    }
    return np.array([chosen[source] for source in own.frames.source], int)


def _by_fingerprint(draft: Draft, device: Device, own: Held, parts: int | None) -> np.ndarray:
    """A part number for each of the device's frames, 0 for the largest part."""
    from sklearn.cluster import KMeans

    if not 2 <= (parts or 2) <= len(own):
        raise UsageError(f"{device.name} has {len(own)} bursts, which cannot make {parts or 2} parts")
    recipe, groups = draft.recipe, np.zeros(len(own), int)
    others = draft.enrolled[draft.enrolled.keys != device.key]
    # A fit that includes the device has learned to overlook whatever differs within it.
    if len(others) and not recipe.needs.model:
        enrolment = Enrolment(others.frames, np.unique(draft.labels(others), return_inverse=True)[1])
        recipe = recipe.fit(enrolment, draft.settings())
        groups = recipe.cluster(own.frames, enrolment, draft.settings())
    vectors = np.nan_to_num(recipe.embed(own.frames))
    found = int(groups.max()) + 1
    if found >= 2 and parts in (None, found):
        centres = np.array([np.median(vectors[groups == group], axis=0) for group in range(found)])
        closest = np.square(vectors[:, None] - centres).sum(axis=2).argmin(axis=1)
        groups = np.where(groups < 0, closest, groups)
    else:
        groups = KMeans(parts or 2, n_init=10, random_state=DEFAULT_SEED).fit_predict(vectors)
    return np.argsort(np.argsort(-np.bincount(groups), kind="stable"))[groups]
