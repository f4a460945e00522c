"""The networks that SAC and TD3 share. Here actions are flat, and lie in [-1, 1]."""

import abc
import functools
from collections.abc import Sequence

import tensorflow as tf
from gymnasium import spaces

from tfagents_lite import errors, specs
from tfagents_lite.agents.acting.actor import Choice, Mode
from tfagents_lite.agents.acting.networks import Networks
from tfagents_lite.agents.continuous.values import CriticValue
from tfagents_lite.agents.learning.auxiliary import AuxiliaryLosses
from tfagents_lite.networks import augmentation, distributions, encoders
from tfagents_lite.networks.feed_forward import Critics, FeedForward, Projection
from tfagents_lite.networks.names import NamedLayers, Parts
from tfagents_lite.networks.preprocessing import preprocess
from tfagents_lite.specs import labels

TARGET_UPDATE_TAU = 0.005  # The default.


class ActorAndCritics(Networks):
    """An actor, its critics and their targets, if they have any.

    Each has an encoder of its own, unless all read the features of a shared one.
    """

    has_extras = False
    scheduled = ("action_noise",)
    outputs_per_dimension: int  # The actor's, for each dimension of the action.

    def build(self) -> None:
        spec, settings = self.spec, self.settings
        self._check_settings()
        self.codec = distributions.ActionCodec(spec.action_space)
        self.value = settings.value()
        if not isinstance(self.value, CriticValue):
            raise errors.UserError(
                f"{settings.owner}.value must make a CriticValue, not {self.value!r}."
            )
        self.encoder = settings.network() if settings.shared_network else None
        self._shared = {"encoder": self.encoder} if settings.shared_network else {}
        self._example = self.encode(preprocess(spec, encoders.blank_observation(spec)))
        self.actor = self._make_actor()
        self.critics = self._make_critics()
        self.parts = {
            "actor": NamedLayers(self._shared | self.actor.layers.by_name),
            "critics": self.critics.layers,
        }
        if settings.target_networks:
            self.target_critics = self._make_critics()
            self.targets = self.target_critics.layers
            self.followed = self.critics.layers
        self.auxiliary = AuxiliaryLosses(
            settings.auxiliary_losses, spec, self.scaling.preprocess, self.encode
        )

    def trained(self) -> Parts:
        """A shared encoder is saved with the actor, but only the critics train it."""
        shared = [*self._shared.values(), *self.auxiliary.layers]
        critics = [*self.critics.layers, *shared]
        return self.parts | {"actor": self.actor.layers, "critics": critics}

    def encode(self, inputs: specs.Nest, training: bool = False) -> specs.Nest:
        """Returns what the actor and the critics read, for preprocessed observations."""
        if self.encoder is None:
            return inputs
        return encoders.flatten(self.encoder(inputs, training=training))

    @abc.abstractmethod
    def act(self, features: specs.Nest, rng: tf.random.Generator | None) -> tf.Tensor:
        """Returns the actor's actions [B, size]; with no `rng`, its best ones."""

    def policy(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator,
        mode: Mode,
    ) -> Choice:
        features = self.encode(self.scaling.preprocess(observation))
        action = self.act(features, None if mode is Mode.DETERMINISTIC else rng)
        extras = None
        if mode is not Mode.TRAIN:
            value = self.value.estimate(self.critics(features, action))
            extras = {"value": self.scaling.in_reward_units(value)}
        elif self.settings.action_noise:
            action += self.values["action_noise"] * rng.normal(tf.shape(action))
        return Choice(self.codec.decode(action), memory, extras)

    def _make_actor(self) -> FeedForward:
        outputs = self.outputs_per_dimension * self.codec.size
        return self._make_network(self.settings.hidden_sizes, outputs)

    def _make_critics(self) -> Critics:
        settings = self.settings
        sizes = settings.critic_sizes
        sizes = settings.hidden_sizes if sizes is None else sizes
        return Critics(
            [
                self._make_network(sizes, self.value.size, self.codec.size)
                for _ in range(settings.num_critics)
            ]
        )

    def _make_network(
        self, sizes: Sequence[int], outputs: int, action_size: int = 0
    ) -> FeedForward:
        settings = self.settings
        name, first = "encoder", settings.network
        if settings.shared_network:
            name = "projection"
            first = functools.partial(Projection, settings.projection_size)
        normalization = settings.normalization
        return FeedForward(
            self._example, first, sizes, outputs, action_size, normalization, name
        )

    def _check_settings(self) -> None:
        settings = self.settings
        _check_bounded_box(settings.owner, self.spec)
        if settings.augmentation:
            augmentation.check_has_image(self.spec)
        for name in ("auxiliary_losses", "projection_size"):
            if settings.get(name) and not settings.shared_network:
                raise settings.unused(name, "without shared_network = True")
        moves_targets = {
            "target_update_period": settings.target_update_period is not None,
            "target_update_tau": settings.target_update_tau != TARGET_UPDATE_TAU,
        }
        for name, is_set in moves_targets.items():
            if is_set and not settings.target_networks:
                raise settings.unused(name, "without target networks")


def _check_bounded_box(agent: str, spec: specs.EnvSpec) -> None:
    space = spec.action_space
    if not isinstance(space, spaces.Box) or space.dtype.kind != "f":  # type: ignore[union-attr]
        advice = "PPOAgent takes any space."
        if spec.labels.actions_from != labels.ENVIRONMENT:
            advice = (
                "If the logged actions are quantities, train with Columns.action_space = "
                "{'low': ..., 'high': ...}. For choices, take the preset iql or cql."
            )
        raise errors.UserError(
            f"{agent} needs a Box of float actions, not {space}. {advice}"
        )
    if max(abs(space.low).max(), abs(space.high).max()) >= distributions.UNBOUNDED:
        raise errors.UserError(
            f"{agent} needs bounded actions, but {space} is unbounded: low {space.low}, "
            f"high {space.high}. Give the environment's action space finite bounds."
        )
