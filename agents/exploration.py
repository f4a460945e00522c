"""How epsilon changes as a run goes on."""

import dataclasses

import numpy as np

from tfagents_lite import schedules


@dataclasses.dataclass
class EpsilonDecay:
    """Epsilon falls in a line to `epsilon_train`, unless it has a schedule.

    Attributes:
        epsilon_start: By default 1, or, once `warm_started`, `epsilon_train`.
    """

    epsilon_train: float
    epsilon_decay_period: int
    epsilon_schedule: schedules.Schedule | None = None
    epsilon_start: float | None = None

    def after(
        self, steps: int, total_steps: int = 1, warm_started: bool = False
    ) -> float:
        """`steps` count from the end of the warm-up, before which epsilon is at its start."""
        schedule = self.epsilon_schedule
        start = self.epsilon_start
        if schedule is not None and (steps >= 0 or (warm_started and start is None)):
            return schedules.value_at(schedule, max(steps, 0), total_steps)
        if start is None:
            start = self.epsilon_train if warm_started else 1.0
        progress = min(max(steps, 0) / self.epsilon_decay_period, 1.0)
        return start + progress * (self.epsilon_train - start)


def spread(epsilon: float, exponent_range: float, num_envs: int) -> np.ndarray:
    """Returns an epsilon for each environment, as in Ape-X (arXiv:1803.00933).

    The first has `epsilon`, and the last `epsilon ** (1 + exponent_range)`.
    """
    return epsilon ** (1 + np.linspace(0, exponent_range, num_envs))
