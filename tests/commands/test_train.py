import functools
import logging

import gin
import gymnasium as gym
import numpy as np
import offline_toys
import pytest
import toys
from support import QUICK_DQN, assert_same_run, rows
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import tfagents_lite
from tfagents_lite import UserError, presets
from tfagents_lite.config import parsing, unused
from tfagents_lite.experiment import checkpoints
from tfagents_lite.experiment.runner import Runner


def train(folder, *bindings, **options):
    options.setdefault("steps", 100)
    return tfagents_lite.train(
        folder, "dqn_cartpole", [*QUICK_DQN, *bindings], **options
    )


def test_a_seed_fixes_the_run_and_config_gin_repeats_it(tmp_path):
    train(tmp_path / "a", seed=1)
    tfagents_lite.train(tmp_path / "b", tmp_path / "a/config.gin")
    assert_same_run(tmp_path / "a", tmp_path / "b")
    train(tmp_path / "c", seed=2)
    assert rows(tmp_path / "a") != rows(tmp_path / "c")
    default = "DQNAgent.replay_scheme = 'uniform'"
    assert default in (tmp_path / "a/config.gin").read_text()


def test_an_info_key_that_no_step_has_gets_one_warning(tmp_path, caplog):
    train(tmp_path, "Runner.info_keys = ['absent']", "Runner.log_period = 30")
    assert caplog.text.count("no info has had the key 'absent'") == 1


def test_workers_give_the_same_run(tmp_path):
    for workers in (0, 2):
        train(
            tmp_path / str(workers),
            "Runner.num_envs = 3",
            f"make_env.num_workers = {workers}",
        )
    assert_same_run(tmp_path / "0", tmp_path / "2")


def test_logs_and_callbacks_see_the_same_rows(tmp_path):
    seen = {"episodes": [], "metrics": [], "evaluations": []}

    class Watcher(tfagents_lite.Callback):
        on_episode, on_metrics = seen["episodes"].append, seen["metrics"].append

        def on_evaluation(self, evaluation):
            seen["evaluations"].append(evaluation)
            return evaluation["step"] == 60

    periods = [
        "Runner.log_period = 30",
        "Runner.eval_period = 30",
        "Runner.eval_episodes = 2",
    ]
    step = train(
        tmp_path,
        *periods,
        "Runner.info_keys = ['t']",
        env="toys:Counter-v0",
        callbacks=[Watcher()],
    )
    assert step == checkpoints.read_weights(tmp_path, "last")["step"] == 60
    lines = (tmp_path / "episodes.csv").read_text().splitlines()
    assert lines[0].startswith("step,return,length,seconds") and lines[2].startswith(
        "6,3.0,3,"
    )
    for table, shown in seen.items():
        assert [row["step"] for row in shown] == [
            int(row["step"]) for row in rows(tmp_path, table)
        ]
    last = seen["metrics"][-1]
    assert (last["info/t"], last["mean_return"], last["episodes"]) == (2, 3, 20)
    events = EventAccumulator(str(tmp_path / "tensorboard"))
    events.Reload()
    for name in (
        "loss",
        "mean_q",
        "gradient_norm",
        "epsilon",
        "learning_rate",
        "steps_per_second",
        "info/t",
    ):
        event = events.Tensors(f"train/{name}")[-1]
        assert (event.step, event.tensor_proto.float_val[0]) == (
            60,
            pytest.approx(last[name]),
        )


def test_an_evaluation_that_never_ends_is_cut_off_with_its_score(tmp_path):
    endless = "make_env.kwargs = {'length': -1}"
    train(
        tmp_path, endless, "Runner.eval_max_steps = 100", env="toys:Counter-v0", steps=5
    )
    result = tfagents_lite.evaluate(tmp_path, episodes=7)
    assert (
        result["mean_return"],
        result["episodes"],
        result["truncated_episodes"],
    ) == (100, 7, 7)


def test_last_best_and_kept_weights_can_each_be_chosen(tmp_path):
    periods = ["Runner.keep_weights_period = 40", "Runner.checkpoint_period = 25"]
    train(
        tmp_path,
        *periods,
        "Runner.eval_period = 30",
        "Runner.eval_episodes = 1",
        env="toys:Counter-v0",
    )
    assert [path.name[-3:] for path in checkpoints.saved_steps(tmp_path)] == [
        "100",
        "075",
    ]
    for name, step in {"last": 100, "best": 30, "40": 40, 75: 75}.items():
        assert checkpoints.read_weights(tmp_path, name)["step"] == step
    with pytest.raises(UserError, match=r"\[40, 75, 80, 100\]"):
        tfagents_lite.evaluate(tmp_path, checkpoint=50)


