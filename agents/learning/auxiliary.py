"""Extra losses on an encoder's features, and bonuses for exploration."""

import abc
import dataclasses
import re
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import keras
import tensorflow as tf

from tfagents_lite import errors, specs
from tfagents_lite.networks import encoders
from tfagents_lite.networks.names import NamedLayers, unique

if TYPE_CHECKING:
    from tfagents_lite.agents.dqn.q_network import QNetwork

_AGENTS_LOSSES = ("policy_loss", "value_loss")  # Names in the log that are taken.


class Future(NamedTuple):
    """What follows B transitions for K steps, time-major, and the networks to read it with."""

    observation: specs.Nest  # Preprocessed: [K * B, ...].
    action: tf.Tensor  # That which led to each: [K, B].
    mask: tf.Tensor  # Which belong to the episode: [K, B].
    online: "QNetwork"
    target: "QNetwork"


@dataclasses.dataclass(frozen=True)
class AuxiliaryBatch:
    """The B transitions of one update, as `AuxiliaryLoss.loss` is given them.

    Attributes:
        observation: The observations as the encoder takes them: float32, scaled and
            stacked.
        features: The encoder's features of `observation`: `[B, F]`. In PPO they are from
            the policy's encoder, before any core.
        action: The actions, in the environment's own space.
        reward: The rewards as the learner sees them: `[B]`. With an `update_horizon` of
            n, each is the discounted sum of up to n steps.
        next_observation: The observations up to n steps later, in the same form. They are
            never from a later episode.
        encode: A function that runs the encoder on such observations, with gradients.
        rng: A `tf.random.Generator`. Draw only from it, so that a resume is exact.
        future: Under DQN, the steps that follow, if a loss sets `future_steps`. It is
            otherwise None.
    """

    observation: specs.Nest
    features: tf.Tensor
    action: specs.Nest
    reward: tf.Tensor
    next_observation: specs.Nest
    encode: Callable[[specs.Nest], tf.Tensor]
    rng: tf.random.Generator
    future: Future | None = None


class AuxiliaryLoss(abc.ABC):
    """The base of an extra loss on the encoder, or of a bonus for exploration.

    Subclass it, and list your class in an agent's `auxiliary_losses`. The constructor is
    given the `EnvSpec`. The agent's optimiser trains the Keras layers and variables that
    it keeps as attributes, and checkpoints hold them. See docs/how-to/extending.md.
    """

    future_steps = 0

    def __init__(self, spec: specs.EnvSpec) -> None:
        self.spec = spec

    @abc.abstractmethod
    def loss(self, batch: AuxiliaryBatch) -> tf.Tensor:
        """Returns the loss of each transition `[B]` of an `AuxiliaryBatch`.

        Their mean is added to the agent's loss, with any importance weights.
        """

    def bonus(self, next_observation: specs.Nest) -> tf.Tensor | None:
        """Returns a number for each environment, to add to the reward of the step just played.

        The learner sees the sum, and logged returns stay the environment's own. By
        default it returns None, for no bonus.
        """
        return None


AuxiliaryFactory = Callable[[specs.EnvSpec], AuxiliaryLoss]


