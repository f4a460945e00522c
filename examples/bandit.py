"""A contextual bandit: choose which of four offers to show to each visitor.

Every episode is one step long, so DQN's Q-values learn each offer's chance of a click.

Run `python examples/bandit.py [FOLDER]`.
"""

import sys

import gymnasium as gym
import numpy as np

import tfagents_lite

# How much each offer (a column) appeals to each trait of a visitor (a row).
APPEAL = np.array([[3, -3, 0, 0], [0, 1, -3, 0], [-1, 1, 2, 0]])
# The last offer is the best for a visitor of whom nothing is known.
BASE = np.array([-1, -1, -1, -0.25])


def click_chances(visitor):
    return 1 / (1 + np.exp(-(visitor @ APPEAL + BASE)))


class Offers(gym.Env):
    observation_space = gym.spaces.Box(-1, 1, (3,))
    action_space = gym.spaces.Discrete(4)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.visitor = self.np_random.uniform(-1, 1, 3).astype(np.float32)
        return self.visitor, {}

    def step(self, offer):
        clicked = self.np_random.random() < click_chances(self.visitor)[offer]
        return self.visitor, float(clicked), True, False, {}


def main(folder="runs/bandit", seed=0):
    bindings = {"Runner.num_envs": 8, "DQNAgent.updates_per_period": 4}
    tfagents_lite.train(folder, "dqn", bindings, env=Offers, steps=10_000, seed=seed)

    visitors = np.random.default_rng(0).uniform(-1, 1, (10_000, 3))
    offers = tfagents_lite.load(folder, batch_size=len(visitors)).act(visitors)
    chances = click_chances(visitors)
    return {
        "best single offer": chances.mean(axis=0).max(),
        "learnt policy": chances[np.arange(len(visitors)), offers].mean(),
        "best offer for each visitor": chances.max(axis=1).mean(),
    }


if __name__ == "__main__":
    for name, click_rate in main(*sys.argv[1:]).items():
        print(f"{name}: {click_rate:.3f}")
