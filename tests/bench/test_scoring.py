import numpy as np
import pytest

from emitprint import Frames
from emitprint.bench import scoring
from emitprint.bench.methods import Discovered
from emitprint.openset.scores import Scores


def frames(devices, **columns):
    return Frames.of(np.ones((len(devices), 4), complex), 1, device=list(devices), **columns)


def scores(nearest, accepted):
    return Scores(np.array(nearest), 1.0 - np.array(accepted), np.array(accepted, bool))


def test_discovery_by_hand():
    # a and b are enrolled; x, y and z unseen; w withheld. Group 2 is x, 3 is y, and 4 is surplus.
    test = frames("aaxxxyyzb")
    found = Discovered(
        rejected=np.arange(8),
        groups=np.array([4, 4, 2, 2, 3, 3, 3, -1]),
        before=scores([0, 0, 1, 0, 0, 0, 0, 0, 0, 0], [1, 0, 1, 1, 0, 0, 0, 0, 0, 0]),
        after=scores([0, 4, 1, 0, 2, 2, 3, 4, 2, 2], [1, 1, 1, 1, 1, 0, 1, 1, 1, 0]),
        seconds=0,
    )
    figures = scoring.discovery(["a", "b"], test, frames("aabbxxyzww"), found)
    expected = {"before": 3 / 4, "after": 2 / 4, "new": 3 / 4, "total": 5 / 8, "found": 3, "urr_after": 1 / 2}
    expected |= {"before_accepted": 2 / 4, "new_accepted": 2 / 4, "total_accepted": 4 / 8}
    assert {name: figures[name] for name in expected} == expected
    # 3 pairs agree; 5 share a device and 5 a group, among 28.
    assert figures["ari"] == pytest.approx((3 - 25 / 28) / (5 - 25 / 28))


def test_each_kind_of_shift_has_its_own_figures():
    enrolled = frames("a", receiver="r", day="d")
    test = frames("xaxaa", receiver=list("rssrs"), day=list("dddee"))
    shifts = scoring.by_shift(["a"], enrolled, test, scores([0] * 5, [1, 1, 0, 0, 1]))
    assert {name: (own["frr"], own["urr"]) for name, own in shifts.items()} == {
        "none": (None, 0),
        "receiver": (0, 1),
        "day": (1, None),
        "receiver and day": (0, None),
    }


def test_the_curves_enclose_the_areas():
    rng = np.random.default_rng(0)
    test = frames("a" * 2000 + "x" * 2000)
    found = Scores(rng.integers(0, 2, 4000), rng.normal(np.repeat([0, 1], 2000)), np.ones(4000, bool))
    curves, figures = scoring.curves(["a", "b"], test, found), scoring.open_set(["a", "b"], test, found)
    assert np.trapezoid(curves["roc"], curves["strangers"]) == pytest.approx(figures["auroc"], abs=0.003)
    assert np.trapezoid(curves["oscr"], curves["strangers"]) == pytest.approx(figures["oscr"], abs=0.003)
