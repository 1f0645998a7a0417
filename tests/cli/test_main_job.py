"""The commands, on simulated recordings in folders as a user keeps them."""

import os
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest
from matplotlib.image import imread
from radios import many

from emitprint.io.datatypes import parse_datatype
from emitprint.io.frames_file import write_frames
from emitprint.simulate import Site

AWKWARD = "=caf\u00e9 [bold]$x^$ <i>'\""


def record(path, device, packets, take=0, sample_rate=250e3, offset=0):
    site = Site("ook", seed=3, snr_db=25, sample_rate=sample_rate, offset=offset, spread=3)
    recording = site.recording(devices=[device], packets=packets, take=take)
    path.mkdir(parents=True, exist_ok=True)
    file = path / f"g{take}_{recording.frequency / 1e6:g}M_{sample_rate / 1e3:g}k.cu8"
    file.write_bytes(
        b"".join(bytes(parse_datatype("cu8").encode(block.samples)) for block in recording.blocks())
    )
    return file


@pytest.fixture(scope="module")
def captures(tmp_path_factory):
    root = tmp_path_factory.mktemp("captures")
    for device, name in enumerate(["porch", "shed", "attic"]):
        for take in range(3):
            record(root / "enroll" / name, device, 2, take)
        record(root / "today" / name, device, 3, take=5)
    record(root / "today" / "stranger", 3, 6)
    (root / "enroll" / "porch" / "notes.txt").write_text("by the door")
    return root


@pytest.fixture(scope="module")
def enrolled(cli, captures):
    cli("enroll", captures / "site.db", captures / "enroll")
    return captures / "site.db"


@pytest.fixture
def site(enrolled, tmp_path):
    return shutil.copy(enrolled, tmp_path)


def test_enrol_identify_discover_and_name(cli, site, captures):
    verdicts = cli("identify", site, captures / "today", "--json").records
    assert Counter(one["device"] for one in verdicts) == {"porch": 3, "shed": 3, "attic": 3, None: 6}
    assert all(one["device"] in one["source"] for one in verdicts if one["device"])
    assert verdicts[0].keys() >= {"index", "start", "length", "time", "snr_db", "claimed", "nearest", "score"}
    assert [(new["device"], new["bursts"]) for new in cli("discover", site, "--json").records] == [
        ("new-1", 6)
    ]
    cli("rename", site, "new-1", AWKWARD)
    assert AWKWARD in cli("devices", site).stdout
    assert "rename" in cli("undo", site).stderr
    assert "unconfirmed" in cli("identify", site, captures / "today" / "stranger", "--explain").stdout


def test_evaluate_takes_unenrolled_folders_as_strangers(cli, site, captures):
    (metrics,) = cli("evaluate", site, captures / "today", "--json").records
    assert (metrics["closed"], metrics["urr"], metrics["tp"]) == (1, 1, 6)
    (metrics,) = cli("evaluate", site, captures / "today" / "shed", "--json").records
    assert (metrics["closed"], metrics["auroc"]) == (1, None)


def test_another_rate_and_tuning_is_converted(cli, site, tmp_path):
    record(tmp_path / "wide", 1, 3, take=7, sample_rate=1e6, offset=200e3)
    assert [one["device"] for one in cli("identify", site, tmp_path / "wide", "--json").records] == [
        "shed"
    ] * 3


def test_a_frames_file_from_detect_is_judged_like_its_recordings(cli, site, captures, tmp_path):
    found = cli("detect", captures / "today", "--out", tmp_path / "cut.npz", "--json").records
    direct, cut = (
        cli("identify", site, path, "--json").records for path in (captures / "today", tmp_path / "cut.npz")
    )
    assert [one["start"] for one in found] == [one["start"] for one in direct]
    assert [one["score"] for one in cut] == pytest.approx([one["score"] for one in direct], abs=1e-3)
    assert {one["start"] for one in cut} == {None}


def test_export_makes_the_same_registry(cli, site, tmp_path):
    cli("export", site, "--out", tmp_path / "all.npz")
    report = cli("enroll", tmp_path / "copy.db", tmp_path / "all.npz", "--json").records
    assert {one["device"]: one["bursts"] for one in report} == {"porch": 6, "shed": 6, "attic": 6}


def test_output_replaces_only_a_frames_file_of_emitprints(cli, site, captures, tmp_path):
    np.savez(theirs := tmp_path / "theirs.npz", iq=np.ones((2, 8), complex), sample_rate=1e6)
    before = theirs.read_bytes()
    for words in (("export", site), ("detect", captures / "enroll")):
        assert "did not write it" in cli(*words, "--out", theirs, status=2).stderr
        cli(*words, "--out", tmp_path / "ours.npz")
    assert theirs.read_bytes() == before


