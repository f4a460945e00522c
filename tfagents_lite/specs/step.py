"""What a step of the environments gives an agent."""

from typing import Any, NamedTuple

import numpy as np

from tfagents_lite.specs.nests import Nest

_ALL_ROWS = slice(None)


class Step(NamedTuple):
    """One step of a batch of environments. Every array has the batch axis first.

    Observations are single frames, never stacks. `terminated` and `truncated` are never
    both set, and the next valid step after either is `first`.

    A batched simulator may spend a step on resetting a copy. That row is not `valid`: it
    belongs to no episode, its reward is 0, and none of its other flags is set.
    """

    observation: Nest  # What the action was chosen from.
    first: np.ndarray  # Whether `observation` begins an episode.
    action: Nest
    reward: np.ndarray  # As the learner should see it: clipped, if that is asked for.
    next_observation: Nest  # Where the episode ended, its true last observation.
    terminated: np.ndarray  # Nothing follows: do not bootstrap.
    truncated: np.ndarray  # Cut short, by a time limit say: bootstrap.
    valid: Any = None  # False in a row that only resets. None stands for all True.

    @property
    def num_valid(self) -> int:
        """How many agent steps this is."""
        if self.valid is None:
            return len(self.first)
        return int(np.count_nonzero(self.valid))

    @property
    def valid_rows(self) -> np.ndarray | slice:
        """An index that takes the valid rows. If all are valid, it copies nothing."""
        return _ALL_ROWS if self.num_valid == len(self.first) else self.valid


class FrameRows(NamedTuple):
    """Stands for stacks whose frames are on the device: [..., S], or [...] with no stacking."""

    rows: Any  # Of the device's mirror, oldest frame first.
