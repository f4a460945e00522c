"""The statistics over several environments, and the tests of a lead."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tfagents_lite.reports import aggregates, bootstrap, noise

RUNS = st.lists(st.integers(-9, 9).map(lambda x: x / 4), min_size=1, max_size=5)
GAMES = st.lists(RUNS.map(np.array), min_size=1, max_size=4)
quickly = settings(max_examples=40, deadline=None)


def arrays(*games):
    return [np.array(game, float) for game in games]


def point(statistic, games, *more):
    return statistic(games, bootstrap.once(games), *more)


def chance(ours, theirs):
    return point(bootstrap.improvement, ours, theirs, bootstrap.once(theirs))


def test_the_median_and_the_mean_are_of_game_means_and_the_iqm_of_all_runs():
    games = arrays([0, 10], [1, 2], [3, 4], [6, 100])
    assert point(bootstrap.median, games) == 4.25  # The middle of 1.5, 3.5, 5 and 53.
    assert point(bootstrap.mean, games) == 15.75
    assert point(bootstrap.interquartile_mean, games) == 3.75  # Of 2, 3, 4 and 6.


def test_the_iqm_rounds_its_quarters_down():
    # One of seven goes at each end: (1 + 2 + 3 + 4 + 10) / 5. Cutting 1.75 would give 3.36.
    games = arrays([0, 1, 2, 3, 4, 10, 99])
    assert point(bootstrap.interquartile_mean, games) == pytest.approx(4)


def test_a_game_with_more_seeds_weighs_no_more():
    games = arrays([0], [10] * 7)  # By runs, these would be 10, 1/8 and 7/8.
    assert point(bootstrap.interquartile_mean, games) == pytest.approx(5)
    assert point(bootstrap.optimality_gap, games) == 0.5
    assert point(bootstrap.profile, games, np.array([1])) == pytest.approx([0.5])


def test_a_score_above_one_makes_up_for_no_gap():
    assert point(bootstrap.optimality_gap, arrays([0.5, 9], [-1, 1])) == 2.5 / 4


def test_a_profile_counts_the_runs_strictly_above():
    found = point(bootstrap.profile, arrays([0, 1], [1, 3]), np.array([-1, 0, 1, 3]))
    assert found.tolist() == [1, 0.75, 0.25, 0]


def test_improvement_compares_within_a_game_and_halves_a_tie():
    # The first game has 3 wins and a tie in 6 pairs. The second is lost, at any height.
    ours, theirs = arrays([1, 3], [50]), arrays([0, 2, 3], [60])
    assert chance(ours, theirs) == pytest.approx(3.5 / 6 / 2)


def test_the_bootstrap_redraws_runs_and_never_games():
    def interval(games):
        return list(
            bootstrap.interval(bootstrap.median(games, bootstrap.redraws(games)))
        )

    assert interval(arrays([0] * 3, [1] * 3, [50] * 3)) == [1, 1]
    # The middle game's mean is 1 or 3 a quarter of the time each.
    assert interval(arrays([0] * 3, [1, 3], [50] * 3)) == [1, 3]


def test_the_interval_of_a_mean_is_two_standard_errors_to_each_side():
    games = arrays([-1, 1] * 50, [-1, 1] * 50)  # The error is 1 / sqrt(200).
    found = bootstrap.interval(bootstrap.mean(games, bootstrap.redraws(games)))
    assert found == pytest.approx([-0.139, 0.139], abs=0.012)


@quickly
@given(GAMES, st.sampled_from(list(aggregates.STATISTICS.values())))
def test_counts_give_what_the_redrawn_scores_would(games, statistic):
    counts = bootstrap.redraws(games)[:3]
    for own, found in zip(counts, statistic(games, counts)):
        scores = np.concatenate(games).repeat(own.astype(int))
        redrawn = np.split(scores, np.cumsum([len(game) for game in games])[:-1])
        assert found == pytest.approx(point(statistic, redrawn), abs=1e-9)


@quickly
@given(GAMES)
def test_an_interval_lies_within_the_scores(games):
    redrawn = bootstrap.interquartile_mean(games, bootstrap.redraws(games))
    low, high = bootstrap.interval(redrawn)
    assert min(map(min, games)) - 1e-9 <= low <= high <= max(map(max, games)) + 1e-9


@quickly
@given(st.lists(st.tuples(RUNS, RUNS), min_size=1, max_size=4))
def test_the_chances_of_a_pair_sum_to_one_on_any_scale(pairs):
    ours, theirs = (arrays(*side) for side in zip(*pairs))
    assert chance(ours, theirs) + chance(theirs, ours) == pytest.approx(1)
    stretched = ([np.exp(game) for game in side] for side in (ours, theirs))
    assert chance(*stretched) == chance(ours, theirs)


@pytest.mark.parametrize(
    ("freedom", "table"),
    [(1, 12.706), (2, 4.303), (4, 2.776), (30, 2.042), (9999, 1.96)],
)
def test_critical_values_are_those_of_a_t_table(freedom, table):
    assert noise.critical_t(freedom) == pytest.approx(table, abs=1e-3)


def test_the_margin_is_welchs():
    # Each variance is 1, so the error is sqrt(2 / 3), with 4 degrees of freedom.
    assert noise.margin([0, 1, 2], [5, 6, 7]) == pytest.approx(2.776 * 0.8165, abs=1e-3)
    # Only the two seeds vary: an error of 1, with 1 degree. Pooling would give 5 degrees.
    assert noise.margin([0, 2], [9] * 5) == pytest.approx(12.706, abs=1e-3)


@pytest.mark.parametrize(
    ("ours", "theirs", "verdict"),
    [
        ([3, 4, 5], [0, 1, 2], "clear"),
        ([2.2, 3.2, 4.2], [0, 1, 2], "within noise"),  # The margin is 2.27.
        ([3, 4], [0, 1], "within noise"),  # Though the ranges do not meet.
        ([99], [0, 1, 2], "too few seeds"),
        ([500, 500], [500, 500], "within noise"),
        ([1, 1, 1], [0, 0, 0], "too few seeds"),  # One deal in ten splits so.
        ([1] * 4, [0] * 4, "clear"),
    ],
)
def test_a_lead_on_one_environment(ours, theirs, verdict):
    assert noise.on_one(ours, theirs) == verdict


@pytest.mark.parametrize(
    ("wins", "losses", "verdict"),
    [
        (5, 0, "too few seeds"),  # Five tosses agree one time in 16.
        (7, 0, "clear"),
        (8, 2, "within noise"),  # p = 112 / 1024.
        (0, 9, "within noise"),  # That is no lead of ours.
    ],
)
def test_with_one_seed_a_lead_over_environments_gets_a_sign_test(wins, losses, verdict):
    assert (
        noise.on_all([[1]] * wins + [[-1]] * losses, [[0]] * (wins + losses)) == verdict
    )


def test_seeds_can_show_a_lead_on_two_environments():
    assert noise.on_all([[3, 4, 5]] * 2, [[0, 1, 2]] * 2) == "clear"  # p = 2 / 400.
    assert noise.on_all([[1, 3, 5]] * 2, [[0, 2, 4]] * 2) == "within noise"
