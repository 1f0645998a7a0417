import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from clusters import wait_for

import emitprint
from emitprint.io.frames_file import write_frames
from emitprint.simulate import Site

parquet = pytest.importorskip("pyarrow.parquet")

SITE = Site("fsk", seed=3, spread=3)


@pytest.fixture(scope="module")
def enrolled(tmp_path_factory):
    path = tmp_path_factory.mktemp("registry") / "site.db"
    with emitprint.Registry(path) as registry:
        registry.enroll(SITE.frames(3, 12))
    return path.read_bytes()


@pytest.fixture(autouse=True)
def archive(tmp_path, monkeypatch, enrolled):
    monkeypatch.chdir(tmp_path)
    Path("site.db").write_bytes(enrolled)
    for take, name in enumerate(["monday/a", "monday/=b", "tuesday/c"], 1):
        SITE.recording(4, 2, take=take).write(Path("archive", name))
    write_frames(Path("archive/cut.npz"), SITE.frames(4, 2, take=9))


def scan(cli, *words, status=0, out="out"):
    (summary,) = cli(
        "scan", "site.db", "archive", "--out", out, "--jobs", 1, "--json", *words, status=status
    ).records
    return summary, parquet.read_table(out).to_pylist()


def assert_as_identify(cli, rows, *words, status=0):
    expected = cli("identify", "site.db", "archive", "--no-remember", "--json", *words, status=status).records
    assert len(rows) == len(expected) > 0
    for row, record in zip(rows, expected, strict=True):
        assert list(row) == list(record)
        features = [[found["feature"] for found in one["explanation"] or ()] for one in (row, record)]
        assert features[0] == features[1]
        assert row["score"] == pytest.approx(record["score"], rel=1e-4, abs=1e-4)
        assert row | {"explanation": None, "score": None} == record | {"explanation": None, "score": None}


def test_it_equals_identify_and_leaves_the_registry_alone(cli, enrolled):
    summary, rows = scan(cli, "--explain")
    assert Path("site.db").read_bytes() == enrolled
    assert_as_identify(cli, rows, "--explain")
    assert summary["files"] == 4
    assert {row["verdict"] for row in rows} == set(summary["verdicts"]) == {"known", "unknown"}


def test_bad_files_fail_every_time_and_stop_nothing(cli):
    Path("archive/no-rate.cu8").write_bytes(bytes(range(256)))
    np.full(50_000, np.nan, np.complex64).tofile("archive/monday/nan_433.92M_250k.cf32")
    for _ in range(2):
        result = cli("scan", "site.db", "archive", "--out", "out", "--jobs", 1, status=1)
        assert result.stderr.count("no-rate.cu8") == result.stderr.count("nan_433.92M_250k.cf32") == 1
        assert_as_identify(cli, parquet.read_table("out").to_pylist(), status=1)


def test_only_what_has_changed_is_done_again(cli):
    assert scan(cli)[0]["resumed"] == 0
    assert scan(cli)[0]["resumed"] == 4

    SITE.recording(4, 3, take=7).write("archive/monday/a")
    Path("archive/cut.npz").unlink()
    summary, rows = scan(cli)
    assert summary["resumed"] == 2
    assert_as_identify(cli, rows)

    next(Path("out/_pieces").iterdir()).write_bytes(b"damaged")
    assert scan(cli) == (summary, rows)

    cli("rename", "site.db", "tx00", "left")
    summary, rows = scan(cli)
    assert summary["resumed"] == 0
    assert_as_identify(cli, rows)
    assert len(list(Path("out/_pieces").iterdir())) == 3


def test_the_output_may_lie_in_the_archive(cli):
    assert scan(cli, out="archive/out")[1] == scan(cli, out="archive/out")[1]


def test_an_archive_without_bursts_gives_an_empty_table(cli):
    np.random.default_rng(0).integers(120, 136, 100_000, np.uint8).tofile("noise_433.92M_250k.cu8")
    cli("scan", "site.db", "noise_433.92M_250k.cu8", "--out", "out", "--jobs", 1)
    assert parquet.read_table("out").shape == (0, 16)


def test_a_killed_scan_resumes(cli):
    for copy in range(24):  # long enough to be a task each
        for suffix in ("meta", "data"):
            Path(f"archive/{copy}.sigmf-{suffix}").write_bytes(
                Path(f"archive/monday/a.sigmf-{suffix}").read_bytes()
            )
        os.truncate(f"archive/{copy}.sigmf-data", 9_000_000)
    command = [sys.executable, "-m", "emitprint", "scan", "site.db", "archive", "--out", "out", "--jobs", "1"]
    with subprocess.Popen(command) as process:
        try:
            wait_for(lambda: any(Path("out/_pieces").glob("*.arrow")))
        finally:
            process.kill()
    summary, rows = scan(cli)
    assert 0 < summary["resumed"] < 28
    assert_as_identify(cli, rows)


def test_wrong_usage(cli):
    assert "must be a folder" in cli("scan", "site.db", "archive", "--out", "site.db", status=2).stderr
    assert "no such registry" in cli("scan", "other.db", "archive", "--out", "out", status=1).stderr
    assert not Path("out").exists()


def test_without_pyarrow_one_line_names_the_extra(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    monkeypatch.delitem(sys.modules, "emitprint.scan", raising=False)
    (line,) = cli("scan", "site.db", "archive", "--out", "out", status=1).stderr.splitlines()
    assert '"scan" extra' in line
