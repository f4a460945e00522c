"""A dataset as a replay that starts full."""

from collections.abc import Callable
from typing import Any

import numpy as np

from tfagents_lite import errors
from tfagents_lite.datasets.dataset import Dataset
from tfagents_lite.replay import ReplayBuffer


def as_replay(
    data: Dataset, reader: Callable[..., ReplayBuffer], **arguments: Any
) -> ReplayBuffer:
    """Returns a replay to read from, which shares the dataset's arrays.

    Args:
        reader: `ReplayBuffer`, or another reader of its storage.
        arguments: Those that shape reading, such as `gamma`.
    """
    check_has_transitions(data)
    replay = reader(data.spec, len(data), **arguments)
    storage = replay.storage
    for name in ("observation", "action", "reward", "terminated", "age", "is_step"):
        setattr(storage, name, getattr(data, name))
    storage.newest_keys[0] = len(data) - 1
    if replay.sampler.uses_priorities:
        replay.sampler.added(np.flatnonzero(data.is_step), [])
    return replay


def check_has_transitions(data: Dataset) -> None:
    if data.reward is None:
        raise errors.UserError(
            "The dataset has no rewards, so it can only be cloned, by the preset bc. In a "
            "table, Columns.reward names their column."
        )
    if not data.is_step.any():
        raise errors.UserError(
            "The dataset has no transition: no action is followed by an observation of the "
            "same episode, or ends it by a termination."
        )
