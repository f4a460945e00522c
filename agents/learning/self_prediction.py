"""SPR's auxiliary loss (arXiv:2007.05929): predict the next states' own representations."""

from typing import Any

import gin
import tensorflow as tf

from tfagents_lite import errors, specs
from tfagents_lite.agents.learning import losses
from tfagents_lite.agents.learning.auxiliary import AuxiliaryBatch, AuxiliaryLoss
from tfagents_lite.networks import encoders
from tfagents_lite.networks.normalization import min_max
from tfagents_lite.networks.q_heads import QHead


class TransitionModel(encoders.Block):
    """From a feature map [B, H, W, C] and one-hot actions [B, A] to the next feature map."""

    def __init__(self) -> None:
        super().__init__(name="transition")

    def build(self, inputs_shape: Any) -> None:
        self.convolutions = [
            encoders.convolution(
                f"conv_{i}", inputs_shape[-1], 3, 1, "same", "glorot", "relu"
            )
            for i in range(2)
        ]

    def call(self, inputs: tf.Tensor, action: tf.Tensor) -> tf.Tensor:
        planes = tf.tile(action[:, None, None], [1, *inputs.shape[1:3], 1])
        joined = tf.concat([inputs, planes], axis=3)
        return min_max(encoders.chain(self.convolutions, joined))


class Predictor(encoders.Block):
    """A linear layer as wide as its input."""

    def __init__(self) -> None:
        super().__init__(name="predictor")

    def build(self, input_shape: Any) -> None:
        (self.dense,) = encoders.dense_layers([input_shape[-1]], "linear", "glorot")

    def call(self, inputs: tf.Tensor) -> tf.Tensor:
        return self.dense(inputs)


@gin.configurable(denylist=["spec"])
class SelfPrediction(AuxiliaryLoss):
    """SPR's auxiliary loss (arXiv:2007.05929), which predicts the next states' features.

    List it in `DQNAgent.auxiliary_losses`. It works with every `value` but IQN's. Its
    projection is the first layer of the agent's head, without noise.

    Args:
        spec: The `EnvSpec`, which the agent gives.
        steps: How many steps ahead it predicts.
        weight: The weight of its mean loss over those steps.
    """

    def __init__(
        self, spec: specs.EnvSpec, steps: int = 5, weight: float = 5.0
    ) -> None:
        super().__init__(spec)
        errors.check_integers(1, steps=steps)
        errors.check_numbers(0, weight=weight)
        self.future_steps = steps
        self.weight = weight
        self.transition = TransitionModel()
        self.predictor = Predictor()

    def loss(self, batch: AuxiliaryBatch) -> tf.Tensor:
        future = batch.future
        if future is None or not isinstance(future.online.head, QHead):
            raise errors.UserError(
                "SelfPrediction needs a DQNAgent whose value is scalar, categorical or quantile."
            )
        online = future.online
        # The features of an encoder that ends in no map count as a map of one pixel.
        shape = getattr(online.encoder, "map_shape", None) or (
            1,
            1,
            batch.features.shape[1],
        )
        latent = tf.reshape(batch.features, [-1, *shape])
        latents = []
        for action in tf.unstack(future.action):
            one_hot = tf.one_hot(online.to_index(action), online.num_actions)
            latent = self.transition(latent, one_hot)
            latents.append(encoders.flatten(latent))
        predicted = self.predictor(online.head.project(tf.concat(latents, axis=0)))
        actual = future.target.head.project(future.target.encode(future.observation))
        by_step = [self.future_steps, -1, predicted.shape[1]]
        return self.weight * losses.self_prediction_loss(
            tf.reshape(predicted, by_step), tf.reshape(actual, by_step), future.mask
        )
