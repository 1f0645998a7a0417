"""What every request passes before any of its body is read.

The token travels in a header and never in a cookie. A browser sends a cookie to every port of a host, and
with requests that other pages start; it does neither with a header.
"""

from __future__ import annotations

import ipaddress
import secrets
import socket
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from starlette.datastructures import Headers, MutableHeaders
from starlette.exceptions import HTTPException
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from emitprint.errors import InputError, UsageError

UPLOAD_BYTES = 256 << 20
OTHER_BODY_BYTES = 1 << 20
SHORTEST_TOKEN = 16
_TOKEN_RULE = f"a token needs at least {SHORTEST_TOKEN} ASCII characters, and no space"

UPLOAD_PATHS = ("/api/identify", "/api/enroll", "/api/calibrate")
_OPEN_PATHS = ("/", "/docs", "/openapi.json", "/health")
_OPEN_FOLDERS = ("/static/", "/swagger/")
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_HEADERS = {
    "Content-Security-Policy": _POLICY,
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


@dataclass(frozen=True, repr=False)
class Access:
    token: str | None
    hosts: Collection[str] = ()  # names of this server, besides localhost, its own and any IP address
    upload_bytes: int = UPLOAD_BYTES

    def __post_init__(self) -> None:
        if self.token is not None and not _is_token(self.token):
            raise UsageError(_TOKEN_RULE)


def new_token() -> str:
    return secrets.token_urlsafe(24)


def token_in(path: Path) -> str:
    """The token in a file. A missing file is created with a new one, for its owner's eyes only."""
    if not path.exists():
        _create_token(path)
    token = path.read_text("utf-8-sig", errors="replace").strip()
    if not _is_token(token):
        raise UsageError(f"{path}: {_TOKEN_RULE}; save it alone, as UTF-8, or delete the file for a new one")
    return token


def _create_token(path: Path) -> None:
    path.touch(0o600, exist_ok=False)
    try:
        path.write_text(f"{new_token()}\n", "ascii")
    except OSError as error:
        path.unlink()  # an empty file would stop the next start too
        raise InputError(path, f"cannot be written: {error.strerror}") from error


def _is_token(text: str) -> bool:
    return len(text) >= SHORTEST_TOKEN and all("!" <= letter <= "~" for letter in text)


class Guard:
    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app, self._access = app, access
        own = socket.gethostname()
        self._names = {_host_name(name) for name in ("localhost", own, f"{own}.local", *access.hosts)} - {""}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        limit = self._access.upload_bytes if scope["path"] in UPLOAD_PATHS else OTHER_BODY_BYTES
        received = 0

        async def limited_receive() -> Message:
            nonlocal received
            message = await receive()
            received += len(message.get("body", b""))
            if received > limit:
                raise _too_large(limit)
            return message

        async def hardened_send(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        try:
            self._check(scope["path"], Headers(scope=scope), limit)
        except HTTPException as refusal:
            response = JSONResponse({"detail": refusal.detail}, refusal.status_code, refusal.headers)
            return await response(scope, receive, hardened_send)
        return await self._app(scope, limited_receive, hardened_send)

    def _check(self, path: str, headers: Headers, limit: int) -> None:
        host = headers.get("host", "").lower()
        if not self._is_ours(host):
            raise HTTPException(421, "this server does not go by that name; add it with --allow-host")
        if int(headers.get("content-length", 0)) > limit:
            raise _too_large(limit)
        if path in _OPEN_PATHS or path.startswith(_OPEN_FOLDERS):
            return
        if headers.get("origin", f"//{host}").lower().partition("//")[2] != host or headers.get(
            "sec-fetch-site", "none"
        ) not in ("same-origin", "none"):
            raise HTTPException(403, "requests from other web pages are refused")
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if self._access.token and not (
            scheme.lower() == "bearer"
            and secrets.compare_digest(given.strip().encode(), self._access.token.encode())
        ):
            advice = "send the header Authorization: Bearer TOKEN"
            raise HTTPException(
                401, f"the token is missing or wrong; {advice}", {"WWW-Authenticate": "Bearer"}
            )

    def _is_ours(self, host: str) -> bool:
        """A page can point its own name at this machine (DNS rebinding), but not borrow an IP address."""
        name = _host_name(host)
        try:
            return name in self._names or bool(ipaddress.ip_address(name).version)
        except ValueError:
            return False


def _host_name(address: str) -> str:
    """The name in `Radio.example.:8433` or `https://radio.example/`. Empty if it has none."""
    try:
        return (urlsplit(address if "://" in address else f"//{address}").hostname or "").rstrip(".")
    except ValueError:
        return ""


def _too_large(limit: int) -> HTTPException:
    return HTTPException(413, f"the request is over the limit of {limit / 2**20:g} MiB")
