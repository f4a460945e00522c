"""Tiny tasks whose logs are known exactly."""

import gin
import gymnasium as gym
import numpy as np
import tensorflow as tf
from gymnasium import spaces

from tfagents_lite import specs
from tfagents_lite.agents import Agent, Choice
from tfagents_lite.optimizers import FusedAdam

AGENTS = {"iql": "IQLAgent", "td3_bc": "TD3Agent", "cql": "DQNAgent"}


def log(env, behave, episodes, seed=0):
    """Returns D4RL's arrays for `behave(rng, env, observation)` playing."""
    rng, steps = np.random.default_rng(seed), []
    env.reset(seed=seed)
    for _ in range(episodes):
        (observation, _), over = env.reset(), False
        while not over:
            action = behave(rng, env, observation)
            after, reward, terminated, truncated, _ = env.step(action)
            steps.append((observation, action, after, reward, terminated, truncated))
            observation, over = after, terminated or truncated
    observations, actions, afters, rewards, terminals, timeouts = zip(*steps)
    return {
        "observations": specs.batch(env.observation_space, observations),
        "actions": specs.batch(env.action_space, actions),
        "next_observations": specs.batch(env.observation_space, afters),
        "rewards": np.array(rewards),
        "terminals": np.array(terminals),
        "timeouts": np.array(timeouts),
    }


def at_random(env, episodes=50):
    env = env()
    env.action_space.seed(0)
    return log(env, lambda *_: env.action_space.sample(), episodes)


class Fork(gym.Env):
    """From the START, right leads to the JUNCTION, and from there right pays 1.

    Left ends an episode: with 0.2 at the start, and with nothing at the junction. A Box
    action goes right if it is above 0.
    """

    START, SIDE, JUNCTION, END = range(4)
    observation_space = spaces.Discrete(4)

    def __init__(self, box=False, side_share=0.0):
        self.action_space = spaces.Box(-1, 1, (1,)) if box else spaces.Discrete(2)
        self.side_share = side_share

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.origin = self.state = int(self.np_random.random() < self.side_share)
        return self.state, {}

    def step(self, action):
        right = np.sum(action) > 0
        if self.state == self.JUNCTION:
            reward, self.state = float(right), self.END
        else:
            reward, self.state = (0.0, self.JUNCTION) if right else (0.2, self.END)
        return self.state, reward, self.state == self.END, False, {}


def halves(box):
    """Returns logs of a `Fork` in which no episode goes from the start to the reward.

    Most go left at the start, and the others at the junction. Only those few that come from
    the side go right there.
    """

    def behave(rng, env, state):
        right = env.origin == Fork.SIDE or (state == Fork.START and rng.random() < 0.4)
        return [rng.uniform(0, 1) * (1 if right else -1)] if box else int(right)

    return log(Fork(box, side_share=0.2), behave, 1000)


class Ladder(gym.Env):
    """Three rungs. A climb succeeds by `CHANCE[rung, action]`, and a fall ends the episode.

    The top pays 1.
    """

    CHANCE = np.array([[0.95, 0.7], [0.6, 0.9], [0.85, 0.7]])
    observation_space, action_space = spaces.Discrete(4), spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.rung = 0
        return 0, {}

    def step(self, action):
        holds = self.np_random.random() < self.CHANCE[self.rung, action]
        self.rung += 1
        return (
            self.rung,
            float(holds and self.rung == 3),
            not holds or self.rung == 3,
            False,
            {},
        )


@gin.configurable
class TableAgent(Agent):
    """Takes `actions[observation]`, and learns nothing."""

    offline = True

    def __init__(self, task, actions=()):
        super().__init__(task, FusedAdam, 0.0, None, False, False)
        self.actions = actions

    def policy(self, observation, first, memory, rng, mode):
        return Choice(
            tf.gather(tf.constant(self.actions, tf.int64), observation), memory
        )

    def update(self):
        self.steps += 1
