"""A space as a flat list of single numbers, as the columns of a table hold it."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces

from tfagents_lite.specs.gym_spaces import nest_of, value_range
from tfagents_lite.specs.nests import Nest, leaves


class Element(NamedTuple):
    """One number of a space. It is `is_box` if it is a quantity, and not a choice."""

    low: Any
    high: Any
    dtype: np.dtype
    is_box: bool

    @property
    def is_whole(self) -> bool:
        return self.dtype.kind != "f"

    def holds(self, values: np.ndarray) -> np.ndarray:
        """Returns which values it can take. Rounding to float32 puts none outside."""
        if self.is_whole:
            return (values >= self.low) & (values <= self.high) & (values % 1 == 0)
        with np.errstate(over="ignore"):
            rounded = values.astype(np.float32)
            return (rounded >= np.float32(self.low)) & (
                rounded <= np.float32(self.high)
            )


def elements(space: spaces.Space) -> list[Element]:
    """Returns them in the order of `leaves`, which sorts a Dict's keys."""
    found = []
    for leaf in leaves(nest_of(space)):
        bounds = (np.broadcast_to(x, leaf.shape).flat for x in value_range(leaf))
        is_box = isinstance(leaf, spaces.Box)
        found += [Element(low, high, leaf.dtype, is_box) for low, high in zip(*bounds)]
    return found


def element_columns(batch: Nest) -> list[np.ndarray]:
    """Returns a view [B] of each element, for a nest of contiguous arrays [B, ...]."""
    return [column for x in leaves(batch) for column in x.reshape(len(x), -1).T]
