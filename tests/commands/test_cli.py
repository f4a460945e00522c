import json
import sys

import pytest
from support import QUICK_DQN, command, flags, run

from tfagents_lite.commands import cli

USERS_MODULE = """
import gymnasium, toys
gymnasium.register("Mine-v0", toys.Counter)
gymnasium.register("Broken-v0", toys.Counter, kwargs={"fail_at": 2, "failure": "raise"})
"""


def test_train_and_eval_find_the_users_module_and_say_little(tmp_path):
    (tmp_path / "mine.py").write_text(USERS_MODULE)
    bindings = flags([*QUICK_DQN, "make_env.num_workers = 1"])
    arguments = [
        "--gin_files=dqn_cartpole",
        "--env=mine:Mine-v0",
        "--steps",
        "40",
        *bindings,
    ]
    trained = run(command("train", "--base_dir=run", *arguments), cwd=tmp_path)
    first, progress = trained.stderr.splitlines()
    assert first.startswith("Training DQNAgent on the") and progress.startswith(
        "Step 40 of 40"
    )
    scored = run(command("eval", "--base_dir=run", "--episodes=2"), cwd=tmp_path)
    expected = {"episodes": 2, "mean_return": 3, "std_return": 0, "mean_length": 3}
    assert json.loads(scored.stdout.splitlines()[-1]).items() >= expected.items()


def test_an_error_in_the_users_code_keeps_its_traceback(tmp_path):
    (tmp_path / "mine.py").write_text(USERS_MODULE)
    arguments = ["--gin_files=dqn_cartpole", "--env=mine:Broken-v0"]
    result = run(command("train", "--base_dir=run", *arguments), cwd=tmp_path)
    assert result.returncode == 1
    assert (
        "toys.py" in result.stderr
        and "ZeroDivisionError: the simulator broke" in result.stderr
    )


def test_help_and_presets_do_not_import_tensorflow():
    code = """
import sys
from tfagents_lite.commands import cli
for arguments in ["--help"], ["train", "--help"], ["presets"]:
    cli.main(arguments)
assert "tensorflow" not in sys.modules
"""
    result = run([sys.executable, "-c", code], check=True)
    assert all(
        text in result.stdout for text in ("export", "--gin_bindings", "rainbow_atari")
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("trian", "Did you mean 'train'"),
        ("train", "needs --base_dir"),
        ("train --base_dir=D --step=5", "Did you mean '--steps'"),
        ("train --base_dir=D --steps=many", "steps=many"),
        ("train --base_dir=D dqn_cartpole", "Unexpected argument 'dqn_cartpole'"),
        ("train --base_dir=D", "holds no run to resume"),
        ("train --base_dir=D --gin_bindings=Runner.seed=1", "No agent is set"),
        ("train --base_dir=D --gin_files=dqn_cartpol", "Did you mean 'dqn_cartpole'"),
        ("train --base_dir=D --gin_files=bc --env=CartPole-v1", "Give --dataset"),
        (
            "train --base_dir=D --gin_files=dqn_atari --env=CartPole-v1",
            "needs one image",
        ),
        (
            "train --base_dir=D --gin_files=dqn_cartpole --gin_bindings=DQNAgent.gamma=2",
            "gamma must",
        ),
        ("eval --base_dir=D", "not a run folder"),
    ],
)
def test_a_mistake_ends_with_a_few_lines(arguments, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path[:])
    with pytest.raises(SystemExit, match=message) as stop:
        cli.main(arguments.split())
    assert len(stop.value.code.splitlines()) <= 2
