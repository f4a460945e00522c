"""Sets `estimate` beside the exact values of policies that learn from ICU-Sepsis's clinicians.

Usage: python benchmarks/sepsis.py

It reads the tabular model of the package `icu-sepsis` (Choudhary, Gupta and Thomas, 2024; MIT),
so run `pip install --no-deps icu-sepsis` first. A value is the chance that a patient survives.
"""

import importlib.metadata
import logging
import tempfile

import gymnasium as gym
import numpy as np

import tfagents_lite

EPISODES = 10_000
UPDATES = 10_000
PATIENT_STATES = 713  # The other three end an episode.


class Sepsis(gym.Env):
    observation_space = gym.spaces.Discrete(716)
    action_space = gym.spaces.Discrete(25)

    def __init__(self, model):
        self.model = model

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = self.np_random.choice(716, p=self.model["d_0"])
        return self.state, {}

    def step(self, action):
        before = self.state
        self.state = self.np_random.choice(716, p=self.model["tx_mat"][before, action])
        reward = self.model["r_mat"][before, action, self.state]
        return self.state, reward, self.state >= PATIENT_STATES, False, {}


def clinicians_logs(model):
    env, steps = Sepsis(model), []
    for seed in range(EPISODES):
        (state, _), over = env.reset(seed=seed), False
        while not over:
            action = env.np_random.choice(25, p=model["expert_policy"][state])
            after, reward, over, *_ = env.step(action)
            steps.append((state, action, reward, over))
            state = after
    names = ("observations", "actions", "rewards", "terminals")
    return dict(zip(names, map(np.array, zip(*steps))))


def exact_value(model, policy):
    """Solves the Bellman equation of a policy [states, actions], with no discount."""
    n = PATIENT_STATES
    flow = np.einsum("sa,sat->st", policy, model["tx_mat"])[:n, :n]
    reward = np.einsum("sa,sat,sat->s", policy, model["tx_mat"], model["r_mat"])[:n]
    return model["d_0"][:n] @ np.linalg.solve(np.eye(n) - flow, reward)


def main():
    logging.getLogger("tfagents_lite").setLevel(logging.ERROR)
    package = importlib.metadata.distribution("icu-sepsis")
    model = dict(np.load(package.locate_file("icu_sepsis/envs/assets/dynamics.npz")))
    for array in model.values():
        array.flags.writeable = False  # So that no environment copies it.
    logs = clinicians_logs(model)
    print(f"clinicians: exact {exact_value(model, model['expert_policy']):.3f}")
    for preset in ("bc", "cql", "iql"):
        with tempfile.TemporaryDirectory() as folder:
            options = {"dataset": logs, "env": lambda: Sepsis(model), "steps": UPDATES}
            tfagents_lite.train(folder, preset, "Runner.eval_episodes = 0", **options)
            actions = tfagents_lite.load(folder, batch_size=716).act(np.arange(716))
            found = tfagents_lite.estimate(folder, logs, gamma=1)
        low, high = found["interval"]
        print(
            f"{preset}: exact {exact_value(model, np.eye(25)[actions]):.3f}, estimate "
            f"{found['value']:.3f} ({low:.3f} to {high:.3f}), logged "
            f"{found['logged_value']:.3f}, distance {found['action_distance']:.2f}",
            flush=True,
        )


if __name__ == "__main__":
    main()
