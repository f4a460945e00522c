"""A policy that learnt from a table, where it meets other logs, environments and settings."""

import functools

import gymnasium as gym
import numpy as np
import pandas as pd
import pytest
import toys
from gymnasium import spaces

import tfagents_lite
from tfagents_lite import Columns, datasets, errors, specs
from tfagents_lite.agents import DQNAgent

TABLE = pd.DataFrame(
    {
        "day": [1, 1, 2, 2],
        "level": [1.5, 2.5, 3.5, 4.5],
        "peak": ["yes", "no", "No", "yes"],
        "pump": ["off", "on", "on", "off"],
        "profit": [10.0, 20.0, -30.0, 0.5],
    }
)
ROLES = {"observation": ["level", "peak"], "action": ["pump"], "reward": "profit"}
COLUMNS = Columns(**ROLES, episode="day", action_space=["off", "on"])
SMALL = {
    "DQNAgent.hidden_sizes": [4],
    "DQNAgent.jit_compile": False,
    "Runner.eval_episodes": 0,
}
QUICK_FIT = {"FittedQ.hidden_sizes": [], "FittedQ.updates": 1}
Plant = functools.partial(toys.Anything, observation_space=spaces.Box(0, 9, (2,)))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    tfagents_lite.train(folder, "cql", SMALL, dataset=COLUMNS.read(TABLE), steps=1)
    return folder


def test_another_table_is_read_by_all_the_columns_of_training(run, caplog):
    result = tfagents_lite.estimate(run, TABLE, gamma=1, gin_bindings=QUICK_FIT)
    assert (result["episodes"], result["logged_value"]) == (2, (30 - 29.5) / 2)
    assert "only 2 episode(s)" in caplog.text


def test_a_row_of_the_table_is_read_as_it_was_in_training(run):
    policy = tfagents_lite.load(run, batch_size=4)
    numbers = np.float32([[1.5, 1], [2.5, 0], [3.5, 0], [4.5, 1]])
    np.testing.assert_equal(policy.step(TABLE).q_values, policy.step(numbers).q_values)


@pytest.mark.parametrize("actions", [np.array([1, 0]), np.array(["on", "off"], object)])
def test_listed_words_may_be_given_as_their_places(actions):
    blank = specs.EnvSpec(specs.UNKNOWN, specs.UNKNOWN)
    spec = datasets.read(COLUMNS.read(TABLE), blank).spec
    data = datasets.read({"observations": np.ones((2, 2)), "actions": actions}, spec)
    assert data.action.tolist() == [1, 0]


def test_an_online_run_is_estimated_on_a_table_whose_words_are_bound(tmp_path):
    tfagents_lite.train(tmp_path, "dqn", SMALL, env=Plant, steps=1)
    bindings = {f"Columns.{role}": name for role, name in ROLES.items()}
    bindings["Columns.action_space"] = ["off", "on"]
    result = tfagents_lite.estimate(
        tmp_path, TABLE, gamma=1, gin_bindings=bindings | QUICK_FIT
    )
    assert result["logged_value"] == 0.5
    with pytest.raises(errors.UserError, match="would do nothing"):
        tfagents_lite.load(tmp_path, gin_bindings=bindings)


def test_columns_that_are_named_as_a_dicts_keys_go_to_those_keys():
    box = spaces.Box(0, 9, (1,))
    spec = specs.EnvSpec(gym.spaces.Dict(level=box, peak=box), spaces.Discrete(2))
    columns = Columns(["peak", "level"], ["pump"], action_space=["off", "on"])
    data = datasets.read(columns.read(TABLE), spec)
    assert data.observation["level"].ravel().tolist() == [1.5, 2.5, 3.5, 4.5]


def test_logged_rewards_are_clipped_as_the_environments_are():
    spec = tfagents_lite.envs.make_env(Plant, clip_rewards=True).spec
    agent = DQNAgent(specs.Task(spec), dataset=COLUMNS.read(TABLE), dataset_fraction=1)
    assert set(agent.experience.draw(1, 50, 0).arrays.reward) == {1, -1}


def test_td3_bc_says_how_to_make_quantities_of_whole_numbers(tmp_path):
    table = Columns(**ROLES).read(TABLE.assign(pump=[1100, 1200, 1300, 1500]))
    with pytest.raises(errors.UserError, match="train with Columns.action_space"):
        tfagents_lite.train(tmp_path, "td3_bc", dataset=table)
