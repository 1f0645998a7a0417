import importlib.util
from pathlib import Path

import numpy as np
import pytest
import sigmf

from emitprint.simulate import Site


def test_a_recording_is_valid_sigmf_and_holds_the_simulated_samples(cli, tmp_path):
    cli(
        "simulate",
        tmp_path / "a.sigmf-meta",
        "--signal",
        "ble",
        "--devices",
        2,
        "--packets",
        3,
        "--freq",
        "2401.5M",
    )
    written = sigmf.fromfile(tmp_path / "a.sigmf-meta")
    written.validate()
    expected = Site("ble", offset=0.5e6).recording(2, 3)
    assert np.array_equal(written.read_samples(), next(expected.blocks()).samples)
    assert written.get_captures()[0]["core:frequency"] == 2401.5e6
    assert sorted(note["core:label"] for note in written.get_annotations()) == ["tx00"] * 3 + ["tx01"] * 3


def test_a_folder_gets_a_recording_for_each_receiver_and_day(cli, tmp_path):
    cli("simulate", tmp_path / "site", "--signal", "adsb", "--receivers", 2, "--first-day", 3, "--packets", 1)
    assert sorted(path.stem for path in tmp_path.glob("site/*-meta")) == ["rx00-day03", "rx01-day03"]


def test_a_frames_file_agrees_with_the_truth_that_is_printed(cli, tmp_path):
    traffic = ["--devices", 3, "--first-device", 5, "--spoofers", 1, "--randomising", 1, "--days", 2]
    truth = cli("simulate", tmp_path / "a.npz", "--signal", "wifi", *traffic, "--equalised", "--json").records
    assert [(one["device"], one["spoofs"]) for one in truth] == [
        ("tx05", None),
        ("tx06", None),
        ("tx07", None),
        ("tx08", "tx05"),
    ]
    stored = np.load(tmp_path / "a.npz")
    assert (stored["iq"].shape, stored["equalised"]) == ((160, 256), True)
    claims = [set(stored["claimed"][stored["device"] == one["device"]]) for one in truth]
    assert claims[0] == claims[3] == {truth[0]["claimed"]}
    assert (len(claims[2]), truth[2]["claimed"]) == (4, None)


@pytest.mark.parametrize("name", ["mine.npz", "mine.sigmf-data"])
def test_nothing_is_replaced_unasked(cli, tmp_path, name):
    (tmp_path / name).write_text("precious")
    arguments = ["simulate", tmp_path / name.replace("-data", "-meta"), "--signal", "adsb", "--packets", 1]
    assert "--overwrite" in cli(*arguments, status=2).stderr
    assert (tmp_path / name).read_text() == "precious"
    cli(*arguments, "--overwrite")
    assert (tmp_path / name).stat().st_size > 1000


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["a.cu8"], ".sigmf-meta"),
        (["a.sigmf-meta", "--days", 2], "one day"),
        (["a", "--signal", "wifi", "--equalised"], "only frames"),
        (["a", "--signal", "wifi", "--rate", "2M"], "20 MS/s"),
        (["a", "--signal", "lora:sf=12", "--rate", "100M"], "too many samples"),
        (["a", "--snr", "nan"], "SNR"),
        (["a", "--devices", 10**20], "at most"),
        (["a", "--first-day", 10**20], "day"),
        (["a.npz", "--spoofers", 11], "--devices"),
    ],
)
def test_wrong_usage_writes_nothing(cli, tmp_path, arguments, message):
    assert message in cli("simulate", tmp_path / arguments[0], *arguments[1:], status=2).stderr
    assert not any(tmp_path.iterdir())


@pytest.mark.parametrize("signal", ["wifi", "lora", "adsb", "ble", "ook"])
def test_ten_enrolled_and_five_strangers_at_20_db(signal, tmp_path):
    spec = importlib.util.spec_from_file_location(
        "signals", Path(__file__).parents[2] / "benchmarks/signals.py"
    )
    benchmark = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(benchmark)
    measures = benchmark.trial(signal, 20, 0, tmp_path, enrolment=24, packets=8)
    assert (measures["found"], measures["false"]) == (1, 0)
    assert measures["closed"] >= 0.95
    assert measures["auroc"] >= 0.9
