"""`load`, `export`, `record` and `play`, on runs of a few steps."""

import functools
import json
import sys

import gymnasium as gym
import imageio.v3 as iio
import minari
import numpy as np
import pytest
import tensorflow as tf
import toys
from support import balance, demonstrate, run

import tfagents_lite
from tfagents_lite import UserError, specs
from tfagents_lite.envs import make_env

NO_EVALUATION = {"Runner.eval_episodes": 0}
RUNS = {
    "rainbow_atari": (
        {
            "make_env.env": "ALE/Breakout-v5",
            "make_env.max_episode_steps": 40,
            "NatureCNN.filters": [8, 8, 8],
        },
        4,
    ),
    "ppo_lstm_cartpole": (
        {"PPOAgent.jit_compile": False, "PPOAgent.learning_rate": 0},
        256,
    ),
    "sac_pendulum": (
        {
            "make_env.stack_size": 3,
            "make_env.fill_behavior": "first",
            "SACAgent.jit_compile": False,
        },
        120,
    ),
    "bc": (
        {
            "make_env.env": "CartPole-v1",
            "make_env.max_episode_steps": 60,
            "BCAgent.normalize_observations": True,
        },
        50,
    ),
}
WITH_ONLY_TENSORFLOW = """
import sys
import numpy as np, tensorflow as tf
for folder in sys.argv[1:]:
    policy, seen = tf.saved_model.load(f"{folder}/model"), np.load(f"{folder}/seen.npz")
    state, actions = policy.initial_state(1), []
    for observation, first in zip(seen["observations"], seen["first"]):
        action, state = policy.act(observation, first, state)
        actions.append(action.numpy()[0])
    np.save(f"{folder}/actions.npy", actions)
assert "tfagents_lite" not in sys.modules
"""


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    root = tmp_path_factory.mktemp("runs")

    @functools.cache
    def trained(preset):
        bindings, steps = RUNS[preset]
        if preset == "bc":
            bindings = bindings | {
                "BCAgent.dataset": demonstrate(gym.make("CartPole-v1"), balance, 1)
            }
        tfagents_lite.train(
            root / preset, preset, bindings | NO_EVALUATION, steps=steps
        )
        return root / preset

    return trained


def test_an_export_acts_as_load_does_in_a_process_of_its_own(runs, tmp_path):
    ids = [
        "ALE/Breakout-v5",
        "tfagents_lite/CartPoleNoVel-v1",
        "Pendulum-v1",
        "CartPole-v1",
    ]
    expected = {}
    for preset, env in zip(RUNS, ids):
        tfagents_lite.export(runs(preset), out=tmp_path / preset / "model")
        policy, envs = (
            tfagents_lite.load(runs(preset)),
            make_env(env, max_episode_steps=40),
        )
        envs.reset(0)
        envs.backend.action_space.seed(0)
        steps, actions = [], []
        while sum(step.first[0] for step in steps) < 4:
            if envs.first[0]:
                policy.reset()
            actions.append(policy.act(envs.observation[0]))
            # Random play shows the policy more than a barely trained one would see.
            steps.append(envs.step(np.array([envs.backend.action_space.sample()])))
        envs.close()
        seen = {
            "observations": [s.observation for s in steps],
            "first": [s.first for s in steps],
        }
        np.savez(tmp_path / preset / "seen.npz", **seen)
        expected[preset] = np.array(actions)
    run([sys.executable, "-c", WITH_ONLY_TENSORFLOW, *RUNS], cwd=tmp_path, check=True)
    for preset, actions in expected.items():
        assert len(np.unique(actions)) > 1, preset
        exported = np.load(tmp_path / preset / "actions.npy")
        np.testing.assert_allclose(exported, actions, atol=1e-5, strict=True)
    protocol = json.loads((tmp_path / "rainbow_atari/model/protocol.json").read_text())
    assert (protocol["stack_size"], protocol["atari"]["sticky_action_probability"]) == (
        4,
        0.25,
    )
    with pytest.raises(UserError, match="exists already"):
        tfagents_lite.export(runs("bc"), out=tmp_path / "bc")


