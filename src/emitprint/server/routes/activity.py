"""The routes that say what is happening: status, sightings, the timeline, alerts and the event stream."""

import time
from dataclasses import dataclass, replace
from typing import Annotated

from fastapi import APIRouter, HTTPException, Query
from fastapi.responses import StreamingResponse

from emitprint import __version__
from emitprint.monitor import Event
from emitprint.monitor.watch import WatchStatus
from emitprint.registry.sightings import Activity, Sighting
from emitprint.server.feed import MOST_LISTENERS
from emitprint.server.station import Shared
from emitprint.server.uploads import base_name

router = APIRouter(tags=["Activity"])

_YEAR = 366 * 86400


@dataclass
class Status:
    version: str
    registry: str
    signal: str | None
    recipe: str
    devices: int
    unknown_bursts: int
    last_change: str | None
    changed: float | None
    now: float
    started: float
    verdicts: dict[str, int]  # since the server started
    upload_limit: int  # bytes
    source: WatchStatus | None


@dataclass
class Timeline:
    start: float
    step: float
    steps: int
    cells: list[Activity]


@router.get("/status")
def status(station: Shared) -> Status:
    """The registry, the live source and the verdicts since the server started."""
    registry, roster = station.registry, station.registry.roster
    last = next(reversed(registry.history()), None)
    source = station.watch.status() if station.watch else None
    return Status(
        __version__,
        registry.path.name,
        roster.signal,
        roster.recipe,
        len(roster.devices),
        registry.unknown_count(),
        last.summary if last else None,
        last.time if last else None,
        time.time(),
        station.started,
        dict(station.meters.verdicts),
        station.access.upload_bytes,
        replace(source, source=base_name(source.source)) if source else None,
    )


@router.get("/sightings")
def sightings(
    station: Shared,
    limit: Annotated[int, Query(ge=1, le=10_000)] = 100,
    device: str | None = None,
    since: Annotated[float, Query(description="A Unix time.", allow_inf_nan=False)] = 0,
    alerts: Annotated[bool, Query(description="Only spoofs and aliases.")] = False,
) -> list[Sighting]:
    """The latest remembered verdicts, newest first, from every receiver and process."""
    found = station.registry.sightings(limit, device=device, since=since, alerts=alerts)
    return [replace(sighting, source=sighting.source and base_name(sighting.source)) for sighting in found]


@router.get("/timeline")
def timeline(
    station: Shared,
    seconds: Annotated[float, Query(ge=1, le=_YEAR)] = 3600,
    steps: Annotated[int, Query(ge=1, le=500)] = 60,
) -> Timeline:
    """Each device's sightings over the last `seconds`. Unknown bursts have a null device."""
    step = seconds / steps
    start = (time.time() // step + 1 - steps) * step
    cells = station.registry.activity(start, step)
    return Timeline(start, step, steps, [cell for cell in cells if cell.start < start + seconds - step / 2])


@router.get("/alerts")
async def alerts(station: Shared) -> list[Event]:
    """The latest events since the server started, newest first."""
    return list(station.feed.events)[::-1]


@router.get(
    "/events", response_class=StreamingResponse, responses={200: {"content": {"text/event-stream": {}}}}
)
async def events(station: Shared, verdicts: bool = True) -> StreamingResponse:
    """Server-sent events, without end: `verdict`, and the events of `watch` under their own names."""
    if len(station.feed.listeners) >= MOST_LISTENERS:
        raise HTTPException(503, f"the stream already has {MOST_LISTENERS} listeners")
    stream = station.feed.stream(verdicts)
    return StreamingResponse(stream, headers={"X-Accel-Buffering": "no"}, media_type="text/event-stream")
