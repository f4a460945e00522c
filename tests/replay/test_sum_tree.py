import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tfagents_lite.replay.sum_tree import SumTree


def test_order_is_that_of_a_cumulative_sum_at_any_capacity():
    tree = SumTree(3)
    tree.set([0, 1, 2], [1, 2, 3])
    assert tree.find([0.5, 2, 5]).tolist() == [0, 1, 2]


@given(
    st.integers(1, 3000),
    st.lists(st.tuples(st.integers(0), st.integers(0, 9)), min_size=1),
)
def test_agrees_with_searchsorted(capacity, writes):
    tree, plain = SumTree(capacity), np.zeros(capacity)
    for index, value in [*writes, (0, 1)]:
        tree.set(index % capacity, value)
        plain[index % capacity] = value
        assert tree.total() == plain.sum()
    masses = np.arange(0, plain.sum(), 0.5)
    np.testing.assert_equal(
        tree.find(masses), np.searchsorted(plain.cumsum(), masses, "right")
    )


def test_the_full_mass_never_lands_on_an_empty_leaf():
    tree = SumTree(2000)
    tree.set([3, 1500], [0.1, 0.2])
    assert tree.sample(1.0) == 1500


@pytest.mark.parametrize("bad", [-1.0, np.nan, np.inf])
def test_a_bad_priority_is_named_and_changes_nothing(bad):
    tree = SumTree(4)
    with pytest.raises(ValueError, match=str(bad)):
        tree.set([0, 1], [1.0, bad])
    assert tree.total() == 0
