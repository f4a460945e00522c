"""How epsilon changes as a run goes on."""

import dataclasses


@dataclasses.dataclass
class EpsilonDecay:
    """Epsilon falls in a line, from 1 to `epsilon_train`."""

    epsilon_train: float
    epsilon_decay_period: int

    def after(self, steps: int) -> float:
        progress = min(max(steps / self.epsilon_decay_period, 0.0), 1.0)
        return 1.0 + progress * (self.epsilon_train - 1.0)
