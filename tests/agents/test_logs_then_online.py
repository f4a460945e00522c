"""Batches that mix logs with the agent's own steps, and warm starts by imitation."""

import functools

import numpy as np
import offline_toys
import pytest
import tensorflow as tf
import toys
from hypothesis import given, settings
from hypothesis import strategies as st
from support import QUICK_DQN, StopAt, advance, assert_same_run, build, rows

import tfagents_lite
from tfagents_lite import errors, networks, specs
from tfagents_lite.agents import DQNAgent

# The environment, toys.Counter, pays 1.
LOGS_THAT_PAY_7 = {
    "observations": np.ones((20, 1)),
    "actions": np.zeros(20),
    "rewards": np.full(20, 7),
    "terminals": np.ones(20),
}


@functools.cache
def mixed(scheme, fraction):
    agent, envs = build(
        DQNAgent,
        toys.Counter,
        network=functools.partial(networks.MLP, []),
        hidden_sizes=[],
        dataset=LOGS_THAT_PAY_7,
        dataset_fraction=fraction,
        replay_scheme=scheme,
        debug=True,
    )
    advance(agent, envs, 20)
    return agent.experience


@settings(max_examples=25)
@given(
    scheme=st.sampled_from(["uniform", "prioritized"]),
    fraction=st.sampled_from([0, 0.25, 0.9]),
    count=st.integers(1, 3),
    size=st.integers(1, 9),
)
def test_every_batch_has_its_share_of_logs_and_priorities_find_their_rows(
    scheme, fraction, count, size
):
    experience, shares = mixed(scheme, fraction), []

    def update(batch):
        shares.append(int(np.sum(batch.reward == 7)))
        assert batch.observation.shape == (size, 1)
        return {"loss": tf.constant(0.0)}, batch.reward

    arrays, keys = experience.draw(count, size, 0)
    arrays = specs.map_nest(tf.constant, arrays)
    _, priorities = experience.feed(experience.gather(arrays), update)
    assert shares == [round(fraction * size)] * count
    if scheme == "prioritized":
        np.testing.assert_equal(priorities.numpy(), np.where(keys < 0, 7, 1))
        experience.set_priorities(keys, priorities.numpy() ** 2)
        for part, own, root in (
            (experience.logs, -1 - keys[keys < 0], 7),
            (experience, keys[keys >= 0], 1),
        ):
            np.testing.assert_allclose(part.buffer.sampler._tree.get(own), root)


@pytest.mark.parametrize("fraction", [0.5, 1])
def test_a_run_is_the_same_through_a_resume_and_with_frames_on_the_device(
    fraction, tmp_path
):
    logs = offline_toys.log(toys.PixelDoor(), lambda rng, *_: rng.integers(2), 30)
    np.savez(tmp_path / "logs.npz", **logs)
    bindings = [
        *QUICK_DQN,
        "DQNAgent.network = @MLP",
        f"DQNAgent.dataset = '{tmp_path}/logs.npz'",
        f"DQNAgent.dataset_fraction = {fraction}",
        "DQNAgent.replay_scheme = 'prioritized'",
        "make_env.stack_size = 2",
        "Runner.log_period = 20",
    ]

    def train(name, stop, *more):
        options = {"env": "toys:PixelDoor-v0", "steps": 80, "callbacks": [StopAt(stop)]}
        tfagents_lite.train(tmp_path / name, "dqn", [*bindings, *more], **options)

    train("whole", 999)
    train("parts", 40)
    train("parts", 999, "Runner.frames_on_device = True")
    assert_same_run(tmp_path / "whole", tmp_path / "parts")


def train_clone(folder, env, data, steps):
    bindings = {"BCAgent.dataset": data, "Runner.eval_episodes": 0}
    tfagents_lite.train(folder, "bc", bindings, env=env, steps=steps)


@pytest.mark.parametrize(
    ("preset", "agent"), [("sac", "SACAgent"), ("td3_pendulum", "TD3Agent")]
)
def test_an_actor_starts_as_the_clone_and_its_critics_know_its_value(
    preset, agent, tmp_path
):
    def behave(rng, env, goal):
        """Aims 0.5 too high."""
        return np.float32(goal + 0.5 + rng.normal(0, 0.2)).clip(2, 6)

    data = offline_toys.log(toys.Reach(), behave, 200)
    train_clone(tmp_path / "clone", "toys:Reach-v0", data, 400)
    own = {
        "dataset": data,
        "hidden_sizes": [32, 32],
        "gamma": 0.5,
        "learning_rate": 3e-3,
    }
    bindings = {f"{agent}.{name}": value for name, value in own.items()}
    bindings |= {
        "Runner.warm_start": tmp_path / "clone",
        "Runner.warm_start_updates": 800,
    }
    bindings |= {"SACAgent.initial_temperature": 1e-3} if preset == "sac" else {}
    tfagents_lite.train(
        tmp_path / "run", preset, bindings, env="toys:Reach-v0", steps=1
    )
    goals = np.float32([[3], [4], [5]])
    step = tfagents_lite.load(tmp_path / "run", batch_size=3).step(goals)
    np.testing.assert_allclose(step.action, goals + 0.5, atol=0.2)
    np.testing.assert_allclose(step.value, -0.5 / (1 - 0.5), atol=0.35)


def test_dqn_starts_as_the_clone_and_then_finds_the_better_path(tmp_path):
    data = offline_toys.halves(box=False)
    train_clone(tmp_path / "clone", offline_toys.Fork, data, 200)
    bindings = {
        "Runner.warm_start": tmp_path / "clone",
        "Runner.eval_period": 500,
        "DQNAgent.min_replay_history": 500,
        "DQNAgent.update_horizon": 1,  # Longer returns would follow the logs the wrong way.
    }
    train = functools.partial(tfagents_lite.train, env=offline_toys.Fork, steps=2000)
    with pytest.raises(errors.UserError, match="With --dataset, this agent would"):
        train(tmp_path / "run", "dqn", bindings)
    bindings |= {"DQNAgent.dataset": data, "Runner.warm_start_updates": 500}
    train(tmp_path / "run", "dqn", bindings)
    scores = [
        float(row["mean_return"]) for row in rows(tmp_path / "run", "evaluations")
    ]
    assert (scores[0], scores[-1]) == pytest.approx((0.2, 1))
    # In the warm-up it acts as the clone does, and not at random.
    assert np.mean([row["length"] == "1" for row in rows(tmp_path / "run")[:300]]) > 0.9


def test_a_policy_for_other_spaces_is_not_imitated(tmp_path):
    train_clone(
        tmp_path / "clone", offline_toys.Fork, offline_toys.halves(box=False), 1
    )
    bindings = {
        "Runner.warm_start": tmp_path / "clone",
        "DQNAgent.dataset": LOGS_THAT_PAY_7,
    }
    with pytest.raises(errors.UserError, match="do not fit this environment"):
        tfagents_lite.train(tmp_path / "run", "dqn", bindings, env="toys:Counter-v0")
    assert not (tmp_path / "run").exists()
