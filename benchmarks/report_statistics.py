"""Checks the statistics of `report` on real runs: against rliable, and for few seeds.

Usage: python benchmarks/report_statistics.py RUNS.csv     (needs `pip install rliable "pandas<3"`)

RUNS.csv is a table of Atari scores as `report --others` takes it, with several agents.
"""

import itertools
import sys
from pathlib import Path

import numpy as np
from rliable import library, metrics
from scipy import stats

from tfagents_lite.reports import aggregates, bootstrap, games, noise, score_table

SEEDS = range(5)
TRIALS = 1_000
THRESHOLDS = np.array([0.25, 0.5, 1, 2, 4])
THEIRS = (
    metrics.aggregate_median,
    metrics.aggregate_iqm,
    metrics.aggregate_mean,
    metrics.aggregate_optimality_gap,
)


def read(path):
    """Returns human-normalised scores [runs, games]. rliable needs as many runs of each game."""
    ranges = {score_table.key(g): r for g, r in games.RANDOM_AND_HUMAN.items()}
    matrices = {}
    for agent, by_game in score_table.read(Path(path))[0].items():
        count = min(map(len, by_game.values()))
        random, human = np.transpose([ranges[game] for game in sorted(by_game)])
        scores = np.transpose([by_game[game][:count] for game in sorted(by_game)])
        matrices[agent] = (scores - random) / (human - random)
    return matrices


def our_numbers(x, counts):
    found = [statistic(x.T, counts) for statistic in aggregates.STATISTICS.values()]
    profile = bootstrap.profile(x.T, counts, THRESHOLDS)
    return np.concatenate([np.stack(found, axis=-1), profile], axis=-1)


def their_numbers(x):
    return np.array(
        [*(f(x) for f in THEIRS), *library.score_distributions(x, THRESHOLDS)]
    )


def their_improvement(x, y):
    """rliable's statistic for all games at once. Its own loop takes a minute an interval."""
    u = stats.mannwhitneyu(x, y, alternative="greater", method="asymptotic").statistic
    return np.array([u.mean() / len(x) / len(y)])


def their_interval(function, scores, seed):
    np.random.seed(seed)
    _, found = library.get_interval_estimates(
        {"": scores}, function, reps=bootstrap.REDRAWS
    )
    return found[""]


def compare_points(agents):
    gaps = [
        abs(our_numbers(x, bootstrap.once(x.T)) - their_numbers(x)).max()
        for x in agents.values()
    ]
    for x, y in itertools.combinations(agents.values(), 2):
        ours = bootstrap.improvement(x.T, bootstrap.once(x.T), y.T, bootstrap.once(y.T))
        gaps.append(abs(ours - metrics.probability_of_improvement(x, y)))
    print(
        f"{len(agents)} agents and all their pairs: estimates differ by {max(gaps):.1g}"
    )


def compare_intervals(agents):
    (name, x), (other, y) = list(agents.items())[:2]
    print(
        f"\n{name}, and its improvement on {other}; mean ± sd over {len(SEEDS)} seeds"
    )
    ours, theirs = [], []
    for seed in SEEDS:
        counts = bootstrap.redraws(x.T, seed)
        chances = bootstrap.improvement(
            x.T, counts, y.T, bootstrap.redraws(y.T, 99 + seed)
        )
        ours.append(bootstrap.interval(np.c_[our_numbers(x, counts), chances]))
        own = their_interval(their_numbers, x, seed)
        theirs.append(np.c_[own, their_interval(their_improvement, [x, y], seed)])
    points = [*their_numbers(x), metrics.probability_of_improvement(x, y)]
    names = [*aggregates.STATISTICS, *(f"above {t}" for t in THRESHOLDS), "improvement"]
    for k, statistic in enumerate(names):
        ends = [
            f"{np.mean(found, 0)[end, k]:.3f} ± {np.std(found, 0, ddof=1)[end, k]:.4f}"
            for found in (ours, theirs)
            for end in (0, 1)
        ]
        print(
            "{:15} {:.3f}  ours [{}, {}]  rliable [{}, {}]".format(
                statistic, points[k], *ends
            )
        )


def try_few_seeds(agents):
    """Takes the agent with the most runs as the truth, and draws small experiments from it."""
    name = max(agents, key=lambda agent: len(agents[agent]))
    pool = agents[name].T
    truth = bootstrap.interquartile_mean(pool, bootstrap.once(pool))
    rng = np.random.default_rng(0)
    print(f"\n{TRIALS} experiments from {name}, {pool.shape[1]} runs a game")
    for seeds in (1, 2, 3, 5, 10):
        covered, on_one, on_all = [], [], []
        for trial in range(TRIALS):
            x, y = np.swapaxes([rng.choice(game, (2, seeds)) for game in pool], 0, 1)
            redrawn = bootstrap.interquartile_mean(x, bootstrap.redraws(x, trial))
            low, high = bootstrap.interval(redrawn)
            covered.append(low <= truth <= high if seeds > 1 else np.nan)
            on_one += [noise.on_one(a, b) == noise.CLEAR for a, b in zip(x, y)]
            on_all.append(noise.CLEAR in (noise.on_all(x, y), noise.on_all(y, x)))
        print(
            f"{seeds:2} seeds: the IQM's interval covers {np.mean(covered):.1%}; a false lead "
            f"is clear on a game {np.mean(on_one):.1%}, over all games {np.mean(on_all):.1%}"
        )


if __name__ == "__main__":
    agents = read(sys.argv[1])
    compare_points(agents)
    compare_intervals(agents)
    try_few_seeds(agents)
