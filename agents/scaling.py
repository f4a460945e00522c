"""Running statistics that make learning independent of a task's units."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from tfagents_lite import errors, specs
from tfagents_lite.networks.names import NamedLayers
from tfagents_lite.networks.preprocessing import Normalizer, preprocess

PARTS = {"normalizer": "normalize_observations", "reward_scale": "normalize_rewards"}
"""The parts that hold statistics, each with the argument that asks for it."""


class RewardScale(keras.layers.Layer):
    """What rewards are divided by: the root mean square of those that are not 0.

    Leaving zeros out keeps the scale steady while a rare reward becomes common.
    """

    def __init__(self) -> None:
        super().__init__(name="reward_scale")
        self.count = self._statistic("count", "zeros")
        self.mean_square = self._statistic("mean_square", "ones")
        self.built = True

    def scale(self) -> tf.Tensor:
        return tf.cast(tf.sqrt(self.mean_square.value), tf.float32)

    def update(self, reward: tf.Tensor) -> None:
        """Adds rewards of any shape to the statistics, inside a graph."""
        squares = tf.square(tf.cast(reward, tf.float64))
        added = tf.reduce_sum(tf.sign(squares))
        total = self.count.value + added
        summed = tf.reduce_sum(squares) + self.count.value * self.mean_square.value
        mean_square = summed / tf.maximum(total, 1)
        self.mean_square.assign(tf.where(total > 0, mean_square, 1))
        self.count.assign(total)

    def _statistic(self, name: str, start: str) -> keras.Variable:
        return self.add_weight((), start, "float64", trainable=False, name=name)


class Scaling:
    """Normalises observations and rewards, if asked to. Replay keeps them as they came.

    The statistics are those of all the batches drawn so far, so the update that reads a
    batch also adds it to them.
    """

    def __init__(
        self,
        spec: specs.EnvSpec,
        normalize_observations: bool = False,
        normalize_rewards: bool = False,
    ) -> None:
        self._spec = spec
        self.normalizer = Normalizer(spec) if normalize_observations else None
        self.reward_scale = RewardScale() if normalize_rewards else None
        self.parts: dict[str, Sequence[keras.Layer]] = {}
        if self.normalizer is not None:
            self.parts["normalizer"] = NamedLayers({"statistics": self.normalizer})
        if self.reward_scale is not None:
            # Format 1 lacks it. Those weights give values in the units that they learnt.
            layers = {"statistics": self.reward_scale}
            self.parts["reward_scale"] = NamedLayers(layers, optional=True)

    def preprocess(self, observation: specs.Nest) -> specs.Nest:
        """Returns an encoder's inputs for stacked observations."""
        if self.normalizer is None:
            return preprocess(self._spec, observation)
        return self.normalizer.normalize(observation)

    def take_in(self, batch: Any) -> Any:
        """Adds transitions or sequences to the statistics. Returns them with scaled rewards."""
        if self.normalizer is not None:
            self.normalizer.update_in_graph(batch.observation)
        if self.reward_scale is None:
            return batch
        self.reward_scale.update(
            tf.where(getattr(batch, "is_step", True), batch.reward, 0.0)
        )
        return batch._replace(reward=batch.reward / self.reward_scale.scale())

    def in_reward_units(self, value: tf.Tensor) -> tf.Tensor:
        """Undoes the scaling of rewards in a value that was learnt from them."""
        if self.reward_scale is None:
            return value
        return value * self.reward_scale.scale()

    def check_matches(self, saved: Mapping[str, Any]) -> None:
        """Refuses weights that were trained in other units."""
        for part, argument in PARTS.items():
            if (part in saved) != (part in self.parts):
                raise errors.UserError(
                    f"The saved weights were trained with {argument} = {part in saved}, and "
                    "mean nothing otherwise. Give this agent the same."
                )
