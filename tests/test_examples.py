import ast
import json
import os
import sys
from pathlib import Path

import pytest
from support import TESTS, command, rows, run

EXAMPLES = TESTS.parent / "examples"


@pytest.mark.parametrize(
    ("steps", "least"),
    [(10_000, 100), pytest.param(50_000, 475, marks=pytest.mark.slow)],
)
def test_munchausen_learns_cartpole_and_logs_its_own_metric(steps, least, tmp_path):
    code = f"import munchausen, sys; print(munchausen.main(sys.argv[1], {steps})['mean_return'])"
    assert (
        float(
            run([sys.executable, "-c", code, tmp_path], cwd=EXAMPLES, check=True).stdout
        )
        >= least
    )
    assert -0.9 <= float(rows(tmp_path, "metrics")[-1]["munchausen_bonus"]) < 0


def test_a_users_environment_and_network_train(tmp_path):
    run(
        command("train", f"--base_dir={tmp_path}", "--gin_files=maze.gin"),
        cwd=EXAMPLES,
        check=True,
    )
    assert float(rows(tmp_path, "evaluations")[-1]["mean_return"]) > 0.5
    assert "info/distance" in rows(tmp_path, "metrics")[-1]


@pytest.mark.slow
def test_the_journey_ends_with_a_policy_that_balances(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    _, clone, improved, deployed = run(
        [EXAMPLES / "journey.sh", tmp_path], check=True
    ).stdout.splitlines()
    assert min(json.loads(line)["mean_return"] for line in (clone, improved)) >= 475
    assert float(deployed.split()[-1]) >= 475


@pytest.mark.slow
def test_a_batched_simulator_ends_as_an_onnx_policy_that_docks(tmp_path):
    pytest.importorskip("onnxruntime")
    printed = run(
        [sys.executable, EXAMPLES / "docking.py", tmp_path], check=True
    ).stdout
    assert float(printed.partition("%")[0]) >= 95


def test_an_agent_from_outside_learns(tmp_path):
    result = run([sys.executable, EXAMPLES / "actor_critic.py", tmp_path], check=True)
    assert (
        ast.literal_eval(result.stdout)["mean_return"] > 100
    )  # Random play scores 22.
    # Its config.gin cannot name the script, so the command line must.
    flags = [f"--base_dir={tmp_path}", "--gin_bindings=import actor_critic"]
    printed = run(command("eval", *flags), cwd=EXAMPLES, check=True).stdout
    assert json.loads(printed)["returns"] == ast.literal_eval(result.stdout)["returns"]
