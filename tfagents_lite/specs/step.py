"""What a step of the environments gives an agent."""

from typing import Any, NamedTuple

import numpy as np

from tfagents_lite.specs.nests import Nest


class Step(NamedTuple):
    """One step of a batch of environments. Every array has the batch axis first.

    Observations are single frames, never stacks. `terminated` and `truncated` are never
    both set, and the step after either is `first`.
    """

    observation: Nest  # What the action was chosen from.
    first: np.ndarray  # Whether `observation` begins an episode.
    action: Nest
    reward: np.ndarray  # As the learner should see it: clipped, if that is asked for.
    next_observation: Nest  # Where the episode ended, its true last observation.
    terminated: np.ndarray  # Nothing follows: do not bootstrap.
    truncated: np.ndarray  # Cut short, by a time limit say: bootstrap.


class FrameRows(NamedTuple):
    """Stands for stacks whose frames are on the device: [..., S], or [...] with no stacking."""

    rows: Any  # Of the device's mirror, oldest frame first.
