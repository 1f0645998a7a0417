import numpy as np
import pytest

from emitprint.discovery import osrwc
from emitprint.discovery.osrwc import device_radius, osrwc_groups, score_weights
from emitprint.metrics import adjusted_rand_index
from emitprint.openset.neighbours import nearest_by_distance, unit_length

CENTRES = unit_length(np.random.default_rng(0).normal(size=(17, 16)))


def heard(devices, each, rng, spread=0.04):
    labels = np.repeat(devices, each).astype(int)
    return unit_length(CENTRES[labels] + rng.normal(0, spread, (len(labels), 16))), labels


def discover(strangers, each, seed, false_rejections=1, weighted=True):
    """Ten devices are enrolled, and each adds some poor bursts to the buffer. Returns their groups last."""
    rng = np.random.default_rng(seed)
    enrolled, _ = heard(range(10), 35, rng)
    new, truth = heard(range(10, 10 + strangers), each, rng)
    buffer = np.vstack([new, heard(range(10), false_rejections, rng, spread=0.07)[0]])
    scores = nearest_by_distance(buffer, enrolled)[0][:, 0] if weighted else None
    groups = osrwc_groups(buffer, scores, device_radius(enrolled), 5, seed)
    return truth, groups[: len(new)], groups[len(new) :]


def test_weights_follow_the_quartiles_and_ties_take_the_lower():
    assert score_weights(np.array([8.0, 1, 2, 3, 4, 5, 6, 7])).tolist() == [4, 1, 1, 2, 2, 3, 3, 4]
    assert score_weights(np.ones(6)).tolist() == [1] * 6


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("each", [6, 25])
@pytest.mark.parametrize("strangers", [0, 1, 2, 5, 7])
def test_it_finds_none_one_or_many(strangers, each, seed):
    truth, groups, mistaken = discover(
        strangers, each, seed, false_rejections=each // 25 or int(not strangers)
    )
    assert np.concatenate([groups, mistaken]).max() + 1 == strangers
    assert not strangers or adjusted_rand_index(truth[groups >= 0], groups[groups >= 0]) == 1
    assert np.sum(groups >= 0) >= 0.8 * len(groups)


def test_weighting_finds_clear_strangers_that_are_too_few_without_it():
    on, off = (discover(7, 11, 0, false_rejections=8, weighted=weighted)[1] for weighted in (True, False))
    assert len(set(on) - {-1}) == 7
    assert len(set(off) - {-1}) < 7


def test_bursts_beyond_the_sample_join_their_neighbours(monkeypatch):
    monkeypatch.setattr(osrwc, "MOST_CLUSTERED", 150)
    truth, groups, _ = discover(3, 400, 0, false_rejections=0)
    assert adjusted_rand_index(truth, groups) > 0.98


@pytest.mark.parametrize(("count", "expected"), [(0, []), (4, [-1] * 4), (30, [0] * 30)])
def test_too_few_or_identical_bursts(count, expected):
    assert osrwc_groups(CENTRES[[0] * count], np.ones(count), 0.1, 5, 0).tolist() == expected
