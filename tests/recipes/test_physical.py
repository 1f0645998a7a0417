from dataclasses import replace

import numpy as np
import pytest
from made_sensors import RATE, TUNING, TYRE, Sensor, noise

import emitprint
from emitprint import storage
from emitprint.errors import EmitprintError, UsageError
from emitprint.io.frames import Frames, is_set
from emitprint.metrics import adjusted_rand_index, open_set_metrics
from emitprint.openset import grouped
from emitprint.recipes import physical
from emitprint.recipes.physical import PhysicalRecipe
from emitprint.recipes.recipe import Enrolment, Settings
from emitprint.simulate import Site
from emitprint.specs import NoOptions

SETTINGS = Settings(NoOptions())
THERMOMETERS = [Sensor(carrier) for carrier in (-40e3, 0.0, 35e3)]
TYRES = [TYRE.moved(hertz) for hertz in (-5e3, -1e3, 3e3)]


def enrolment_of(parts):
    return Enrolment(Frames.join(parts), np.repeat(np.arange(len(parts)), [len(part) for part in parts]))


def fit(parts):
    return PhysicalRecipe.fit(enrolment_of(parts), SETTINGS)


def named(recipe, frames):
    scores = recipe.score(frames)
    return np.where(scores.accepted, scores.nearest, -1).tolist()


def interference(count, **columns):
    rng = np.random.default_rng(count)
    tone = np.exp(2j * np.pi * 70e3 / RATE * np.arange(3000))
    rows = [noise(rng, 3000) * (0.05 if row % 2 else 1) + tone * (row % 2) for row in range(count)]
    return Frames.of_rows(rows, RATE, frequency=TUNING, **columns)


@pytest.fixture(scope="module")
def site():
    """Three thermometers and three tyre sensors in one enrolment."""
    enrolment = enrolment_of(
        [unit.frames(6, wander=300) for unit in THERMOMETERS] + [unit.frames(6, wander=40) for unit in TYRES]
    )
    return PhysicalRecipe.fit(enrolment, SETTINGS), enrolment


@pytest.mark.parametrize("conditions", [{}, {"snr_db": 10}, {"gain": 3}], ids=str)
def test_mixed_makes_are_named_at_any_level(site, conditions):
    later = Frames.join([unit.frames(1, 1, **conditions) for unit in THERMOMETERS + TYRES])
    assert named(site[0], later) == list(range(6))


def test_strangers_other_makes_and_interference_are_rejected(site):
    strangers = [Sensor(-20e3), TYRE.moved(1e3), Sensor(0.0, "ppm", 3000), replace(TYRES[0], deviation=20e3)]
    later = Frames.join([unit.frames(1) for unit in strangers] + [interference(4)])
    assert named(site[0], later) == [-1] * 8
    assert (site[0].score(later).nearest >= 0).all()


@pytest.mark.parametrize(("unit", "drift", "other"), [(Sensor(), 3e3, 30e3), (TYRE, 300, 6e3)])
def test_one_device_and_two_bursts_are_enough(unit, drift, other):
    later = Frames.join([unit.moved(hertz).frames(2, 1) for hertz in (0, drift, other)])
    assert named(fit([unit.frames(2)]), later) == [0, 0, 0, 0, -1, -1]


def test_the_bits_neither_admit_a_clone_nor_bar_the_owner():
    bits = np.random.default_rng(0).integers(2, size=48)
    recipe = fit([unit.frames(5, bits=bits) for unit in THERMOMETERS])
    assert named(recipe, THERMOMETERS[1].frames(3, 1, bits=1 - bits)) == [1] * 3
    tuned_clone = replace(THERMOMETERS[1], pulse_slope=6e6, rise=24e-6)
    assert named(recipe, tuned_clone.frames(3, bits=bits)) == [-1] * 3


def test_a_simulated_clone_of_exact_bits_is_rejected():
    made = Site("ook", seed=2)
    recipe = fit([made.frames([device], 6) for device in range(3)])
    assert named(recipe, made.frames([0], 4, take=1)) == [0] * 4
    assert named(recipe, made.frames([7], 4, spoofers={7: 0})) == [-1] * 4


