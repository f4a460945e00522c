"""A saved replay as a dataset."""

import tempfile
from pathlib import Path

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from logged import NO_SPACES, steps_of
from support import TESTS

from tfagents_lite import datasets, errors, specs
from tfagents_lite.replay import ReplayBuffer
from tfagents_lite.replay.journal import Journal
from tfagents_lite.storage import archive

FIXTURES = TESTS / "fixtures"
WITH_REPLAY = sorted(FIXTURES.glob("format_?/**/replay"))


@settings(max_examples=40)
@given(
    st.integers(1, 3),
    st.integers(4, 12),
    st.integers(1, 3),
    st.lists(st.tuples(st.integers(0, 2**30), st.booleans()), min_size=1, max_size=25),
)
def test_it_holds_the_steps_of_each_ring(num_envs, ring_size, stack_size, draws):
    spec = specs.EnvSpec(
        spaces.Box(0, 1e6, (1,)), spaces.Discrete(3, start=1), stack_size
    )
    replay = ReplayBuffer(spec, num_envs * ring_size, num_envs=num_envs)
    frame = 1000 * np.arange(num_envs, dtype=np.float32)[:, None]
    ages, played = np.zeros(num_envs, int), {}
    with tempfile.TemporaryDirectory() as name:
        journal = Journal(Path(name) / "replay", replay.storage)
        for i, (seed, saves) in enumerate([*draws, (0, True)]):
            rng = np.random.default_rng(seed)
            action, ending = (
                rng.integers(1, 4, num_envs),
                rng.integers(6, size=num_envs),
            )
            reward = -frame[:, 0]
            step = (
                frame,
                ages == 0,
                action,
                reward,
                frame + 1,
                ending == 0,
                ending == 1,
            )
            replay.add(specs.Step(*step))
            for x, age, a, end in zip(frame[:, 0], ages, action, ending):
                played[x] = (age, x, a, -x, x + 1, end == 0)
            frame = frame + 1 + np.float32(ending < 2)[:, None]
            ages = np.where(ending < 2, 0, ages + 1)
            if saves:
                journal.commit(journal.write(str(i)))
        state = {**replay.state(), "chunks": journal.chunks}
        saved = {"spec": spec.to_json(), "parts": {}, "replay": state}
        archive.save(Path(name) / "agent.npz", saved)
        data = datasets.read(name, spec)
    steps = steps_of(data)
    assert steps == [played[step[1]] for step in steps]
    in_ring = replay.storage.observation[replay.storage.is_step, 0]
    assert {*in_ring} <= {step[1] for step in steps}
    rows = np.flatnonzero(data.is_step)
    back = np.arange(stack_size)[::-1]
    seen = np.where(back > data.age[rows, None], 0, data.observation[rows] - back)
    np.testing.assert_array_equal(data.stacks(rows).reshape(seen.shape), seen)


@pytest.mark.parametrize(
    "replay", WITH_REPLAY, ids=lambda x: str(x.relative_to(FIXTURES))
)
def test_every_stored_replay_is_a_dataset(replay):
    folder = replay.parents[replay.parent.name == "checkpoints"]
    chunk = archive.load(next(replay.glob("*.npz")))
    data = datasets.read(folder, NO_SPACES)
    np.testing.assert_array_equal(np.sort(data.age), np.sort(chunk["age"]))
    assert data.is_step.sum() == len(data) - len(data.starts) > 0
    assert {*data.reward[data.is_step]} <= {*chunk["reward"]}
    assert {*data.observation.flat} == {*chunk["observation"].flat}


def test_a_run_without_a_replay_is_refused():
    with pytest.raises(errors.UserError, match="holds no replay"):
        datasets.read(FIXTURES / "format_2/ppo", NO_SPACES)
