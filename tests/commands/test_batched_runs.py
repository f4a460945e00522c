"""The commands, on a batched simulator with next-step autoreset."""

import tempfile

import batched_toys as toys
import numpy as np
import pytest
import tensorflow as tf
from gymnasium.vector import AutoresetMode
from support import StopAt, command, flags, rows
from support import run as run_process

import tfagents_lite
from tfagents_lite import errors
from tfagents_lite.agents import Agent, Choice
from tfagents_lite.commands.check import probing, timing
from tfagents_lite.optimizers import FusedAdam

ENV = "batched_toys:Batched-v0"
BINDINGS = {
    "Runner.num_envs": 2,
    "Runner.log_period": 10,
    "Runner.eval_episodes": 4,
    "Runner.eval_num_envs": 2,
    "Runner.info_keys": ["t"],
    "MLP.hidden_sizes": [4],
    "PPOAgent.rollout_length": 8,
    "PPOAgent.num_minibatches": 1,
    "PPOAgent.jit_compile": False,
    "PPOAgent.jit_compile_actor": False,
    # Held out: one copy's games are short, and the other's are long.
    "eval/make_env.kwargs": {"script": [[(1, "terminated")], [(5, "truncated")]]},
}


class Watcher:
    def __init__(self):
        self.counted, self.episodes = 0, []

    def on_step(self, run, step):
        self.counted += step.valid.sum()
        assert step.valid.any() and run.step == self.counted

    def on_episode(self, episode):
        self.episodes.append(episode)


def train(folder, *callbacks, **more):
    bindings = BINDINGS | more
    return tfagents_lite.train(
        folder, "ppo_batched", bindings, env=ENV, steps=40, callbacks=callbacks
    )


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    folder, watcher = tmp_path_factory.mktemp("run"), Watcher()
    train(folder, watcher)
    return folder, watcher


def test_logs_and_callbacks_count_only_valid_steps(run):
    folder, watcher = run
    games = [(int(x["step"]), int(x["env"]), int(x["length"])) for x in rows(folder)]
    # Copy 1 resets in call 3, copy 0 in calls 4 and 6.
    assert games[:4] == [(4, 1, 2), (5, 0, 3), (8, 0, 1), (11, 1, 4)]
    assert games == [(x["step"], x["env"], x["length"]) for x in watcher.episodes]
    assert watcher.counted in (40, 41)
    # Copy 0 has been at 1, 2, 3, 1, 1, and copy 1 at 1, 2, 1, 2, 3, 4. A reset says -100.
    assert float(rows(folder, "metrics")[0]["info/t"]) == pytest.approx(21 / 11)


def test_evaluation_does_not_favour_short_games(run):
    result = tfagents_lite.evaluate(run[0], episodes=5)
    assert result["lengths"] == result["infos"]["t"] == [1, 5, 1, 5, 1]
    assert float(rows(run[0], "evaluations")[-1]["mean_length"]) == 3


def test_evaluation_can_use_single_environments(run):
    bindings = {"eval/make_env.batched": False, "eval/make_env.kwargs": {}}
    result = tfagents_lite.evaluate(
        run[0], episodes=4, env=toys.singles(), gin_bindings=bindings
    )
    assert result["lengths"] == [3, 2, 1, 4]


def test_a_recording_holds_no_step_that_only_resets(run, tmp_path):
    minari = pytest.importorskip("minari")
    tfagents_lite.record(run[0], dataset=tmp_path / "data", episodes=4)
    episodes = list(minari.MinariDataset(tmp_path / "data" / "data"))
    places = [episode.observations["place"][:, 2].tolist() for episode in episodes]
    assert places == [[0, 1], [0, 1, 2, 3, 4, 5]] * 2
    for episode in episodes:
        np.testing.assert_equal(
            episode.rewards - episode.actions, np.arange(len(episode)) + 1
        )


