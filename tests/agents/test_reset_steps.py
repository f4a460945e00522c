"""A batched simulator gives an agent what single environments would, and nothing more."""

import functools
import tempfile
from pathlib import Path
from unittest import mock

import batched_toys as toys
import numpy as np
import pytest
import tensorflow as tf
from hypothesis import given, settings
from hypothesis import strategies as st
from support import SMALL, rows, values

from tfagents_lite import specs
from tfagents_lite.agents import AuxiliaryLoss, DQNAgent, PPOAgent, PQNAgent
from tfagents_lite.agents.acting.actor import Decision
from tfagents_lite.envs import make_env
from tfagents_lite.experiment.callbacks import Callbacks
from tfagents_lite.experiment.logs.metrics import Reporter
from tfagents_lite.networks import GRUCore
from tfagents_lite.replay import PrioritizedSampler, ReplayBuffer
from tfagents_lite.replay.sequences import SequenceReplay
from tfagents_lite.storage.layout import Layout

CORE = functools.partial(GRUCore, 4)
EPISODES = st.tuples(st.integers(1, 5), st.sampled_from(["terminated", "truncated"]))
SCRIPTS = st.lists(st.lists(EPISODES, min_size=1, max_size=3), min_size=1, max_size=3)
SIMULATORS = st.sampled_from([toys.Batched, toys.gymnasiums])
COMPARED = 3  # Episodes of each copy. They take at most 18 calls.
CALLS = 18


def both(simulator, mode, script):
    """Returns single environments and a batched simulator that play the same script."""
    kwargs = {"mode": mode, "script": script}
    return (
        make_env(toys.singles(script), len(script), stack_size=2),
        make_env(simulator, len(script), batched=True, kwargs=kwargs, stack_size=2),
    )


def action_for(envs):
    return envs.observation["place"].sum(axis=1).astype(int) % 2


def by_place(place, columns):
    """Returns the rows of the first few episodes, by (copy, episode, step)."""
    kept = [tuple(key) for key in place.tolist() if key[1] < COMPARED]
    assert len(kept) == len(set(kept))
    pairs = zip(place.tolist(), specs.unbatch(columns))
    return {tuple(key): row for key, row in pairs if key[1] < COMPARED}


def replayed_and_logged(envs):
    count = envs.num_envs
    shared = {"num_envs": count, "update_horizon": 2, "sampler": PrioritizedSampler}
    replay = ReplayBuffer(envs.spec, 300, **shared)
    sequences = SequenceReplay(envs.spec, 300, 3, 1, 3, 2, **shared)
    with tempfile.TemporaryDirectory() as folder:
        reporter = Reporter(Layout(Path(folder)), (), Callbacks([]))
        with mock.patch("tfagents_lite.experiment.logs.metrics.EventFile"):
            reporter.start(mock.Mock())
        envs.reset(0)
        for call in range(CALLS):
            step = envs.step(action_for(envs))
            replay.add(step)
            sequences.add(step, {"memory": step.observation["place"]})
            reporter.note_step(call, envs)
        games = [
            [row | {"step": ""} for row in rows(folder) if row["env"] == str(env)]
            for env in range(count)
        ]
    stored = {"games": [own[:COMPARED] for own in games]}
    # Equal priorities and stratified draws reach every row that can be drawn.
    batch = replay.sample(2 * len(replay))
    _, once = np.unique(batch.key, return_index=True)
    assert len(once) == len(replay)
    batch = specs.take(batch._replace(key=None), once)
    stored["replay"] = by_place(batch.observation["place"][..., -1], batch)
    batch = sequences.sample(2 * len(sequences))
    batch = specs.take(
        batch._replace(key=None), np.unique(batch.key, return_index=True)[1]
    )
    batch.previous_action[batch.first] = batch.previous_reward[batch.first] = 0
    stored["sequences"] = by_place(batch.observation["place"][:, 1, :, -1], batch)
    return stored


@pytest.mark.parametrize("mode", toys.MODES)
@settings(max_examples=25)
@given(SIMULATORS, SCRIPTS)
def test_replay_and_the_log_hold_what_single_environments_give(mode, simulator, script):
    expected, found = map(replayed_and_logged, both(simulator, mode, script))
    lengths = [own[k % len(own)][0] for own in script for k in range(COMPARED)]
    assert len(expected["replay"]) == sum(lengths)
    assert [int(game["length"]) for own in found["games"] for game in own] == lengths
    np.testing.assert_equal(found, expected)


@functools.cache
def ppo_for(num_envs):
    spec = make_env(toys.singles(), stack_size=2).spec
    return PPOAgent(specs.Task(spec, num_envs), network=SMALL, rollout_length=CALLS)


def rolled_out(envs):
    agent = ppo_for(envs.num_envs)
    envs.reset(0)
    for _ in range(CALLS):
        agent.experience.truncate(envs.first)
        chosen = agent.actor.decide(envs.observation, envs.first)
        step = envs.step(action_for(envs))
        extras = chosen.extras | {"action": step.action[:, None], "log_prob": 0}
        agent.experience.add(Decision(step.action, chosen.stack, None, extras), step)
    (draw,) = agent.experience.batches(0, 0, 0)
    steps = specs.take(draw().arrays.sequences._replace(memory=None), np.s_[:, 0])
    if steps.valid is not None:
        steps = specs.take(steps._replace(valid=None), steps.valid)
    return by_place(steps.observation["place"][..., -1], steps)


@pytest.mark.parametrize("mode", toys.MODES)
@settings(max_examples=15)
@given(SIMULATORS, SCRIPTS)
def test_a_rollout_has_the_steps_and_advantages_of_single_environments(
    mode, simulator, script
):
    expected, found = map(rolled_out, both(simulator, mode, script))
    assert len(expected) >= COMPARED * len(script)
    np.testing.assert_equal(found, expected)


