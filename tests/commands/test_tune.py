"""The command, with real training: in this process, and then on a Ray on loopback."""

import contextlib
import csv
import signal
import subprocess
import sys
import tempfile
import time
from unittest import mock

import numpy as np
import psutil
import pytest
import tensorflow as tf
import toys
from support import QUICK_DQN, assert_same_run, command, environment, flags, rows, run

import tfagents_lite
from tfagents_lite import errors
from tfagents_lite.commands import cli
from tfagents_lite.commands.tune import tune
from tfagents_lite.datasets import arrays
from tfagents_lite.envs.backends import ray_connection
from tfagents_lite.experiment import checkpoints
from tfagents_lite.reports import configs
from tfagents_lite.sweeps import cluster, study

BINDINGS = [*QUICK_DQN, "Runner.eval_episodes = 2"]
GAMMA = ["DQNAgent.gamma=0.5:0.99"]


class InProcess(list):
    """A pool that trains each job here, when it is waited for."""

    start = list.append

    def capacity(self):
        return 1

    def check_room(self, memory):
        pass

    def wait(self, seconds):
        job = self.pop(0)
        cli.main(job.arguments)
        (job.folder / ".finished").write_text(job.fingerprint)
        return {job: None}


@contextlib.contextmanager
def without_ray():
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tf.config, "set_visible_devices", lambda *_: None)
        patch.setattr(sys, "path", sys.path[:])
        patch.setattr(ray_connection, "import_ray", lambda **_: None)
        patch.setattr(
            cluster, "open_pool", lambda *_: contextlib.nullcontext(InProcess())
        )
        yield


def tune_dqn(folder, search, more=(), **options):
    options = {
        "env": "toys:Cue-v0",
        "steps": 50,
        "leaders": 1,
        "fresh_seeds": 1,
    } | options
    with without_ray():
        return tune(
            str(folder), search, ["dqn_cartpole"], [*BINDINGS, *more], **options
        )


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    folder = tmp_path_factory.mktemp("tune") / "it's a tune"
    search = ["DQNAgent.gamma=0.5,0.9", "DQNAgent.hidden_sizes=[4,4],[0]"]
    return folder, search, tune_dqn(folder, search, trials=4)


def test_trials_get_their_values_their_own_seeds_and_five_evaluations(tuned):
    folder, _, _ = tuned
    trials = study.read(folder).trials
    assert {trial.state for trial in trials} == {"finished", "failed"}
    for trial in trials:
        if trial.values["DQNAgent.hidden_sizes"] == "[0]":
            assert "hidden_sizes[0] must be an integer >= 1" in trial.failure
            continue
        run_folder = folder / "trials" / trial.name
        used = configs.read_settings(run_folder / "config.gin")
        assert used["DQNAgent.gamma"] == float(trial.values["DQNAgent.gamma"])
        assert used["Runner.checkpoint_period"] == 10
        assert used["Runner.seed"] == trial.number
        logged = rows(run_folder, "evaluations")
        assert [row["step"] for row in logged] == ["10", "20", "30", "40", "50"]
        assert trial.scores == [float(row["mean_return"]) for row in logged]


def test_best_gin_repeats_the_winners_run_from_anywhere(tuned, tmp_path, monkeypatch):
    folder, _, printed = tuned
    winner, mean, *_ = printed.splitlines()[2].split()
    fresh = folder / "fresh" / winner / "seed-10000"
    assert float(mean) == float(rows(fresh, "evaluations")[-1]["mean_return"])
    (tmp_path / "best.gin").write_text((folder / "best.gin").read_text())
    monkeypatch.chdir(tmp_path)
    assert tfagents_lite.train("again", "best.gin", seed=10_000) == 50
    assert_same_run(fresh, tmp_path / "again", tables=["episodes"])


def test_the_same_command_repeats_its_answer_and_another_is_refused(tuned):
    folder, search, printed = tuned
    assert tune_dqn(folder, search[::-1], trials=4) == printed
    with pytest.raises(errors.UserError, match="Runner.steps: 50 -> 60"):
        tune_dqn(folder, search, steps=60)


