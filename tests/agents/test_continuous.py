import functools

import numpy as np
import pytest
import tensorflow as tf
import toys
from gymnasium import spaces
from support import advance, build, score

from tfagents_lite import errors, networks
from tfagents_lite.agents import SACAgent, TD3Agent
from tfagents_lite.replay import Batch

BOTH = pytest.mark.parametrize("kind", [SACAgent, TD3Agent])


def quick(kind, env=toys.Reach, **settings):
    defaults = {
        "network": functools.partial(networks.MLP, []),
        "hidden_sizes": [32, 32],
        "min_replay_history": 100,
        "batch_size": 64,
        "learning_rate": 3e-3,
    }
    return build(kind, env, **{**defaults, **settings})


def fix(network, outputs):
    """Makes a network give these outputs, whatever it sees."""
    last = network.head
    last.kernel.assign(0 * last.kernel)
    last.bias.assign(np.float32(outputs))


def batch_of(size):
    """Steps that pay 1, with a discount of 0.5."""
    ones = tf.ones([size, 1])
    return Batch(
        3 * ones, 4 * ones, ones[:, 0], ones[:, 0] / 2, 3 * ones, ones[:, 0], None, {}
    )


def fix_critics(agent):
    critics = agent.networks.critics.members + agent.networks.target_critics.members
    for critic, value in zip(critics, (2, 6, 10, 8)):
        fix(critic, [value])


def test_td3_bootstraps_from_the_smaller_target_critic():
    agent, _ = quick(TD3Agent)
    fix_critics(agent)
    values = {"learning_rate": 0.0, "target_noise": 0.2}
    metrics, priorities = agent.learner.update(batch_of(2), values)
    # The target is 1 + 0.5 * 8 = 5: ((5 - 2)^2 + (5 - 6)^2) / 2 = 5.
    np.testing.assert_allclose([metrics["loss"], *priorities], 5)


def test_sac_adds_the_entropy_bonus_to_its_target(monkeypatch):
    agent, _ = quick(SACAgent, initial_temperature=0.5)
    fix_critics(agent)
    monkeypatch.setattr(
        agent.networks,
        "sample",
        lambda *_, **__: (tf.zeros([2, 1]), tf.fill([2], -4.0)),
    )
    metrics, _ = agent.learner.update(batch_of(2), {"learning_rate": 0.0})
    # The target is 1 + 0.5 * (8 + 0.5 * 4) = 6: ((6 - 2)^2 + 0) / 2 = 8.
    assert float(metrics["loss"]) == pytest.approx(8)
    assert float(metrics["actor_loss"]) == pytest.approx(0.5 * -4 - 2)


@pytest.mark.parametrize(("target_entropy", "direction"), [(-5, -1), (5, 1)])
def test_one_update_moves_the_temperature_towards_its_target(target_entropy, direction):
    agent, _ = quick(SACAgent, target_entropy=target_entropy)
    agent.learner.update(batch_of(64), {"learning_rate": 0.1})
    assert agent.networks.log_temperature.numpy() == pytest.approx(
        0.1 * direction, abs=1e-4
    )


@pytest.mark.parametrize("log_std", [-200, 200])
def test_a_huge_log_deviation_stays_finite(log_std):
    agent, _ = quick(SACAgent)
    fix(agent.networks.actor, [50, log_std])
    assert np.isfinite(
        tf.concat(
            [
                tf.reshape(x, [-1])
                for x in agent.networks.sample(tf.ones([8, 1]), agent.rng)
            ],
            0,
        )
    ).all()


def test_td3_target_noise_is_drawn_for_each_row_and_scaled_to_the_bounds():
    env = functools.partial(toys.Reach, action_space=spaces.Box(-10, 10, (1,)))
    agent, _ = quick(TD3Agent, env, target_noise_clip=1.0)
    fix(agent.networks.target_actor, [0])
    actions = agent.networks.codec.decode(
        agent.learner.next_action(tf.ones([4000, 1]), {"target_noise": 0.2})[0]
    )
    assert np.std(actions) == pytest.approx(2, abs=0.1)


def test_td3_moves_its_actor_and_targets_at_every_second_update():
    agent, envs = quick(TD3Agent, min_replay_history=0, learning_rate=0.1)
    watched = [
        agent.networks.actor,
        agent.networks.target_actor,
        agent.networks.target_critics.members[0],
    ]

    def biases():
        return np.array([network.head.bias.numpy() for network in watched])

    for moved in (False, True, False):
        before = biases()
        advance(agent, envs, 1)
        assert ((biases() != before) == moved).all()


@BOTH
def test_action_noise_reaches_training_and_not_evaluation(kind):
    spreads = []
    for noise in (0.0, 0.25):
        agent, envs = quick(
            kind, num_envs=500, action_noise=noise, min_replay_history=0
        )
        fix(agent.networks.actor, [0, -20] if kind is SACAgent else [0])
        spreads.append(agent.act(envs.observation, envs.first).std())
        actor = agent.make_actor(500, agent.evaluation_mode)
        assert (actor.act(envs.observation, envs.first) == 4).all()
    assert spreads == pytest.approx([0, 0.25 * 2], abs=0.05)


@BOTH
@pytest.mark.parametrize(
    "settings",
    [
        {"update_horizon": 10, "action_noise": 0.1, "gamma": 0.3, "jit_compile": True},
        {
            "replay_scheme": "prioritized",
            "num_envs": 4,
            "gamma": 0.5,
            "learning_rate": 1e-3,
        },
    ],
    ids=["n-step", "prioritized"],
)
def test_it_learns_to_reach(kind, settings):
    more = {"initial_temperature": 0.05} if kind is SACAgent else {}
    agent, envs = quick(kind, **settings, **more)
    advance(agent, envs, 1_500)
    assert score(agent, toys.Reach) > -1.2  # The best constant action scores -3.75.


@BOTH
@pytest.mark.parametrize(("ending", "expected"), [("truncated", 2), ("terminated", 1)])
def test_a_time_limit_bootstraps_and_a_termination_does_not(kind, ending, expected):
    env = functools.partial(
        toys.Endless, ending=ending, action_space=spaces.Box(-1, 1, (2, 2))
    )
    more = {"initial_temperature": 1e-6} if kind is SACAgent else {}
    agent, envs = quick(
        kind,
        env,
        gamma=0.5,
        target_update_tau=0.2,
        update_period=5,
        updates_per_period=5,
        **more,
    )
    advance(agent, envs, 400)
    agent.metrics()
    advance(agent, envs, 20)
    assert agent.metrics()["mean_q"] == pytest.approx(expected, abs=0.05)


@BOTH
@pytest.mark.parametrize(
    ("space", "message"),
    [
        (spaces.Box(-np.inf, np.inf, (1,)), r"unbounded: low \[-inf\]"),
        (spaces.Discrete(2), "needs a Box"),
    ],
)
def test_other_action_spaces_are_refused(kind, space, message):
    with pytest.raises(errors.UserError, match=message):
        quick(kind, functools.partial(toys.Reach, action_space=space))
