"""An environment and a network of your own. From this folder, run:

tfagents-lite train --base_dir=../runs/maze --gin_files=maze.gin
"""

import gin
import gymnasium as gym
import keras
import numpy as np

MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])


class Maze(gym.Env):
    """Walk to a goal on an open grid. Each step costs 0.1, and arriving pays 1."""

    def __init__(self, side=4):
        self.side = side
        cell = gym.spaces.MultiDiscrete([side, side])
        self.observation_space = gym.spaces.Dict(position=cell, goal=cell)
        self.action_space = gym.spaces.Discrete(len(MOVES))

    def reset(self, *, seed=None, options=None):
        # Draw only from self.np_random, and a resume is exact.
        super().reset(seed=seed)
        cells = self.np_random.choice(self.side**2, 2, replace=False)
        self.position, self.goal = np.transpose(np.divmod(cells, self.side))
        return self.observe(), {}

    def step(self, action):
        self.position = np.clip(self.position + MOVES[action], 0, self.side - 1)
        distance = abs(self.position - self.goal).sum()
        arrived = bool(distance == 0)
        return self.observe(), arrived - 0.1, arrived, False, {"distance": distance}

    def observe(self):
        return {"position": self.position.copy(), "goal": self.goal.copy()}


gym.register("Maze-v0", Maze, max_episode_steps=20)


@gin.configurable
class OffsetEncoder(keras.layers.Layer):
    """Embeds both cells alike, and looks at their difference. Cells arrive one-hot."""

    def __init__(self, units=32):
        super().__init__()
        self.embed = keras.layers.Dense(units)

    def build(self, input_shape):
        self.embed.build(input_shape["goal"])

    def call(self, inputs):
        return keras.ops.tanh(
            self.embed(inputs["goal"]) - self.embed(inputs["position"])
        )
