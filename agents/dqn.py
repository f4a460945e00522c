"""One agent for the whole DQN family. Rainbow and the rest are presets of it."""

import functools
from collections.abc import Callable, Sequence

import gin
import keras
import tensorflow as tf
from gymnasium import spaces

from tfagents_lite import distributions, errors, schedules, specs
from tfagents_lite.agents.base import Choice, Mode
from tfagents_lite.agents.off_policy import Metrics, OffPolicyAgent, ReplaySettings
from tfagents_lite.agents.values import Prediction, ScalarValue, Update, Use, Value
from tfagents_lite.networks import encoders
from tfagents_lite.networks.augmentation import augment
from tfagents_lite.networks.preprocessing import is_image, preprocess
from tfagents_lite.networks.q_heads import QHead
from tfagents_lite.optimizers import FusedAdam, OptimizerFactory
from tfagents_lite.replay import Batch, ReplayBuffer


@gin.configurable(denylist=["task"])
class DQNAgent(OffPolicyAgent):
    """Deep Q-learning for Discrete actions. Periods count agent steps.

    Args:
        value: Makes the `Value`: scalar, categorical, quantile or implicit-quantile.
        network: Makes the encoder.
        hidden_sizes: The head's ReLU layers, after the encoder.
        initializer: Of the head: 'glorot', 'rainbow', 'fan_in' or 'orthogonal'.
        double_dqn: Whether the online network chooses the next action.
        dueling: Whether the head separates the state's value from advantages.
        noisy: Whether the head's layers are noisy. Epsilon is then 0 in training, and the
            noise is off in evaluation.
        augmentation: Whether training images are shifted and brightened, as in DrQ.
        update_horizon: The n of n-step returns.
        min_replay_history: Steps before learning starts and epsilon starts to fall.
        update_period: Steps between runs of `updates_per_period` updates.
        target_update_period: Steps between target updates; None for after every update.
        target_update_tau: How far a target update moves: 1 copies the weights.
        replay_scheme: 'uniform', or 'prioritized' by loss (see `PrioritizedSampler`).
        replay: Makes the replay; it is given the arguments of `ReplayBuffer`.
        epsilon_train: Where epsilon ends, after falling from 1 over `epsilon_decay_period`.
        jit_compile: Whether XLA compiles the update.
        jit_compile_actor: Whether XLA compiles acting.
    """

    adjustable = OffPolicyAgent.adjustable | {
        "epsilon_decay_period",
        "epsilon_eval",
        "epsilon_train",
    }
    evaluation_mode = Mode.SAMPLE

    def __init__(
        self,
        task: specs.Task,
        *,
        value: Callable[[], Value] = ScalarValue,
        network: encoders.EncoderFactory = encoders.DefaultEncoder,
        hidden_sizes: Sequence[int] = (256,),
        initializer: str = "glorot",
        double_dqn: bool = False,
        dueling: bool = False,
        noisy: bool = False,
        augmentation: bool = False,
        gamma: float = 0.99,
        update_horizon: int = 1,
        min_replay_history: int = 20_000,
        update_period: int = 4,
        updates_per_period: int = 1,
        target_update_period: int | None = 8_000,
        target_update_tau: float = 1.0,
        replay_scheme: str = "uniform",
        replay_capacity: int = 1_000_000,
        batch_size: int = 32,
        replay: Callable[..., ReplayBuffer] = ReplayBuffer,
        epsilon_train: float = 0.01,
        epsilon_eval: float = 0.001,
        epsilon_decay_period: int = 250_000,
        optimizer: OptimizerFactory = FusedAdam,
        learning_rate: schedules.Schedule = 6.25e-5,
        max_grad_norm: float | None = None,
        jit_compile: bool = False,
        jit_compile_actor: bool = True,
    ) -> None:
        super().__init__(
            task,
            optimizer,
            learning_rate,
            max_grad_norm,
            jit_compile,
            jit_compile_actor,
        )
        settings = ReplaySettings.pick(locals())
        errors.check_factories(value=value, network=network)
        errors.check_booleans(
            double_dqn=double_dqn,
            dueling=dueling,
            noisy=noisy,
            augmentation=augmentation,
        )
        errors.check_numbers(
            0, 1, epsilon_train=epsilon_train, epsilon_eval=epsilon_eval
        )
        errors.check_integers(1, epsilon_decay_period=epsilon_decay_period)
        actions = self.spec.action_space
        if not isinstance(actions, spaces.Discrete):
            raise errors.UserError(
                f"DQNAgent needs Discrete actions, not {actions}. PPOAgent takes any space."
            )
        leaves = specs.leaves(specs.nest_of(self.spec.observation_space))
        if augmentation and not any(map(is_image, leaves)):
            raise errors.UserError(
                f"augmentation needs an image, and {self.spec.observation_space} has none."
            )
        self._codec = distributions.ActionCodec(actions)
        self._codec.check_mask(self.spec)
        self._double, self._noisy, self._augmentation = double_dqn, noisy, augmentation
        self._epsilon = schedules.LinearSchedule(
            1.0, epsilon_train, epsilon_decay_period
        )
        self.epsilon_eval = epsilon_eval
        self.value = value()
        if not isinstance(self.value, Value):
            raise errors.UserError(
                f"DQNAgent.value must make a Value, not {self.value!r}."
            )

        def make_head(size: int) -> QHead:
            return QHead(
                size, int(actions.n), hidden_sizes, dueling, noisy, initializer
            )

        self.online = [network(), self.value.head(make_head)]
        self.targets = [network(), self.value.head(make_head)]
        blank = preprocess(
            self.spec, specs.map_nest(tf.constant, self.spec.blank_stack(2))
        )
        for layers in (self.online, self.targets):
            self._predict(layers, blank, Use.ACT, None)
        self.parts = {"q": self.online}
        self._descent = self.descent(self.online)
        self.set_up_replay(settings, self.online)

    def epsilon(self) -> float:
        if self._noisy:
            return 0.0
        return schedules.value_at(
            self._epsilon, self.steps - self.schedule.warmup_steps, 1
        )

    def metrics(self) -> dict[str, float]:
        return {**super().metrics(), "epsilon": self.epsilon()}

    def policy(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        memory: tf.Tensor,
        rng: tf.random.Generator,
        mode: Mode,
    ) -> Choice:
        inputs = preprocess(self.spec, observation)
        prediction = self._predict(
            self.online, inputs, Use.ACT, rng if mode is Mode.TRAIN else None
        )
        best = self._best(prediction, observation)
        return Choice(self._codec.decode(tf.cast(best, tf.float32)[:, None]), memory)

    def learn(
        self, batch: Batch, learning_rate: tf.Tensor
    ) -> tuple[Metrics, tf.Tensor]:
        def target(observation: specs.Nest) -> Prediction:
            return self._predict(
                self.targets, self._inputs(observation), Use.TARGET, self.rng
            )

        inputs, next_inputs = (
            self._inputs(batch.observation),
            self._inputs(batch.next_observation),
        )
        next_target = chooser = self._predict(
            self.targets, next_inputs, Use.TARGET, self.rng
        )
        if self._double:
            chooser = self._predict(self.online, next_inputs, Use.ACT, self.rng)
        next_action = self._best(chooser, batch.next_observation)
        action = tf.cast(self._codec.encode(batch.action)[:, 0], tf.int32)
        with tf.GradientTape() as tape:
            online = self._predict(self.online, inputs, Use.ONLINE, self.rng)
            update = Update(batch, action, online, next_target, next_action, target)
            sample_losses, metrics = self.value.loss(update)
            loss = tf.reduce_mean(batch.weight * sample_losses)
        return {
            "loss": loss,
            "mean_q": tf.reduce_mean(tf.gather(online.q, action, batch_dims=1)),
            "gradient_norm": self._descent.minimize(tape, loss, learning_rate),
            **metrics,
        }, sample_losses

    def _inputs(self, observation: specs.Nest) -> specs.Nest:
        inputs = preprocess(self.spec, observation)
        return augment(inputs, self.rng) if self._augmentation else inputs

    def _predict(
        self,
        layers: list[keras.Layer],
        inputs: specs.Nest,
        use: Use,
        rng: tf.random.Generator | None,
    ) -> Prediction:
        encoder, head = layers
        features = encoders.flatten(encoder(inputs, training=use is Use.ONLINE))
        return self.value.predict(
            functools.partial(head, noise=rng), features, use, rng
        )

    def _best(self, prediction: Prediction, observation: specs.Nest) -> tf.Tensor:
        mask = distributions.action_mask(self.spec, observation)
        return tf.argmax(
            distributions.masked(prediction.q, mask), axis=1, output_type=tf.int32
        )
