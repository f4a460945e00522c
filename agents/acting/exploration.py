"""How often training's actor takes a uniformly random action."""

from typing import Any

import numpy as np

from tfagents_lite import errors, schedules
from tfagents_lite.agents.settings import Settings


class Exploration:
    """Takes random actions only in the warm-up, while a replay fills, if there is one.

    Attributes:
        warm_started: Whether the policy came trained. It then fills the replay itself.
    """

    def __init__(self, settings: Settings) -> None:
        self._task = settings.task
        self._settings = settings
        self.warm_started = False

    def epsilon(self, step: int) -> float:
        warming_up = step < self._settings.get("min_replay_history", 0)
        return float(warming_up and not self.warm_started)

    def epsilons(self, step: int) -> float | np.ndarray:
        """Returns one epsilon for all environments, or one for each."""
        return self.epsilon(step)

    def check_used(self, name: str) -> None:
        """Refuses a setting that would have no effect on epsilon."""

    def metrics(self, step: int) -> dict[str, float]:
        return {}

    def state(self) -> dict[str, Any]:
        return {"warm_started": self.warm_started}

    def restore(self, state: dict[str, Any]) -> None:
        self.warm_started = state["warm_started"]


class EpsilonGreedy(Exploration):
    """After the warm-up, epsilon falls in a line, unless it has a schedule."""

    def epsilon(self, step: int) -> float:
        settings = self._settings
        schedule = settings.get("epsilon_schedule")
        if schedule is None and settings.get("noisy"):
            return 0.0
        step -= settings.get("min_replay_history", 0)
        start = settings.epsilon_start
        if schedule is not None and (
            step >= 0 or (self.warm_started and start is None)
        ):
            epsilon = schedules.value_at(schedule, max(step, 0), self._task.total_steps)
            errors.check_numbers(0, 1, epsilon_schedule=epsilon)
            return epsilon
        if start is None:
            start = settings.epsilon_train if self.warm_started else 1.0
        progress = min(max(step, 0) / settings.epsilon_decay_period, 1.0)
        return start + progress * (settings.epsilon_train - start)

    def epsilons(self, step: int) -> float | np.ndarray:
        """Spreads them as Ape-X does (arXiv:1803.00933), if there is an `epsilon_spread`."""
        epsilon = self.epsilon(step)
        if spread := self._settings.get("epsilon_spread"):
            return epsilon ** (1 + np.linspace(0, spread, self._task.num_envs))
        return epsilon

    def check_used(self, name: str) -> None:
        decay = ("epsilon_train", "epsilon_decay_period")
        if self._settings.get("epsilon_schedule") is not None:
            if name in decay:
                raise self._settings.unused(
                    name, "with an epsilon_schedule, which replaces it"
                )
        elif self._settings.get("noisy") and name in (*decay, "epsilon_start"):
            raise self._settings.unused(
                name, "with noisy layers, which explore in its place"
            )

    def metrics(self, step: int) -> dict[str, float]:
        return {"epsilon": self.epsilon(step)}
