import threading
from contextlib import ExitStack

import httpx
import pytest
from radios import many
from scene import TUNING, until

from emitprint import Registry
from emitprint.io.frames_file import write_frames
from emitprint.monitor import Monitor, Watch
from emitprint.server.guard import Access, new_token
from emitprint.server.running import Server
from emitprint.server.station import Station


@pytest.fixture
def serve(tmp_path):
    """Starts a server of tmp_path/site.db on loopback. Returns a client that has its token."""

    def start(source=None, **access):
        registry = stack.enter_context(Registry(tmp_path / "site.db"))
        monitor = stack.enter_context(Monitor(registry, discover=False))
        access = Access(**{"token": new_token(), **access})
        station = Station(monitor, access, source and Watch(monitor, source, **TUNING))
        server = Server(station, "127.0.0.1", 0)
        thread = threading.Thread(target=server.serve_until_stopped)
        thread.start()
        stack.callback(thread.join)
        stack.callback(server.stop)
        until(lambda: server.started)
        headers = {"Authorization": f"Bearer {access.token}"}
        client = httpx.Client(base_url=server.url, headers=headers, timeout=60, trust_env=False, verify=False)
        stack.callback(client.close)
        client.server, client.station, client.registry = server, station, registry
        return client

    with ExitStack() as stack:
        yield start


@pytest.fixture
def client(serve):
    """Its registry holds r0, r1 and r2."""
    client = serve()
    client.registry.enroll(many(range(3), 20))
    return client


@pytest.fixture
def upload(tmp_path):
    """Frames as the `files` of a request."""

    def files(frames, name="frames.npz"):
        write_frames(tmp_path / "upload.npz", frames)
        return [("files", (name, (tmp_path / "upload.npz").read_bytes()))]

    return files
