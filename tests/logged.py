"""A naive model of logged episodes, to hold every source of datasets against."""

import itertools
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st

from tfagents_lite import specs

NO_SPACES = specs.EnvSpec(specs.UNKNOWN, specs.UNKNOWN)


class Logged(NamedTuple):
    observation: float
    action: int
    reward: float
    following: float
    terminated: bool
    last: bool


def _episodes(drawn):
    """No two observations are the same, so a step paired with the wrong one shows."""
    counter = itertools.count(0.5)
    episodes = []
    for actions, terminates in drawn:
        seen = list(itertools.islice(counter, len(actions) + 1))
        ends = [False] * (len(actions) - 1) + [True]
        episodes.append(
            [
                Logged(now, action, -now / 2, then, last and terminates, last)
                for now, then, action, last in zip(seen, seen[1:], actions, ends)
            ]
        )
    return episodes


EPISODES = st.lists(
    st.tuples(st.lists(st.integers(0, 2), min_size=1, max_size=4), st.booleans()),
    min_size=1,
    max_size=4,
).map(_episodes)


def expected_steps(episodes, has_last_observations):
    """Returns (age, observation, action, reward, next observation, terminated) of each."""
    steps = []
    for episode in episodes:
        for age, step in enumerate(episode):
            following = step.following
            if step.last and not has_last_observations:
                following = step.observation if step.terminated else None
            steps.append((age, *step[:3], following, step.terminated))
    return steps


def steps_of(data):
    """Returns the same of a dataset."""
    assert not (data.is_step & ~data.has_action).any()
    return [
        (
            data.age[row],
            data.observation[row].item(),
            data.action[row].item(),
            data.reward[row],
            data.observation[row + 1].item() if data.is_step[row] else None,
            data.terminated[row],
        )
        for row in np.flatnonzero(data.has_action)
    ]
