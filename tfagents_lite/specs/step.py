"""What a step of the environments gives an agent."""

from typing import Any, NamedTuple

import numpy as np

from tfagents_lite.specs.nests import Nest

_ALL_ROWS = slice(None)


class Step(NamedTuple):
    """One step of a batch of environments. Every array has the batch axis first.

    Observations are single frames, never stacks. `terminated` and `truncated` are never
    both set, and the next valid step after either is `first`.

    Attributes:
        observation: What the action was chosen from.
        first: Whether `observation` begins an episode.
        action: The action that was played.
        reward: The reward as the learner should see it, after any clipping.
        next_observation: What the action led to. Where the episode ended, this is its
            true last observation.
        terminated: Whether the episode ended for good, so that the agent must not
            bootstrap.
        truncated: Whether the episode was cut short, as by a time limit, so that the
            agent should bootstrap.
        valid: False in a row where a batched simulator only reset a copy. That row
            belongs to no episode, its reward is 0, and none of its other flags is set.
            None stands for all True, so you may leave this out of a `Step` that you
            build.
    """

    observation: Nest
    first: np.ndarray
    action: Nest
    reward: np.ndarray
    next_observation: Nest
    terminated: np.ndarray
    truncated: np.ndarray
    valid: Any = None

    @property
    def num_valid(self) -> int:
        """How many rows are valid, which is how many agent steps this counts as."""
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
