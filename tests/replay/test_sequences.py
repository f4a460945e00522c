"""Sequences, and the future of a transition, against lists of whole episodes."""

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from tfagents_lite import errors, specs
from tfagents_lite.replay import PrioritizedSampler, ReplayBuffer, UniformSampler
from tfagents_lite.replay.sequences import SequenceReplay

NUMBER = spaces.Box(-np.inf, np.inf, (), np.float32)


class Episodes:
    """Every frame is a new number. Its action is that modulo 7, and its memory minus that."""

    def __init__(self, envs, stack):
        self.count, self.stack_size = 0, stack
        self.by_env = [[] for _ in range(envs)]
        self.spec = specs.EnvSpec(NUMBER, spaces.Discrete(7), stack)

    def new_frame(self):
        self.count += 1
        return self.count

    def step(self, outcomes):
        """An episode that ends as 'dropped' is followed by a new one, with no flag set."""
        rows = []
        for episodes, (reward, end) in zip(self.by_env, outcomes):
            first = not episodes or bool(episodes[-1]["end"])
            if first:
                episodes.append({"frames": [self.new_frame()], "rewards": []})
            episode = episodes[-1]
            frame = episode["frames"][-1]
            episode["frames"].append(self.new_frame())
            episode["rewards"].append(reward)
            episode["end"] = end
            ends = (end == "terminated", end == "truncated")
            rows.append((frame, first, frame % 7, reward, self.count, *ends))
        return specs.Step(*map(np.array, zip(*rows)))

    def stack(self, frames, t):
        return ([0] * self.stack_size + frames[: t + 1])[-self.stack_size :]

    def sequences(self, ring, burn_in, length, period, n):
        result = {}
        for episodes in self.by_env:
            kept = [frame for e in episodes for frame in e["frames"]][-ring:]
            for episode in episodes:
                frames, rewards = episode["frames"], episode["rewards"]
                over = episode is not episodes[-1] or episode["end"] not in (
                    "",
                    "dropped",
                )
                for start in range(0, len(rewards), period):
                    oldest = frames[max(start - burn_in - self.stack_size, 0)]
                    if oldest in kept and (over or start + length <= len(rewards)):
                        result[frames[start]] = self.sequence(
                            episode, start, burn_in, length, n
                        )
        return result

    def sequence(self, episode, start, burn_in, length, n):
        frames, rewards = episode["frames"], episode["rewards"]
        times = np.clip(range(start - burn_in, start + length + n), 0, len(rewards))
        steps = []
        for t in range(start, min(start + length, len(rewards))):
            ahead = rewards[t : t + n]
            dead = episode["end"] == "terminated" and t + len(ahead) == len(rewards)
            total = sum(reward * 0.5**i for i, reward in enumerate(ahead))
            steps.append(
                (frames[t] % 7, total, 0 if dead else 0.5 ** len(ahead), len(ahead))
            )
        return {
            "stacks": [self.stack(frames, t) for t in times],
            "previous": [
                (frames[t - 1] % 7, rewards[t - 1]) if t else None for t in times
            ],
            "memory": -frames[times[0]],
            "steps": steps,
        }


def as_sequences(batch, burn_in):
    result = {}
    for i in range(len(batch.key)):
        row = specs.take(batch, i)
        stacks = row.observation.reshape(len(row.first), -1).tolist()
        previous = zip(row.first, row.previous_action, row.previous_reward)
        steps = zip(row.action, row.reward, row.discount, row.lookahead)
        result[stacks[burn_in][-1]] = {
            "stacks": stacks,
            "previous": [None if first else (a, r) for first, a, r in previous],
            "memory": row.memory[0],
            "steps": [step for step, is_step in zip(steps, row.is_step) if is_step],
        }
    return result


@st.composite
def histories(draw):
    envs = draw(st.integers(1, 3))
    ending = st.sampled_from([""] * 9 + ["terminated", "truncated", "dropped"])
    step = st.lists(st.tuples(st.integers(-3, 3), ending), min_size=envs, max_size=envs)
    count = draw(st.integers(1, 40))
    return (
        envs,
        draw(st.integers(1, 3)),
        draw(st.lists(step, min_size=count, max_size=count)),
    )


@given(
    histories(),
    st.integers(0, 3),
    st.integers(1, 4),
    st.integers(1, 4),
    st.integers(1, 3),
    st.integers(0, 4),
    st.sampled_from([UniformSampler, PrioritizedSampler]),
)
def test_sequences_agree_with_lists_of_episodes(
    history, burn_in, length, period, n, room, sampler
):
    envs, stack, steps = history
    model = Episodes(envs, stack)
    period = min(period, length)
    ring = burn_in + length + stack + 4 + room
    replay = SequenceReplay(
        model.spec,
        ring * envs,
        1,
        burn_in,
        length,
        period,
        sampler,
        num_envs=envs,
        update_horizon=n,
        gamma=0.5,
        seed=0,
    )
    for outcomes in steps:
        step = model.step(outcomes)
        replay.add(step, {"memory": -step.observation[:, None]})
        expected = model.sequences(ring, burn_in, length, period, n)
        assert len(replay) == len(expected)
        if expected:
            for start, found in as_sequences(replay.sample(8), burn_in).items():
                assert found == expected[start]
    if expected:
        assert as_sequences(replay.read(replay.state()["starts"]), burn_in) == expected


def test_priorities_choose_among_sequences_and_skip_those_that_are_gone():
    model = Episodes(1, 1)
    sampler = lambda *parts: PrioritizedSampler(*parts, priority_exponent=1.0)  # noqa: E731
    replay = SequenceReplay(model.spec, 8, 1, 1, 2, 2, sampler, seed=0)

    def add(count):
        for _ in range(count):
            replay.add(model.step([(0, "")]), {"memory": np.zeros((1, 1))})

    add(4)
    replay.set_priorities(np.array([0, 2]), [1, 9])
    assert (replay.sample(1000).key == 2).mean() == pytest.approx(0.9, abs=0.01)
    add(4)  # The ring wraps, and the second sequence loses the step before its burn-in.
    replay.set_priorities(np.array([2]), [1e9])
    assert set(replay.sample(100).key) == {4, 6}


def test_a_ring_too_small_for_a_sequence_is_refused():
    with pytest.raises(
        errors.UserError, match="too small for these sequences.* need 25"
    ):
        SequenceReplay(Episodes(1, 1).spec, 24, 1, 10, 10, 10)


@pytest.mark.parametrize(
    ("end", "masks"),
    [
        ("terminated", [[1, 0], [0, 0], [0, 0]]),  # Step 2 terminates.
        ("truncated", [[1, 1], [1, 1], [1, 0]]),  # Its last observation is real.
    ],
)
def test_a_transitions_future_stops_at_its_episodes_end(end, masks):
    model = Episodes(1, 1)
    replay = ReplayBuffer(model.spec, 20)
    replay.future_steps = 2
    for ending in ("", "", end, ""):
        replay.add(model.step([(0, ending)]))
    future = replay.read(np.arange(3)).extras
    assert future["future_mask"].tolist() == masks
    assert future["future_observation"][:2].tolist() == [[2, 3], [3, 4]]
    assert future["future_action"][:2].tolist() == [[1, 2], [2, 3]]
    assert future["future_observation"].max() == 4  # The next episode begins with 5.
