import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from emitprint.discovery.anchored_means import FREE, anchored_means, gcd_count, opengcd_count

KNOWN = 4


def site(strangers, seed=0):
    """Labelled vectors of the known devices, then free ones: a few of theirs, and 20 of each stranger."""
    labelled = np.arange(KNOWN).repeat(25)
    truth = np.concatenate([labelled, np.arange(KNOWN).repeat(3), np.arange(strangers).repeat(20) + KNOWN])
    vectors = np.eye(12)[truth] + np.random.default_rng(seed).normal(0, 0.05, (len(truth), 12))
    return np.float32(vectors), np.where(np.arange(len(truth)) < len(labelled), truth, FREE), truth


@pytest.mark.parametrize("count", [gcd_count, opengcd_count])
@pytest.mark.parametrize("strangers", [0, 1, 5])
def test_the_strangers_are_counted_and_grouped(count, strangers):
    vectors, labels, truth = site(strangers)
    rng = np.random.default_rng(0)
    found = count(vectors, labels, 7, rng)
    assert found == KNOWN + strangers
    members = anchored_means(vectors, labels, found, rng).members
    assert adjusted_rand_score(truth, members) == 1
    np.testing.assert_array_equal(members[truth < KNOWN], truth[truth < KNOWN])


def test_a_labelled_vector_stays_with_its_device_and_a_free_one_moves_the_centre():
    vectors, labels = np.float32([[0], [9], [10], [3]]), np.array([0, 0, 1, FREE])
    clusters = anchored_means(vectors, labels, 2, np.random.default_rng(0))
    assert clusters.members.tolist() == [0, 0, 1, 0]
    assert clusters.centres.ravel().tolist() == [4, 10]
    assert clusters.inertia == 16 + 25 + 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("count", [gcd_count, opengcd_count])
@pytest.mark.parametrize("labels", [[0, 0, 1, 1], [0, 0, 0, FREE], [0, 1, FREE, FREE]])
def test_identical_vectors_make_no_new_cluster(count, labels):
    vectors, labels, rng = np.ones((4, 3), np.float32), np.array(labels), np.random.default_rng(0)
    clusters = anchored_means(vectors, labels, count(vectors, labels, 15, rng), rng)
    assert len(clusters.centres) == labels.max() + 1
