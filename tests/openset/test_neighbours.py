import numpy as np
import pytest
from scipy.spatial.distance import cdist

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


def test_a_zero_vector_is_at_distance_one():
    assert nearest_by_cosine(unit_length(np.zeros((1, 2))), unit_length(np.eye(2)))[0].item() == 1


def test_a_tied_vote_goes_to_the_smallest_label():
    assert vote(np.array([[2, 2, 1, 1, 0], [0, 7, 7, 3, 7], [4, 3, 2, 9, 8]])).tolist() == [1, 7, 2]
