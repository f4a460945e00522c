"""The examples that add a paper's idea from outside the library."""

import ast
import importlib
import re

import gymnasium as gym
import numpy as np
import pytest
from support import QUICK_DQN, TESTS, StopAt, assert_same_run, rows, values

import tfagents_lite

EXAMPLES = TESTS.parent / "examples"
QUICK_PPO = [
    "Runner.eval_episodes = 0",
    "Runner.log_period = 256",
    "PPOAgent.num_epochs = 4",
]


@pytest.fixture
def example(monkeypatch):
    monkeypatch.syspath_prepend(EXAMPLES)
    return importlib.import_module


def column(folder, name):
    return [float(row[name]) for row in rows(folder, "metrics") if row[name]]


def run_whole_and_resumed(train, folder, stop):
    """`train(folder, callbacks)` is run twice. Returns the unbroken run's folder."""
    train(folder / "whole", [])
    train(folder / "broken", [StopAt(stop)])
    assert column(folder / "broken", "step")[-1] == stop
    train(folder / "broken", [])
    assert_same_run(folder / "whole", folder / "broken")
    return folder / "whole"


@pytest.mark.parametrize("name", ["own_loop", "resets", "inverse_dynamics", "rnd"])
def test_an_example_uses_only_public_names(name):
    source = (EXAMPLES / f"{name}.py").read_text()
    api = (TESTS.parent / "docs/reference/api.md").read_text()
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Attribute):
            assert not re.match("_[a-z]", node.attr)
        if isinstance(node, ast.ImportFrom):
            (line,) = re.findall(rf"\| `{node.module}` \|.*", api)
            assert all(f"`{alias.name}`" in line for alias in node.names)


def test_the_own_loop_learns_and_its_copy_is_the_same_agent(example, tmp_path):
    returns, agent, copy = example("own_loop").main(tmp_path, steps=8_000)
    assert np.mean(returns[-10:]) > 80  # Random play scores 22.
    np.testing.assert_equal(values(copy), values(agent))
    assert (copy.steps, copy.learning_rate) == (8_000, np.float32(5e-4))


def test_resets_renew_the_head_and_anneal_n_and_resume_exactly(example, tmp_path):
    seen = {}

    class Watch:
        def on_step(self, run, step):
            bias = run.agent.networks.online.head.hidden[0].bias.numpy()
            seen[run.step] = bias.any(), run.agent.replay.update_horizon

    def train(folder, callbacks):
        bindings = [*QUICK_DQN, "Runner.log_period = 10"]
        example("resets").main(folder, 400, bindings, [Watch(), *callbacks])

    run_whole_and_resumed(train, tmp_path, 130)
    # A fresh bias is 0, until the update 10 steps on.
    zeros = [step for step in range(30, 401) if not seen[step][0]]
    assert zeros == [*range(100, 110), *range(200, 210)]
    assert [seen[step][1] for step in (100, 110, 130, 160, 210)] == [3, 8, 5, 3, 8]


@pytest.mark.parametrize(
    ("agent", "bindings", "steps"),
    [
        (
            "DQNAgent",
            [
                *QUICK_DQN,
                "Runner.log_period = 256",
                "DQNAgent.update_period = 1",
                "MLP.hidden_sizes = [64]",
                "DQNAgent.batch_size = 32",
            ],
            768,
        ),
        ("PPOAgent", [*QUICK_PPO, "PPOAgent.num_epochs = 20"], 3_072),
    ],
    ids=["dqn", "ppo"],
)
def test_one_auxiliary_loss_trains_both_agents_and_resumes_exactly(
    agent, bindings, steps, example, tmp_path
):
    def train(folder, callbacks):
        more = ["InverseDynamics.weight = 1.0", f"{agent}.learning_rate = 0.01"]
        example("inverse_dynamics").main(
            folder, agent, bindings + more, steps=steps, callbacks=callbacks
        )

    whole = run_whole_and_resumed(train, tmp_path, 512)
    # Guessing gives log(2) = 0.69. So does a next observation that is not this step's.
    assert column(whole, "inverse_dynamics_loss")[-1] < 0.1
    assert tfagents_lite.evaluate(whole, episodes=1)["step"] == steps


class Corridor(gym.Env):
    """Pays nothing. Going left is a fall back to the start, so chance seldom gets far."""

    observation_space, action_space = gym.spaces.Discrete(20), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.cell = 0
        return 0, {}

    def step(self, action):
        self.cell = self.cell + 1 if action else 0
        return self.cell, 0.0, False, self.cell == 19, {"cell": self.cell}


def test_the_rnd_bonus_draws_ppo_to_new_states_and_resumes_exactly(example, tmp_path):
    def train(folder, callbacks, scale=5.0):
        more = [f"RND.scale = {scale}", "Runner.info_keys = ['cell']"]
        example("rnd").main(
            folder, Corridor, QUICK_PPO + more, steps=8_192, callbacks=callbacks
        )

    whole = run_whole_and_resumed(train, tmp_path, 512)
    train(tmp_path / "without", [], scale=0.0)
    assert max(column(whole, "info/cell")) > 2 * max(
        column(tmp_path / "without", "info/cell")
    )
    assert column(whole, "rnd_loss")[-1] < column(whole, "rnd_loss")[0] / 2
    assert column(whole, "bonus")[0] > 0
    assert {row["return"] for row in rows(whole)} == {"0.0"}
