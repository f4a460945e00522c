"""Any nested space goes through every command, or is refused by name at the start of one."""

import contextlib
import functools
import re
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
import toys
from gymnasium import spaces
from hypothesis import HealthCheck, event, example, given, seed, settings
from hypothesis import strategies as st
from support import assert_same_run, environment

import tfagents_lite
from tfagents_lite import UserError, agents, networks, specs

NAMES = ["b", "a", "A", "a_b", "a b", "$array", "Dict", "2", "é", "_index_0", "first"]
AWKWARD_KEYS = [2, 10, -1, 0.5, None, "", ".", "a/b", ("a", 1)]
INTEGERS = [np.int8, np.uint8, np.int32, np.int64, np.uint64]
SHAPES = [(), (1,), (2,), (1, 1), (2, 3), (8, 8), (9, 8, 8), (0,), (2, 0)]
# All that may be refused, for each step. The message names the key or the space.
REFUSALS = {
    "train": r"has the key \(|has the keys .* read the same|holds no values",
    "record": r"A Minari dataset cannot hold (the key|'(observation|action)/)",
}
QUICK = {
    "Runner.eval_episodes": 0,
    "Runner.num_envs": 2,
    "Runner.log_period": 4,
    "MLP.hidden_sizes": [4],
}
AGENTS = {
    "PPOAgent": {"rollout_length": 2, "num_epochs": 1, "normalize_observations": True},
    "DQNAgent": {"min_replay_history": 4, "batch_size": 2, "replay_capacity": 64},
    "BCAgent": {"batch_size": 4},
}


@st.composite
def boxes(draw):
    shape = draw(st.sampled_from(SHAPES))
    dtype = draw(st.sampled_from([np.float32, np.float16, np.float64, bool, *INTEGERS]))
    if dtype is bool:
        bounds = [(0, 1)]
    elif dtype in INTEGERS:
        bounds = [(3, 7), (5, 5), (np.iinfo(dtype).min, np.iinfo(dtype).max)]
    else:
        bounds = [(-1, 1), (0.1, 0.3), (2, 2), (0, np.inf), (-np.inf, np.inf)]
    return spaces.Box(*draw(st.sampled_from(bounds)), shape, dtype)


@st.composite
def discretes(draw):
    dtype = draw(st.sampled_from(INTEGERS))
    start = draw(st.sampled_from([0, 5, max(-100, np.iinfo(dtype).min)]))
    return spaces.Discrete(draw(st.integers(1, 4)), start=start, dtype=dtype)


@st.composite
def multi_discretes(draw):
    counts = np.array(draw(st.sampled_from([[1], [2, 3], [[2], [3]]])))
    start = np.full(counts.shape, draw(st.sampled_from([0, 5])))
    return spaces.MultiDiscrete(counts, draw(st.sampled_from(INTEGERS)), start=start)


def containers(children):
    keys = st.sampled_from(NAMES * 2 + AWKWARD_KEYS)
    pairs = st.lists(st.tuples(keys, children), max_size=3, unique_by=lambda p: p[0])
    return pairs.map(spaces.Dict) | st.lists(children, max_size=2).map(spaces.Tuple)


BITS = st.sampled_from([1, 3, [2, 1]]).map(spaces.MultiBinary)
LEAVES = boxes() | discretes() | multi_discretes() | BITS
SPACES = st.recursive(LEAVES, containers, max_leaves=4)
# The observations, the actions, whether those are masked, and the stack size.
CASES = (SPACES, SPACES | discretes(), st.booleans(), st.sampled_from([1, 2]))


def flat(space, value):
    """Yields each leaf with its value, in the space's own order."""
    if isinstance(space, spaces.Dict):
        for key, child in space.items():
            yield from flat(child, value[key])
    elif isinstance(space, spaces.Tuple):
        for child, part in zip(space, value, strict=True):
            yield from flat(child, part)
    else:
        yield space, value


class Strict(toys.Toy):
    """Shows random observations, and fails on an action that is outside or masked."""

    length = 3

    def __init__(self, observations, actions, masked):
        super().__init__(observation_space=observations, action_space=actions)
        self.shown = observations
        leaves = flat(actions, specs.zeros(actions))
        self.counts = [n for leaf, _ in leaves for n in specs.choices(leaf) if masked]
        if self.counts:
            mask = spaces.MultiBinary(sum(self.counts))
            self.observation_space = spaces.Dict(seen=observations, action_mask=mask)

    def observe(self):
        seen = specs.map_nest(self.draw, specs.nest_of(self.shown))
        if not self.counts:
            return seen
        self.legal = [self.np_random.integers(n) for n in self.counts]
        mask = [np.arange(n) == i for n, i in zip(self.counts, self.legal)]
        return {"seen": seen, "action_mask": np.concatenate(mask)}

    def draw(self, leaf):
        if isinstance(leaf, spaces.Box):
            values = self.np_random.integers(8, size=leaf.shape).astype(leaf.dtype)
            return np.clip(values, leaf.low, leaf.high)
        leaf.seed(int(self.np_random.integers(2**30)))
        return leaf.sample()

    def pay(self, action):
        if self.counts:
            chosen = [
                index
                for leaf, value in flat(self.action_space, action)
                if specs.choices(leaf)
                for index in np.ravel(value - leaf.start)
            ]
            assert chosen == self.legal, "a masked action"
        return self.np_random.random()


