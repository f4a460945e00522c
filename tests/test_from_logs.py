"""Runs docs/start/from-logs.md."""

import json
import re
import shutil

import pages
import pytest
from support import TESTS, rows

import tfagents_lite

*OFFLINE, ONLINE = pages.scripts("docs/start/from-logs.md")


@pytest.fixture(scope="module")
def followed(tmp_path_factory):
    """Returns the folder after the offline steps, the estimate, and the two true scores."""
    folder = tmp_path_factory.mktemp("clone") / "examples"
    folder.mkdir()
    for file in (TESTS.parent / "examples").glob("greenhouse.*"):
        shutil.copy(file, folder)
    printed = pages.shell("".join(OFFLINE), folder.parent)
    (estimate,) = [json.loads(x) for x in printed.splitlines() if x.startswith("{")]
    scores = re.findall(r"^(?:controller|policy): (\S+)", printed, re.MULTILINE)
    return folder, estimate, *map(float, scores)


def scores_of(folder):
    scores = [float(row["mean_return"]) for row in rows(folder, "evaluations")]
    print(
        f"{folder.name}: first {scores[0]:.1f}, lowest {min(scores):.1f}, last {scores[-1]:.1f}"
    )
    return scores


def test_the_exported_policy_beats_the_controller_as_the_estimate_said(followed):
    _, estimate, controller, policy = followed
    assert controller < -150 and policy > -30
    assert estimate["logged_value"] == pytest.approx(controller, rel=0.1)
    assert estimate["value"] == pytest.approx(policy, abs=15)
    assert estimate["interval"][0] > estimate["logged_value"]


@pytest.mark.slow
def test_going_on_online_never_falls_below_the_controller(followed):
    folder, _, controller, _ = followed
    pages.shell(ONLINE, folder)
    assert min(scores_of(folder / "runs/online")) > controller


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(3))
def test_from_a_clone_it_never_falls_below_the_controller_and_ends_far_above_its_start(
    followed, seed, monkeypatch
):
    folder, _, controller, _ = followed
    monkeypatch.syspath_prepend(folder)
    clone, online = folder / f"clone-{seed}", folder / f"from-clone-{seed}"
    columns, options = (
        folder / "greenhouse.gin",
        {"dataset": folder / "logs.csv", "seed": seed},
    )
    tfagents_lite.train(clone, ["bc", columns], **options)
    bindings = {"Runner.warm_start": clone, "Runner.eval_period": 250}
    bindings |= {"Runner.eval_episodes": 100, "Runner.eval_num_envs": 100}
    env = "greenhouse:Greenhouse-v0"
    tfagents_lite.train(
        online, ["sac", columns], bindings, env=env, steps=3000, **options
    )
    scores = scores_of(online)  # The first is from before any update.
    assert min(scores) > controller
    assert scores[-1] > scores[0] / 2
