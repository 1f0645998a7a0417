import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from emitprint.openset import grouped


@given(st.integers(0, 2**32), st.floats(0, 1))
def test_quantiles_and_sums_equal_numpys_for_each_group(seed, share):
    rng = np.random.default_rng(seed)
    groups = rng.integers(5, size=20)
    values = np.where(rng.random((20, 2)) < 0.3, np.nan, rng.normal(size=(20, 2)))
    found, totals = grouped.quantiles(values, groups, 6, share), grouped.sums(values, groups, 6)
    for group, column in np.ndindex(6, 2):
        own = values[(groups == group) & ~np.isnan(values[:, column]), column]
        assert found[group, column] == pytest.approx(
            np.quantile(own, share) if len(own) else np.nan, nan_ok=True
        )
        assert totals[group, column] == pytest.approx(own.sum())


def test_combinations_of_text_and_numbers_are_numbered():
    names = np.array(["b", None, "b", "b"], object)
    assert grouped.numbered(names, np.array([7, 7, 2, 7])).tolist() == [1, 2, 0, 1]


def test_groups_split_at_wide_gaps_and_missing_values_join_the_median():
    groups, values = np.array([0, 0, 0, 0, 0, 1]), np.array([9, 1, 2.5, np.nan, 1.6, 9])
    assert grouped.split_at_gaps(groups, values, 1.0).tolist() == [1, 0, 0, 0, 0, 2]


def test_weighted_means_pass_over_missing_values():
    values, weights = np.array([[1.0], [4], [np.nan], [np.nan]]), np.array([[2.0], [1], [5], [1]])
    np.testing.assert_array_equal(grouped.means(values, weights, np.array([0, 0, 0, 1])), [[2], [np.nan]])


def test_the_earliest_of_the_heaviest_rows_wins():
    assert grouped.heaviest(np.array([1, 5, 5, 2]), np.array([3, 3, 3, 0])).tolist() == [3, 1]


def test_kept_groups_are_renumbered_without_gaps():
    groups = np.array([7, 2, 5, 7, -1])
    assert grouped.renumbered(groups, (groups >= 0) & (groups != 5)).tolist() == [1, 0, -1, 1, -1]


def test_rows_are_ranked_within_their_groups():
    assert grouped.ranks(np.array([4, 1, 4, 4, 1])).tolist() == [0, 0, 1, 2, 1]
