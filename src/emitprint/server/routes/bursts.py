"""The routes that take uploads: identify, enrol and calibrate."""

from concurrent.futures import Future
from dataclasses import dataclass
from typing import Annotated, Literal

from fastapi import APIRouter, Query, Request, Response
from pydantic import Field

from emitprint.errors import UsageError
from emitprint.judging.verdicts import Verdict, Verdicts
from emitprint.registry.enrolling import Calibration, EnrolledDevice
from emitprint.registry.intake import batches_for
from emitprint.registry.roster import Roster
from emitprint.registry.sightings import Judged
from emitprint.server.feed import encode
from emitprint.server.receiving import received_files
from emitprint.server.station import Shared
from emitprint.server.uploads import LabelOptions, ReadOptions, Word, opened

router = APIRouter(tags=["Bursts"])

_FILES = {"type": "array", "items": {"type": "string", "format": "binary"}}
_FORM = {
    "requestBody": {
        "required": True,
        "description": "Recordings (raw, WAV, both files of a SigMF pair, a SigMF archive) or frames files.",
        "content": {"multipart/form-data": {"schema": {"type": "object", "properties": {"files": _FILES}}}},
    }
}


class IdentifyOptions(ReadOptions):
    signal: Word | None = Field(None, description="Options for the registry's signal, such as lora:sf=7.")
    fuse: Literal["file", "group", "claimed"] | None = Field(None, description="Judge these bursts together.")
    explain: bool = Field(False, description="Say which features put a burst outside its nearest device.")
    remember: bool = Field(True, description="Log the sightings, keep unknown bursts and raise events.")


class EnrollOptions(LabelOptions):
    signal: Word | None = Field(None, description="For a new registry: burst, wifi, lora, adsb or ble.")
    frr: float | None = Field(None, description="The share of genuine bursts that may be rejected.")


class CalibrateOptions(LabelOptions):
    receiver: Word = Field(description="A name for the new receiver.")


@dataclass
class Identified:
    verdicts: list[Verdict]
    failures: list[str]  # one for each file that could not be read


@dataclass
class Enrolled:
    devices: list[EnrolledDevice]
    skipped: dict[str, int]
    confusable: list[tuple[str, str]]
    failures: list[str]


@dataclass(frozen=True)
class Calibrated(Calibration):
    failures: list[str]


@router.post("/identify", response_model=Identified, openapi_extra=_FORM)
async def identify(
    station: Shared, request: Request, options: Annotated[IdentifyOptions, Query()]
) -> Response:
    """A verdict for each burst, in order. The request fails only if no file can be read."""

    parts: list[Verdicts] = []
    entries: list[Future[None]] = []

    def judge_all() -> tuple[Roster, list[str]]:
        roster, judge = station.registry.judge()
        with opened(files, options) as uploads:
            for batch in batches_for(uploads, roster, options.signal, options.fuse):
                judged = Judged.of(roster, judge, batch, options.fuse, options.explain)
                parts.append(judged.verdicts)
                if entries:  # so that a long upload holds one batch of frames at a time
                    station.ledger.settle(entries.pop())
                if options.remember:
                    entries.append(station.ledger.add(judged))
            if not parts and uploads.have_all_failed():
                raise UsageError("no file could be read")
        return roster, uploads.complaints()

    def conclude() -> bytes:
        if entries:
            station.ledger.settle(entries.pop())
            for verdicts in parts:
                station.monitor.observe(verdicts, roster)
                station.monitor.note_stored(verdicts)
        return encode(Identified([verdict for verdicts in parts for verdict in verdicts], failures))

    async with received_files(request) as files:
        roster, failures = await station.in_turn("identify", judge_all)
    # A second turn lets the requests that are waiting be judged first, and stored with this one.
    return Response(await station.in_turn("identify", conclude), media_type="application/json")


@router.post("/enroll", openapi_extra=_FORM)
async def enroll(station: Shared, request: Request, options: Annotated[EnrollOptions, Query()]) -> Enrolled:
    """Add devices, creating the registry if needed. Frames files can carry their own labels."""

    def work() -> Enrolled:
        with opened(files, options) as uploads:
            report = station.registry.enroll(uploads, frr=options.frr, signal=options.signal)
        return Enrolled(report.devices, report.skipped, report.confusable, uploads.complaints())

    async with received_files(request) as files:
        return await station.in_turn("change", work)


@router.post("/calibrate", openapi_extra=_FORM)
async def calibrate(
    station: Shared, request: Request, options: Annotated[CalibrateOptions, Query()]
) -> Calibrated:
    """Learn a receiver's offset from bursts of enrolled devices. It applies when that receiver is named."""

    def work() -> Calibrated:
        with opened(files, options) as uploads:
            result = station.registry.calibrate(uploads, options.receiver)
        return Calibrated(**vars(result), failures=uploads.complaints())

    async with received_files(request) as files:
        return await station.in_turn("change", work)
