"""How epsilon changes as a run goes on."""

import dataclasses

import numpy as np

from tfagents_lite import schedules


@dataclasses.dataclass
class EpsilonDecay:
    """Epsilon falls in a line from 1 to `epsilon_train`, unless it has a schedule."""

    epsilon_train: float
    epsilon_decay_period: int
    epsilon_schedule: schedules.Schedule | None = None

    def after(self, steps: int, total_steps: int = 1) -> float:
        """`steps` count from the end of the warm-up, before which epsilon is 1."""
        if steps < 0:
            return 1.0
        if self.epsilon_schedule is not None:
            return schedules.value_at(self.epsilon_schedule, steps, total_steps)
        progress = min(steps / self.epsilon_decay_period, 1.0)
        return 1.0 + progress * (self.epsilon_train - 1.0)


def spread(epsilon: float, exponent_range: float, num_envs: int) -> np.ndarray:
    """Returns an epsilon for each environment, as in Ape-X (arXiv:1803.00933).

    The first has `epsilon`, and the last `epsilon ** (1 + exponent_range)`.
    """
    return epsilon ** (1 + np.linspace(0, exponent_range, num_envs))