def test_a_report_ranks_the_fresh_seeds_apart_from_the_trials(tuned, tmp_path):
    folder, _, _ = tuned
    cli.main(["report", str(folder), f"--out={tmp_path}/r.html", "--plot=loss"])
    with (tmp_path / "r.csv").open() as file:
        ranking = [row for row in csv.DictReader(file) if row["table"] == "ranking"]
    is_trial = ["(trial-" in row["configuration"] for row in ranking]
    assert is_trial == [False, False] + [True] * len(list(folder.glob("trials/*")))
    assert all("DQNAgent.hidden_sizes=" in row["configuration"] for row in ranking)


def test_a_clone_is_tuned_by_its_validation_loss(tmp_path):
    np.savez(
        tmp_path / "data.npz",
        observations=np.tile(np.eye(3, dtype=np.float32)[:2], (20, 1)),
        actions=np.tile([0, 1], 20),
        episode_starts=np.tile([True, False], 20),
    )
    bindings = [
        "BCAgent.jit_compile = False",
        "BCAgent.learning_rate = 0.0",
        "Runner.eval_episodes = 0",
        "Runner.eval_period = 0",
    ]
    search = ["BCAgent.learning_rate=1e-9,0.01"]
    options = {
        "dataset": f"{tmp_path}/data.npz",
        "steps": 10,
        "trials": 2,
        "fresh_seeds": 1,
    }
    with without_ray(), mock.patch.object(arrays, "read", wraps=arrays.read) as read:
        printed = tune(
            tmp_path / "tune", search, ["bc"], bindings, leaders=1, **options
        )
    assert read.call_count == 1
    assert printed.startswith("validation_loss on 1 fresh seed(s); lower is better")
    best = configs.read_settings(tmp_path / "tune/best.gin")
    assert best["BCAgent.learning_rate"] == 0.01
    assert len(rows(tmp_path / "tune/trials/trial-0", "evaluations")) == 1  # As bound.


