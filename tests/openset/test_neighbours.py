import numpy as np
import pytest
from scipy.spatial.distance import cdist
from threadpoolctl import threadpool_limits

from emitprint.openset import neighbours
from emitprint.openset.neighbours import nearest_by_cosine, nearest_by_distance, unit_length, vote


@pytest.mark.parametrize(
    ("search", "metric"), [(nearest_by_cosine, "cosine"), (nearest_by_distance, "euclidean")]
)
@pytest.mark.parametrize("references", [3, 200])
def test_search_in_blocks_equals_a_full_sort(monkeypatch, search, metric, references):
    monkeypatch.setattr(neighbours, "BLOCK", 100)
    queries, known = np.split(unit_length(np.random.default_rng(0).normal(size=(150 + references, 8))), [150])
    distances, rows = search(queries, known, 5)
    every = cdist(queries, known, metric)
    assert np.array_equal(rows, every.argsort(axis=1)[:, :5])
    np.testing.assert_allclose(distances, np.sort(every, axis=1)[:, :5], atol=1e-5)


@pytest.mark.parametrize(
    ("search", "metric"), [(nearest_by_cosine, "cosine"), (nearest_by_distance, "euclidean")]
)
@pytest.mark.parametrize(
    ("dimensions", "distinct", "count"), [(3, 900, 1), (4, 900, 5), (3, 900, 200), (40, 900, 5), (3, 2, 5)]
)
def test_search_by_cells_equals_a_full_sort(monkeypatch, search, metric, dimensions, distinct, count):
    monkeypatch.setattr(neighbours, "MANY", 100)
    monkeypatch.setattr(neighbours, "MOST_QUERIES", 250)
    rng = np.random.default_rng(dimensions)
    queries, known = (unit_length(rng.normal(size=(size, dimensions))) for size in (600, distinct))
    known = np.resize(known, (900, dimensions))
    with threadpool_limits(2):
        distances, rows = search(queries, known, count)
    every = cdist(queries, known, metric)
    np.testing.assert_allclose(distances, np.sort(every, axis=1)[:, :count], atol=1e-4)
    np.testing.assert_allclose(distances, np.take_along_axis(every, rows, axis=1), atol=1e-4)
    assert np.diff(np.sort(rows, axis=1), axis=1).all()


@pytest.mark.parametrize("zero_references", [0, 50])
def test_zero_vectors_get_the_same_neighbours_alone_and_among_many(zero_references):
    queries, known = np.split(unit_length(np.random.default_rng(0).normal(size=(2200, 3))), 2)
    queries[:5], known[:zero_references] = 0, 0
    assert np.array_equal(
        nearest_by_cosine(queries, known, 5)[1][:9], nearest_by_cosine(queries[:9], known, 5)[1]
    )


def test_a_zero_vector_is_at_distance_one():
    assert nearest_by_cosine(unit_length(np.zeros((1, 2))), unit_length(np.eye(2)))[0].item() == 1


def test_a_tied_vote_goes_to_the_smallest_label():
    assert vote(np.array([[2, 2, 1, 1, 0], [0, 7, 7, 3, 7], [4, 3, 2, 9, 8]])).tolist() == [1, 7, 2]
