"""Every way to lay episodes out in arrays gives the transitions that were played."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st
from logged import EPISODES, expected_steps, steps_of

from tfagents_lite import datasets, errors, specs

SPEC = specs.EnvSpec(spaces.Box(-np.inf, np.inf, (1,)), spaces.Discrete(3))


def arrays(episodes):
    steps = [step for episode in episodes for step in episode]
    return {
        "observations": [step.observation for step in steps],
        "actions": [step.action for step in steps],
        "rewards": [step.reward for step in steps],
        "terminals": [step.terminated for step in steps],
        "timeouts": [step.last and not step.terminated for step in steps],
    }


@given(EPISODES, st.sampled_from(["d4rl", "sb3", "next", "breaks", "one more"]))
def test_arrays_give_the_steps_that_were_played(episodes, form):
    source = arrays(episodes)
    if form == "sb3":
        source["dones"] = np.logical_or(source.pop("terminals"), source["timeouts"])
    if form in ("next", "breaks"):
        source["next_obs"] = [step.following for x in episodes for step in x]
    if form == "breaks":
        del source["timeouts"]
    if form == "one more":
        source["observations"] = [
            seen
            for x in episodes
            for seen in (*(s.observation for s in x), x[-1].following)
        ]
    data = datasets.read(source, SPEC)
    assert steps_of(data) == expected_steps(episodes, form not in ("d4rl", "sb3"))
    assert len(data.starts) == len(episodes)


def test_imitations_terminal_is_no_termination_at_the_time_limit(tmp_path, caplog):
    np.savez(
        tmp_path / "final.npz",
        obs=np.arange(11.0),
        acts=np.zeros(8),
        rews=np.ones(8),
        indices=[3, 5],
        terminal=[True] * 3,
        infos=np.array([{}] * 8),
    )
    data = datasets.read(tmp_path / "final.npz", SPEC)
    assert data.starts.tolist() == [0, 4, 7]
    assert np.flatnonzero(data.terminated).tolist() == [5]
    assert "the 2 after exactly 3 steps for time limits" in caplog.text


def test_a_clone_needs_no_rewards_and_the_others_need_them_right():
    source = {"obs": [1, 2], "acts": [0, 0], "rews": [1, np.nan]}
    assert datasets.read(source, SPEC, cloning=True).reward is None
    with pytest.raises(errors.UserError, match="rews, row 1: nan is not finite"):
        datasets.read(source, SPEC)
    with pytest.raises(errors.UserError, match="2 actions, but its rews have 1 rows"):
        datasets.read(source | {"rews": [1]}, SPEC)


@pytest.mark.parametrize(
    "change",
    [{"obs": [1, 3]}, {"acts": [0, 1]}, {"rews": [1, 2]}, {"timeouts": [1, 0]}]
    + [{"terminals": [0, 1]}],
)
def test_the_fingerprint_covers_every_field(change):
    source = {"obs": [1, 2], "acts": [0, 0], "rews": [1, 1]}
    prints = [datasets.read(x, SPEC).fingerprint() for x in (source, source | change)]
    assert datasets.read(source, SPEC).fingerprint() == prints[0] != prints[1]