def test_nested_spaces_are_recorded_cloned_and_exported(tmp_path):
    env = functools.partial(toys.Anything, action_space=toys.EVERY_ACTION)
    small = {"NatureCNN.hidden_sizes": [4], **NO_EVALUATION}
    tfagents_lite.train(tmp_path / "ppo", "ppo_cartpole", small, env=env, steps=8)
    tfagents_lite.record(
        tmp_path / "ppo", dataset=tmp_path / "demo", episodes=3, env=env
    )
    tfagents_lite.train(
        tmp_path / "bc",
        "bc",
        {**small, "BCAgent.dataset": tmp_path / "demo", "BCAgent.jit_compile": False},
        steps=2,
    )
    tfagents_lite.export(tmp_path / "bc", out=tmp_path / "model")
    model, observations = (
        tf.saved_model.load(tmp_path / "model"),
        [env().reset(seed=s)[0] for s in (0, 1)],
    )
    batch = specs.batch(toys.EVERY_OBSERVATION, observations)
    actions, _ = model.act(batch, np.ones(2, bool), model.initial_state(2))
    action = specs.unbatch(specs.map_nest(np.array, actions))[1]
    assert toys.EVERY_ACTION.contains(action)
    for a, b in zip(
        specs.leaves(action),
        specs.leaves(tfagents_lite.load(tmp_path / "bc").act(observations[1])),
    ):
        np.testing.assert_allclose(a, b, atol=1e-4)


def test_a_recording_holds_raw_whole_games_that_minari_loads(tmp_path):
    bindings = {
        "PPOAgent.normalize_observations": True,
        "PPOAgent.jit_compile": False,
        "make_env.stack_size": 2,
        "make_env.clip_rewards": True,
        "make_env.terminal_on_life_loss": True,
    }
    tfagents_lite.train(
        tmp_path, "ppo_cartpole", bindings | NO_EVALUATION, env=toys.Lives, steps=256
    )
    result = tfagents_lite.record(
        tmp_path, dataset="toy/lives-v0", episodes=7, env=toys.Lives
    )
    assert list(minari.list_local_datasets()) == ["toy/lives-v0"]
    data = minari.load_dataset("toy/lives-v0")
    assert (result["mean_return"], data.total_episodes) == (21, 7)
    for episode in data.iterate_episodes():
        assert episode.observations[:, 0].tolist() == [0, 1, 2, 3, 4, 5, 6]
        assert episode.rewards.tolist() == [7, 0, 7, 0, 7, 0]
        assert episode.terminations.tolist() == [False] * 5 + [True]


def test_minari_recovers_the_environment_and_atari_frames_are_lossless(runs):
    tfagents_lite.record(runs("bc"), dataset="cartpole-v0", episodes=1)
    assert (
        minari.load_dataset("cartpole-v0").recover_environment().spec.id
        == "CartPole-v1"
    )
    tfagents_lite.record(runs("rainbow_atari"), dataset="breakout-v0", episodes=1)
    frames = minari.load_dataset("breakout-v0")[0].observations
    envs = make_env("ALE/Breakout-v5")
    envs.reset(0, evaluation=True)
    assert frames.shape == (41, 84, 84)
    np.testing.assert_array_equal(frames[0], envs.observation[0], strict=True)


@pytest.mark.parametrize(
    ("preset", "name"), [("ppo_lstm_cartpole", "a b.gif"), ("rainbow_atari", "é.mp4")]
)
def test_play_films_the_game_that_eval_scores(
    runs, preset, name, tmp_path, monkeypatch
):
    monkeypatch.delenv("DISPLAY", raising=False)
    result = tfagents_lite.play(runs(preset), video=tmp_path / name)
    assert result.items() <= tfagents_lite.evaluate(runs(preset), episodes=1).items()
    frames = list(iio.imiter(tmp_path / name))
    assert len(frames) == result["mean_length"] + 1
    assert (frames[0] != frames[-1]).any()


def test_play_opens_a_window_or_says_why_not(runs, monkeypatch):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    if sys.platform == "linux":
        with pytest.raises(UserError, match="no display"):
            tfagents_lite.play(runs("bc"))
    with pytest.raises(UserError, match="ending must be"):
        tfagents_lite.play(runs("bc"), video="agent.txt")
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    assert tfagents_lite.play(runs("bc"))["episodes"] == 1


def test_the_normaliser_comes_back_and_acting_leaves_it_alone(tmp_path):
    data = {"observations": [90, 110] * 8, "actions": [0, 1] * 8}
    bindings = {
        "BCAgent.dataset": data,
        "BCAgent.normalize_observations": True,
        **NO_EVALUATION,
    }
    tfagents_lite.train(tmp_path, "bc", bindings, env="toys:Counter-v0", steps=50)
    policy = tfagents_lite.load(tmp_path)
    assert [policy.act([x]) for x in (90, 110)] == [0, 1]
    normalizer = policy._actor._policy.__self__._scaling.normalizer
    assert normalizer.normalize(tf.constant([[110.0]])) == 1
