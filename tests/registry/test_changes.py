import sqlite3
from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest
from radios import bursts, many

from emitprint import EmitprintError, Frames, Registry, UsageError
from emitprint.registry import enrolling, frame_store, history, remembering, sightings, unknowns
from emitprint.simulate import Site


def census(registry):
    return {status.device: status.bursts for status in registry.devices()}


def row_counts(registry):
    with closing(sqlite3.connect(registry.path)) as connection:
        tables = ("frames", "samples", "piles", "versions", "blobs")
        counts = [connection.execute(f"SELECT count(*) FROM {table}").fetchone() for table in tables]
    return [*counts, registry.unknown_count(), len(registry.sightings(10_000))]


def test_the_same_input_twice_stores_nothing_twice(registry):
    later = many(range(5), 30, take=1)
    registry.identify(later)
    once = row_counts(registry)
    report = registry.enroll(many(range(3), 20))
    registry.identify(later)
    assert row_counts(registry) == once
    assert report.skipped == {"already enrolled": 60}


def test_a_stranger_is_discovered_and_trusted_only_once_named(registry):
    registry.identify(bursts(6))
    assert [(new.device, new.bursts) for new in registry.discover(dry_run=True)] == [("new-1", 12)]
    assert "new-1" not in census(registry)
    registry.discover()
    assert registry.unknown_count() == 0
    assert registry.identify(bursts(6, 1, take=1))[0].verdict == "unconfirmed"
    registry.rename("new-1", "garage")
    verdict = registry.identify(bursts(6, 1, take=1))[0]
    assert (verdict.verdict, verdict.device) == ("known", "garage")


def test_the_false_rejections_of_busy_devices_become_no_device(tmp_path):
    site = Site("wifi", seed=1, snr_db=25)
    with Registry(tmp_path / "site.db") as registry:
        registry.enroll(site.frames(10, 40))
        registry.identify(site.frames(10, 2000, take=1))
        assert registry.unknown_count() > 50
        assert registry.discover() == []
        registry.identify(site.frames([13], 20))
        assert [new.claimed for new in registry.discover()] == [site.addresses([13])]


def test_too_few_bursts_wait_for_more(registry):
    registry.identify(bursts(6, 4))
    assert (registry.discover(), registry.unknown_count()) == ([], 4)
    registry.identify(bursts(6, 1, take=1))
    assert [new.bursts for new in registry.discover()] == [5]


def test_a_kept_stranger_that_was_enrolled_since_is_not_discovered(registry):
    registry.identify(bursts(6))
    registry.enroll(bursts(6, 20, take=1))
    assert registry.discover() == []


def test_without_remembering_the_file_is_untouched(registry):
    before = registry.path.read_bytes()
    registry.identify(many([0, 6], take=1), remember=False)
    registry.evaluate(many([0, 6], take=1))
    registry.devices()
    assert registry.path.read_bytes() == before


def test_split_takes_apart_what_merge_joined(registry):
    assert registry.merge("r0", "r1") == "r0"
    assert census(registry) == {"r0": 40, "r2": 20}
    assert registry.split("r0") == ["r0", "r0-2"]
    named = [set(registry.identify(bursts(radio, take=1)).nearest) for radio in (0, 1)]
    assert sorted(map(tuple, named)) == [("r0",), ("r0-2",)]


def test_split_by_source(registry, tmp_path):
    registry.enroll(bursts(5, device="r0", source=str(tmp_path / "odd" / "a.npz")))
    registry.split("r0", "odd one", sources=[tmp_path / "odd"])
    assert census(registry) == {"r0": 20, "r1": 20, "r2": 20, "odd one": 12}


def test_merge_keeps_the_confirmed_name_and_the_sightings(registry):
    registry.identify(bursts(6))
    registry.discover()
    accepted = registry.identify(bursts(6, take=1)).accepted.sum()
    assert registry.merge("new-1", "r2") == "r2"
    assert len(registry.sightings(device="r2")) == accepted > 0


def test_undo_returns_through_every_change_to_the_same_verdicts(registry):
    probe = many(range(7), 3, take=9)
    registry.identify(bursts(6))
    changes = [
        registry.discover,
        lambda: registry.confirm("new-1"),
        lambda: registry.enroll(bursts(4)),
        lambda: registry.rename("r4", "shed"),
        lambda: registry.merge("r0", "r1"),
        lambda: registry.split("r0"),
        lambda: registry.refit(frr=0.2),
        lambda: registry.calibrate(many([2], take=3), "attic"),
        lambda: registry.forget("r2"),
    ]
    states = []
    for change in changes:
        states.append((census(registry), registry.unknown_count(), registry.identify(probe, remember=False)))
        change()
    for devices, unknown, verdicts in reversed(states):
        registry.undo()
        now = registry.identify(probe, remember=False)
        assert (census(registry), registry.unknown_count()) == (devices, unknown)
        assert list(now.verdict) == list(verdicts.verdict)
        assert now.score == pytest.approx(verdicts.score, rel=1e-2, abs=1e-2)
    registry.undo()
    assert census(registry) == {}
    with pytest.raises(EmitprintError, match="nothing to undo"):
        registry.undo()


