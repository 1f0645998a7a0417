"""The long-running commands in a process whose files cannot grow."""

import itertools
import subprocess
import sys

import httpx
import pytest
import scene
from radios import many
from rtl_tcp_server import RtlTcpServer

from emitprint import Registry
from emitprint.io.frames_file import write_frames

resource = pytest.importorskip("resource")

LIMITED = """import resource, sys
from emitprint.cli import main
resource.setrlimit(resource.RLIMIT_FSIZE, (int(sys.argv.pop(1)), resource.RLIM_INFINITY))
main()"""
AIR = "air/take_433.92M_250k.cu8"


def start(largest_file, *words):
    command = [sys.executable, "-B", "-c", LIMITED, *map(str, (largest_file, *words))]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def failure(largest_file, *words):
    """What the command printed, and its last message."""
    with start(largest_file, *words) as process:
        printed, messages = process.communicate()
    assert process.returncode == 1
    assert "Traceback" not in messages
    return printed, messages.splitlines()[-1]


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    scene.enrol(tmp_path / "site.db")
    scene.write(tmp_path / AIR, scene.ENROLLED, 1)


def test_watch_gives_every_verdict_and_counts_those_not_stored():
    printed, message = failure(1000, "watch", "site.db", AIR, "--json")
    assert printed.count('"verdict"') == 3
    assert message.startswith("error: site.db: ")
    assert message.endswith("3 of the verdicts given are not stored")
    with Registry("site.db") as registry:
        assert (len(registry.devices()), registry.sightings()) == (3, [])


def test_scan_resumes(cli, tmp_path):
    pytest.importorskip("pyarrow")
    words = ["scan", "site.db", "air", "--out", "out", "--jobs", 1]
    assert failure(0, *words)[1].startswith("error: out: cannot be written")
    cli(*words)
    table = (tmp_path / "out/verdicts.parquet").read_bytes()
    assert "verdicts.parquet: cannot be written" in failure(1000, *words)[1]
    assert (tmp_path / "out/verdicts.parquet").read_bytes() == table
    assert "1 piece had been done" in cli(*words).stderr


def test_bench_keeps_its_results_when_the_report_does_not_fit(cli, tmp_path):
    write_frames(tmp_path / "enroll.npz", many(range(3), 20))
    write_frames(tmp_path / "test.npz", many(range(4), 5, take=1))
    words = ["bench", "--enroll", "enroll.npz", "--test", "test.npz", "--recipe", "default", "--jobs", 1]
    assert ".png: cannot be written" in failure(20_000, *words)[1]
    assert "1 of 1 results are already" in cli(*words).stderr


@pytest.mark.skipif(not hasattr(resource, "prlimit"), reason="the limit of a running process cannot be set")
def test_serve_says_so_and_stores_what_waited_once_there_is_room(tmp_path):
    files = {"files": ("take_433.92M_250k.cu8", (tmp_path / AIR).read_bytes())}
    script = itertools.repeat(scene.air(scene.ENROLLED, 1, 2)[0])
    with (
        RtlTcpServer(script, sample_rate=scene.RATE) as radio,
        start(
            1000, "serve", "site.db", "--port", 0, "--no-token", "--source", radio.url, *scene.OPTIONS
        ) as process,
    ):
        try:
            with httpx.Client(
                base_url=process.stdout.readline().strip(), timeout=60, trust_env=False
            ) as client:
                scene.until(lambda: client.get("/health").json() == {"status": "cannot store"})
                assert "storage_failed" in [alert["event"] for alert in client.get("/api/alerts").json()]
                assert client.post("/api/identify", files=files).status_code == 503
                resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
                assert len(client.post("/api/identify?remember=false", files=files).json()["verdicts"]) == 3
        finally:
            process.terminate()
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 0
    with Registry("site.db") as registry:
        assert {sighting.device for sighting in registry.sightings()} >= {"tx00"}
