"""The comparators' scorers, against values from DPR-RFFI's release and against other libraries."""

import numpy as np
import pytest
from scipy import stats
from sklearn.linear_model import LogisticRegression
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, normalize
from sklearn.svm import OneClassSVM

from emitprint.openset.comparators.centres import NearestMean, ParetoTail
from emitprint.openset.comparators.class_outputs import Energy, EnergyAndDistance, OpenMax, fit_weibull
from emitprint.openset.comparators.logistic import Logistic
from emitprint.openset.comparators.neighbours import CosineVote, DistanceRatio, EuclideanVote
from emitprint.openset.comparators.prototypes import Prototypes
from emitprint.openset.comparators.svdd import Boundaries

FEATURES = np.float32([[4, 0], [5, 1], [3, 1], [8, 1], [0, 3], [1, 4], [1, 7], [2, 3]])
LABELS = np.repeat([0, 1], 4)
QUERY = np.float32([[3, 2]])
ON_FEATURES = [CosineVote, DistanceRatio, EuclideanVote, NearestMean, ParetoTail, Boundaries, Logistic]


def blobs(each, seed=0, spread=0.3, classes=3):
    labels = np.arange(classes).repeat(each)
    noise = np.random.default_rng(seed).normal(0, spread, (len(labels), 6))
    return np.float32(1 + 2 * np.eye(6)[labels] + noise), labels


@pytest.mark.parametrize(
    ("scorer", "score"), [(CosineVote, 0.092201), (DistanceRatio, 0.458070), (NearestMean, 0.962852)]
)
def test_reference_scores(scorer, score):
    assert scorer.fit(FEATURES, LABELS).match(QUERY) == (0, pytest.approx([score], abs=1e-5))


def test_reference_energy():
    assert Energy().match(None, np.float32([[2, 0, -1]])) == (0, pytest.approx([-2.169846], abs=1e-5))


def test_reference_openmax():
    fitted = OpenMax.fit(FEATURES, FEATURES, LABELS)
    assert fitted.shapes == pytest.approx([1.5071, 1.6543], abs=1e-3)
    assert fitted.scales == pytest.approx([1.7955, 1.7175], abs=1e-3)
    nearest, log_odds = fitted.match(QUERY, QUERY)
    assert (nearest, stats.logistic.cdf(log_odds)) == (0, pytest.approx([0.4922], abs=1e-3))


def test_openmax_still_ranks_bursts_whose_probability_rounds_to_one():
    features, labels = blobs(80)
    fitted, logits = OpenMax.fit(features, np.eye(3)[labels], labels), np.float32([[200, 100, 0]] * 2)
    scores = fitted.match(features[:2] + 50, logits * [[1], [2]])[1]
    assert stats.logistic.cdf(scores).tolist() == [1, 1]
    assert scores[0] < scores[1]


def test_openmax_fits_the_twenty_furthest_of_the_features_classified_rightly():
    features, labels = blobs(80)
    logits = np.eye(3)[np.where(np.arange(240) < 10, 1, labels)]
    right = features[10:80]
    tail = np.sort(np.linalg.norm(right - right.mean(axis=0), axis=1))[-20:]
    shape, _, scale = stats.weibull_min.fit(tail, floc=0)
    fitted = OpenMax.fit(features, logits, labels)
    assert (fitted.shapes[0], fitted.scales[0]) == pytest.approx((shape, scale), rel=1e-3)


def test_equal_distances_give_a_step():
    shape, scale = fit_weibull(np.full(5, 2.0))
    assert stats.weibull_min(shape, scale=scale).cdf([1.99, 2.01]) == pytest.approx([0, 1], abs=1e-6)


def test_opensvdd_equals_scikit_learns_machines():
    (features, labels), queries = blobs(60), blobs(10, seed=1, spread=0.6)[0]
    depths = []
    for own in (features[labels == label].astype(float) for label in range(3)):
        machine = OneClassSVM(nu=0.03, gamma="scale").fit(own)
        inside = np.quantile(np.maximum(machine.decision_function(own), 1e-6), 0.95)
        depths.append(machine.decision_function(queries) / inside)
    nearest, score = Boundaries.fit(features, labels).match(queries)
    np.testing.assert_array_equal(nearest, np.argmax(depths, axis=0))
    np.testing.assert_allclose(score, -np.max(depths, axis=0), atol=1e-5)