class Refused(Exception):
    pass


@contextlib.contextmanager
def may_refuse(step, output):
    try:
        yield
    except UserError as error:
        assert re.search(REFUSALS[step], str(error)), error
        assert not output.exists()
        event(f"{step} refused")
        raise Refused from error


def bindings(agent, stack_size, **more):
    own = AGENTS[agent] | {"jit_compile_actor": False} | more
    own = {f"{agent}.{name}": value for name, value in own.items()}
    values = QUICK | own | {"make_env.stack_size": stack_size}
    values["Runner.agent"] = getattr(agents, agent)
    return values | {f"{agent}.network": networks.MLP}


def check_deployment(run, config, env):
    """Plays a game with `load`, and expects the same actions of an export."""
    policy = tfagents_lite.load(run, gin_bindings=config)
    tfagents_lite.export(run, out=run.with_suffix(".model"), gin_bindings=config)
    model = tf.saved_model.load(run.with_suffix(".model"))
    state = model.initial_state(1)
    observation, _ = env.reset(seed=0)
    for step in range(env.length):
        action = policy.act(observation)
        batch = with_text_keys(specs.batch(env.observation_space, [observation]))
        exported, state = model.act(batch, np.array([step == 0]), state)
        tf.nest.map_structure(
            lambda ours, theirs: np.testing.assert_allclose(
                np.float64(theirs[0]), np.float64(ours), rtol=1e-3, atol=1e-4
            ),
            with_text_keys(action),
            exported,
        )
        observation, *_ = env.step(action)


def with_text_keys(nest):
    if isinstance(nest, dict):
        return {str(key): with_text_keys(child) for key, child in nest.items()}
    return tuple(map(with_text_keys, nest)) if isinstance(nest, tuple) else nest


def go_through_every_command(observations, actions, masked, stack_size):
    env = functools.partial(Strict, observations, actions, masked)
    agent = "DQNAgent" if isinstance(actions, spaces.Discrete) else "PPOAgent"
    config = bindings(agent, stack_size)
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(Refused):
        run, unbroken, data, clone = (Path(folder, name) for name in "abcd")
        with may_refuse("train", run):
            tfagents_lite.train(run, (), config, env=env, steps=8)
        tfagents_lite.train(run, (), config, env=env, steps=16)
        tfagents_lite.train(unbroken, (), config, env=env, steps=16)
        assert_same_run(run, unbroken, ["episodes"])
        check_deployment(run, config, env())
        with may_refuse("record", data):
            tfagents_lite.record(
                run, dataset=data, episodes=2, env=env, gin_bindings=config
            )
        config = bindings("BCAgent", stack_size, dataset=data)
        tfagents_lite.train(clone, (), config, steps=2)
        check_deployment(clone, config, env())
        event("went through")


VECTOR = spaces.Box(0, 9, (2,))
UNSORTED = spaces.Dict([("b", spaces.Discrete(2)), ("a", spaces.Discrete(3))])
SLOW_IS_FINE = {"suppress_health_check": list(HealthCheck)}
pytestmark = pytest.mark.filterwarnings("ignore:.*WARN")


@settings(max_examples=3, **SLOW_IS_FINE)
@given(*CASES)
@example(VECTOR, UNSORTED, True, 1)
@example(spaces.Dict({2: VECTOR, 10: spaces.Discrete(3)}), UNSORTED, True, 2)
@example(spaces.Dict([("a", VECTOR), (0.5, VECTOR)]), spaces.Discrete(2), False, 2)
@example(spaces.Dict({"$array": VECTOR}), UNSORTED, False, 1)
@example(
    spaces.Dict({"a/b": VECTOR, "a": spaces.Dict(b=VECTOR)}),
    spaces.Discrete(2),
    False,
    1,
)
def test_a_few_spaces_go_through_every_command_or_are_refused(
    observations, actions, masked, stack_size
):
    go_through_every_command(observations, actions, masked, stack_size)


@pytest.mark.slow
@pytest.mark.parametrize("share", range(4))
def test_many_spaces_go_through_every_command_or_are_refused(share):
    """One process has no room for the compiled code of all 200 cases."""
    arguments = [sys.executable, __file__, str(share)]
    assert subprocess.run(arguments, env=environment()).returncode == 0


if __name__ == "__main__":
    many = settings(max_examples=50, deadline=None, database=None, **SLOW_IS_FINE)
    seed(int(sys.argv[1]))(many(given(*CASES)(go_through_every_command)))()
