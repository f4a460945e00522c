"""A batched simulator in NumPy, from training to an ONNX policy.

A craft drifts in a plane, and must come to rest at the origin. Every array has a row for
each copy, so one step of a thousand copies is a dozen NumPy calls.

Run `python examples/docking.py FOLDER`. It needs the `onnx` extra.
"""

import sys
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium.vector.utils import batch_space

import tfagents_lite


class Docking(gym.vector.VectorEnv):
    # The step after an episode's last only resets that copy.
    metadata = {"autoreset_mode": gym.vector.AutoresetMode.NEXT_STEP}

    def __init__(self, num_envs, max_episode_steps=100):
        self.num_envs, self.max_episode_steps = num_envs, max_episode_steps
        self.single_observation_space = gym.spaces.Box(-np.inf, np.inf, (4,))
        self.single_action_space = gym.spaces.Box(-1, 1, (2,))
        self.observation_space = batch_space(self.single_observation_space, num_envs)
        self.action_space = batch_space(self.single_action_space, num_envs)
        self.state = np.zeros((num_envs, 4), np.float32)
        self.position, self.velocity = self.state[:, :2], self.state[:, 2:]
        self.steps = np.zeros(num_envs, int)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.restart(np.ones(self.num_envs, bool))
        self.ended = np.zeros(self.num_envs, bool)
        return self.state, {}

    def step(self, thrust):
        self.velocity += 0.1 * thrust
        self.position += 0.1 * self.velocity
        self.steps += 1
        self.restart(self.ended)
        distance = np.linalg.norm(self.position, axis=1)
        speed = np.linalg.norm(self.velocity, axis=1)
        docked = (distance < 0.1) & (speed < 0.1) & ~self.ended
        truncated = self.steps >= self.max_episode_steps
        reward = np.where(self.ended, 0, 10 * docked - 0.1 * distance)
        self.ended = docked | truncated
        return self.state, reward, docked, truncated, {"docked": docked}

    def restart(self, rows):
        self.state[rows] = self.np_random.uniform(-1, 1, (rows.sum(), 4)) * (
            2,
            2,
            0.5,
            0.5,
        )
        self.steps[rows] = 0


gym.register("Docking-v0", vector_entry_point=Docking)


def share_docked(model, crafts=1000):
    """Flies each craft once, with only ONNX Runtime."""
    import onnxruntime

    session = onnxruntime.InferenceSession(model)
    simulator = Docking(crafts)
    observation, _ = simulator.reset(seed=1)
    has_docked = np.zeros(crafts, bool)
    for _ in range(simulator.max_episode_steps):
        (thrust,) = session.run(["action"], {"observation": observation})
        observation, _, docked, _, _ = simulator.step(thrust)
        has_docked |= docked
    return has_docked.mean()


def main(folder):
    run, out = Path(folder, "run"), Path(folder, "policy")
    # Docking takes some 30 steps. At the preset's gamma of 0.99, some seeds learn it late.
    bindings = {"PPOAgent.gamma": 0.97, "Runner.info_keys": ["docked"]}
    tfagents_lite.train(run, "ppo_batched", bindings, env="Docking-v0")
    tfagents_lite.export(run, out=out, format="onnx")
    return share_docked(out / "policy.onnx")


if __name__ == "__main__":
    print(f"{main(sys.argv[1]):.1%} of the crafts docked.")
