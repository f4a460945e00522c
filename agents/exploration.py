"""How epsilon changes as a run goes on."""

import dataclasses

import numpy as np


@dataclasses.dataclass
class EpsilonDecay:
    """Epsilon falls in a line, from 1 to `epsilon_train`."""

    epsilon_train: float
    epsilon_decay_period: int

    def after(self, steps: int) -> float:
        progress = min(max(steps / self.epsilon_decay_period, 0.0), 1.0)
        return 1.0 + progress * (self.epsilon_train - 1.0)


def spread(epsilon: float, exponent_range: float, num_envs: int) -> np.ndarray:
    """Returns an epsilon for each environment, as in Ape-X (arXiv:1803.00933).

    The first has `epsilon`, and the last `epsilon ** (1 + exponent_range)`.
    """
    return epsilon ** (1 + np.linspace(0, exponent_range, num_envs))