def test_a_far_drifted_carrier_is_excused_only_where_other_features_vouch():
    distinct = [
        replace(unit, chip_rate=5000 + 70 * step, pulse_slope=3e6 * step, stretch=8e-6 * step)
        for step, unit in enumerate(THERMOMETERS, -1)
    ]
    assert (
        named(fit([unit.frames(6) for unit in THERMOMETERS]), THERMOMETERS[1].moved(15e3).frames(3))
        == [-1] * 3
    )
    assert named(fit([unit.frames(6) for unit in distinct]), distinct[1].moved(15e3).frames(3)) == [1] * 3


def test_carrier_and_clock_may_move_together_in_another_season_but_a_stranger_may_not():
    units = [
        replace(
            TYRE.moved(6e3 * step), chip_rate=19200 * (1 + 0.015 * step), deviation=35e3 * (1 + 0.04 * step)
        )
        for step in (-1, 0, 1)
    ]
    recipe = fit([unit.frames(6) for unit in units])
    cold = replace(units[1].moved(1500), chip_rate=19200 * 1.003)
    assert named(recipe, cold.frames(3)) == [1] * 3
    assert named(recipe, replace(cold, deviation=35.7e3).frames(3)) == [-1] * 3
    assert named(fit([unit.frames(6) for unit in TYRES]), TYRES[1].moved(1500).frames(3)) == [-1] * 3


def test_a_crowded_make_gets_less_room_for_a_change_of_season():
    def score(carriers):
        recipe = fit([Sensor(carrier).frames(4) for carrier in carriers])
        return recipe.score(Sensor(8e3).frames(3, 1)).score.mean()

    assert (
        score([-50e3, 0, 50e3]) < score([0, *np.linspace(-52e3, -40e3, 8), *np.linspace(40e3, 52e3, 8)]) - 0.5
    )


def test_strays_are_set_aside_and_not_learned():
    neighbour = Sensor(90e3, "ppm", 3000)
    strays = [interference(8), neighbour.frames(2), THERMOMETERS[1].frames(3, 1), Sensor(-70e3).frames(1)]
    recipe = fit([Frames.join([THERMOMETERS[0].frames(6), *strays]), THERMOMETERS[1].frames(6)])
    assert recipe.findings().set_aside == list(range(6, 20))
    assert named(recipe, Frames.join([neighbour.frames(1, 2), THERMOMETERS[1].frames(1, 2)])) == [-1, 1]


def test_a_device_may_have_several_states():
    states = [Sensor(-40e3), Sensor(10e3), TYRE]
    recipe = fit([Frames.join([unit.frames(5) for unit in states])])
    assert named(recipe, Frames.join([unit.frames(1, 1) for unit in [*states, Sensor(-15e3)]])) == [
        0,
        0,
        0,
        -1,
    ]


def test_a_rarer_kind_of_message_on_the_same_carrier_is_kept():
    status = Sensor(code="ppm", chip_rate=3000)
    recipe = fit([Frames.join([Sensor().frames(9), status.frames(2), status.moved(40e3).frames(2)])])
    assert recipe.findings().set_aside == [11, 12]


def test_findings_name_the_telling_feature_and_the_twins():
    findings = fit([Sensor(carrier).frames(5) for carrier in (-40e3, 30e3, 30.5e3)]).findings()
    assert next(iter(findings.separation)) == "carrier"
    assert findings.confusable == [(1, 2)]


def test_separation_compares_units_of_one_make(site):
    assert site[0].findings().separation["keying rate"] < 1