@pytest.mark.parametrize("mode", AutoresetMode)
def test_play_films_each_game_to_its_end_if_that_can_be_seen(run, mode, tmp_path):
    imageio = pytest.importorskip("imageio.v2")

    def filmed(num_envs, script, render_mode):
        return toys.Batched(num_envs, mode=mode, script=script[1:])

    tfagents_lite.play(run[0], env=filmed, episodes=2, video=tmp_path / "game.gif")
    frames = imageio.mimread(tmp_path / "game.gif")
    game = [0, 40, 80, 120, 160] + [200] * (mode is not AutoresetMode.SAME_STEP)
    assert [frame.flat[0] for frame in frames] == 2 * game


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        (np.zeros((8, 8, 3), np.uint8), "an image for each copy"),
        ([np.zeros((8, 8, 3))], "uint8, not float64"),
    ],
)
def test_play_refuses_what_is_no_image(run, frames, message, tmp_path):
    def filmed(num_envs, script, render_mode):
        env = toys.Batched(num_envs, script=script[1:])
        env.render = lambda: frames
        return env

    with pytest.raises(tfagents_lite.UserError, match=message):
        tfagents_lite.play(run[0], env=filmed, video=tmp_path / "game.gif")
    assert not any(tmp_path.iterdir())


def test_a_resume_closes_the_open_episodes(tmp_path, caplog):
    stopped = train(tmp_path, StopAt(10), **{"Runner.eval_episodes": 0})
    before = rows(tmp_path)
    assert train(tmp_path, **{"Runner.eval_episodes": 0}) >= 40 > stopped
    assert "closed as truncated" in caplog.text
    assert rows(tmp_path)[: len(before)] == before
    for game in rows(tmp_path)[len(before) :]:
        whole = toys.SCRIPT[int(game["env"])]
        assert (
            int(game["length"]),
            ("terminated", "truncated")[int(game["truncated"])],
        ) in whole


def test_check_plays_only_valid_steps_and_says_that_a_resume_is_not_exact(monkeypatch):
    monkeypatch.setattr(probing, "PLAY_STEPS", 100)
    monkeypatch.setattr(timing, "SAMPLE_SECONDS", 0.01)
    monkeypatch.setattr(timing, "LEARNING_SECONDS", 0)
    findings = tfagents_lite.check("ppo_batched", BINDINGS, env=ENV)
    # In 100 calls, the first copy plays 16 times 3 + 1 steps, and then 3.
    assert findings.random_play.startswith(
        "67 steps fit the spaces and masks; 33 episode"
    )
    assert findings.resume is probing.Repeatability.BATCHED


@pytest.mark.slow
@pytest.mark.parametrize(
    "arguments",
    [
        ["sweep", f"--envs={ENV}", "--seeds=0"],
        [
            "tune",
            f"--env={ENV}",
            "--search=PPOAgent.gamma=0.5:0.99",
            "--trials=1",
            "--leaders=1",
            "--fresh_seeds=1",
        ],
    ],
    ids=["sweep", "tune"],
)
def test_many_runs_train_on_it(arguments, tmp_path, monkeypatch):
    bindings = flags(f"{name} = {value!r}" for name, value in BINDINGS.items())
    given = [
        f"--base_dir={tmp_path}",
        "--gin_files=ppo_batched",
        "--steps=40",
        *bindings,
    ]
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        monkeypatch.setenv("RAY_TMPDIR", folder)  # Short, as a socket's path must be.
        monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
        result = run_process(command(*arguments, *given))
    assert result.returncode == 0, result.stderr
    runs = [path.parent for path in tmp_path.rglob("evaluations.csv")]
    assert {rows(run, "evaluations")[-1]["mean_length"] for run in runs} == {"3.0"}


class Idle(Agent):
    def __init__(self, task):
        super().__init__(task, FusedAdam, 0.1, None, False, False)

    def policy(self, observation, first, memory, rng, mode):
        return Choice(tf.zeros(first.shape, tf.int64), memory)

    def observe(self, step):
        self.steps += len(step.first)


def test_a_users_agent_must_say_that_it_heeds_valid(tmp_path):
    class Heedful(Idle):
        heeds_valid = True

        def observe(self, step):
            self.steps += step.num_valid

    def train_with(agent, mode):
        bindings = {"Runner.agent": agent, "make_env.kwargs": {"mode": mode}}
        folder = tmp_path / f"{agent.__name__}-{mode}"
        return tfagents_lite.train(folder, [], bindings, env=ENV, steps=5)

    with pytest.raises(errors.UserError, match="Idle would learn.*heeds_valid = True"):
        train_with(Idle, toys.NEXT_STEP)
    assert train_with(Idle, toys.SAME_STEP) == train_with(Heedful, toys.NEXT_STEP) == 5
