"""Follows the README and Getting started: in CI with short runs, and as written when slow."""

import ast
import json
import re
import shutil
import sys

import pages
import pytest
from support import TESTS, rows

ROOT = TESTS.parent
GETTING_STARTED = "docs/start/getting-started.md"
# Flags to add to each command. A later flag wins.
SHORT_ATARI = {
    "train": "--steps=64 --gin_bindings=Runner.eval_episodes=0",
    "play": "--gin_bindings=Runner.eval_max_steps=20",
}
SHORT_TASKS = {"train": "--steps=2048", "tune": "--steps=2048 --trials=2"}


def follow(page, folder, added_flags):
    """Runs all of a page in a stand-in for a clone, and returns what it printed."""
    shutil.copytree(ROOT / "examples", folder / "examples", ignore=lambda *_: ["runs"])
    (folder / "benchmarks").symlink_to(ROOT / "benchmarks")
    program = folder / ".venv/bin/tfagents-lite"
    program.parent.mkdir(parents=True)
    cases = "".join(f'{name}) added="{x}";; ' for name, x in added_flags.items())
    program.write_text(
        f'#!/bin/sh\ncase "$1" in {cases}*) added=;; esac\n'
        f'exec "{sys.executable}" -m tfagents_lite "$@" $added\n'
    )
    program.chmod(0o755)
    script = f'PATH="{program.parent}:$PATH"\n' + "".join(pages.scripts(page))
    return pages.shell(script, folder, timeout=3600)


def results_in(printed):
    """Returns the results of `eval` on CartPole and on the shops, and then `evaluate`'s."""
    results = [x for x in printed.splitlines() if x.startswith("{")]
    cartpole, _played, shops, function = results
    return json.loads(cartpole), json.loads(shops), ast.literal_eval(function)


def costs_in(printed):
    found = re.findall(r"^(?:rule|policy): cost ([\d.]+)", printed, re.MULTILINE)
    return map(float, found)


def test_every_start_page_has_a_test_that_runs_it():
    tests = "".join(x.read_text() for x in TESTS.glob("test_*.py"))
    for page in (ROOT / "docs/start").iterdir():
        assert page.name in tests


@pytest.mark.parametrize(
    ("added_flags", "steps"),
    [(SHORT_ATARI, 64), pytest.param({}, 30_000, marks=pytest.mark.slow)],
    ids=["short", "as written"],
)
def test_the_readme(added_flags, steps, tmp_path):
    follow("README.md", tmp_path, added_flags)
    runs = tmp_path / "runs"
    for name in ("pong", "pong-gpu"):
        assert int(rows(runs / name, "metrics")[-1]["step"]) == steps
    assert (runs / "breakout.gif").read_bytes().startswith(b"GIF")
    assert "pqn_atari" in (runs / "kept.html").read_text(encoding="utf-8")


def test_getting_started_with_short_runs(tmp_path):
    printed = follow(GETTING_STARTED, tmp_path, SHORT_TASKS)
    cartpole, shops, from_python = results_in(printed)
    assert len(cartpole["returns"]) == len(shops["returns"]) == 100
    assert from_python["mean_return"] > 400
    rule, _ = costs_in(printed)
    assert f"rule: cost {rule}" in (ROOT / GETTING_STARTED).read_text()
    assert (tmp_path / "runs/cartpole.gif").read_bytes().startswith(b"GIF")


@pytest.mark.slow
def test_getting_started_ends_with_a_policy_that_beats_the_rule(tmp_path):
    printed = follow(GETTING_STARTED, tmp_path, {})
    print(printed)
    cartpole, shops, _ = results_in(printed)
    assert cartpole["mean_return"] > 475
    rule, policy = costs_in(printed)
    assert policy < 0.95 * rule
    assert -shops["mean_return"] == pytest.approx(policy, rel=0.1)
    assert 0.8 < shops["info/fill_rate"] <= 1
