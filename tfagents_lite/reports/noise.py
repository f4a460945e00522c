"""Tests whether two configurations differ by more than the noise of their seeds.

Both tests are two-sided, at 5%. A bootstrap would not do: with a few seeds, its intervals
are far too narrow.
"""

import functools
import math
from collections.abc import Sequence

import numpy as np

CLEAR = "clear"
WITHIN = "within noise"
TOO_FEW = "too few seeds"

_LEVEL = 0.05
_SHUFFLES = 4_000


def margin(ours: Sequence[float], theirs: Sequence[float]) -> float | None:
    """Returns half the width of Welch's 95% interval for the difference of the means.

    It is None if the scores cannot show the noise.
    """
    sizes = np.array([len(ours), len(theirs)])
    if sizes.min() < 2:
        return None
    if min(ours) == max(ours) and min(theirs) == max(theirs):
        # Scores such as success and failure can split so by chance, if the seeds are few.
        return 0.0 if 2 / math.comb(sizes.sum(), sizes[0]) <= _LEVEL else None
    scale = max(np.ptp(ours), np.ptp(theirs))  # So that no square underflows.
    variances = [np.var(np.divide(x, scale), ddof=1) for x in (ours, theirs)] / sizes
    freedom = variances.sum() ** 2 / (variances**2 / (sizes - 1)).sum()
    return float(critical_t(freedom) * scale * math.sqrt(variances.sum()))


def on_one(ours: Sequence[float], theirs: Sequence[float]) -> str:
    """Judges the difference between two sets of seeds on one environment."""
    if min(len(ours), len(theirs)) > 1 and len({*ours, *theirs}) == 1:
        return WITHIN
    if (noise := margin(ours, theirs)) is None:
        return TOO_FEW
    return CLEAR if abs(np.mean(ours) - np.mean(theirs)) > noise else WITHIN


def on_all(ours: Sequence[Sequence[float]], theirs: Sequence[Sequence[float]]) -> str:
    """Judges whether our runs beat theirs over several environments.

    The statistic is the probability of improvement. It is compared with its values when
    the runs of each environment are dealt to the two sides at random.
    """
    observed = 0.0
    shuffled = np.zeros(_SHUFFLES)
    splits = 1
    for index, (x, y) in enumerate(zip(ours, theirs)):
        if not (len(x) and len(y)):
            continue
        scores = np.concatenate([x, y])
        # Pairs within one side cancel, so a side's sum is its wins less its losses.
        net_wins = np.sign(scores[:, None] - scores).sum(axis=1) / (len(x) * len(y))
        observed += net_wins[: len(x)].sum()
        shuffled += _deals(index, len(x), len(y)) @ net_wins
        splits *= math.comb(len(scores), len(x))
    if splits < 2 / _LEVEL:
        return TOO_FEW
    as_large = (shuffled >= observed - 1e-9).mean()
    return CLEAR if 2 * as_large <= _LEVEL else WITHIN


def critical_t(freedom: float) -> float:
    """Returns the size that Student's t exceeds one time in twenty. `freedom` is 1 or more.

    With t = sqrt(freedom) * tan(a), the angle a has a density of cos(a) ** (freedom - 1).
    """
    edges = np.linspace(0, math.pi / 2, 4_001)
    mass = np.cumsum(np.cos((edges[:-1] + edges[1:]) / 2) ** (freedom - 1))
    angle = np.interp((1 - _LEVEL) * mass[-1], mass, edges[1:])
    return math.sqrt(freedom) * math.tan(angle)


@functools.lru_cache(maxsize=256)
def _deals(seed: int, ours: int, theirs: int) -> np.ndarray:
    """Returns which runs are ours in each shuffle [_SHUFFLES, ours + theirs]."""
    is_ours = np.tile(np.arange(ours + theirs) < ours, (_SHUFFLES, 1))
    return np.random.default_rng(seed).permuted(is_ours, axis=1)
