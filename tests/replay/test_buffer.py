import functools

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from tfagents_lite import errors, specs
from tfagents_lite.envs.stacking import FrameStacker
from tfagents_lite.replay import PrioritizedSampler, ReplayBuffer, UniformSampler
from tfagents_lite.replay.journal import Journal

NUMBER = spaces.Box(-np.inf, np.inf, (), np.float32)


def replay(capacity=10, stack=1, fill="zeros", **options):
    spec = specs.EnvSpec(NUMBER, spaces.Discrete(2), stack, fill)
    return ReplayBuffer(spec, capacity, seed=0, **options)


def add(buffer, frame, following, reward=1.0, end="", extras=None):
    step = (np.float32(frame), False, 0, reward, np.float32(following))
    ends = (end == "terminated", end == "truncated")
    buffer.add(specs.Step(*(np.array([x]) for x in (*step, *ends))), extras)


def stored(buffer):
    """Returns every transition, oldest first."""
    rows = np.flatnonzero(buffer.storage.is_step)
    return buffer.read(rows[np.argsort(buffer.storage.keys(rows))])


@pytest.mark.parametrize("capacity", [10, 5])
@pytest.mark.parametrize(
    ("gamma", "returns"), [(1.0, [4, 3, 2, 1]), (0.9, [3.439, 2.71, 1.9, 1])]
)
def test_returns_stop_at_the_newest_step(capacity, gamma, returns):
    buffer = replay(capacity, update_horizon=5, gamma=gamma)
    for i in range(5):
        add(buffer, i, i + 1)
    batch = specs.take(stored(buffer), slice(-4, None))
    np.testing.assert_equal(batch.observation, [1, 2, 3, 4])
    np.testing.assert_allclose(batch.reward, returns, rtol=1e-6)
    np.testing.assert_allclose(
        batch.discount, gamma ** np.array([4, 3, 2, 1]), rtol=1e-6
    )
    np.testing.assert_equal(batch.next_observation, [5, 5, 5, 5])


def test_returns_stop_at_every_termination():
    buffer = replay(update_horizon=5)
    for i in range(5):
        add(buffer, i, i + 1, end="terminated")
    batch = stored(buffer)
    np.testing.assert_equal(batch.reward[1:], [1, 1, 1, 1])
    np.testing.assert_equal(batch.next_observation[1:], [2, 3, 4, 5])
    assert not batch.discount.any()


def test_two_step_returns_around_a_termination():
    buffer = replay(update_horizon=2, gamma=0.99)
    for i, reward in enumerate([2, 1, 2, 2, 2]):
        add(buffer, i, i + 1, reward, "terminated" if i == 3 else "")
    batch = stored(buffer)
    np.testing.assert_allclose(
        batch.reward[1:], [1 + 0.99 * 2, 2 + 0.99 * 2, 2, 2], rtol=1e-6
    )
    np.testing.assert_allclose(batch.discount[1:], [0.9801, 0, 0, 0.99], rtol=1e-6)
    np.testing.assert_equal(batch.next_observation[1:], [3, 4, 4, 5])


def test_a_time_limit_ends_the_sum_and_bootstraps_from_the_last_observation():
    buffer = replay(update_horizon=3, gamma=0.5)
    add(buffer, 1, 2)
    add(buffer, 2, 3, end="truncated")
    add(buffer, 50, 51, reward=100)
    batch = stored(buffer)
    np.testing.assert_equal(batch.reward, [1 + 0.5, 1, 100])
    np.testing.assert_equal(batch.discount, [0.25, 0.5, 0.5])
    np.testing.assert_equal(batch.next_observation, [3, 3, 51])


@pytest.mark.parametrize(
    ("fill", "stacks"),
    [("zeros", [[0, 0, 5], [0, 0, 70]]), ("first", [[5, 5, 5], [70, 70, 70]])],
)
def test_no_stack_mixes_episodes(fill, stacks):
    buffer = replay(stack=3, fill=fill)
    add(buffer, 5, 6, end="truncated")
    add(buffer, 70, 71)
    np.testing.assert_equal(stored(buffer).observation, stacks)
    assert set(buffer.sample(200).observation[:, -1]) == {5, 70}