def test_what_cannot_be_measured_is_unscoreable(site):
    scraps = Frames.of(np.ones((2, 8), complex), RATE)
    scores = site[0].score(Frames.join([scraps[:1], TYRES[0].frames(1)]))
    assert (scores.nearest.tolist(), scores.accepted.tolist()) == ([-1, 3], [False, True])
    assert np.isnan(scores.score[0])
    assert site[0].explain(scraps, np.array([0, 1])) == [[], []]
    assert np.isfinite(site[0].embed(scraps)).all()
    with pytest.raises(EmitprintError, match="no burst"):
        fit([scraps])
    assert fit([scraps, TYRE.frames(2)]).findings().set_aside == [0, 1]


def test_a_stored_recipe_scores_each_row_alone(site):
    later = Frames.join([unit.frames(1, 3) for unit in THERMOMETERS + TYRES])
    restored = storage.restore(storage.dump(site[0]), PhysicalRecipe)
    assert [restored.score(row).score[0] for row in later.batches(1)] == pytest.approx(
        site[0].score(later).score
    )


def test_explain_gives_the_amount_in_units(site):
    drifted, tyre = site[0].explain(
        Frames.join([TYRES[1].moved(900).frames(1), TYRE.frames(1)]), np.array([4, 0])
    )
    assert (drifted[0].feature, drifted[0].unit) == ("carrier", "Hz")
    assert drifted[0].amount == pytest.approx(900, abs=100)
    assert drifted[0].sigmas > 3
    assert tyre[0].feature == "modulation"


def test_fusing_names_weak_groups_and_ignores_interference_in_them(site):
    parts = [TYRES[0].frames(8, snr_db=3), interference(5), TYRES[2].frames(2, 1), Sensor(-20e3).frames(3)]
    fused = site[0].fuse(Frames.join(parts), np.repeat([0, 1, 1, 2], [8, 5, 2, 3]))
    assert np.where(fused.accepted, fused.nearest, -1).tolist() == [3, 5, -1]


def on_other_receiver(unit, count, seed=5):
    ppm = 30e-6
    return replace(unit.moved(ppm * TUNING), chip_rate=unit.chip_rate * (1 + ppm)).frames(
        count, seed, receiver="attic"
    )


def test_calibration_learns_a_receivers_offset(site):
    recipe = site[0].calibrated(Enrolment(on_other_receiver(TYRES[0], 5), np.full(5, 3)))
    assert recipe.receivers["attic"].carrier_ppm == pytest.approx(30, abs=0.3)
    assert recipe.receivers["attic"].clock_ppm == pytest.approx(30, abs=10)
    later = Frames.join([on_other_receiver(TYRES[1], 2), TYRES[1].frames(2, 5)])
    assert named(site[0], later) == [-1, -1, 4, 4]
    assert named(recipe, later) == [4] * 4
    with pytest.raises(UsageError, match="attic"):
        site[0].calibrated(Enrolment(on_other_receiver(TYRES[0], 2), np.full(2, 0)))


def test_a_device_enrolled_through_a_calibrated_receiver_is_known_on_both():
    recipe = fit([TYRES[0].frames(5), on_other_receiver(TYRES[1], 5)])
    sample = enrolment_of([on_other_receiver(unit, 3, 6) for unit in TYRES[:2]])
    later = Frames.join([on_other_receiver(TYRES[1], 1, 7), TYRES[1].frames(1, 7)])
    assert named(recipe.calibrated(sample).calibrated(sample), later) == [1, 1]


def test_a_large_enrolment_is_extended_from_the_new_frames_alone(site, monkeypatch):
    monkeypatch.setattr(physical, "_REFIT_UP_TO", 0)
    recipe, old = site
    blanked = replace(old.frames, iq=0 * old.frames.iq)
    grown = Enrolment(Frames.join([blanked, Sensor(-20e3).frames(5)]), np.append(old.labels, [6] * 5))
    later = Frames.join([Sensor(-20e3).frames(1, 1), TYRES[0].frames(1, 1)])
    assert named(recipe.extended(grown, SETTINGS, 6), later) == [6, 3]


def test_many_devices_are_found_through_the_shortlist():
    units = [TYRE.moved(900 * step) for step in range(-15, 15)] + THERMOMETERS
    assert named(
        fit([unit.frames(2) for unit in units]), Frames.join([unit.frames(1, 1) for unit in units])
    ) == list(range(33))


