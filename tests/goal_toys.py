"""Tiny tasks with goals, in the convention of Gymnasium-Robotics."""

import gymnasium as gym
import numpy as np
from gymnasium import spaces


class GoalToy(gym.Env):
    """Subclasses give `draw`, `move` and `reached`. Each step pays -1 until the goal."""

    length = 10

    def __init__(self, goal_space, action_space):
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = spaces.Dict(dict.fromkeys(keys, goal_space))
        self.action_space = action_space

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.t, self.state, self.goal = 0, self.draw(), self.draw()
        return self.observe(), {}

    def step(self, action):
        self.t, self.state = self.t + 1, self.move(action)
        reward = float(self.compute_reward(self.state, self.goal, {}))
        success = bool(self.reached(self.state, self.goal))
        return (
            self.observe(),
            reward,
            success,
            self.t == self.length,
            {"is_success": success},
        )

    def observe(self):
        state = self.state.copy()
        return {
            "observation": state,
            "achieved_goal": state,
            "desired_goal": self.goal.copy(),
        }

    def compute_reward(self, achieved_goal, desired_goal, info):
        return self.reached(achieved_goal, desired_goal) - 1.0


class Bits(GoalToy):
    """Each action flips one bit (arXiv:1707.01495). It has no `compute_terminated`."""

    def __init__(self, size=10):
        super().__init__(spaces.MultiBinary(size), spaces.Discrete(size))
        self.length = size

    def draw(self):
        return self.np_random.integers(2, size=self.length, dtype=np.int8)

    def move(self, action):
        return self.state ^ (np.arange(self.length) == action)

    def reached(self, achieved, desired):
        return (achieved == desired).all(axis=-1)


class Point(GoalToy):
    """A point must come within 0.1 of another, in a cube. Its methods take only one goal."""

    def __init__(self):
        super().__init__(spaces.Box(-1, 1, (3,)), spaces.Box(-1, 1, (3,)))

    def draw(self):
        return np.float32(self.np_random.uniform(-1, 1, 3))

    def move(self, action):
        return np.float32(self.state + 0.3 * action).clip(-1, 1)

    def reached(self, achieved, desired):
        return np.linalg.norm(achieved - desired) < 0.1

    def compute_terminated(self, achieved_goal, desired_goal, info):
        return bool(self.reached(achieved_goal, desired_goal))


class Line(GoalToy):
    """A walk on the numbers 1 to 4, where action 2 is a crash that costs 5 more."""

    length = 5

    def __init__(self, says_terminated=True):
        super().__init__(spaces.Box(1, 4, (1,)), spaces.Discrete(3))
        if says_terminated:
            self.compute_terminated = lambda achieved, desired, _: self.reached(
                achieved, desired
            )

    def draw(self):
        return np.float32(self.np_random.integers(1, 5, 1))

    def move(self, action):
        return (self.state + (-1, 1, 0)[action]).clip(1, 4)

    def reached(self, achieved, desired):
        return (achieved == desired).all(axis=-1)

    def step(self, action):
        observation, reward, success, truncated, info = super().step(action)
        crash = action == 2 and not success
        return observation, reward - 5 * crash, success or crash, truncated, info


for toy in (Bits, Point, Line):
    gym.register(f"{toy.__name__}-v0", toy, disable_env_checker=True)
