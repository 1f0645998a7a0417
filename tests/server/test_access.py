import itertools
import os
import re
import socket
import subprocess
import sys

import httpx
import pytest

from emitprint.errors import MissingExtraError
from emitprint.server.guard import token_in


def test_every_route_but_health_needs_the_token(serve):
    client = serve()
    paths = client.get("/openapi.json").json()["paths"]
    assert len(paths) > 15
    token = client.headers.pop("Authorization")
    for path, methods in paths.items():
        for method, given in itertools.product(
            methods, ("", "Bearer", token[:-1], f"{token}x", b"Bearer \xe9")
        ):
            status = client.request(method, path, headers={"Authorization": given}).status_code
            assert status == (200 if path == "/health" else 401), path
    assert client.get(f"/api/devices?token={token.split()[1]}").status_code == 401
    assert client.get("/static/%2e%2e/api/devices").status_code == 404
    assert client.get("/static/%2e%2e/guard.py").status_code == 404


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "rebound.example"}, 421),
        ({"Host": "127.0.0.1.rebound.example"}, 421),
        ({"Host": "[::1"}, 421),
        ({"Origin": "http://127.0.0.1:1"}, 403),
        ({"Origin": "null"}, 403),
        ({"Sec-Fetch-Site": "same-site"}, 403),
        ({"Host": "LOCALHOST:9", "Origin": "http://localhost:9", "Sec-Fetch-Site": "same-origin"}, 200),
        ({"Host": "[::1]:9"}, 200),
        ({"Host": "radio.example", "Origin": "https://radio.example"}, 200),
    ],
)
def test_other_names_and_pages_are_refused_even_without_a_token(serve, headers, status):
    response = serve(token=None, hosts=["Radio.Example:8433"]).get("/api/devices", headers=headers)
    assert response.status_code == status
    assert "access-control-allow-origin" not in response.headers
    assert "frame-ancestors 'none'" in response.headers["content-security-policy"]


def test_an_upload_is_refused_as_soon_as_it_passes_the_limit(serve):
    client = serve(upload_bytes=100_000)
    assert client.post("/api/enroll", files={"files": ("a.cu8", bytes(100_001))}).status_code == 413
    head = (
        "POST /api/enroll HTTP/1.1\r\nHost: localhost\r\n"
        f"Authorization: {client.headers['Authorization']}\r\n"
        "Content-Type: multipart/form-data; boundary=b\r\nTransfer-Encoding: chunked\r\n\r\n"
    )
    part = b'--b\r\nContent-Disposition: form-data; name="files"; filename="a.cu8"\r\n\r\n' + bytes(100_001)
    with socket.create_connection(("127.0.0.1", client.base_url.port), 60) as connection:
        # The body states no length and never ends.
        connection.sendall(head.encode() + b"%x\r\n%s\r\n" % (len(part), part))
        assert connection.recv(12) == b"HTTP/1.1 413"
    assert client.post("/api/devices/confirm", content=iter([bytes(1 << 20), b"x"])).status_code == 413


@pytest.mark.parametrize("is_lasting", [False, True])
def test_the_command_prints_a_link_and_keeps_a_lasting_token_out_of_its_output(tmp_path, is_lasting):
    command = [sys.executable, "-m", "emitprint", "serve", "new.db", "--port", "0"]
    command += ["--token-file", "token"] if is_lasting else []
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(command, cwd=tmp_path, **pipes) as process:
        try:
            url, token = re.fullmatch(
                r"(http://127\.0\.0\.1:\d+/)(?:#token=(.+))?\n", process.stdout.readline()
            ).groups()
            assert (token is None) == is_lasting
            token = token or (tmp_path / "token").read_text().strip()
            with httpx.Client(base_url=url, trust_env=False, timeout=60) as client:
                assert client.get("/api/devices").status_code == 401
                assert client.get("/api/devices", headers={"Authorization": f"Bearer {token}"}).json() == []
        finally:
            process.terminate()
        assert token not in "".join(process.communicate())
    assert process.returncode == 0 or sys.platform == "win32"


def test_a_token_file_is_private_and_read_however_it_was_saved(tmp_path):
    path = tmp_path / "token"
    token = token_in(path)
    assert os.name == "nt" or path.stat().st_mode & 0o777 == 0o600
    path.write_bytes(b"\xef\xbb\xbf" + token.encode() + b" \r\n\r\n")
    assert token_in(path) == token


def test_unsafe_or_impossible_settings_are_refused(cli, serve, tmp_path):
    def complaint(*arguments, status=2):
        return cli("serve", tmp_path / "site.db", *arguments, status=status).stderr

    (tmp_path / "empty").touch()
    assert "empty: a token needs at least 16" in complaint("--token-file", tmp_path / "empty")
    assert "loopback" in complaint("--no-token", "--host", "0.0.0.0")
    assert "--source" in complaint("--rate", "250k")
    assert "PEM" in complaint("--certificate", tmp_path / "empty")
    assert "cannot listen" in complaint("--port", serve().base_url.port, status=1)


def test_the_server_names_its_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "emitprint.server")
    monkeypatch.setitem(sys.modules, "uvicorn", None)
    with pytest.raises(MissingExtraError, match='"server"'):
        import emitprint.server  # noqa: F401
