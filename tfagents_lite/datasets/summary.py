"""Describes a dataset in a few numbers."""

import dataclasses

import numpy as np

from tfagents_lite.datasets.dataset import Dataset


@dataclasses.dataclass(frozen=True)
class Summary:
    """What `check` says of a dataset.

    Attributes:
        actions: Rows that can be cloned. An episode's last action may be no transition.
        terminated: Episodes that end for good. The others were cut short, or just stop.
        returns: The lowest, mean and highest sum of an episode's rewards, if it has rewards.
    """

    episodes: int
    actions: int
    transitions: int
    terminated: int
    returns: tuple[float, float, float] | None

    @classmethod
    def of(cls, data: Dataset) -> "Summary":
        returns = None
        if data.reward is not None:
            sums = np.add.reduceat(data.reward, data.starts, dtype=np.float64)
            is_whole = data.age[data.starts] == 0  # A replay may lack a beginning.
            sums = sums[is_whole] if is_whole.any() else sums
            returns = (float(sums.min()), float(sums.mean()), float(sums.max()))
        return cls(
            episodes=len(data.starts),
            actions=int(data.has_action.sum()),
            transitions=int(data.is_step.sum()),
            terminated=int(data.terminated.sum()),
            returns=returns,
        )
