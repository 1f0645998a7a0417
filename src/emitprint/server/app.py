"""The application: routes, pages, and how errors reach a client."""

import logging
import mimetypes
from pathlib import Path

from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from fastapi.responses import FileResponse, JSONResponse
from fastapi.security import HTTPBearer
from fastapi.staticfiles import StaticFiles
from fastapi_offline import FastAPIOffline
from prometheus_client import CONTENT_TYPE_LATEST
from starlette.requests import ClientDisconnect

from emitprint import __version__
from emitprint.errors import EmitprintError, UsageError
from emitprint.server.guard import Guard
from emitprint.server.meters import Timing
from emitprint.server.routes import activity, bursts, devices
from emitprint.server.station import Shared, Station
from emitprint.server.uploads import without_paths

log = logging.getLogger(__name__)

_STATIC = Path(__file__).parent / "static"
# The guard enforces the token; this only describes it.
_DESCRIBED_TOKEN = [Depends(HTTPBearer(auto_error=False, scheme_name="Token"))]

_root = APIRouter(tags=["Operations"])


def create_app(station: Station) -> FastAPI:
    # Some Windows machines say text/plain, which browsers refuse.
    mimetypes.add_type("text/javascript", ".js")
    limit = station.access.upload_bytes / 2**20
    app = FastAPIOffline(
        docs_url=None,
        redoc_url=None,
        static_url="/swagger",
        title="emitprint",
        version=__version__,
        summary="Tells radio transmitters apart by the flaws of their hardware.",
        description=f"An upload may be up to {limit:g} MiB. An error's `detail` says what is wrong.",
        generate_unique_id_function=lambda route: route.name,
    )
    app.state.station = station
    for router in (bursts.router, devices.router, activity.router):
        app.include_router(router, prefix="/api", dependencies=_DESCRIBED_TOKEN)
    app.include_router(_root)
    app.mount("/static", StaticFiles(directory=_STATIC))
    app.add_middleware(Guard, access=station.access)
    app.add_middleware(Timing, meters=station.meters)

    @app.exception_handler(EmitprintError)
    async def refuse(_: Request, error: EmitprintError) -> Response:
        detail = without_paths(error).replace(str(station.registry.path), station.registry.path.name)
        return _error(400 if isinstance(error, UsageError) else 409, detail)

    @app.exception_handler(RequestValidationError)
    async def refuse_invalid(_: Request, error: RequestValidationError) -> Response:
        faults = (f"{'.'.join(map(str, fault['loc']))}: {fault['msg']}" for fault in error.errors()[:5])
        return _error(400, "; ".join(faults))

    @app.exception_handler(ClientDisconnect)
    async def forget_client(_: Request, __: ClientDisconnect) -> Response:
        return _error(400, "the upload was cut short")

    @app.exception_handler(OSError)
    async def report_fault(_: Request, error: OSError) -> Response:
        log.warning("A request failed: %s", error)
        return _error(503, f"the server cannot do this now: {error.strerror}")

    return app


def _error(status: int, detail: str) -> Response:
    return JSONResponse({"detail": detail.encode(errors="replace").decode()}, status)


@_root.get("/health")
async def health(station: Shared) -> Response:
    """Needs no token. 503 while the live source is down, or its verdicts cannot be stored."""
    watch = station.watch.status() if station.watch else None
    if watch and watch.state in ("outage", "failed"):
        return JSONResponse({"status": "source down"}, 503)
    if watch and watch.storage_fault:
        return JSONResponse({"status": "cannot store"}, 503)
    return JSONResponse({"status": "ok"})


@_root.get("/metrics", dependencies=_DESCRIBED_TOKEN, response_class=Response)
def metrics(station: Shared) -> Response:
    """For Prometheus."""
    return Response(station.meters.text(), media_type=CONTENT_TYPE_LATEST)


@_root.get("/", include_in_schema=False)
async def dashboard() -> Response:
    return FileResponse(_STATIC / "index.html")


@_root.get("/docs", include_in_schema=False)
async def api_page() -> Response:
    return FileResponse(_STATIC / "api.html")