@pytest.mark.parametrize(
    ("search", "options", "message"),
    [
        (["DQNAgent.gama=0.5:0.9"], {}, "Did you mean 'gamma'"),
        (["DQNAgent.network=@MLP,@MPL"], {}, "No configurable matching"),
        (["PPOAgent.gamma=0.5:0.9"], {}, "PPOAgent.gamma would do nothing"),
        (["gamma=0.5:0.9"], {}, "gamma would do nothing"),
        (GAMMA, {"more": ["SACAgent.gamma = 0.5"]}, "SACAgent.gamma would do nothing"),
        (GAMMA, {"more": ["Runner.eval_episodes = 0"]}, "this configuration has none"),
        (GAMMA, {"env": "Nowhere-v0"}, "Unknown environment"),
        (GAMMA, {"trials": 0}, "trials must be"),
        (GAMMA, {"trials": 10**6}, "trials may be"),
        (GAMMA, {"trials": 10**400}, "trials may be at most 10,000"),
        (GAMMA, {"leaders": 10**6}, "leaders may be at most 100"),
        (
            ["cap=1,9"],
            {"more": ["cap = 5", "Runner.eval_max_steps = %cap"]},
            "cannot be searched",
        ),
        (
            ["mine/ScaleReward.factor=1,9"],
            {"more": ["import toys", "make_env.wrappers = [@mine/ScaleReward]"]},
            "ScaleReward.factor cannot be searched",
        ),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(
    tmp_path, search, options, message
):
    with pytest.raises(errors.UserError, match=message):
        tune_dqn(tmp_path / "tune", search, **options)
    assert not (tmp_path / "tune").exists()


SCALED = ["import toys", "make_env.wrappers = [@ScaleReward]"]


@pytest.mark.parametrize(
    ("search", "more"),
    [
        ("ScaleReward.factor=2,9", SCALED),
        ("scale=2,9", [*SCALED, "scale = 1", "ScaleReward.factor = %scale"]),
        ("make_env.kwargs={'length':6},{'length':27}", []),
    ],
)
def test_every_trial_is_evaluated_in_the_untuned_environment(tmp_path, search, more):
    options = {"env": "toys:Counter-v0", "steps": 28, "trials": 2}
    more = [*more, "DQNAgent.min_replay_history = 100", "Runner.eval_period = 0"]
    assert "No trial beat" in tune_dqn(tmp_path, [search], more, **options)
    assert [trial.scores for trial in study.read(tmp_path).trials] == [[3], [3]]
    paid = {rows(folder)[0]["return"] for folder in tmp_path.glob("trials/*")}
    assert paid == {"6.0", "27.0"}
    cli.main(["report", str(tmp_path), f"--out={tmp_path}/r.html"])
    assert "evaluated with different" not in (tmp_path / "r.html").read_text()


def test_a_password_reaches_the_runs_and_no_file(tmp_path, monkeypatch):
    address = f"http://me:hunter2@host/{'long/' * 20}"
    seen = set()
    monkeypatch.setattr(toys.Cue, "pay", lambda env, _: seen.add(env.source) or 0)
    more = [f"make_env.kwargs = {{'length': 4, 'source': '{address}'}}"]
    printed = tune_dqn(tmp_path, GAMMA, more, trials=1, steps=5)
    assert seen == {address} and "lacks the password in" in printed
    for path in (*tmp_path.glob("*.*"), *tmp_path.glob("configs/*")):
        assert "hunter2" not in path.read_text()
    assert tune_dqn(tmp_path, GAMMA, more, trials=1, steps=5) == printed


@pytest.mark.parametrize(
    "choice", ["{'source':'http://me:hunter2@host'}", "'http://host/?token=hunter2'"]
)
def test_a_password_in_a_choice_is_refused_unseen(tmp_path, choice):
    with pytest.raises(errors.UserError, match="environment variable") as refusal:
        tune_dqn(tmp_path / "tune", [f"make_env.kwargs=None,{choice}"])
    assert "hunter2" not in str(refusal.value) and not (tmp_path / "tune").exists()


def test_a_setting_that_only_one_choice_uses_may_be_searched(tmp_path, monkeypatch):
    monkeypatch.setattr(study, "opened", lambda *_: sys.exit("accepted"))
    search = ["DQNAgent.value=@ScalarValue,@QuantileValue", "QuantileValue.kappa=0.5:2"]
    with pytest.raises(SystemExit, match="accepted"):
        tune_dqn(tmp_path, search)


def test_without_optuna_the_extra_is_named(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "optuna", None)
    with pytest.raises(errors.UserError, match=r"needs optuna.*\[tune\]"):
        tune_dqn(tmp_path / "tune", GAMMA)


@pytest.mark.slow
def test_a_tune_that_is_killed_leaves_no_trainer_and_goes_on(tmp_path, monkeypatch):
    brake = tmp_path / "brake"
    slowed = [
        "import toys",
        "make_env.wrappers = [@Brake]",
        f"Brake.file = {str(brake)!r}",
        "Runner.checkpoint_period = 100",
    ]
    folder = tmp_path / "tune"
    arguments = command(
        "tune",
        f"--base_dir={folder}",
        "--gin_files=dqn_cartpole",
        *flags([*BINDINGS, *slowed]),
        f"--search={GAMMA[0]}",
        *"--steps=3000 --trials=2 --leaders=1 --fresh_seeds=1".split(),
        f"--cpus_per_run={psutil.cpu_count() // 2 + 1}",
    )

    def wait_until(condition):
        deadline = time.monotonic() + 300
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.02)

    second = folder / "trials/trial-1"
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as short:
        monkeypatch.setenv("RAY_TMPDIR", short)
        with subprocess.Popen(arguments, env=environment()) as process:
            try:
                wait_until(second.exists)
                brake.touch()
                wait_until(lambda: checkpoints.saved_steps(second))
                children = psutil.Process(process.pid).children(recursive=True)
                trainers = [
                    c for c in children if f"--base_dir={second}" in c.cmdline()
                ]
                first = study.read(folder).trials[0]
            finally:
                process.send_signal(signal.SIGKILL)
        assert trainers and first.state == "finished"
        assert not psutil.wait_procs(trainers, timeout=60)[1]
        brake.unlink()
        result = run(arguments)
    assert result.returncode == 0, result.stderr
    assert study.read(folder).trials[0] == first
    assert (folder / "trials/trial-0/train.log").read_text().count("DQNAgent on") == 1
    assert "Resuming, from step" in (second / "train.log").read_text()
    assert (folder / "best.gin").exists()
