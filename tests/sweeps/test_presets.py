"""--presets is one more axis of a sweep's grid."""

import shlex
from pathlib import Path

import pytest
import tensorflow as tf

from tfagents_lite import errors
from tfagents_lite.commands import cli
from tfagents_lite.commands.sweep import sweep
from tfagents_lite.config import files
from tfagents_lite.reports import runs, tables
from tfagents_lite.sweeps import grid

BOTH = ["dqn_cartpole", "ppo_cartpole"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.setattr(tf.config, "set_visible_devices", lambda *_: None)
    monkeypatch.chdir(tmp_path)
    Path("mine").mkdir()
    Path("mine/dqn.gin").write_text("include 'dqn_cartpole'\nDQNAgent.gamma = 0.5\n")
    Path("short.gin").write_text("Runner.eval_episodes = 1\nRunner.steps = 32\n")


def planned(capsys, presets, **options):
    """Returns the flags of each run that a dry run prints, by its folder."""
    sweep("runs", presets=presets, dry_run=True, **options)
    lines = [
        shlex.split(x, comments=True) for x in capsys.readouterr().out.splitlines()
    ]
    return {line[2].rpartition("/runs/")[2]: line[3:] for line in lines}


def test_a_preset_is_named_by_its_files_and_listed_once():
    values = ["ppo", " ppo.gin", "", "mine/dqn.gin", "c51_atari+fast"]
    presets = grid.parse_presets(values, lambda name: files.find(name, []))
    folders = [
        str(c.folder()) for c in grid.cells(["E-v0"], ["A.b=1"], 1, None, presets)
    ]
    assert folders == [
        f"preset={x}/A.b=1/E-v0" for x in ("ppo", "dqn", "c51_atari+fast")
    ]
    with pytest.raises(errors.UserError, match="That makes 12,000 runs"):
        grid.cells([], [], 4000, None, presets)


def test_a_binding_reaches_only_the_presets_that_use_it(capsys):
    bindings = [
        "PPOAgent.learning_rate = %rate",
        "rate = 0.1",
        "FusedAdam.beta_1 = 0.5",
    ]
    vary = ["DQNAgent.gamma=0.5,0.9"]
    found = planned(
        capsys, BOTH, gin_files=["short.gin"], gin_bindings=bindings, vary=vary
    )

    def flags(preset, *own):
        own = [f"--gin_bindings={binding}" for binding in own]
        return [f"--gin_files={preset}", "--gin_files=short.gin", *own, "--seed=0"]

    assert found == {
        f"preset=dqn_cartpole/{gamma}/seed-0": flags(BOTH[0], bindings[2], gamma)
        for gamma in ("DQNAgent.gamma=0.5", "DQNAgent.gamma=0.9")
    } | {"preset=ppo_cartpole/seed-0": flags(BOTH[1], *bindings)}


def test_a_shared_file_may_use_a_macro_that_only_vary_defines(capsys):
    Path("rate.gin").write_text("DQNAgent.learning_rate = %rate\n")
    found = planned(capsys, BOTH[:1], gin_files=["rate.gin"], vary=["rate=0.1,0.2"])
    assert [name.split("/")[1] for name in found] == ["rate=0.1", "rate=0.2"]


def test_a_replays_setting_is_varied_only_where_there_is_such_a_replay(capsys):
    vary = ["PrioritizedSampler.priority_exponent=0.1,0.9"]
    found = planned(capsys, ["dqn_cartpole", "rainbow_cartpole"], vary=vary)
    assert [name.count("/") for name in found] == [1, 2, 2]


def test_the_planned_runs_train_and_a_report_names_them(capsys):
    bindings = ["PPOAgent.rollout_length = 4", "PPOAgent.num_epochs = 1"]
    presets = ["mine/dqn.gin", "ppo_cartpole"]
    found = planned(capsys, presets, gin_files=["short.gin"], gin_bindings=bindings)
    for folder, flags in found.items():
        cli.main(["train", f"--base_dir=runs/{folder}", *flags])
    rows = tables.build(runs.find(["runs"]), None).tables["scores"]
    assert [row["configuration"] for row in rows] == ["dqn", "ppo_cartpole"]


@pytest.mark.parametrize(
    ("presets", "options", "message"),
    [
        (["dqn_cartpole", "ppo_cartpol"], {}, "Did you mean 'ppo_cartpole'"),
        (["dqn", "mine/dqn.gin"], {}, "would both be named 'dqn'"),
        (BOTH, {"gin_files": ["dqn_atari"]}, "--gin_files binds Runner.agent"),
        (["dqn_atari", "fast"], {}, "The preset fast sets no agent"),
        (BOTH, {"vary": ["SACAgent.gamma=0.5"]}, "no preset uses that agent"),
        (
            ["bc", "ppo"],
            {"dataset": "logs.npz"},
            "preset ppo: --dataset is for an agent",
        ),
        (
            ["dqn_cartpole", "mine/dqn.gin"],
            {"gin_bindings": ["DQNAgent.gamma = 0.9"]},
            "dqn_cartpole and dqn give the same settings",
        ),
    ],
)
def test_presets_that_cannot_be_compared_are_refused_before_any_run(
    presets, options, message
):
    with pytest.raises(errors.UserError, match=message):
        sweep("runs", presets=presets, **options)
    assert not Path("runs").exists()