def test_an_episode_of_five_steps_gives_five_transitions_and_one_terminal():
    buffer = replay(stack=3)
    for i in range(1, 6):
        add(buffer, i, i + 1, end="terminated" if i == 5 else "")
    assert len(buffer) == 5
    np.testing.assert_equal(stored(buffer).discount == 0, [False] * 4 + [True])


@st.composite
def histories(draw):
    envs, stack = draw(st.integers(1, 3)), draw(st.integers(1, 4))
    ending = st.sampled_from(["", "", "", "terminated", "truncated"])
    step = st.lists(st.tuples(st.integers(-3, 3), ending), min_size=envs, max_size=envs)
    return {
        "envs": envs,
        "stack": stack,
        "ring": draw(st.integers(stack + 1, 12)),
        "n": draw(st.integers(1, 5)),
        "fill": draw(st.sampled_from(specs.FILL_BEHAVIORS)),
        "sampler": draw(st.sampled_from([UniformSampler, PrioritizedSampler])),
        "steps": draw(st.lists(step, min_size=1, max_size=30)),
    }


class Naive:
    """Lists of whole episodes. Every frame is a new number, so it names its own step."""

    def __init__(self, case):
        self.case, self.count = case, 0
        self.episodes = [[self.new_episode()] for _ in range(case["envs"])]
        self.spec = specs.EnvSpec(
            spaces.Dict(a=NUMBER, b=spaces.Tuple([NUMBER])),
            spaces.Discrete(2),
            case["stack"],
            case["fill"],
        )

    def new_episode(self):
        self.count += 1
        return {"frames": [self.count], "rewards": [], "end": ""}

    def buffer(self):
        case = self.case
        capacity = case["ring"] * case["envs"]
        return ReplayBuffer(
            self.spec, capacity, case["envs"], case["n"], 0.5, case["sampler"]
        )

    def step(self, outcomes):
        rows = []
        for episodes, (reward, end) in zip(self.episodes, outcomes):
            if episodes[-1]["end"]:
                episodes.append(self.new_episode())
            episode, self.count = episodes[-1], self.count + 1
            frame, first = episode["frames"][-1], not episode["rewards"]
            episode["frames"].append(self.count)
            episode["rewards"].append(reward)
            episode["end"] = end
            rows.append(
                (
                    frame,
                    first,
                    0,
                    reward,
                    self.count,
                    end == "terminated",
                    end == "truncated",
                )
            )
        step = specs.Step(*map(np.array, zip(*rows)))
        now, then = (np.float32(x) for x in (step.observation, step.next_observation))
        return step._replace(
            observation={"a": now, "b": (-now,)},
            next_observation={"a": then, "b": (-then,)},
        )

    def stack(self, frames, t):
        fill = frames[0] if self.case["fill"] == "first" else 0
        return ([fill] * self.case["stack"] + frames[: t + 1])[-self.case["stack"] :]

    def transitions(self):
        result = {}
        for episodes in self.episodes:
            kept = [f for e in episodes for f in e["frames"]][-self.case["ring"] :]
            for episode in episodes:
                frames, rewards = episode["frames"], episode["rewards"]
                for t in range(len(rewards)):
                    ahead = rewards[t : t + self.case["n"]]
                    dead = episode["end"] == "terminated" and t + len(ahead) == len(
                        rewards
                    )
                    if all(frame in kept for frame in self.stack(frames, t) if frame):
                        result[frames[t]] = (
                            self.stack(frames, t),
                            sum(reward * 0.5**i for i, reward in enumerate(ahead)),
                            0 if dead else 0.5 ** len(ahead),
                            self.stack(frames, t + len(ahead)),
                        )
        return result


def as_transitions(batch):
    np.testing.assert_equal(batch.observation["b"][0], -batch.observation["a"])
    now, then = (
        x["a"].reshape(len(batch.key), -1).tolist()
        for x in (batch.observation, batch.next_observation)
    )
    return {row[0][-1]: row for row in zip(now, batch.reward, batch.discount, then)}


