"""The routes that list, discover and edit devices. Names travel in bodies, since they may hold any text."""

from typing import Annotated

from fastapi import APIRouter, Query, Response
from pydantic import BaseModel, ConfigDict, Field

from emitprint.registry.discovering import NewDevice
from emitprint.registry.history import Change
from emitprint.registry.listing import DeviceStatus
from emitprint.registry.mapping import FingerprintMap
from emitprint.server.feed import encode
from emitprint.server.station import Shared
from emitprint.server.uploads import Word

router = APIRouter(tags=["Devices"])


class Strict(BaseModel):
    model_config = ConfigDict(extra="forbid")


class Discovering(Strict):
    dry_run: bool = False


class Devices(Strict):
    devices: Annotated[list[Word], Field(min_length=1, max_length=1000)]


class Renaming(Strict):
    device: Word
    name: Word


class Merging(Devices):
    into: Word | None = None


class Splitting(Strict):
    device: Word
    name: Word | None = None
    parts: Annotated[int, Field(ge=2, le=100)] | None = None


class Forgetting(Devices):
    purge: bool = False


@router.get("/devices", response_model=list[DeviceStatus])
def devices(station: Shared) -> Response:
    """Every device, with when it was last seen and how far it has drifted."""
    return Response(encode(station.registry.devices()), media_type="application/json")


@router.get("/map")
async def fingerprint_map(station: Shared) -> FingerprintMap:
    """A sample of the stored bursts as points on a plane, where those of one transmitter lie together."""
    return await station.in_turn("map", station.fingerprint_map)


@router.post("/discover")
async def discover(station: Shared, options: Annotated[Discovering, Query()]) -> list[NewDevice]:
    """Group the kept unknown bursts into new, unconfirmed devices."""

    def work() -> list[NewDevice]:
        found = station.registry.discover(dry_run=options.dry_run)
        station.monitor.announce([] if options.dry_run else found)
        return found

    return await station.in_turn("change", work)


@router.post("/devices/confirm", status_code=204)
async def confirm(station: Shared, edit: Devices) -> None:
    """Trust discovered devices."""
    await station.in_turn("change", lambda: station.registry.confirm(*edit.devices))


@router.post("/devices/rename", status_code=204)
async def rename(station: Shared, edit: Renaming) -> None:
    """Name a device, which also confirms it."""
    await station.in_turn("change", lambda: station.registry.rename(edit.device, edit.name))


@router.post("/devices/merge")
async def merge(station: Shared, edit: Merging) -> str:
    """Join devices that are one transmitter, and return the name kept."""
    return await station.in_turn("change", lambda: station.registry.merge(*edit.devices, into=edit.into))


@router.post("/devices/split")
async def split(station: Shared, edit: Splitting) -> list[str]:
    """Divide a device by fingerprint, and return the names of its parts."""
    return await station.in_turn(
        "change", lambda: station.registry.split(edit.device, edit.name, parts=edit.parts)
    )


@router.post("/devices/forget", status_code=204)
async def forget(station: Shared, edit: Forgetting) -> None:
    """Remove devices. `purge` also erases their frames, their sightings and all history, for good."""

    def work() -> None:
        station.registry.forget(*edit.devices, purge=edit.purge)
        if edit.purge:
            station.feed.events.clear()

    await station.in_turn("change", work)


@router.get("/history")
def history(station: Shared) -> list[Change]:
    """The changes that can be undone, oldest first."""
    return station.registry.history()


@router.post("/undo")
async def undo(station: Shared) -> Change:
    """Take back the latest change, and return it."""
    return await station.in_turn("change", station.registry.undo)
