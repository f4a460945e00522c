"""The networks of the agents that act greedily on Q-values."""

import tensorflow as tf
from gymnasium import spaces

from tfagents_lite import errors, specs
from tfagents_lite.agents.acting.actor import Choice, Mode
from tfagents_lite.agents.acting.networks import Networks
from tfagents_lite.agents.dqn.q_network import QNetwork
from tfagents_lite.agents.dqn.values import Use, Value
from tfagents_lite.agents.learning.auxiliary import AuxiliaryLosses
from tfagents_lite.networks import augmentation
from tfagents_lite.networks.keras_cell import make_core
from tfagents_lite.networks.names import Parts
from tfagents_lite.networks.q_heads import QHead


class GreedyNetworks(Networks):
    """Takes the best legal action of the Q-network `acting`."""

    acting: QNetwork

    def policy(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator,
        mode: Mode,
    ) -> Choice:
        network = self.acting
        noise = rng if mode is Mode.TRAIN else None
        q, memory = network.step(observation, first, memory, noise)
        action = network.to_action(network.best_action(q, observation))
        if self.memory_feedback:  # The reward is not known yet.
            memory = network.remember(memory, action, tf.zeros_like(q[:, 0]))
        extras = None
        if mode is not Mode.TRAIN:
            q = self.scaling.in_reward_units(q)
            extras = {"q_values": q, "value": network.best_value(q, observation)}
        elif self.has_extras:
            extras = {"value": network.best_value(q, observation)}
        return Choice(action, memory, extras)

    def _make_q_networks(self, count: int, value: Value) -> list[QNetwork]:
        """A setting that the agent lacks is off."""
        settings = self.settings
        space = self.spec.action_space
        if not isinstance(space, spaces.Discrete):
            raise errors.UserError(
                f"{settings.owner} needs Discrete actions, not {space}. PPOAgent takes any "
                "space."
            )

        def make_head(size: int) -> QHead:
            return QHead(
                size,
                int(space.n),
                settings.get("hidden_sizes", ()),
                settings.get("dueling", False),
                settings.get("noisy", False),
                settings.initializer,
                settings.get("separate_streams", False),
            )

        # All layers are made before any is built: a seed's weights depend on that order.
        layers = [
            (settings.network(), make_core(settings.core), value.head(make_head))
            for _ in range(count)
        ]
        names = ("rescale_values", "renormalize_features", "reads_previous")
        options = {name: settings.get(name, False) for name in names}
        self.meaning = options | value._meaning()
        networks = [
            QNetwork(self.spec, self.scaling, value, *each, **options)
            for each in layers
        ]
        self.memory_size = networks[0].memory_size
        return networks


class DQNNetworks(GreedyNetworks):
    """An online network, its target, and the layers of any auxiliary losses."""

    has_extras = False

    def build(self) -> None:
        spec, settings = self.spec, self.settings
        if settings.augmentation:
            augmentation.check_has_image(spec)
        value = settings.value()
        if not isinstance(value, Value):
            raise errors.UserError(f"DQNAgent.value must make a Value, not {value!r}.")
        online, target = self.online, self.target = self._make_q_networks(2, value)
        self.auxiliary = AuxiliaryLosses(
            settings.auxiliary_losses,
            spec,
            self.scaling.preprocess,
            online.encode,
            (online, target),
        )
        self.acting = target if settings.act_with_target else online
        self.memory_feedback = online.remember if settings.reads_previous else None
        self.parts = {"q": online.layers}
        if settings.act_with_target:  # Then the weights file must hold it.
            self.parts["target"] = target.layers
        self.targets, self.followed = target.layers, online.layers
        self.all_layers = {
            "q": online.layers,
            "target": target.layers,
            "auxiliary": self.auxiliary.layers,
        }
        if settings.resets:  # This refuses a wrong name now.
            settings.resets.shrunk_weights(self.all_layers)

    def trained(self) -> Parts:
        return {"q": [*self.online.layers, *self.auxiliary.layers]}

    def q_values(self, observation: specs.Nest) -> tf.Tensor:
        q = self.acting(self.scaling.preprocess(observation), Use.ACT, None).q
        return self.scaling.in_reward_units(q)
