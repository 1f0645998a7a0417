"""Listening on a port, beside the live source if there is one."""

from __future__ import annotations

import ipaddress
import logging
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import quote

import uvicorn

from emitprint.errors import EmitprintError, UsageError
from emitprint.monitor import Event, Watch
from emitprint.monitor.events import OUTAGE
from emitprint.server.app import create_app
from emitprint.server.station import Station
from emitprint.server.uploads import without_paths

log = logging.getLogger(__name__)

_CLOSING_SECONDS = 10


class Server(uvicorn.Server):
    """Takes its port at once (0 for any free one), and serves from `serve_until_stopped`."""

    def __init__(self, station: Station, host: str, port: int, certificate: Path | None = None) -> None:
        config = uvicorn.Config(
            create_app(station),
            log_level="warning",
            access_log=False,
            server_header=False,
            lifespan="off",
            ws="none",
            timeout_graceful_shutdown=_CLOSING_SECONDS,
            ssl_certfile=certificate,
        )
        try:
            config.load()
        except ssl.SSLError as error:
            raise UsageError(
                f"{certificate}: is not a PEM file of a certificate and its private key"
            ) from error
        super().__init__(config)
        self._station = station
        self._socket = _listen(host, port, is_guarded=station.access.token is not None)
        bound, port = self._socket.getsockname()[:2]
        address = ipaddress.ip_address(bound)
        if not (address.is_loopback or certificate):
            log.warning("The token crosses the network in the clear; use --certificate, a VPN or a tunnel")
        name = "localhost" if address.is_unspecified else f"[{host}]" if ":" in host else host
        self.url = f"{'https' if certificate else 'http'}://{name}:{port}/"

    @property
    def login_link(self) -> str:
        """A browser keeps the part after # to itself, so the token reaches no log."""
        token = self._station.access.token
        return f"{self.url}#token={quote(token, safe='')}" if token else self.url

    def serve_until_stopped(self) -> None:
        watch = self._station.watch
        with self._socket, ThreadPoolExecutor(1, "source") as threads:
            if watch:
                threads.submit(self._follow, watch)
            try:
                self.run([self._socket])
            finally:
                if watch:
                    watch.stop()

    def stop(self) -> None:
        """From any thread or a signal handler."""
        self.should_exit = True

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._station.feed.close()
        await super().shutdown(sockets)

    def _follow(self, watch: Watch) -> None:
        try:
            watch.run()
        except Exception as error:
            log.error("The source has stopped: %s", error)
            cause = without_paths(error) if isinstance(error, EmitprintError) else "see the server's log"
            self._station.monitor.tell(
                Event(OUTAGE, f"stopped for good: {cause}", source=watch.status().source)
            )


def _listen(host: str, port: int, is_guarded: bool) -> socket.socket:
    try:
        family, *_, address = min(socket.getaddrinfo(host, port, type=socket.SOCK_STREAM))
        if not (is_guarded or ipaddress.ip_address(address[0]).is_loopback):
            raise UsageError("--no-token is allowed only on a loopback address")
        listener = socket.create_server(address, family=family, backlog=1024)
    except (OSError, UnicodeError) as error:
        cause = str(getattr(error, "strerror", None) or error).partition(" (while")[0]
        raise EmitprintError(
            f"cannot listen on {host} port {port}: {cause}; see --host and --port"
        ) from error
    # Connections inherit it. Without it a small answer waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