class Curious(AuxiliaryLoss):
    def loss(self, batch):
        return tf.reduce_mean(batch.features, axis=1) * (1 + batch.reward)

    def bonus(self, next_observation):
        return 0.1 * next_observation["place"][:, 0] + 1


ROLLOUTS = {
    "rollout_length": 8,
    "num_epochs": 1,
    "num_minibatches": 2,
    "normalize_rewards": True,
}
REPLAY = {
    "hidden_sizes": [4],
    "min_replay_history": 8,
    "update_period": 4,
    "batch_size": 8,
    "update_horizon": 2,
    "normalize_rewards": True,
}
AGENTS = {
    "dqn": (
        DQNAgent,
        REPLAY | {"replay_scheme": "prioritized", "auxiliary_losses": [Curious]},
    ),
    "r2d2": (DQNAgent, REPLAY | {"core": CORE, "burn_in": 1, "sequence_length": 2}),
    "recurrent_ppo": (
        PPOAgent,
        ROLLOUTS
        | {
            "core": CORE,
            "sequence_length": 4,
            "microbatch_size": 4,
            "entropy_coefficient": 0.1,
            "normalize_observations": True,
            "auxiliary_losses": [Curious],
        },
    ),
    "pqn": (PQNAgent, ROLLOUTS),
}


def make_agent(agent_class, envs, task=None, **arguments):
    task = specs.Task(envs.spec, envs.num_envs, 1000, **(task or {}))
    plain = {"jit_compile": False, "jit_compile_actor": False}
    return agent_class(task, network=SMALL, learning_rate=0.01, **plain, **arguments)


def trained(name, poison=0.0, **task):
    """Adds `poison` to what the agent is shown and paid in the rows that only reset."""
    envs = make_env(toys.Batched, 2, batched=True, stack_size=2)
    agent_class, arguments = AGENTS[name]
    agent = make_agent(agent_class, envs, task, **arguments)
    initial = values(agent)
    envs.reset(0)
    resets = np.zeros(2, bool)

    def poisoned(observation):
        place = observation["place"] + np.float32(poison) * resets[:, None]
        return observation | {"place": place}

    for _ in range(16):
        step = envs.step(agent.act(poisoned(envs.observation), envs.first))
        assert (step.valid == ~resets).all()
        agent.observe(
            step._replace(
                observation=poisoned(step.observation),
                reward=step.reward + np.float32(poison) * resets,
                next_observation=poisoned(step.next_observation),
            )
        )
        resets = step.terminated | step.truncated
    metrics = agent.metrics()
    # In 16 calls, the two copies reset 5 and 4 times.
    assert agent.steps == 32 - 9 and np.isfinite(list(metrics.values())).all()
    assert not any(map(np.array_equal, initial[:1], values(agent)))
    return values(agent), metrics


@pytest.mark.parametrize("name", AGENTS)
def test_nothing_is_learnt_or_logged_from_a_step_that_only_resets(name):
    # That run also keeps its frames on the device, which must change nothing either.
    np.testing.assert_equal(trained(name, 500.0, frames_on_device=True), trained(name))


def test_nor_under_overlap():
    np.testing.assert_equal(*(trained("dqn", x, overlap=True) for x in (0.0, 500.0)))


@pytest.mark.parametrize(
    ("agent_class", "arguments"),
    [
        (
            PPOAgent,
            {
                "microbatch_size": 2,
                "normalize_observations": True,
                "entropy_coefficient": 0.1,
            },
        ),
        (PQNAgent, {}),
    ],
)
def test_an_update_is_the_same_as_without_those_steps(agent_class, arguments):
    """Two episodes of 3 steps are a rollout of 6 calls, or of 8 with their resets."""
    script, results = [[(3, "terminated"), (3, "truncated")]], []
    for envs, calls in zip(both(toys.Batched, toys.NEXT_STEP, script), (6, 8)):
        same = {"rollout_length": calls, "num_epochs": 2, "normalize_rewards": True}
        agent = make_agent(agent_class, envs, **same, **arguments)
        envs.reset(0)
        for _ in range(calls):
            observation = envs.observation
            only = np.eye(2, dtype=np.int8)[action_for(envs)]
            action = agent.act(observation | {"action_mask": only}, envs.first)
            agent.observe(envs.step(action))
        results.append(agent.metrics())
        results[-1]["weights"] = sum(abs(x).sum() for x in values(agent))
    assert results[0]["gradient_norm"] > 0.1
    assert results[1] == pytest.approx(results[0], rel=1e-4, abs=1e-6)


def test_the_value_warms_up_for_whole_rollouts_however_few_of_their_steps_are_valid():
    envs = make_env(toys.Batched, batched=True, kwargs={"script": [[(1, "truncated")]]})
    agent = make_agent(PPOAgent, envs, rollout_length=4, value_warmup_rollouts=2)
    policy, changed = values(agent)[0], []
    envs.reset(0)
    for _ in range(3):
        for _ in range(4):
            agent.observe(envs.step(agent.act(envs.observation, envs.first)))
        changed.append(not np.array_equal(policy, values(agent)[0]))
        agent.restore(agent.state())
    assert changed == [False, False, True]


def test_a_step_of_seven_fields_is_valid_in_every_row():
    envs = make_env(toys.singles(), 2)
    envs.reset(0)
    replay = ReplayBuffer(envs.spec, 20, num_envs=2)
    step = specs.Step(*envs.step(np.zeros(2, int))[:7])
    replay.add(step)
    assert step.num_valid == len(replay) == 2
