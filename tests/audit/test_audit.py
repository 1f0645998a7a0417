"""Simulations with one planted confound each, and real sets whose confounds are documented."""

from dataclasses import replace

import numpy as np
import pytest

from emitprint import EmitprintError, Frames, load
from emitprint.audit import audit
from emitprint.audit.features import named_features
from emitprint.audit.sample import Sample
from emitprint.io.frames_file import write_frames
from emitprint.simulate import Site, Spread


def by_name(checks):
    return {check.name: check for check in checks}


def suspects(report):
    return {check.name for check in report.shortcuts if check.finding.startswith(("predicts", "hints"))}


@pytest.fixture(scope="module")
def fair():
    return Site("adsb", seed=1, level_spread_db=0).frames(5, 6, receivers=3, days=3)


def test_a_fair_design_is_supported(fair):
    report = audit(fair)
    assert (report.verdict, suspects(report), report.bursts, report.devices) == ("supported", set(), 270, 5)
    assert min(by_name(report.shifts)[name].accuracy for name in ("burst", "receiver", "day")) > 0.85
    assert "not in the frames" in by_name(report.shortcuts)["payload"].finding


@pytest.mark.parametrize("condition", ["receiver", "day"])
def test_identical_units_each_in_a_condition_of_their_own(condition):
    site = Site("adsb", spread=0, level_spread_db=0)
    report = audit(Frames.join([site.frames([own], 20, **{f"{condition}s": [own]}) for own in range(4)]))
    assert by_name(report.shortcuts)[condition].accuracy == 1
    assert by_name(report.shifts)[condition].accuracy is None
    assert report.verdict == "confounded"
    assert f"Record every device on every {condition}" in " ".join(report.conclusion)


def test_a_receiver_for_each_half_of_the_devices_is_noticed():
    site = Site("adsb", level_spread_db=0)
    report = audit(
        Frames.join([site.frames(range(first, first + 4), 25, receivers=[first]) for first in (0, 4)])
    )
    assert ("receiver" in suspects(report), report.verdict) == (True, "confounded")


def test_a_level_for_each_device(fair):
    gains = 2 ** np.unique(fair.device, return_inverse=True)[1].astype(np.float32)
    planted = replace(fair, iq=fair.iq * gains[:, None])
    assert by_name(audit(planted).shortcuts)["level"].accuracy > 0.9
    assert audit(planted[(fair.receiver == "rx00") & (fair.day == "day00")]).verdict == "confounded"


@pytest.mark.parametrize("signal", ["ook:code=ppm,chip_rate=10000", "fsk"])
def test_the_payload_names_sensors_but_not_their_clones(signal):
    site = Site(signal, level_spread_db=0)
    own, cloned = (audit(site.frames(4, 15, spoofers=spoofers)) for spoofers in (None, {1: 0, 2: 0, 3: 0}))
    assert by_name(own.shortcuts)["payload"].accuracy > 0.9
    assert "payload" not in suspects(cloned)


def test_shuffled_labels_are_weak(fair):
    report = audit(fair.with_columns(device=np.random.default_rng(1).permutation(fair.device)))
    assert report.verdict == "weak"
    assert by_name(report.shifts)["burst"].accuracy == pytest.approx(0.2, abs=0.1)


def test_hardware_that_changes_overnight_is_fragile():
    site = Site("fsk", spread=0, level_spread_db=0, traits={"carrier_ppm": Spread(day=20)})
    report = audit(site.frames(4, 10, days=2))
    shifts = by_name(report.shifts)
    assert shifts["burst"].accuracy > shifts["day"].accuracy + 0.3
    assert report.verdict == "fragile"


def test_one_recording_is_untested():
    assert audit(Site("adsb", level_spread_db=0).frames(3, 15)).verdict == "untested"


def test_too_little_data_is_refused(fair):
    with pytest.raises(EmitprintError, match="two labelled devices"):
        audit(fair[:56])


def test_the_plotted_carrier_is_the_true_one():
    site = Site("ble", perfect_receivers=True)
    sample = Sample.of(site.frames(4, 20, temperature=22))
    carriers = np.median(named_features(sample)["carrier (Hz)"].reshape(4, -1), axis=1)
    truth = site.transmitters(range(4))["carrier_ppm"] * 2402
    assert carriers - carriers.mean() == pytest.approx(truth - truth.mean(), abs=1500)


def test_the_command_prints_and_plots(cli, fair, tmp_path):
    write_frames(tmp_path / "a.npz", fair[::3])
    (record,) = cli("audit", tmp_path / "a.npz", "--json").records
    assert [check["name"] for check in record["shortcuts"]] == ["level", "receiver", "day", "payload"]
    assert (
        record["verdict"].capitalize()
        in cli("audit", tmp_path / "a.npz", "--plot", tmp_path / "a.svg").stdout
    )
    assert all(text in (tmp_path / "a.svg").read_text() for text in ("carrier (Hz)", "tx04"))


def test_one_remote_with_four_codes_is_a_payload_and_no_fingerprint(data):
    report = audit(load(data / "remote").frames())
    assert (report.verdict, suspects(report)) == ("weak", {"payload"})


def test_real_tyre_sensors_hold_across_files(data):
    report = audit(load(data / "tesla" / "enroll", data / "tesla" / "test").frames())
    assert (report.verdict, suspects(report)) == ("supported", {"payload"})
    assert by_name(report.shifts)["file"].accuracy > 0.85


def test_the_recordings_of_one_archive_are_held_out_as_files(fair):
    folds = Sample.of(fair.with_columns(source="all.sigmf", part=fair.day)).file_folds()
    assert sorted(set(zip(fair.day, folds, strict=True))) == [("day00", 0), ("day01", 1), ("day02", 2)]


def test_many_passing_addresses_are_counted_not_listed(fair, caplog):
    Sample.of(Frames.join([fair, fair[:50].with_columns(device=np.arange(50))]))
    assert caplog.messages == ["left out, with under 4 bursts: 50 devices"]
