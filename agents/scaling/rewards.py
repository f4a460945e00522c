"""What rewards are divided by, and its two formulas."""

from typing import Any

import numpy as np
import tensorflow as tf

from tfagents_lite.agents.scaling.observations import Statistics, pool


class RewardScale(Statistics):
    """Holds the square of the divisor, which either formula sets."""

    def __init__(self) -> None:
        super().__init__(name="reward_scale")
        self.count = self._statistic("count", "zeros")
        self.mean_square = self._statistic("mean_square", "ones")
        self.built = True

    def scale(self) -> tf.Tensor:
        return tf.cast(tf.sqrt(self.mean_square.value), tf.float32)

    def update(self, reward: tf.Tensor) -> None:
        """The formula for replay: the root mean square of the rewards that are not 0.

        Leaving zeros out keeps the scale steady while a rare reward becomes common.
        """
        squares = tf.square(tf.cast(reward, tf.float64))
        added = tf.reduce_sum(tf.sign(squares))
        total = self.count.value + added
        summed = tf.reduce_sum(squares) + self.count.value * self.mean_square.value
        mean_square = summed / tf.maximum(total, 1)
        self.mean_square.assign(tf.where(total > 0, mean_square, 1))
        self.count.assign(total)


class DiscountedReturns:
    """The formula for rollouts: the running deviation of the discounted return."""

    def __init__(self, num_envs: int, gamma: float) -> None:
        self._gamma = gamma
        self._returns = np.zeros(num_envs)
        self._moments = (0.0, 0.0, 1.0)

    def update(
        self, reward: np.ndarray, first: np.ndarray, valid: np.ndarray | None = None
    ) -> float:
        """Adds a rollout's `valid` rewards [T, N], and returns the variance so far."""
        returns = np.zeros(reward.shape)
        for t in range(len(reward)):
            self._returns = self._gamma * self._returns * ~first[t] + reward[t]
            returns[t] = self._returns
        if valid is not None:
            returns = returns[valid]
        if returns.size:
            added = (returns.size, returns.mean(), returns.var())
            self._moments = pool(self._moments, added)
        return self._moments[2] + 1e-8

    def state(self) -> dict[str, Any]:
        return {"returns": self._returns, "moments": self._moments}

    def restore(self, state: dict[str, Any] | None) -> None:
        if state:
            self._returns = state["returns"]
            self._moments = tuple(state["moments"])
