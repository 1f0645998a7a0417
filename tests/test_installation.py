"""The wheel, installed as a user installs it: in a new environment outside the checkout, with no extra."""

import os
import socket
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import httpx
import pytest

ROOT = Path(__file__).parents[1]


class Installation:
    def __init__(self, folder):
        self.folder = folder
        self.scripts = Path(sysconfig.get_path("scripts", "venv", {"base": folder / "env"}))
        venv.create(folder / "env")
        subprocess.run(
            [sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True
        )
        (self.wheel,) = folder.glob("*.whl")

    def install(self, extras=""):
        pip = [sys.executable, "-m", "pip", "--python", self.folder / "env"]
        subprocess.run([*pip, "install", "-q", "--no-compile", f"{self.wheel}{extras}"], check=True)

    def start(self, command):
        words = [self.scripts / "emitprint", *command.split()]
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        return subprocess.Popen(words, cwd=self.folder, env=environment, text=True, **pipes)

    def run(self, command, status=0):
        process = self.start(command)
        out, messages = process.communicate(timeout=300)
        assert process.returncode == status, messages
        return out, messages


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    installation = Installation(tmp_path_factory.mktemp("installed"))
    installation.install()
    (installation.folder / "captures").mkdir()
    installation.run("demo --keep demo")
    installation.run("simulate captures/enroll.npz --signal ble --devices 3")
    installation.run("simulate captures/today.npz --signal ble --devices 4 --take 1")
    installation.run("enroll site.db captures/enroll.npz")
    return installation


def test_the_main_job_and_the_packaged_protocols(installed):
    assert "unknown" in installed.run("identify site.db captures/today.npz")[0]
    assert "new-1" in installed.run("discover site.db")[0]
    assert "RX9-3_TX2-4" in installed.run("bench --list")[0]


@pytest.mark.parametrize(
    ("command", "extra"),
    [
        ("train captures/enroll.npz --recipe vq --out site.model", "train"),
        ("enroll other.db captures/enroll.npz --recipe dpr", "train"),
        ("serve site.db", "server"),
        ("watch site.db zmq://127.0.0.1:{port} --rate 4M", "live"),
        ("scan site.db captures --out scanned", "scan"),
        ("bench --simulate --quick --recipe default --cluster 127.0.0.1:{port}", "cluster"),
    ],
)
def test_a_missing_extra_gives_one_line(installed, command, extra):
    with socket.create_server(("127.0.0.1", 0)) as ours:
        (line,) = installed.run(command.format(port=ours.getsockname()[1]), status=1)[1].splitlines()
    assert f'pip install ".[{extra}]"' in line


def test_the_dashboard_ships(installed):
    installed.install("[server]")
    with installed.start("serve site.db --port 0") as server:
        try:
            url, _, token = server.stdout.readline().strip().partition("#token=")
            with httpx.Client(
                base_url=url, headers={"Authorization": f"Bearer {token}"}, trust_env=False
            ) as client:
                assert "<title>emitprint" in client.get("/").text
                assert "tx00" in client.get("/api/devices").text
        finally:
            server.terminate()