@given(histories())
def test_agrees_with_a_list_of_episodes_and_with_the_actors_stacks(case):
    model = Naive(case)
    buffer, stacker, seen = model.buffer(), FrameStacker(model.spec, case["envs"]), {}
    for outcomes in case["steps"]:
        step = model.step(outcomes)
        stacks = stacker.push(step.observation, step.first)["a"].reshape(
            case["envs"], -1
        )
        seen |= {stack[-1]: stack for stack in stacks.tolist()}
        buffer.add(step)
        expected = model.transitions()
        assert as_transitions(stored(buffer)) == expected
        assert all(
            expected[k] == v for k, v in as_transitions(buffer.sample(16)).items()
        )
        assert all(seen[frame] == row[0] for frame, row in expected.items())


@given(histories(), st.integers(1, 9))
def test_increments_restore_the_whole_replay(tmp_path_factory, case, period):
    folder, model = tmp_path_factory.mktemp("replay"), Naive(case)
    buffer = model.buffer()
    journal = Journal(folder, buffer.storage)
    for i, outcomes in enumerate(case["steps"]):
        buffer.add(model.step(outcomes))
        if i % period == 0 or i == len(case["steps"]) - 1:
            journal.commit(journal.write(str(i)))
    copy = model.buffer()
    Journal(folder, copy.storage).read(journal.chunks)
    copy.restore(buffer.state())
    assert as_transitions(stored(copy)) == model.transitions()
    np.testing.assert_equal(copy.sample(8), buffer.sample(8))


def test_a_save_writes_only_new_rows_and_old_chunks_go(tmp_path):
    buffer = replay(capacity=100)
    journal = Journal(tmp_path, buffer.storage)
    for save in range(20):
        for i in range(25):
            add(buffer, i, i + 1)
        journal.commit(journal.write(f"{save:02}"))
    newest = max(tmp_path.iterdir())
    assert len(np.load(newest)["0"]) == 26  # 25 new rows, and the one that was open.
    assert (
        len(list(tmp_path.iterdir())) == 5
    )  # Four for each of two checkpoints, overlapping.


def test_priorities_set_the_odds_and_the_importance_weights():
    buffer = replay(sampler=PrioritizedSampler)
    add(buffer, 0, 1)
    add(buffer, 1, 2)
    buffer.set_priorities(stored(buffer).key, [1, 81])  # Square roots: 1 and 9.
    batch = buffer.sample(1000)
    assert batch.observation.mean() == pytest.approx(0.9, abs=0.002)
    np.testing.assert_allclose(
        batch.weight, np.where(batch.observation, 1 / 3, 1), rtol=1e-6
    )


def test_a_new_step_enters_at_the_largest_priority_with_the_exponent_applied_once():
    buffer = replay(sampler=PrioritizedSampler)
    add(buffer, 0, 1)
    buffer.set_priorities(stored(buffer).key, [8])
    add(buffer, 1, 2)
    assert buffer.sample(1000).observation.mean() == pytest.approx(0.5, abs=0.002)


def test_a_late_priority_for_an_overwritten_step_is_dropped():
    buffer = replay(
        3, sampler=functools.partial(PrioritizedSampler, priority_exponent=1)
    )
    add(buffer, 0, 1)
    old = stored(buffer).key
    for i in range(1, 4):
        add(buffer, i, i + 1)
    buffer.set_priorities(old, [1000])  # Its row now holds step 3.
    assert (buffer.sample(1000).observation == 3).mean() == pytest.approx(
        0.5, abs=0.002
    )


def test_extras_come_back_with_their_step():
    buffer = replay(extras={"tag": np.zeros(2, np.int8)})
    for i in range(3):
        add(buffer, i, i + 1, extras={"tag": [[i, -i]]})
    tags = stored(buffer).extras["tag"]
    assert tags.dtype == np.int8 and tags.tolist() == [[0, 0], [1, -1], [2, -2]]


def test_a_million_atari_steps_fit_in_7_3_gigabytes():
    spec = specs.EnvSpec(spaces.Box(0, 255, (84, 84), np.uint8), spaces.Discrete(6), 4)
    storage = ReplayBuffer(spec, 1000).storage
    assert 84 * 84 < storage.row_bytes < 7300 - 20  # 20 for flags and the sum tree.


def test_mistakes_are_named():
    with pytest.raises(errors.UserError, match="capacity of 4 is too small"):
        replay(4, stack=4)
    with pytest.raises(ValueError, match="empty"):
        replay().sample(1)