def test_plots_are_drawn_whatever_the_names(cli, site, captures, tmp_path):
    cli("rename", site, "porch", AWKWARD)
    for command in (
        ["detect", captures / "today" / "shed"],
        ["evaluate", site, captures / "today"],
        ["devices", site],
    ):
        cli(*command, "--plot", tmp_path / f"{command[0]}.png")
        assert imread(tmp_path / f"{command[0]}.png")[..., :3].std() > 0.02


BAD_FILES = {
    "no_rate.cu8": (np.random.default_rng(0).bytes(4000), "--rate"),
    "page_433.92M_250k.cu8": (b"<!DOCTYPE html>\n<html><body>Not found</body></html>\n" * 40, "web page"),
    "empty_433.92M_250k.cu8": (b"", "empty"),
    "nan_433.92M_250k.cf32": (np.full(4000, np.nan, np.float32).tobytes(), "NaN"),
    "cut.sigmf-meta": (b'{"global": {"core:datatype": "cu8", "core:sam', "JSON"),
    "broken.npz": (b"PK\x03\x04 and no more", "cut short"),
}


@pytest.mark.parametrize("name", BAD_FILES)
def test_bad_input_is_named_and_changes_nothing(cli, site, captures, tmp_path, name):
    content, cause = BAD_FILES[name]
    bad = tmp_path / name
    bad.write_bytes(content)
    before = (tmp_path / "site.db").read_bytes()
    for registry in (site, tmp_path / "new.db"):
        message = cli("enroll", registry, bad, "--device", "x", status=1).stderr
        assert cause in message.partition(name)[2]
    assert (tmp_path / "site.db").read_bytes() == before
    assert not (tmp_path / "new.db").exists()
    assert len(cli("identify", site, bad, captures / "today" / "shed", "--json", status=1).records) == 3


def test_a_file_with_no_burst_is_no_failure(cli, site, tmp_path):
    quiet = tmp_path / "quiet_433.92M_250k.cu8"
    quiet.write_bytes(np.random.default_rng(0).normal(128, 3, 200_001).astype(np.uint8).tobytes())
    assert cli("identify", site, quiet, "--json").records == []
    assert cli("info", quiet, "--rate", "2.4M", "--json").records[0]["sample_rate"] == 2.4e6
    assert cli("info", quiet, "--json").records[0]["samples"] == 100_000


def test_a_lone_file_needs_a_device_name(cli, captures, tmp_path):
    file = next((captures / "enroll" / "shed").iterdir())
    assert "--device" in cli("enroll", tmp_path / "new.db", file, status=1).stderr


@pytest.mark.parametrize(
    "option",
    [["--rate", "fast"], ["--fuse", "hour"], ["--signal", "wifi"], ["--signal", "dab"], ["--format", "mp3"]],
)
def test_wrong_usage_exits_with_2(cli, site, captures, option):
    assert option[1] in cli("identify", site, captures / "today", *option, status=2).stderr


def test_a_choice_may_be_typed_in_any_case(cli, site, captures):
    words = "identify", site, captures / "enroll", "--no-remember", "--json", "--fuse"
    assert cli(*words, "File").records == cli(*words, "file").records != []


def test_swapped_arguments_harm_no_recording(cli, site, captures):
    file = next((captures / "enroll" / "shed").iterdir())
    before = file.read_bytes()
    assert "not an emitprint registry" in cli("enroll", file, site, status=1).stderr
    assert "comes first" in cli("identify", captures, site, status=1).stderr
    cli("detect", captures / "today", "--plot", file, status=2)
    assert file.read_bytes() == before


def test_a_name_that_the_terminal_cannot_spell_is_escaped(cli, site):
    command, narrow = [sys.executable, "-m", "emitprint", "devices", site], {"PYTHONIOENCODING": "cp437"}
    cli("rename", site, "shed", "\u5c5e")
    assert rb"\u5c5e" in subprocess.check_output(command, env=os.environ | narrow)


def test_identify_needs_no_heavy_library(tmp_path, cli):
    write_frames(tmp_path / "frames.npz", many(range(3)))
    cli("enroll", tmp_path / "site.db", tmp_path / "frames.npz")
    command = [sys.executable, "-X", "importtime", "-m", "emitprint", "identify", "site.db", "frames.npz"]
    imports = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True).stderr
    loaded = {line.rpartition("|")[2].strip() for line in imports.splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"torch", "sklearn", "matplotlib", "onnxruntime", "scipy.signal"}
