import numpy as np
import pytest

from tfagents_lite.reports import games, scores


def test_a_game_counts_in_the_window_where_it_ends():
    means = scores.window_means(
        np.array([4, 10, 11, 35]), np.array([1, 3, 8, 9]), 10, 3
    )
    np.testing.assert_equal(means, [2, 8, np.nan])  # Step 10 closes the first window.


def test_the_tolerance_is_the_wider_of_its_two_parts():
    spread = np.array([-2, -2, 0, 2, 2])  # Its sample deviation is 2.
    assert scores.tolerance(10 + spread) == 6
    assert scores.tolerance(-100 + spread) == 15


def test_human_normalised_scores():
    assert games.human_normalized("ALE/Boxing-v5", 6.1) == pytest.approx(
        0.5
    )  # 0.1 to 12.1.
    assert games.human_normalized("PongNoFrameskip-v4", 14.6) == 1
    assert games.human_normalized("CartPole-v1", 500) is None
