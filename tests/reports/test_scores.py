import numpy as np
import pytest

from tfagents_lite.reports import games, scores


def test_a_game_counts_in_the_window_where_it_ends():
    means = scores.window_means(
        np.array([4, 10, 11, 35]), np.array([1, 3, 8, 9]), 10, 3
    )
    np.testing.assert_equal(means, [2, 8, np.nan])  # Step 10 closes the first window.


def test_a_copy_that_ends_no_episode_in_a_span_counts_with_its_latest():
    returns, copies = np.array([1, 5, 3, 6, 10, 9]), np.array([0, 1, 0, 0, 0, 1])
    means = scores.span_means(returns, copies, np.array([0, 0, 3, 5, 5, 6]))
    # (1 + 5 + 3) / 3, then (6 + 10 + 5) / 3, which an empty span keeps, then (9 + 10) / 2.
    np.testing.assert_equal(means, [np.nan, 3, 7, 7, 9.5])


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
