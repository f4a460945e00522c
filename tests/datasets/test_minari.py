import gymnasium as gym
import minari
import numpy as np
import pytest
import toys
from support import balance

import tfagents_lite
from tfagents_lite import datasets, errors, specs
from tfagents_lite.datasets import minari_io
from tfagents_lite.storage import disk

pytestmark = pytest.mark.filterwarnings("ignore:.* is set to None")
SPEC = specs.EnvSpec(toys.Counter.observation_space, toys.Counter.action_space)


def write(target, frames):
    with disk.new_folder(minari_io.destination(str(target))) as folder:
        add = minari_io.writer(str(target), folder, SPEC, None, "test")
        for count in frames:
            ends = np.arange(3) == 2
            add(
                observations=np.ones((count, 1), np.float32),
                actions=np.ones(3, int),
                rewards=np.ones(3),
                terminations=ends,
                truncations=~np.ones(3, bool),
            )


def test_a_dataset_from_minaris_own_collector_is_cloned(tmp_path):
    env = minari.DataCollector(gym.make("CartPole-v1"))
    for seed in range(20):
        (observation, _), over = env.reset(seed=seed), False
        while not over:
            observation, _, terminated, truncated, _ = env.step(
                balance(env, observation)
            )
            over = terminated or truncated
    env.create_dataset("cartpole/scripted-v0")
    # With no --env, the spaces come from the dataset.
    tfagents_lite.train(
        tmp_path, "bc", "BCAgent.dataset = 'cartpole/scripted-v0'", steps=1_500
    )
    assert (
        tfagents_lite.evaluate(tmp_path, env="CartPole-v1", episodes=5)["mean_return"]
        >= 475
    )


def test_rewards_and_endings_are_kept(tmp_path):
    write(tmp_path / "demo", frames=[4, 4])
    data = datasets.read(tmp_path / "demo", SPEC)
    assert data.reward.tolist() == [1, 1, 1, 0] * 2
    assert data.terminated.tolist() == [False, False, True, False] * 2
    assert data.is_step.tolist() == [True, True, True, False] * 2


def test_an_episode_without_its_last_observation_is_named(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)  # Minari itself cannot write to a relative path.
    write("demo", frames=[4, 3, 4])
    with pytest.raises(
        errors.UserError, match="episode 1 has 3 actions and 3 observations"
    ):
        datasets.read("demo", SPEC)


def test_missing_cut_off_and_existing_datasets_are_named(tmp_path):
    write("toy/counter-v0", frames=[4])
    with pytest.raises(errors.UserError, match="Did you mean 'toy/counter-v0'"):
        datasets.read("toy/conuter-v0", SPEC)
    with pytest.raises(errors.UserError, match="exists already"):
        write("toy/counter-v0", frames=[4])
    write(tmp_path / "demo", frames=[4])
    file = tmp_path / "demo/data/main_data.hdf5"
    file.write_bytes(file.read_bytes()[:999])
    with pytest.raises(errors.UserError, match="damaged or cut off"):
        datasets.read(tmp_path / "demo", SPEC)
