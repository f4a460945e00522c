"""Runs of one step with tiny networks, for the tests of loading and exporting."""

import gin
import keras
import numpy as np
import tensorflow as tf
import toys
from gymnasium import spaces

import tfagents_lite
from tfagents_lite import specs
from tfagents_lite.agents import Agent, Choice

VECTOR = spaces.Box(-9, 9, (3,), np.float32)
_SMALL = {
    "dqn": ("dqn_cartpole", "DQNAgent", {"DQNAgent.hidden_sizes": [8]}),
    "r2d2": ("r2d2_cartpole", "DQNAgent", {"LSTMCore.units": 4}),
    "pqn": ("pqn_cartpole", "PQNAgent", {}),
    "ppo": ("ppo_cartpole", "PPOAgent", {}),
    "bc": ("bc", "BCAgent", {}),
    "sac": ("sac_pendulum", "SACAgent", {}),
    "td3": ("td3_pendulum", "TD3Agent", {}),
}


def make_run(folder, agent, env, bindings=None, steps=1):
    """Returns the folder of a new run. With no `agent`, the bindings name one."""
    preset, settings = (), {"Runner.eval_episodes": 0, "Runner.num_envs": 1}
    if agent:
        preset, name, sizes = _SMALL[agent]
        settings |= {f"{name}.jit_compile": False, f"{name}.jit_compile_actor": False}
        settings |= sizes
    settings |= bindings or {}
    lines = [
        f"{name} = {value if str(value).startswith('@') else repr(value)}"
        for name, value in settings.items()
    ]
    tfagents_lite.train(folder / "run", preset, lines, env=env, steps=steps)
    return folder / "run"


class Masking(toys.Toy):
    """Shows a random vector and mask. An episode's last mask allows nothing."""

    length = 5

    def __init__(self, **attributes):
        super().__init__(**attributes)
        leaves = specs.leaves(specs.nest_of(self.action_space))
        self.counts = [count for leaf in leaves for count in specs.choices(leaf)]
        mask = spaces.MultiBinary(sum(self.counts))
        self.observation_space = spaces.Dict(action_mask=mask, x=VECTOR)

    def observe(self):
        draws = [self.np_random.permutation(n) <= n // 2 for n in self.counts]
        mask = np.concatenate(draws) & (self.t < self.length)
        x = self.np_random.normal(size=3)
        return {"action_mask": np.int8(mask), "x": np.float32(x)}

    def pay(self, action):
        return self.np_random.uniform(-1, 1)


@gin.configurable
class OwnAgent(Agent):
    """Takes action 1 if its observation is positive, and never learns."""

    def __init__(self, task, extras="none", operation="real"):
        super().__init__(task, keras.optimizers.SGD, 0.0, None, False, False)
        self.extras, self.operation = extras, operation
        self.parts = {"unused": [keras.layers.Identity()]}

    def policy(self, observation, first, memory, rng, mode):
        x = getattr(tf.math, self.operation)(observation[:, 0])
        extras = {
            "none": None,
            "tuple": (x, x),
            "unbatched": {"value": tf.reduce_sum(x), "q_values": tf.ones(7)},
            "value": {"value": x, "log_prob": x, "probabilities": None},
        }
        return Choice(tf.cast(x > 0, tf.int64), memory, extras[self.extras])

    def observe(self, step):
        self.steps += len(step.first)
