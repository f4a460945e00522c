"""The statistics of one environment's scores, as pure functions of arrays."""

import itertools
import math
from collections.abc import Sequence

import numpy as np


def round_number(least: float) -> float:
    """Returns the first of ..., 0.5, 1, 2, 5, 10, ... that is `least` or more."""
    power = 10 ** math.floor(math.log10(least))
    return next(n * power for n in (1, 2, 5, 10, 20) if n * power >= least)


def window_means(
    steps: np.ndarray, returns: np.ndarray, width: int, count: int
) -> np.ndarray:
    """Returns the mean of the episodes that ended in each (k, k + 1] * width, or NaN."""
    windows = ((steps - 1) // width).astype(int).clip(min=0)
    sums, episodes = (np.bincount(windows, w, count)[:count] for w in (returns, None))
    return np.divide(sums, episodes, out=np.full(count, np.nan), where=episodes > 0)


def span_means(
    returns: np.ndarray, copies: np.ndarray, edges: np.ndarray
) -> np.ndarray:
    """Returns the mean return of the episodes from each of `edges` to the next [edges - 1].

    Copies of an environment that start together end their short episodes first, so the
    episodes of one span can all be short, or all long. A copy that ends no episode in a
    span therefore counts with its latest one. An empty span keeps the mean of the span
    before it, or is NaN if there is no such mean.

    Args:
        returns: Those of all episodes, in the order in which they ended [episodes].
        copies: The copy that played each episode [episodes].
        edges: Indices of episodes, in rising order.
    """
    by_copy = np.argsort(copies, stable=True)
    has_next = copies[by_copy[:-1]] == copies[by_copy[1:]]
    next_of_copy = np.full(len(copies), len(copies))
    next_of_copy[by_copy[:-1][has_next]] = by_copy[1:][has_next]
    means = np.full(len(edges) - 1, np.nan)
    for k, (start, stop) in enumerate(itertools.pairwise(edges)):
        if start < stop:
            carried = returns[:start][next_of_copy[:start] >= stop]
            means[k:] = np.concatenate([carried, returns[start:stop]]).mean()
    return means


def spread(values: Sequence[float], key: str) -> dict[str, float | None]:
    """Returns the mean under `key`, and the range as 'low' and 'high'. None if it is empty."""
    return {
        key: float(np.mean(values)) if values else None,
        "low": min(values, default=None),
        "high": max(values, default=None),
    }


def tolerance(published: np.ndarray) -> float:
    """Returns how far from the mean of five published runs a correct one may lie.

    Three sample deviations is about their 95% prediction interval: t(4) * sqrt(1 + 1/5) is
    3.04. The floor of 15% is for points where five runs happen to agree closely.
    """
    return float(max(3 * published.std(ddof=1), 0.15 * abs(published.mean())))


def verdict(difference: float, tolerance: float) -> str:
    """Says where a score lies that is `difference` above a published one."""
    if abs(difference) <= tolerance:
        return "within"
    return "above" if difference > 0 else "below"