@pytest.mark.parametrize(("each", "tail"), [(50, 20), (1000, 30)])
def test_hyperrsi_equals_scipys_pareto_tail(each, tail):
    (features, labels), queries = blobs(each), blobs(30, seed=1, spread=0.5)[0]
    centroids = normalize([normalize(features)[labels == label].mean(axis=0) for label in range(3)])
    own, distances = (1 - (normalize(x) @ centroids.T).max(axis=1) for x in (features, queries))
    start = np.sort(own)[-20] if tail == 20 else np.quantile(own, 0.99)
    pareto = stats.genpareto(*stats.genpareto.fit(np.maximum(np.sort(own)[-tail:] - start, 1e-6), floc=0))
    expected = np.where(distances <= start, distances / start, 1 + pareto.cdf(distances - start)) / 2
    assert expected.min() < 0.5 < expected.max()
    np.testing.assert_allclose(ParetoTail.fit(features, labels).match(queries)[1], expected, atol=1e-3)


def test_hyperrsi_still_ranks_past_the_end_of_a_bounded_tail():
    scorer = ParetoTail(np.float32([[1, 0]]), start=0.001, shape=-1.0, scale=0.001)
    near, far = scorer.match(np.float32([[1, 0.5], [1, 2]]))[1]
    assert 1 <= near < far < 1 + 1e-5


def test_ossei_adds_the_standardised_energy_and_distance():
    # Both classes lie 1, 1, 3 and 3 from their mean, with energies of mean 5 and deviation 2.
    features = np.float32([-3, -1, 1, 3, 17, 19, 21, 23])[:, None]
    energies = np.float32([3, 3, 7, 7] * 2)[:, None].repeat(2, axis=1)
    fitted = EnergyAndDistance.fit(features, energies, LABELS)
    assert fitted.match(np.float32([[16]]), np.float32([[5, 11]])) == (1, (11 - 5) / 2 + (4 - 2) / 1)


def test_shen_equals_scikit_learns_fifteen_neighbours():
    (features, labels), queries = blobs(40, spread=1), blobs(20, seed=1, spread=1)[0]
    reference = KNeighborsClassifier(15).fit(normalize(features), labels)
    nearest, score = EuclideanVote.fit(features, labels).match(queries)
    np.testing.assert_array_equal(nearest, reference.predict(normalize(queries)))
    np.testing.assert_allclose(score, reference.kneighbors(normalize(queries))[0].mean(axis=1), atol=1e-5)


def test_shen_can_name_a_device_of_few_bursts():
    features, labels = blobs(40)
    assert EuclideanVote.fit(features[:84], labels[:84]).match(features[-5:])[0].tolist() == [2] * 5


@pytest.mark.parametrize("classes", [2, 4])
def test_opengcd_equals_scikit_learns_probabilities(classes):
    (features, labels), queries = blobs(30, spread=1, classes=classes), blobs(10, seed=1)[0]
    chances = (
        make_pipeline(StandardScaler(), LogisticRegression()).fit(features, labels).predict_proba(queries)
    )
    nearest, score = Logistic.fit(features, labels).match(queries)
    np.testing.assert_array_equal(nearest, chances.argmax(axis=1))
    np.testing.assert_allclose(score, 1 - chances.max(axis=1), atol=1e-3)


def test_a_group_has_the_probability_of_its_prototypes_together():
    prototypes = Prototypes(np.float32([[1, 0], [0, 1], [0, -1]]), np.array([1, 0, 0]))
    query = np.float32([[2, 0]])
    assert prototypes.shares(query)[0] == pytest.approx(np.array([2, np.exp(10)]) / (2 + np.exp(10)))
    assert prototypes.group(query) == 1


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scorer", ON_FEATURES)
@pytest.mark.parametrize(
    "features",
    [np.float32([[1, 0], [0, 1]]), np.float32([[1, 0], [0, 1]] * 4), np.zeros((6, 2), np.float32)],
    ids=["one a device", "repeats", "a dead encoder"],
)
def test_degenerate_features_give_finite_scores(scorer, features):
    fitted = scorer.fit(features, np.arange(len(features)) % 2)
    assert np.isfinite(fitted.match(np.float32([[3, 2], [0, 0]]))[1]).all()
