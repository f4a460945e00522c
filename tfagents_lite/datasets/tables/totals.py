"""Finds a row of totals at the foot of a table by its numbers, whatever its label says."""

from collections.abc import Sequence

import numpy as np

_FOOT_ROWS = 5
_FEWEST_ABOVE = 4  # With fewer, a step may well equal their sum by chance.


def find(columns: Sequence[np.ndarray], rows: np.ndarray) -> int | None:
    """Returns the place in `rows` of one with the sum or the mean of each column above it.

    As a step may be average too, two of its numbers must be in no row above.

    Args:
        columns: The numbers of the steps.
        rows: Where each row of the table is in `columns`, in the table's order.
    """
    start = max(len(rows) - _FOOT_ROWS, _FEWEST_ABOVE)
    places = np.arange(start, len(rows))
    is_match, new_numbers = np.ones(len(places), bool), np.zeros(len(places), int)
    for column in columns:
        if not is_match.any():
            return None
        above, foot = np.split(column[rows], [start])
        sums = above.sum(dtype=float) + np.cumsum(foot, dtype=float) - foot
        rounding = 1e-3 * above[:1000].std(dtype=float)
        is_match &= np.isclose(foot, [sums, sums / places], 1e-6, rounding).any(axis=0)
        new_numbers += [value not in above for value in foot]
    found = places[is_match & (new_numbers >= 2)]
    return int(found[0]) if len(found) else None
