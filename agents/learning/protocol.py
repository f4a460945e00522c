"""What an agent asks of its learner."""

import abc
from collections.abc import Callable, Collection, Hashable, Sequence
from typing import Any

import keras
import tensorflow as tf

from tfagents_lite import specs
from tfagents_lite.agents.acting.networks import Networks
from tfagents_lite.agents.learning.targets import TargetNetworks
from tfagents_lite.networks.layer_optimizer import LayerOptimizer

Scalars = dict[str, tf.Tensor]

Result = tuple[Scalars, tf.Tensor | None]
"""Metrics to log, and a priority for each row of the batch if the learner has any."""


class Learner(abc.ABC):
    """Turns a batch into new weights. It does not know where the batch came from.

    Attributes:
        scheduled: The settings whose values at this step `update` is given.
        optimizers: By the part that each trains.
    """

    scheduled: tuple[str, ...] = ("learning_rate",)

    def __init__(
        self,
        networks: Networks,
        make_optimizer: Callable[[Sequence[keras.Layer]], LayerOptimizer],
        rng: tf.random.Generator,
    ) -> None:
        self.networks: Any = networks
        self.settings = networks.settings
        self.rng = rng
        self.optimizers = {k: make_optimizer(v) for k, v in networks.trained().items()}
        self.targets = TargetNetworks(
            networks.targets, networks.followed, self.settings
        )

    @abc.abstractmethod
    def update(self, batch: Any, values: Scalars, variant: Any = None) -> Result:
        """Learns from a batch, inside a graph."""

    def imitate(self, batch: Any, action: specs.Nest, values: Scalars) -> Scalars:
        """Learns to take a teacher's `action`s, and what doing so is worth, inside a graph."""
        raise NotImplementedError

    def next_variant(self, step: int) -> Hashable:
        """Chooses the kind of the next update. The agent asks once before each call.

        Each kind has a graph of its own: a condition inside one would stall a GPU.
        """
        return None

    def after_steps(self, before: int, after: int, fresh: Callable[[], Any]) -> None:
        """Makes any resets that are due in (before, after]. `fresh` draws new networks."""

    def reset_optimizers(self, weights: Collection[keras.Variable] | None) -> None:
        """Forgets what they have learnt about these weights, or with None about all."""
        for optimizer in self.optimizers.values():
            optimizer.reset(weights)

    def state(self) -> dict[str, Any]:
        """Returns its entries of the agent's state, but for layers and optimisers."""
        return {}

    def restore(self, state: dict[str, Any]) -> None:
        """Takes its entries from the agent's whole state, after layers and optimisers."""
