"""Running statistics that make learning independent of a task's units."""

from collections.abc import Sequence

import keras
import numpy as np
import tensorflow as tf

from tfagents_lite import datasets, specs
from tfagents_lite.agents.scaling.observations import Normalizer
from tfagents_lite.agents.scaling.rewards import DiscountedReturns, RewardScale
from tfagents_lite.networks import weights
from tfagents_lite.networks.names import NamedLayers
from tfagents_lite.networks.preprocessing import preprocess

_BYTES_AT_ONCE = 4 << 20

OBSERVATIONS = "normalizer"
REWARDS = "reward_scale"
PARTS = {OBSERVATIONS: "normalize_observations", REWARDS: "normalize_rewards"}
"""The parts that hold statistics, each with the argument that asks for it."""


class Scaling:
    """The one owner of an agent's statistics. Its experience keeps steps as they came.

    Args:
        takes_any_statistics: Whether there is a normaliser even if it is never updated.

    Attributes:
        asked_for: The parts that the settings turn on.
        updating: Those of them that new steps still change. Statistics that arrive with
            trained weights stay as they are, since a change would change the policy.
        centers_in_float64: False for weights that learnt from readings which were cast to
            float32 first, and so never saw their smallest changes.
        blank: The parts as a weights file holds them before any update, when they leave
            observations and rewards as they are.
    """

    def __init__(
        self,
        spec: specs.EnvSpec,
        normalize_observations: bool = False,
        normalize_rewards: bool = False,
        takes_any_statistics: bool = False,
    ) -> None:
        self._spec = spec
        has_normalizer = normalize_observations or takes_any_statistics
        self.normalizer = Normalizer(spec) if has_normalizer else None
        self.reward_scale = RewardScale() if normalize_rewards else None
        layers = {OBSERVATIONS: self.normalizer, REWARDS: self.reward_scale}
        self.parts: dict[str, Sequence[keras.Layer]] = {
            name: NamedLayers({"statistics": layer})
            for name, layer in layers.items()
            if layer is not None
        }
        is_on = {OBSERVATIONS: normalize_observations, REWARDS: normalize_rewards}
        self.updating = self.asked_for = frozenset(filter(is_on.get, is_on))
        self.centers_in_float64 = True
        self.blank = weights.export(self.parts)

    def change(self, updating: frozenset[str], centers_in_float64: bool) -> bool:
        """Returns whether either is new. Graphs hold both, and must then be traced again."""
        is_new = (updating, centers_in_float64) != (
            self.updating,
            self.centers_in_float64,
        )
        self.updating = updating
        self.centers_in_float64 = centers_in_float64
        if self.normalizer is not None:
            self.normalizer.choose_precision(centers_in_float64)
        return is_new

    def preprocess(self, observation: specs.Nest) -> specs.Nest:
        """Returns an encoder's inputs for stacked observations."""
        if self.normalizer is None:
            return preprocess(self._spec, observation)
        return self.normalizer.normalize(observation)

    def add_observations(
        self, observation: specs.Nest, counted: tf.Tensor | None = None
    ) -> None:
        if self.normalizer is not None and OBSERVATIONS in self.updating:
            self.normalizer.update(observation, counted)

    def fit(self, data: datasets.Dataset) -> None:
        """Takes the statistics of a whole dataset, and keeps them from then on."""
        if OBSERVATIONS in self.updating and self.normalizer and self.normalizer.means:
            steps = np.flatnonzero(data.has_action)
            count = len(steps) * data.spec.step_bytes // _BYTES_AT_ONCE + 1
            for some in np.array_split(steps, count):
                self.normalizer.update(data.stacks(some))
        if REWARDS in self.updating and self.reward_scale:
            self.reward_scale.update(data.reward)
        self.freeze()

    def freeze(self) -> None:
        """Keeps the statistics as they are from now on."""
        self.updating = frozenset()

    def scale_replayed(
        self, reward: tf.Tensor, counted: tf.Tensor | bool = True
    ) -> tf.Tensor:
        """Adds a batch's rewards to the statistics, and returns them scaled, in a graph."""
        if self.reward_scale is None:
            return reward
        if REWARDS in self.updating:
            self.reward_scale.update(tf.where(counted, reward, 0.0))
        return reward / self.reward_scale.scale()

    def scale_rollout(
        self,
        reward: np.ndarray,
        first: np.ndarray,
        returns: DiscountedReturns,
        valid: np.ndarray | None = None,
    ) -> np.ndarray:
        """Does the same for a rollout's [T, N]. While the scale moves, they stay within +-10."""
        if self.reward_scale is None:
            return reward
        if REWARDS not in self.updating:
            return reward / np.sqrt(self.reward_scale.mean_square.numpy())
        variance = returns.update(reward, first, valid)
        self.reward_scale.mean_square.assign(variance)
        return np.clip(reward / np.sqrt(variance), -10, 10)

    def in_reward_units(self, value: tf.Tensor) -> tf.Tensor:
        """Undoes the scaling of rewards in a value that was learnt from them."""
        if self.reward_scale is None:
            return value
        return value * self.reward_scale.scale()
