import numpy as np
import pytest
from scipy.spatial.distance import cdist
from scipy.special import log_softmax
from sklearn.cluster import DBSCAN

from emitprint.openset import core_points
from emitprint.openset.codebook import LOGIT_SCALE, Codebook, lbg, quantised_gradients
from emitprint.openset.core_points import CorePoints, dbscan_trials
from emitprint.openset.neighbours import nearest_by_distance, unit_length

CENTRES = unit_length(np.random.default_rng(0).normal(size=(8, 16)))


def latents(devices, each, seed, spread=0.04):
    labels = np.repeat(devices, each)
    return unit_length(
        CENTRES[labels] + np.random.default_rng(seed).normal(0, spread, (len(labels), 16))
    ), labels


def test_lbg_reaches_the_known_optimum_for_a_uniform_line():
    line = np.linspace(0, 1, 4001, dtype=np.float32)[:, None]
    assert np.sort(lbg(line, 4).ravel()) == pytest.approx([1 / 8, 3 / 8, 5 / 8, 7 / 8], abs=0.01)


def test_lbg_splits_only_the_worst_cells_in_its_last_round():
    points = np.array([[0], [0.1], [10], [14]], np.float32)
    assert np.sort(lbg(points, 3).ravel()) == pytest.approx([0.05, 10, 14])


def test_lbg_gives_no_more_codewords_than_distinct_latents():
    assert cdist(CENTRES[:3], found := lbg(CENTRES[:3].repeat(9, axis=0), 64)).min(axis=1).max() < 1e-6
    assert len(found) == 3


def test_gradients_agree_with_finite_differences():
    rng = np.random.default_rng(0)
    points, labels = rng.normal(size=(20, 3)), rng.integers(2, size=20)
    parameters = [rng.normal(size=(4, 3)), 0.1 * rng.normal(size=(3, 2)), rng.normal(size=2)]

    def loss(codewords, weights, bias):
        quantised = codewords[cdist(points, codewords).argmin(axis=1)]
        chances = log_softmax(LOGIT_SCALE * quantised @ weights + bias, axis=1)[np.arange(20), labels]
        return np.mean(np.sum((points - quantised) ** 2, axis=1) - chances)

    for place, gradient in enumerate(quantised_gradients(points, labels, *parameters)):
        step = 1e-7 * rng.normal(size=gradient.shape)
        moved = [value + step if index == place else value for index, value in enumerate(parameters)]
        assert loss(*moved) - loss(*parameters) == pytest.approx(np.sum(gradient * step), rel=1e-3)


def test_a_device_may_own_distant_codewords():
    points, modes = latents(range(6), 30, seed=1)
    later, later_modes = latents(range(6), 30, seed=2)
    assert np.array_equal(Codebook.fit(points, modes % 3, None, 0).label(later), later_modes % 3)


def test_devices_crowded_into_a_small_region_keep_their_codewords():
    (points, labels), (later, _) = (latents(range(6), 30, seed, spread=0.15) for seed in (1, 2))
    codebook = Codebook.fit(1 + points / 100, labels, None, 0)
    assert len(codebook.labels) >= 30
    assert np.mean(codebook.label(1 + later / 100) == labels) > 0.95


def test_every_device_gets_a_codeword_however_few_were_asked_for():
    assert set(Codebook.fit(*latents(range(5), 10, seed=1), 2, 0).labels) == set(range(5))


def test_expansion_leaves_the_old_codewords_alone():
    old = Codebook.fit(*latents(range(3), 20, seed=1), None, 0)
    new = old.expanded(*latents([3, 4], [20, 2], seed=2))
    assert np.array_equal(new.codewords[: len(old.labels)], old.codewords)
    assert new.labels[len(old.labels) :].tolist() == [3, 3, 3, 3, 4, 4]
    assert new.label(CENTRES[:5]).tolist() == [0, 1, 2, 3, 4]


def test_the_grid_agrees_with_running_dbscan():
    points, _ = latents(range(4), 25, seed=3, spread=0.12)
    trials = dbscan_trials(points, nearest_by_distance(points, points, 15)[0])
    assert len({trial.clusters for trial in trials}) > 3
    for trial in trials[10::75]:
        found = DBSCAN(trial.radius, min_samples=trial.min_samples).fit_predict(points)
        assert (trial.clusters, trial.coverage) == (found.max() + 1, np.mean(found >= 0))


def test_the_right_count_is_found_where_few_radii_give_it():
    gaps = 0.2 + np.arange(6) / 500  # between seven dense stretches of a line, which close one by one
    starts = np.r_[0, np.cumsum(gaps + 0.19)]
    line = (starts[:, None] + np.arange(20) / 100).reshape(-1, 1).astype(np.float32)
    trials = dbscan_trials(line, nearest_by_distance(line, line, 15)[0])
    assert {trial.clusters for trial in trials} >= set(range(1, 8))


@pytest.mark.parametrize("searched", [6000, 200])
def test_core_points_keep_the_budget_and_reject_strangers(monkeypatch, searched):
    monkeypatch.setattr(core_points, "MOST_SEARCHED", searched)
    cores = CorePoints.fit(*latents(range(5), 100, seed=1), np.ones(500, bool), 0.05, 0)
    assert (cores.trial.clusters, cores.trial.coverage) == (5, 1)
    assert np.mean(cores.distance(latents(range(5), 400, seed=2)[0]) > cores.threshold) == pytest.approx(
        0.05, abs=0.025
    )
    assert cores.distance(latents([5, 6, 7], 50, seed=2)[0]).min() > cores.threshold


def test_frames_that_the_encoder_has_learnt_do_not_set_the_threshold():
    learnt, held = latents(range(5), 400, seed=1, spread=0.01), latents(range(5), 10, seed=2)
    points, labels = (np.concatenate(pair) for pair in zip(learnt, held, strict=True))
    cores = CorePoints.fit(points, labels, np.arange(2050) >= 2000, 0.05, 0)
    assert np.mean(cores.distance(latents(range(5), 100, seed=3)[0]) > cores.threshold) < 0.15


@pytest.mark.parametrize("each", [[1, 1], [2], [60, 1], [60, 60, 2]])
def test_a_device_with_very_few_bursts_still_has_a_core_point(each):
    points, labels = latents(range(len(each)), each, seed=1)
    cores = CorePoints.fit(points, labels, np.ones(len(labels), bool), 0.05, 0)
    assert set(cdist(cores.points, CENTRES).argmin(axis=1)) == set(labels)
