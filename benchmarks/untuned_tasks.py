"""The tasks of `untuned.py`, each fixed before it was run. Both sides import this."""

import gymnasium as gym
import numpy as np

SEEDS = (0, 1, 2)
EPISODES = 100
REWARD_FACTOR = 100

# Each is a preset, a task and the steps to train for.
PAIRS = (
    ("dqn", "LunarLander-v3", 60_000),
    ("dqn", "CliffWalking-v1", 30_000),
    ("dqn", "Taxi", 60_000),
    ("ppo", "LunarLander-v3", 102_400),
    ("ppo", "Acrobot-v1", 40_960),
    ("ppo", "LunarLanderContinuous-v3", 102_400),
    ("ppo_lstm", "CartPole without velocities", 20_480),
    ("sac", "Pendulum-v1", 6_000),
)
RESCALED = (PAIRS[0], PAIRS[4], PAIRS[7])


def make(task, rescaled=False):
    if task == "CartPole without velocities":
        return _transformed(gym.make("CartPole-v1"), lambda x: x[::2])
    if task == "CliffWalking-v1":  # It has no time limit of its own.
        return gym.make(task, max_episode_steps=200)
    env = gym.make(task)
    if not rescaled:
        return env
    env = _transformed(env, lambda x: 1000 * x + 500)
    return gym.wrappers.TransformReward(env, lambda reward: REWARD_FACTOR * reward)


def _transformed(env, function):
    space = env.observation_space
    space = gym.spaces.Box(function(space.low), function(space.high), dtype=np.float32)
    return gym.wrappers.TransformObservation(env, function, space)