def test_a_python_object_must_be_given_again_and_gin_is_left_as_it_was(tmp_path):
    gin.parse_config("DQNAgent.gamma = 0.123")
    before = gin.config_str()
    train(tmp_path, env=toys.Counter, steps=10)
    assert gin.config_str() == before
    assert "0.123" not in (tmp_path / "config.gin").read_text()
    for command in (tfagents_lite.train, tfagents_lite.evaluate):
        with pytest.raises(UserError, match="Python object for make_env.env"):
            command(tmp_path)
    assert tfagents_lite.evaluate(tmp_path, env=toys.Counter)["mean_return"] == 3
    assert tfagents_lite.load(tmp_path).act(np.ones(1)) in (0, 1)
    assert tfagents_lite.train(tmp_path, env=toys.Counter, steps=20) == 20
    with pytest.raises(UserError, match="does not fit this environment"):
        tfagents_lite.evaluate(tmp_path, env="CartPole-v1")


def test_debug_runs_eagerly_with_the_same_episodes(tmp_path):
    train(tmp_path / "eager", "Runner.debug = True", steps=80)
    train(tmp_path / "graph", steps=80)
    assert rows(tmp_path / "eager") == rows(tmp_path / "graph") != []


@pytest.mark.parametrize(
    ("bindings", "options", "message"),
    [
        (["DQNAgent.gama = 0.9"], {}, "Did you mean 'gamma'"),
        (["DQNAgnet.gamma = 0.9"], {}, "Did you mean 'DQNAgent'"),
        (["DQNAgent.network = @NatureCNNN"], {}, "Did you mean 'NatureCNN'"),
        (["DQNAgent.replay_scheme = prioritized"], {}, "quotes around text"),
        (["DQNAgent.gamma = %GAMMA"], {}, "%GAMMA is never defined"),
        (
            ["PPOAgent.gamma = 0.9"],
            {},
            "PPOAgent.gamma would do nothing.*DQNAgent.gamma",
        ),
        (["Adam.beta_1 = 0.5"], {}, "Adam.beta_1 would do nothing"),
        (["FusedAdam.learning_rate = 0.5"], {}, "learning_rate would do nothing"),
        (["ReplayBuffer.capacity = 50"], {}, "capacity would do nothing"),
        (["AtariProtocol.noop_frames = 3"], {}, "noop_frames would do nothing"),
        (["Runner.eval_period = -1"], {}, "eval_period must be an integer >= 0"),
        (["make_env.kwargs = {'mass': 1}"], {}, "unexpected keyword argument 'mass'"),
        ([], {"env": "CartPol-v1"}, "Did you mean 'CartPole-v1'"),
        ([], {"env": "nowhere:Env-v0"}, "no module 'nowhere'"),
        ([], {"env": "Pendulum-v1"}, "needs Discrete actions"),
        ([], {"steps": 0}, "steps must be an integer >= 1"),
    ],
)
def test_a_mistake_is_named_and_leaves_no_folder(bindings, options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        train(tmp_path / "run", *bindings, **options)
    assert not (tmp_path / "run").exists()


def test_a_keras_optimizer_can_be_bound(tmp_path):
    train(tmp_path, "DQNAgent.optimizer = @SGD", "SGD.momentum = 0.5", steps=40)
    assert "SGD.momentum = 0.5" in (tmp_path / "config.gin").read_text()


@pytest.mark.parametrize(
    "preset", sorted(presets.summaries().keys() - {"fast", "parallel"})
)
def test_a_preset_names_its_source_and_uses_all_its_bindings(preset, caplog):
    header = (presets.FOLDER / f"{preset}.gin").read_text()
    assert "# Source:" in header and "# Departures" in header
    stand_ins = {
        **dict.fromkeys(("bc", "dqn", "ppo", "ppo_lstm"), "CartPole-v1"),
        **dict.fromkeys(("cql", "iql", "ppo_batched"), "CartPole-v1"),
        "bc_atari": "ALE/Pong-v5",
        **dict.fromkeys(("sac", "td3_bc", "tqc"), "Pendulum-v1"),
        "sac_her": "goal_toys:Point-v0",
        "dqn_her": "goal_toys:Bits-v0",
        "td3_pixels": toys.Spot,
        "dqn_minatar": "toys:PixelDoor-v0",
    }
    env = "Pendulum-v1" if "mujoco" in preset else stand_ins.get(preset)
    shorthands = {"make_env.env": env, "Runner.steps": 100, "Runner.eval_episodes": 0}
    if preset.startswith("bc"):
        frames = np.zeros((1, 4) if preset == "bc" else (1, 84, 84), np.uint8)
        shorthands["BCAgent.dataset"] = {"observations": frames, "actions": [0]}
    if preset in offline_toys.AGENTS:
        logs = offline_toys.at_random(functools.partial(gym.make, env), 1)
        shorthands[f"{offline_toys.AGENTS[preset]}.dataset"] = logs
    with parsing.isolated():
        parsing.parse(preset, [], shorthands)
        runner = (
            Runner(num_envs=4) if "ppo" in preset and "atari" in preset else Runner()
        )
        runner.build()
        runner.close()
        unused.check_all_used(set())
    warnings = [r.getMessage() for r in caplog.records if r.levelno >= logging.WARNING]
    assert warnings in ([], ["This run does not use: Runner.num_envs."])
