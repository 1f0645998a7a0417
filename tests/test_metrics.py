import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import roc_auc_score

from emitprint.metrics import adjusted_rand_index, match_groups, new_device_accuracy, open_set_metrics
from emitprint.openset.scores import budget_threshold


def test_hand_worked_values():
    score = np.array([0.1, 0.2, 0.4, 0.6, 0.8, 0.3, 0.6, 0.7, 0.9])
    truth, nearest = np.array([0] * 5 + [-1] * 4), np.array([0, 0, 1, 0, 0, 0, 0, 0, 0])
    found = open_set_metrics(truth, nearest, score, score <= 0.5)
    expected = {"closed": 0.8, "ccr": 0.4, "urr": 0.75, "frr": 0.4, "acc": 5 / 9, "h_score": 12 / 23}
    expected |= {"auroc": 0.725, "oscr": 0.6, "tp": 3, "fp": 2, "tn": 3, "fn": 1}
    assert vars(found) == pytest.approx(expected)


@given(
    st.lists(st.tuples(st.booleans(), st.integers(0, 6)), min_size=2).filter(
        lambda r: len({k for k, _ in r}) == 2
    )
)
def test_auroc_agrees_with_scikit_learn_through_ties(rows):
    stranger, score = (np.array(column) for column in zip(*rows, strict=True))
    found = open_set_metrics(-stranger.astype(int), np.zeros(len(rows), int), score.astype(float), score < 3)
    assert found.auroc == pytest.approx(roc_auc_score(stranger, score))


def test_measures_without_strangers_are_undefined():
    found = open_set_metrics(np.array([0, 1]), np.array([0, 0]), np.array([0.0, 1.0]), np.array([True, True]))
    assert (found.closed, found.frr) == (0.5, 0)
    assert found.auroc is found.oscr is found.urr is found.h_score is None


def test_an_unmeasured_burst_counts_as_rejected_and_ranks_last():
    score = np.array([0.0, np.nan, 5.0])
    found = open_set_metrics(
        np.array([0, 0, -1]), np.array([0, -1, 0]), score, np.array([True, False, False])
    )
    assert (found.closed, found.frr, found.auroc) == (0.5, 0.5, 0.5)


def test_a_surplus_group_and_an_undiscovered_device_are_errors():
    matching = match_groups(np.array([7, 7, 7, 8, 8, 9]), np.array([1, 1, 2, 0, 0, -1]))
    assert matching == {0: 8, 1: 7}
    assert new_device_accuracy(np.array([7, 7, 8, 9]), np.array([1, 2, 0, 0]), matching) == 0.5
    assert adjusted_rand_index(np.array([0, 0, 1, 1]), np.array([0, 0, 1, 2])) == pytest.approx(4 / 7)


@pytest.mark.parametrize(("count", "threshold"), [(100, 97), (50, 49), (33, 33), (1, 1)])
def test_the_threshold_keeps_the_budget(count, threshold):
    assert budget_threshold(np.arange(count, 0, -1), 0.03) == threshold
