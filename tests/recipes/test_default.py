"""The default recipe on frames of a common preamble."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import radios
from threadpoolctl import threadpool_limits

import emitprint
from emitprint import Frames, UsageError, storage
from emitprint.encoders.waveform.paths import apparent_paths
from emitprint.metrics import match_groups, new_device_accuracy, open_set_metrics
from emitprint.openset import grouped
from emitprint.recipes.default import DefaultRecipe
from emitprint.recipes.fitting import prepare
from emitprint.recipes.recipe import Enrolment
from emitprint.signals.dsp import derotate
from emitprint.simulate import Site

SETTINGS = prepare("default", 0.03, 42, None)[1]
BLE = Site("ble", seed=3, snr_db=25)


def numbers(frames):
    return np.array([int(name.lstrip("txr")) for name in frames.device])


def enrolment(frames):
    return Enrolment(frames, grouped.numbered(frames.device))


def fit(frames, settings=SETTINGS):
    return DefaultRecipe.fit(enrolment(frames), settings)


def measures(scores, senders, enrolled):
    return open_set_metrics(np.where(senders < enrolled, senders, -1), *scores)


def bare(frames):
    return Frames.of(frames.iq, frames.sample_rate)


def mistuned(frames, hertz):
    return replace(frames, iq=derotate(frames.iq, np.full(len(frames), -hertz / frames.sample_rate)))


@cache
def ble():
    frames = BLE.frames(6, 10, days=4)
    return fit(frames), enrolment(frames), BLE.frames(10, 6, days=range(4, 10))


@pytest.mark.parametrize(
    ("signal", "equalised"),
    [("wifi", False), ("wifi", True), ("lora", False), ("adsb", False), ("ble", False)],
)
def test_each_signal_is_identified(signal, equalised):
    site = Site(signal, seed=11)
    later = site.frames(15, 10, take=1, equalised=equalised)
    found = measures(fit(site.frames(10, 24, equalised=equalised)).score(later), numbers(later), 10)
    assert found.closed >= 0.95
    assert found.auroc >= 0.9
    assert found.frr <= 0.06


@pytest.mark.parametrize("signal", ["wifi", "lora", "adsb", "ble"])
def test_one_device_and_two_bursts_of_unknown_rate_are_enough(signal):
    site = Site(signal, seed=4)
    later = site.frames(6, 10, take=1)
    recipe = fit(Frames.of(site.frames(1, 2).iq, 1.0, device="only"))
    found = measures(recipe.score(Frames.of(later.iq, 1.0)), numbers(later), 1)
    assert found.frr <= 0.1
    assert found.urr >= 0.4


def test_a_few_bursts_a_device_do_not_flatter_the_threshold():
    rejected = []
    for site in (Site("ble", seed) for seed in range(4)):
        rejected.append(~fit(site.frames(4, 9)).score(site.frames(4, 20, take=1)).accepted)
    assert np.mean(rejected) <= 0.045


@pytest.mark.parametrize("budget", [0.03, 0.15])
def test_the_budget_is_kept_on_other_days(budget):
    rejected = []
    for site in (Site("ble", seed) for seed in range(3)):
        recipe = fit(site.frames(8, 8, days=5), replace(SETTINGS, frr=budget))
        rejected.append(~recipe.score(site.frames(8, 3, days=range(5, 15))).accepted)
    assert budget / 3 <= np.mean(rejected) <= 1.5 * budget


def test_the_budget_is_kept_after_one_day_of_enrolment():
    sites = [Site(signal, seed) for signal in ("wifi", "lora", "adsb", "ble") for seed in range(20, 23)]
    rejected = [
        ~fit(site.frames(8, 24)).score(site.frames(8, 2, days=range(1, 13))).accepted for site in sites
    ]
    assert 0.01 <= np.mean(rejected) <= 0.045


def test_frames_weaker_than_the_enrolled_keep_the_budget_and_most_strangers_stay_out():
    found = []
    for seed in range(20, 23):
        recipe = fit(Site("ble", seed, snr_db=32).frames(8, 24))
        later = Site("ble", seed, snr_db=18).frames(12, 12, take=1)
        found.append(measures(recipe.score(later), numbers(later), 8))
    assert np.mean([run.frr for run in found]) <= 0.045
    assert np.mean([run.urr for run in found]) >= 0.6


@pytest.mark.parametrize(("receivers", "fewest", "most"), [(1, 1, 1), (6, 3, 8)])
def test_paths_are_counted_where_nothing_names_them(receivers, fewest, most):
    frames = Site("adsb", seed=20).frames(10, 36 // receivers, receivers=receivers)
    meter = fit(frames).waveform.meter
    assert fewest <= apparent_paths(meter, bare(frames), numbers(frames)) <= most


@pytest.mark.parametrize("devices", [4, 70])
def test_a_frame_scores_the_same_alone_and_in_batches_on_several_threads(devices):
    recipe, later = fit(BLE.frames(devices, 5)), BLE.frames(80, 24, take=1)
    with threadpool_limits(2):
        together = recipe.score(later)
    for row in range(0, len(later), 137):
        alone = recipe.score(later[row : row + 1])
        assert alone.nearest[0] == together.nearest[row]
        assert alone.score[0] == pytest.approx(together.score[row], abs=0.02)


def test_fusing_separates_what_single_frames_cannot():
    site = Site("ble", seed=2, snr_db=10)
    recipe, later = fit(site.frames(8, 20, days=3)), site.frames(14, 10, days=range(3, 7))
    groups = grouped.numbered(later.group)
    single = measures(recipe.score(later), numbers(later), 8)
    fused = measures(recipe.fuse(later, groups), numbers(later)[grouped.first_rows(groups)], 8)
    assert 1 - fused.auroc < (1 - single.auroc) / 2
    assert fused.frr <= 0.1
    np.testing.assert_allclose(
        recipe.fuse(later[:5], np.arange(5)).score, recipe.score(later[:5]).score, atol=1e-3
    )


def test_strays_in_the_enrolment_are_set_aside_and_stay_unknown():
    frames = Frames.join([BLE.frames(5, 30), BLE.frames([7], 4).with_columns(device="tx02")])
    frames.iq[3] = np.random.default_rng(0).normal(size=(frames.width, 2)) @ [1, 1j]
    recipe = fit(frames)
    assert recipe.findings().set_aside == [3, 150, 151, 152, 153]
    assert not recipe.score(BLE.frames([7], 10, take=1)).accepted.any()


def test_noise_is_rejected_and_never_becomes_a_device():
    recipe, enrolled, later = ble()
    noise = Frames.of(np.random.default_rng(0).normal(size=(100, later.width, 2)), later.sample_rate)
    assert not recipe.score(noise).accepted.any()
    assert (recipe.cluster(noise, enrolled, SETTINGS) == -1).all()
    assert recipe.explain(noise[:1], np.zeros(1, int))[0][0].sigmas > 5


def test_short_frames_are_judged_until_too_much_is_missing():
    recipe, _, later = ble()
    own = later[:12].with_columns(length=[later.width - 4] * 6 + [later.width // 2] * 6)
    scores = recipe.score(own)
    np.testing.assert_array_equal(scores.nearest, [0] * 6 + [-1] * 6)
    assert np.isnan(scores.score[6:]).all()
    np.testing.assert_array_equal(recipe.fuse(own, np.array([0] * 9 + [1] * 3)).nearest, [0, -1])
    assert [len(column) for column in recipe.score(later[:0])] == [0, 0, 0]


@pytest.mark.parametrize("strangers", [0, 1, 4])
def test_discovery_finds_as_many_devices_as_there_are(strangers):
    recipe, enrolled, later = ble()
    later = later[numbers(later) < 6 + strangers]
    # Some bursts of the enrolled devices are always among the rejected.
    unknown = later[~recipe.score(later).accepted | (np.arange(len(later)) % 5 == 0)]
    groups = recipe.cluster(bare(unknown), enrolled, SETTINGS)
    assert groups.max() + 1 == strangers
    assert np.mean(groups[numbers(unknown) < 6] >= 0) < 0.05
    assert len(match_groups(numbers(unknown), groups)) == strangers


def test_discovery_needs_five_bursts():
    recipe, enrolled, _ = ble()
    stranger = BLE.frames([7], 5, days=[5])
    assert recipe.cluster(stranger, enrolled, SETTINGS).tolist() == [0] * 5
    assert recipe.cluster(stranger[:4], enrolled, SETTINGS).tolist() == [-1] * 4


def test_strangers_that_differ_where_no_enrolled_device_does_are_told_apart():
    known = radios.many(range(3), 20)
    groups = fit(known).cluster(radios.many([5, 6], 20), enrolment(known), SETTINGS)
    assert sorted([groups[:20].tolist(), groups[20:].tolist()]) == [[0] * 20, [1] * 20]


def test_explaining_names_the_carrier_and_its_amount():
    recipe, _, later = ble()
    own, labels = later[:36], np.zeros(36, int)
    moved = [found[0] for found in recipe.explain(mistuned(own, 15e3), labels)]
    assert {(found.feature, found.unit) for found in moved} == {("carrier", "Hz")}
    assert np.mean([found.amount for found in moved]) == pytest.approx(15e3, rel=0.1)
    healthy = [[abs(one.sigmas) for one in sorted(found, key=str)] for found in recipe.explain(own, labels)]
    assert np.median(healthy, axis=0).max() < 1.3


def test_calibration_removes_a_receiver_from_the_frames_that_name_it():
    recipe, enrolled, later = ble()
    later = mistuned(later, 30e3).with_columns(receiver="cheap")
    senders = numbers(later)
    calibrated = recipe.calibrated(Enrolment(later[senders < 3], senders[senders < 3]))
    calibrated = storage.restore(storage.dump(calibrated), DefaultRecipe)
    others = later[(senders >= 3) & (senders < 6)]
    assert recipe.score(others).accepted.mean() < 0.3
    assert calibrated.score(others).accepted.mean() > 0.9
    np.testing.assert_equal(calibrated.score(bare(others)), recipe.score(bare(others)))

    newcomer = later[senders == 7]
    grown = Enrolment(Frames.join([enrolled.frames, newcomer[::2]]), np.append(enrolled.labels, [6] * 18))
    extended = calibrated.extended(grown, SETTINGS, 6)
    assert (extended.score(newcomer[1::2]).nearest == 6).all()
    assert extended.score(others).accepted.mean() > 0.9


def test_devices_beyond_those_learned_from_keep_their_labels():
    site = Site("adsb", seed=1, snr_db=35, spread=2)
    frames = site.frames(230, 6)
    frames = frames[(numbers(frames) % 7 > 0) | (np.arange(len(frames)) % 6 < 4)]
    later = site.frames(230, 2, take=1)
    right = DefaultRecipe.fit(Enrolment(frames, numbers(frames)), SETTINGS).score(later).nearest == numbers(
        later
    )
    assert right.mean() > 0.9
    assert right[numbers(later) % 7 == 0].mean() > 0.8


def with_address(frames, addresses):
    """The frames followed by the bits of an address."""
    bits = np.stack([np.random.default_rng(address).choice([-1, 1], 32) for address in addresses])
    tail = frames.iq[:, -1:] * np.exp(1j * np.pi / 8 * bits.repeat(4, axis=1).cumsum(axis=1))
    return Frames.of(np.hstack([frames.iq, tail]), frames.sample_rate, device=frames.device)


def test_an_address_in_the_frames_is_not_the_fingerprint():
    known, later = BLE.frames(5, 20), BLE.frames(8, 8, take=1)
    recipe = fit(with_address(known, numbers(known)))
    senders = numbers(later)
    honest, cloning = (recipe.score(with_address(later, sent)) for sent in (senders, (senders + 1) % 5))
    np.testing.assert_equal(cloning, honest)
    assert measures(honest, senders, 5).h_score > 0.85


@pytest.mark.parametrize("devices", [1, 3])
@pytest.mark.parametrize("signal", ["burst", None])
def test_whole_messages_of_sensors_go_to_the_physical_features(signal, devices):
    recipe = fit(replace(Site("fsk", seed=1).frames(devices, 4), signal=signal))
    assert recipe.physical is not None
    assert recipe.waveform is None


def test_views_can_be_chosen():
    site = Site("lora", seed=2)
    recipe = fit(site.frames(3, 12), prepare("default:views=Spectrogram+waveform", 0.03, 1, None)[1])
    later = site.frames(3, 5, take=1)
    assert recipe.findings().details["Views"] == "spectrogram, waveform"
    np.testing.assert_array_equal(recipe.score(later).nearest, numbers(later))
    with pytest.raises(UsageError, match="views is auto, or some of waveform"):
        prepare("default:views=colour", 0.03, 1, None)


def test_a_model_is_one_more_view():
    from brief_training import brief, model

    settings = replace(SETTINGS, model=model(brief("dpr")))
    recipe = storage.restore(storage.dump(fit(radios.many(range(6), 40), settings)), DefaultRecipe)
    later = radios.many(range(9), 10, take=1)
    assert "model" in recipe.findings().details["Views"]
    assert recipe.findings().separation["model"] > 1
    assert measures(recipe.score(later), numbers(later), 6).h_score > 0.9


def test_the_testbed_under_shift(data):
    known, test = (emitprint.load(data / "testbed" / name).frames() for name in ("enroll.npz", "test.npz"))
    recipe, senders = fit(known), numbers(test)
    scores = recipe.score(bare(test))
    single = measures(scores, senders, 20)
    assert (single.closed > 0.94, single.auroc > 0.96, single.oscr > 0.91, single.h_score > 0.8) == (
        True,
    ) * 4
    groups = grouped.numbered(test.group)
    fused = measures(recipe.fuse(bare(test), groups), senders[grouped.first_rows(groups)], 20)
    assert (fused.closed > 0.98, fused.auroc > 0.99, fused.h_score > 0.92) == (True,) * 3
    assert 0.01 <= single.frr <= 0.045
    assert 0.01 <= fused.frr <= 0.045

    assert (
        recipe.cluster(bare(test[~scores.accepted & (senders < 20)]), enrolment(known), SETTINGS).max() == -1
    )
    rejected = ~scores.accepted & (senders < 27) & (np.arange(len(test)) % 2 == 0)
    found = recipe.cluster(bare(test[rejected]), enrolment(known), SETTINGS)
    new = senders[rejected] >= 20
    assert 6 <= found.max() + 1 <= 8
    assert (
        new_device_accuracy(senders[rejected][new], found[new], match_groups(senders[rejected], found)) > 0.9
    )


def test_real_ble_devices_each_unknown_in_turn(data):
    known, test = (emitprint.load(data / "ble" / name).frames() for name in ("enroll.npz", "test.npz"))
    runs = []
    for absent in np.unique(known.device):
        names = np.setdiff1d(known.device, [absent])
        truth = np.where(test.device == absent, -1, np.searchsorted(names, test.device))
        found = open_set_metrics(truth, *fit(known[known.device != absent]).score(bare(test)))
        runs.append([found.closed, found.auroc, found.h_score])
    assert (np.mean(runs, axis=0) >= [0.99, 0.97, 0.8]).all()
