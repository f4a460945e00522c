"""Statistics over several environments, with stratified bootstrap intervals.

The method is that of Agarwal et al. 2021 (arXiv:2108.13264). Every environment weighs the
same, however many runs it has. `games` holds each environment's scores [runs].

A redraw is stored as `counts` [..., N]: how often it holds each of the N runs, in the order
of `games`. The scores are then sorted only once, and most statistics are a matrix product.
"""

from collections.abc import Callable, Sequence

import numpy as np

REDRAWS = 2_000

Games = Sequence[np.ndarray]
Statistic = Callable[[Games, np.ndarray], np.ndarray]


def once(games: Games) -> np.ndarray:
    """Returns the counts [N] of the sample itself, which give a point estimate."""
    return np.ones(sum(map(len, games)))


def redraws(games: Games, seed: int = 0) -> np.ndarray:
    """Returns counts [REDRAWS, N]. Runs are redrawn within each game, and games never are."""
    sizes, starts = _layout(games)
    total = sizes.sum()
    rng = np.random.default_rng(seed)
    drawn = rng.integers(sizes.repeat(sizes), size=(REDRAWS, total))
    drawn += starts.repeat(sizes) + total * np.arange(REDRAWS)[:, None]
    return np.bincount(drawn.ravel(), minlength=drawn.size).reshape(drawn.shape) * 1.0


def interval(redrawn: np.ndarray) -> np.ndarray:
    """Returns the 95% percentile interval [2, ...] of a statistic's values [REDRAWS, ...]."""
    return np.percentile(redrawn, [2.5, 97.5], axis=0)


def mean(games: Games, counts: np.ndarray) -> np.ndarray:
    """Returns the mean, over games, of each game's mean."""
    return _game_means(games, counts).mean(axis=-1)


def median(games: Games, counts: np.ndarray) -> np.ndarray:
    """Returns the median, over games, of each game's mean."""
    return np.median(_game_means(games, counts), axis=-1)


def interquartile_mean(games: Games, counts: np.ndarray) -> np.ndarray:
    """Returns the mean of all runs but the lowest and highest quarter, rounded down."""
    scores = np.concatenate(games)
    order = np.argsort(scores)
    cut = len(scores) // 4 / len(scores)
    share_below = counts.take(order, axis=-1) * _weights(games)[order]
    share_below.cumsum(axis=-1, out=share_below).clip(cut, 1 - cut, out=share_below)
    return np.diff(share_below, prepend=cut) @ scores[order] / (1 - 2 * cut)


def optimality_gap(games: Games, counts: np.ndarray) -> np.ndarray:
    """Returns how far a run falls short of 1, on average. A score above 1 counts as 1."""
    return mean([(1 - scores).clip(min=0) for scores in games], counts)


def profile(games: Games, counts: np.ndarray, thresholds: np.ndarray) -> np.ndarray:
    """Returns the share of runs that score above each threshold [..., thresholds]."""
    is_above = np.concatenate(games)[:, None] > thresholds
    return (counts @ (_weights(games)[:, None] * is_above)).clip(max=1)


def improvement(
    ours: Games, our_counts: np.ndarray, theirs: Games, their_counts: np.ndarray
) -> np.ndarray:
    """Returns the chance that our run beats theirs on a random game. A tie counts as half."""
    chances = []
    for x, x_counts, y, y_counts in zip(
        ours, _by_game(ours, our_counts), theirs, _by_game(theirs, their_counts)
    ):
        wins = (np.sign(x[:, None] - y) + 1) / 2
        chances.append((x_counts @ wins * y_counts).sum(axis=-1) / wins.size)
    return np.mean(chances, axis=0)


def _layout(games: Games) -> tuple[np.ndarray, np.ndarray]:
    """Returns each game's number of runs, and the place of its first run among all."""
    sizes = np.array([len(scores) for scores in games])
    return sizes, sizes.cumsum() - sizes


def _weights(games: Games) -> np.ndarray:
    sizes, _ = _layout(games)
    return (1 / sizes / len(games)).repeat(sizes)


def _by_game(games: Games, counts: np.ndarray) -> list[np.ndarray]:
    return np.split(counts, _layout(games)[1][1:], axis=-1)


def _game_means(games: Games, counts: np.ndarray) -> np.ndarray:
    pairs = zip(games, _by_game(games, counts))
    return np.stack([own @ scores / len(scores) for scores, own in pairs], axis=-1)