class AuxiliaryLosses:
    """All of an agent's auxiliary losses, built.

    Args:
        preprocess: From stacked observations to the encoder's inputs.
        encode: From those to its features.
        q_networks: Under DQN, the online network and the target.

    Attributes:
        names: What each loss is logged as.
        layers: Of all the losses.
        has_bonus: Whether any of them gives one.
    """

    def __init__(
        self,
        factories: Sequence[AuxiliaryFactory],
        spec: specs.EnvSpec,
        preprocess: Callable[[specs.Nest], specs.Nest],
        encode: Callable[[specs.Nest], tf.Tensor],
        q_networks: tuple["QNetwork", "QNetwork"] | None = None,
    ) -> None:
        self._preprocess = preprocess
        self._q_networks = q_networks
        self._losses: dict[str, AuxiliaryLoss] = {}
        for factory in factories:
            loss = factory(spec)
            if not isinstance(loss, AuxiliaryLoss):
                raise errors.UserError(
                    f"Each of auxiliary_losses must make an AuxiliaryLoss, not {loss!r}."
                )
            name = _snake_case(loss).removesuffix("_loss")
            self._losses[unique(f"{name}_loss", [*self._losses, *_AGENTS_LOSSES])] = (
                loss
            )
        self.names = list(self._losses)
        steps = {loss.future_steps for loss in self._losses.values()} - {0}
        if len(steps) > 1:
            raise errors.UserError(
                f"Auxiliary losses look unequally far ahead: {steps}."
            )
        self.future_steps = max(steps, default=0)
        self.has_bonus = False
        if self._losses:
            # Building runs on blank inputs, which a running statistic must not count.
            variables = self._attributes(keras.Variable).values()
            starts = [variable.numpy() for variable in variables]
            self._build(spec, encode)
            for variable, start in zip(variables, starts):
                variable.assign(start)
        if plain := self._attributes(tf.Variable):
            raise errors.UserError(
                f"{', '.join(plain)} would be neither trained nor saved. Use a "
                "keras.Variable in place of a tf.Variable."
            )
        layers = self._attributes(keras.Layer)
        for name, variable in self._attributes(keras.Variable).items():
            layers[name] = keras.Layer(dtype=encoders.DTYPE)
            layers[name].variable = variable
        self.layers = NamedLayers(layers)

    def __bool__(self) -> bool:
        return bool(self._losses)

    def losses(
        self, batch: AuxiliaryBatch, weight: tf.Tensor | float = 1.0
    ) -> dict[str, tf.Tensor]:
        """Returns each one's weighted mean, under the name that it is logged by."""
        means = {}
        for name, loss in self._losses.items():
            values = _one_for_each_row(loss, "loss", loss.loss(batch), batch.features)
            means[name] = tf.reduce_mean(weight * values)
        return means

    def bonus(self, next_observation: specs.Nest) -> tf.Tensor | None:
        """Returns the sum of the bonuses for stacked observations, if there are any."""
        inputs = self._preprocess(next_observation)
        rows = specs.leaves(inputs)[0]
        bonuses = [
            _one_for_each_row(loss, "bonus", bonus, rows)
            for loss in self._losses.values()
            if (bonus := loss.bonus(inputs)) is not None
        ]
        return tf.add_n(bonuses) if bonuses else None

    def _attributes(self, kind: type) -> dict[str, Any]:
        """Returns the losses' attributes of this type, also from lists and dicts, by name."""
        attributes: dict[str, object] = {}
        for name, loss in self._losses.items():
            attributes |= specs.named_leaves(name, vars(loss))
        return {name: x for name, x in attributes.items() if isinstance(x, kind)}

    def _build(
        self, spec: specs.EnvSpec, encode: Callable[[specs.Nest], tf.Tensor]
    ) -> None:
        """Runs everything once, so that Keras creates the variables."""
        observation = encoders.blank_observation(spec)
        inputs = self._preprocess(observation)
        action = specs.zeros(spec.action_space, encoders.BUILD_ROWS)
        batch = AuxiliaryBatch(
            observation=inputs,
            features=encode(inputs),
            action=specs.map_nest(tf.constant, action),
            reward=tf.zeros(encoders.BUILD_ROWS),
            next_observation=inputs,
            encode=encode,
            rng=tf.random.Generator.from_seed(0),
            future=self._blank_future(spec),
        )
        self.losses(batch)
        self.has_bonus = self.bonus(observation) is not None

    def _blank_future(self, spec: specs.EnvSpec) -> Future | None:
        if not (self.future_steps and self._q_networks):
            return None
        shape = (self.future_steps, encoders.BUILD_ROWS)
        observation = specs.map_nest(tf.constant, spec.blank_stack(shape[0] * shape[1]))
        action = tf.constant(specs.zeros(spec.action_space, *shape))
        return Future(
            self._preprocess(observation),
            action,
            tf.ones(shape, tf.bool),
            *self._q_networks,
        )


def _snake_case(loss: AuxiliaryLoss) -> str:
    return re.sub(r"(?<=[a-z0-9])(?=[A-Z])", "_", type(loss).__name__).lower()


def _one_for_each_row(
    loss: AuxiliaryLoss, method: str, values: tf.Tensor, rows: tf.Tensor
) -> tf.Tensor:
    values = tf.convert_to_tensor(values)
    if not values.shape.is_compatible_with(rows.shape[:1]):
        raise errors.UserError(
            f"{type(loss).__name__}.{method} must return one number for each row, of shape "
            f"{rows.shape[:1]}, not {values.shape}."
        )
    return tf.cast(values, tf.float32)