def test_history_and_buffers_are_bounded(registry, monkeypatch):
    monkeypatch.setattr(unknowns, "MOST_BYTES", 10 * 64 * 8)
    monkeypatch.setattr(sightings, "MOST_SIGHTINGS", 25)
    registry.identify(many([6, 0], 40, take=1))
    assert 0 < registry.unknown_count() <= 10
    assert len(registry.sightings()) == 25
    assert row_counts(registry)[0][0] == 60 + remembering.RECENT_BURSTS
    for number in range(history.UNDO_DEPTH + 3):
        registry.rename(registry.roster.names[0], f"name {number}")
    assert len(registry.history()) == history.UNDO_DEPTH


def test_calibration_does_not_guess_at_strangers(registry):
    with pytest.raises(EmitprintError, match="unclear which"):
        registry.calibrate(bursts(6, device=None), "attic")
    assert registry.calibrate(many(range(3), take=1, device=None), "attic").devices == 3


def test_equalised_frames_are_not_judged_against_raw_ones(tmp_path):
    with Registry(tmp_path / "site.db") as registry:
        registry.enroll(replace(many(range(2)), signal="wifi"))
        with pytest.raises(UsageError, match="are equalised"):
            registry.identify(replace(bursts(0), signal="wifi", equalised=True))


def test_a_device_joins_a_large_registry_without_reading_the_others(registry, monkeypatch):
    registry.enroll(many(range(3), 100, take=5))
    with monkeypatch.context() as patch:
        patch.setattr(enrolling, "CROWD_FRAMES", 300)
        patch.delattr(frame_store, "read")
        report = registry.enroll(bursts(5, claimed="five"))
    assert [(one.bursts, one.added) for one in report.devices] == [(120, 0)] * 3 + [(12, 12)]
    later = many([0, 5], take=1, claimed="five")
    verdicts = registry.identify(later)
    assert list(verdicts.nearest) == list(later.device)
    assert set(verdicts.alert[:12]) == {"spoof"}
    assert verdicts.accepted[12:].mean() > 0.8
    registry.undo()
    assert census(registry) == {"r0": 120, "r1": 120, "r2": 120}


def test_enrolled_frames_come_back_exactly(registry):
    ragged = Frames.of_rows(
        [bursts(4).iq[0], bursts(4).iq[1][:50]], 1e6, device="r4", day="monday", snr_db=[7, None]
    )
    registry.enroll(ragged)
    with Registry(registry.path) as reopened:
        stored = reopened.frames("r4")
    assert np.array_equal(stored.iq, ragged.iq)
    assert (stored.length.tolist(), stored.day.tolist(), stored.snr_db[0]) == ([64, 50], ["monday"] * 2, 7)


def test_a_fit_in_an_older_form_is_rebuilt_from_the_frames(registry):
    probe = many(range(4), take=1)
    before = registry.identify(probe, remember=False)
    with closing(sqlite3.connect(registry.path)) as connection, connection:
        connection.execute("UPDATE blobs SET content = zeroblob(40)")
    with Registry(registry.path) as reopened:
        assert list(reopened.identify(probe, remember=False)) == list(before)


def test_accents_name_one_device_however_they_are_composed(registry):
    registry.enroll(bursts(4, device="cafe\u0301"))
    registry.enroll(bursts(4, take=1, device="caf\u00e9 "))
    assert census(registry)["caf\u00e9"] == 24


@pytest.mark.parametrize(
    ("mistake", "error", "cause"),
    [
        (lambda registry: registry.rename("r0", "r1"), EmitprintError, "already a device"),
        (lambda registry: registry.rename("r0", "a\nb"), UsageError, "printable"),
        (lambda registry: registry.forget("r0", "r11"), EmitprintError, "did you mean 'r1'"),
        (lambda registry: registry.enroll(replace(bursts(4), signal="burst")), UsageError, "--signal"),
        (lambda registry: registry.merge("r0", "r0"), UsageError, "two different"),
        (lambda registry: registry.refit(frr=0), UsageError, "between 0 and 1"),
        (lambda registry: registry.refit(recipe="magic"), UsageError, "no recipe 'magic'"),
        (lambda registry: registry.split("r0", sources=["nowhere"]), EmitprintError, "no burst"),
        (lambda registry: registry.enroll(bursts(4, device=None)), EmitprintError, "no device name"),
    ],
)
def test_a_mistake_is_explained_and_changes_nothing(registry, mistake, error, cause):
    before = registry.path.read_bytes()
    with pytest.raises(error, match=cause):
        mistake(registry)
    assert registry.path.read_bytes() == before