@pytest.mark.parametrize("count", [0, 1, 4])
def test_discovery_finds_each_stranger_and_nothing_else(site, count):
    strangers = [Sensor(-20e3), TYRE.moved(1e3), Sensor(70e3), Sensor(0.0, "ppm", 3000)][:count]
    rest = [interference(14), Sensor(-80e3).frames(4), THERMOMETERS[0].moved(3e3).frames(6)]
    unknown = Frames.join([unit.frames(5, wander=50) for unit in strangers] + rest)
    groups = site[0].cluster(unknown, site[1], SETTINGS)
    assert groups[5 * count :].tolist() == [-1] * 24
    assert set(groups[: 5 * count]) == set(range(count))
    assert adjusted_rand_index(np.repeat([*range(count), -1], [5] * count + [24]), groups) == 1


def test_discovery_allows_for_drift_only_among_bursts_of_several_days(site):
    unknown = Frames.join([Sensor(70e3 + hertz).frames(5) for hertz in (0, 5500)])
    later = np.repeat([0, 1], 5)
    for columns, devices in [({}, 2), ({"day": later}, 1), ({"timestamp": 1e9 + 86_400 * later}, 1)]:
        groups = site[0].cluster(unknown.with_columns(**columns), site[1], SETTINGS)
        assert (groups.min(), groups.max() + 1) == (0, devices)


@pytest.mark.parametrize("frr", [0.03, 0.1])
def test_the_budget_is_kept_where_bursts_scatter_and_nothing_is_left_of_the_tail_to_discover(frr):
    enrolment = enrolment_of([unit.frames(50, wander=250) for unit in TYRES])
    recipe = PhysicalRecipe.fit(enrolment, replace(SETTINGS, frr=frr))
    later = Frames.join([unit.frames(200, 1, wander=250) for unit in TYRES])
    rejected = ~recipe.score(later).accepted
    assert frr / 3 <= rejected.mean() <= 1.5 * frr
    assert recipe.cluster(later[rejected], enrolment, SETTINGS).max() == -1


def usable(folder):
    frames = emitprint.load(folder).frames()
    return frames[~is_set(frames.reason)]


def best_of_each_file(frames, scores):
    return grouped.heaviest(-np.nan_to_num(scores.score, nan=np.inf), grouped.numbered(frames.source))


@pytest.mark.parametrize("name", ["tesla", "oregon"])
def test_real_sensors_with_each_left_out(data, name):
    enrolled, later = usable(data / name / "enroll"), usable(data / name / "test")
    results = []
    for stranger in set(enrolled.device):
        names = sorted(set(enrolled.device) - {stranger})
        enrolment = enrolment_of([enrolled[enrolled.device == device] for device in names])
        recipe = PhysicalRecipe.fit(enrolment, SETTINGS)
        scores = recipe.score(later)
        rows = best_of_each_file(later, scores)
        truth = np.array([names.index(device) if device in names else -1 for device in later.device[rows]])
        results.append(open_set_metrics(truth, *(column[rows] for column in scores)))
        groups = recipe.cluster(later[~scores.accepted], enrolment, SETTINGS)
        assert groups.max() == 0
        assert set(later.device[~scores.accepted][groups == 0]) == {stranger}
    assert np.mean([result.closed for result in results]) >= 0.95
    assert np.mean([result.h_score for result in results]) >= 0.85


def test_a_real_remote_is_known_by_its_hardware_whatever_code_it_sends(data):
    thermometers, presses = usable(data / "oregon" / "enroll"), usable(data / "remote")
    parts = [thermometers[thermometers.device == name] for name in sorted(set(thermometers.device))]
    others = presses[presses.device != "A"]
    scores = fit([*parts, presses[presses.device == "A"]]).score(others)
    assert (scores.accepted & (scores.nearest == 4))[best_of_each_file(others, scores)].sum() >= 10
