"""Goals, pixels, TQC and CrossQ, as parts of the off-policy agents."""

import functools
import itertools

import goal_toys
import gymnasium as gym
import hypothesis
import numpy as np
import offline_toys
import pytest
import tensorflow as tf
import toys
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from support import StopAt, advance, assert_same_run, build, rows, score

import tfagents_lite
from tfagents_lite import errors, networks, replay, schedules
from tfagents_lite.agents import (
    AuxiliaryLoss,
    DQNAgent,
    Mode,
    SACAgent,
    TD3Agent,
    TruncatedQuantiles,
)
from tfagents_lite.replay import Batch

NO_ENCODER = functools.partial(networks.MLP, [])
TQC = {"value": functools.partial(TruncatedQuantiles, 5, 1)}
CROSSQ = {
    "target_networks": False,
    "normalization": networks.BatchRenorm,
    "policy_delay": 3,
}


def small(kind, env=toys.Reach, **settings):
    defaults = {
        "network": NO_ENCODER,
        "hidden_sizes": [32, 32],
        "min_replay_history": 100,
        "batch_size": 64,
        "learning_rate": 3e-3,
    }
    return build(kind, env, **defaults | settings)


def test_tqc_drops_the_highest_of_all_critics_quantiles_and_its_actor_takes_their_mean():
    value = TruncatedQuantiles(num_quantiles=2, num_dropped=1)
    q = tf.constant([[[1.0, 2.0], [9.0, 4.0]]])
    # Dropping each critic's own highest would leave 1 and 4.
    np.testing.assert_equal(value.next_values(q).numpy(), [[1, 2]])
    assert value.estimate(q) == 4
    # Against a target of 4, the errors are 3, 2, -5 and 0, and Huber's loss is 0.5 less than
    # their size. The fractions are 1/4 and 3/4 in each critic.
    by_hand = (2.5 / 4 + 1.5 * 3 / 4 + 4.5 * 3 / 4 + 0) / 4
    assert value.loss(q, tf.constant([[4.0, 4.0]])) == by_hand


@hypothesis.given(
    q=arrays(np.float32, (2, 3, 4), elements=st.integers(-3, 3)),
    num_dropped=st.integers(0, 3),
)
def test_truncation_keeps_what_a_sort_would_even_among_ties(q, num_dropped):
    kept = TruncatedQuantiles(4, num_dropped).next_values(tf.constant(q))
    lowest = np.sort(q.reshape(2, 12))[:, : 12 - 3 * num_dropped]
    np.testing.assert_array_equal(np.sort(kept), lowest)


def test_batch_renorm_by_hand():
    layer = networks.BatchRenorm(momentum=0.5, warmup_updates=1)
    batch = tf.constant([[-2.0], [10.0]])  # The mean is 4, and the deviation 6.
    np.testing.assert_allclose(layer(batch, training=True), [[-1], [1]], atol=1e-3)
    assert (layer.mean.numpy(), layer.variance.numpy()) == (2, 18.5)
    # After the warm-up, it gives what the running statistics would.
    expected = (batch - 2) / 18.5**0.5
    np.testing.assert_allclose(layer(batch), expected, atol=1e-3)
    np.testing.assert_allclose(layer(batch, training=True), expected, atol=1e-3)
    # But it corrects by at most 3 times, and by 5 deviations.
    np.testing.assert_allclose(
        layer(1000 * batch, training=True), [[2], [8]], atol=1e-3
    )


def test_crossq_normalises_both_halves_together_and_bootstraps_from_its_own_critics():
    agent, _ = small(SACAgent, hidden_sizes=[], initial_temperature=1e-9, **CROSSQ)
    assert not agent.targets
    for critic, slope in zip(agent.networks.critics.members, (1, 2)):
        critic.head.kernel.assign([[slope], [0]])  # It reads the observation alone.
    one = tf.ones([2, 1])
    batch = Batch(
        2 * one, 4 * one, one[:, 0], one[:, 0] / 2, 6 * one, one[:, 0], None, {}
    )
    metrics, _ = agent.learner.update(batch, {"learning_rate": 0.0}, variant=False)
    # 2 and 6 become -1 and 1; apart, both would be 0. So the target is 1 + 0.5 * min(1, 2),
    # and the values are -1 and -2.
    assert float(metrics["loss"]) == pytest.approx((2.5**2 + 3.5**2) / 2, abs=0.01)


@pytest.mark.parametrize("parts", [TQC, CROSSQ], ids=["tqc", "crossq"])
def test_it_learns_to_reach_and_gives_its_value(parts):
    agent, envs = small(SACAgent, gamma=0.5, initial_temperature=0.02, **parts)
    advance(agent, envs, 1_500)
    returned = score(agent, toys.Reach)
    assert returned > -1.2  # The best constant action scores -3.75.
    actor = agent.make_actor(1, Mode.DETERMINISTIC)
    value = actor.decide(np.float32([[4]]), np.ones(1, bool)).extras["value"]
    assert -0.8 < value < 0.1


class Reconstruction(AuxiliaryLoss):
    def loss(self, batch):
        return tf.reduce_sum(tf.square(batch.features - 1), axis=1)


def test_only_the_critics_and_auxiliary_losses_train_a_shared_encoder():
    agent, envs = small(
        TD3Agent,
        network=functools.partial(networks.MLP, [4], "tanh"),
        shared_network=True,
        projection_size=3,
        auxiliary_losses=[Reconstruction],
    )
    nets = agent.networks
    encoders = [
        x for part in agent.parts.values() for x in part if isinstance(x, networks.MLP)
    ]
    assert encoders == [nets.encoder]
    trained = {name: x.layers for name, x in agent.learner.optimizers.items()}
    assert nets.encoder in trained["critics"] and nets.encoder not in trained["actor"]
    advance(agent, envs, 110)
    first = agent.metrics()["reconstruction_loss"]
    advance(agent, envs, 200)
    assert agent.metrics()["reconstruction_loss"] < first / 2


def test_the_noise_of_exploration_follows_its_schedule():
    noise = schedules.LinearSchedule(0.2, 0, steps=1000)
    agent, envs = small(
        TD3Agent, num_envs=500, action_noise=noise, min_replay_history=0
    )
    nets = agent.networks
    nets.actor.head.kernel.assign(0 * nets.actor.head.kernel)
    spreads = []
    for agent.steps in (0, 500, 1000):
        spreads.append(agent.act(envs.observation, envs.first).std())
    assert spreads == pytest.approx([0.4, 0.2, 0], abs=0.03)  # Half the range is 2.


PIXELS = {
    "GridCNN.filters": [8, 8],
    "TD3Agent.hidden_sizes": [32],
    "TD3Agent.projection_size": 8,
    "TD3Agent.batch_size": 32,
    "TD3Agent.min_replay_history": 100,
    "TD3Agent.replay_capacity": 2_000,
}


def test_td3_pixels_learns_a_drawn_task(tmp_path):
    bindings = PIXELS | {"TD3Agent.learning_rate": 2e-3, "TD3Agent.gamma": 0.0}
    tfagents_lite.train(tmp_path, "td3_pixels", bindings, env=toys.Spot, steps=1_200)
    # The best constant action scores -3.
    assert float(rows(tmp_path, "evaluations")[-1]["mean_return"]) > -1.2


@pytest.mark.slow
def test_td3_pixels_makes_updates_at_full_size(tmp_path):
    bindings = {"TD3Agent.min_replay_history": 50, "Runner.eval_episodes": 1}
    env = functools.partial(toys.Spot, side=84)
    tfagents_lite.train(tmp_path, "td3_pixels", bindings, env=env, steps=56)
    assert np.isfinite(float(rows(tmp_path, "metrics")[-1]["actor_loss"]))
    saved = tfagents_lite.experiment.checkpoints.read_weights(tmp_path, "last")
    shapes = [weight["value"].shape for weight in saved["parts"]["actor"]]
    assert (32 * 35 * 35, 50) in shapes


@pytest.mark.parametrize(
    ("hindsight", "solves"), [(replay.Hindsight(), True), (None, False)]
)
def test_dqn_flips_bits_only_with_hindsight(hindsight, solves):
    env = functools.partial(goal_toys.Bits, 8)
    agent, envs = small(
        DQNAgent,
        env,
        hindsight=hindsight,
        hidden_sizes=[128],
        num_envs=4,
        gamma=0.8,
        update_period=4,
        updates_per_period=4,
        target_update_period=50,
        epsilon_decay_period=1_000,
    )
    advance(agent, envs, 2_500)
    assert (
        score(agent, env) > -4
    ) == solves  # The best is about -3, and failing is -8.


def test_logs_are_relabelled_too():
    env = functools.partial(goal_toys.Bits, 8)
    logs = offline_toys.log(env(), lambda rng, *_: rng.integers(8), 50)
    agent, _ = small(
        DQNAgent, env, hindsight=replay.Hindsight(), dataset=logs, dataset_fraction=1
    )
    assert np.mean(agent.experience.draw(1, 500, 0).arrays.reward == 0) > 0.2


def test_logs_that_do_not_say_where_an_episode_ended_are_not_relabelled():
    env = functools.partial(goal_toys.Bits, 3)
    logs = offline_toys.log(env(), lambda rng, *_: rng.integers(3), 50)
    del logs["next_observations"]
    offline = {"dataset": logs, "dataset_fraction": 1}
    with pytest.raises(errors.UserError, match="lacks the observation after a step"):
        agent, _ = small(DQNAgent, env, hindsight=replay.Hindsight(), **offline)
        agent.experience.prepare()


class FarGoal(goal_toys.GoalToy):
    """A walk starts at 100. The goal is always 0, and reaching a goal pays 50."""

    def __init__(self):
        super().__init__(gym.spaces.Box(0, 200, (1,)), gym.spaces.Discrete(3))
        self.draw = itertools.cycle(np.float32([[100], [0]])).__next__

    def move(self, action):
        return self.state + np.float32(action - 1)

    def reached(self, achieved, desired):
        return (achieved == desired).all(axis=-1)

    def compute_reward(self, achieved, desired, info):
        return 50.0 * self.reached(achieved, desired)


def test_offline_statistics_are_those_of_the_relabelled_logs():
    logs = offline_toys.log(FarGoal(), lambda rng, *_: rng.integers(3), 20)
    agent, _ = small(
        DQNAgent,
        FarGoal,
        hindsight=replay.Hindsight(),
        dataset=logs,
        dataset_fraction=1,
        normalize_observations=True,
        normalize_rewards=True,
    )
    batch = agent.experience.draw(1, 100, 0).arrays
    goals = agent._scaling.preprocess(batch.observation)["desired_goal"]
    # Four goals in five are near 100, and the fifth is 0: a mean of 80, and a deviation of 40.
    assert np.min(goals) == pytest.approx(-2, abs=0.1)
    assert np.median(goals) == pytest.approx(0.5, abs=0.1)
    assert agent._scaling.reward_scale.scale() == 50


@pytest.mark.parametrize("first", ["dqn", "dqn_her"])
def test_a_warm_start_is_refused_if_its_statistics_would_clip_new_goals(
    first, tmp_path
):
    quick = {"DQNAgent.min_replay_history": 10, "DQNAgent.jit_compile": False}
    quick |= {"DQNAgent.update_period": 10, "Runner.eval_episodes": 0}
    tfagents_lite.train(tmp_path / "a", first, quick, env=FarGoal, steps=30)
    warm = quick | {"Runner.warm_start": tmp_path / "a"}
    train = functools.partial(tfagents_lite.train, env=FarGoal, steps=5)
    if first == "dqn":
        with pytest.raises(errors.UserError, match="would clip its new goals"):
            train(tmp_path / "b", "dqn_her", warm)
    else:
        assert train(tmp_path / "b", "dqn_her", warm) == 5


QUICK_SAC = {
    "SACAgent.hidden_sizes": [8],
    "SACAgent.batch_size": 8,
    "SACAgent.min_replay_history": 20,
    "SACAgent.jit_compile": False,
}
HINDSIGHT = {
    "SACAgent.update_horizon": 2,
    "SACAgent.replay_scheme": "prioritized",
    "SACAgent.replay_capacity": 30,
    "make_env.stack_size": 2,
    "make_env.fill_behavior": "zeros",
}


@pytest.mark.parametrize(
    ("presets", "env", "bindings"),
    [
        (["tqc", "sac_her"], goal_toys.Point, QUICK_SAC | HINDSIGHT),
        (["crossq_mujoco"], toys.Reach, QUICK_SAC | {"SACAgent.critic_sizes": [8]}),
        (["td3_pixels"], toys.Spot, PIXELS | {"TD3Agent.min_replay_history": 20}),
    ],
    ids=["hindsight and tqc", "crossq", "pixels"],
)
def test_it_resumes_exactly_onto_the_device_and_exports(
    presets, env, bindings, tmp_path
):
    bindings = bindings | {"Runner.eval_episodes": 0, "Runner.log_period": 10}

    def train(name, stop, **more):
        options = {"env": env, "steps": 60, "callbacks": [StopAt(stop)]}
        tfagents_lite.train(tmp_path / name, presets, bindings | more, **options)

    train("whole", 99)
    train("parts", 40)
    train("parts", 99, **{"Runner.frames_on_device": True})
    assert_same_run(tmp_path / "whole", tmp_path / "parts")
    # An export checks itself against the loaded policy.
    tfagents_lite.export(tmp_path / "whole", out=tmp_path / "model", format="onnx")
    assert (tmp_path / "model/policy.onnx").exists()


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"auxiliary_losses": [Reconstruction]}, "without shared_network"),
        ({"projection_size": 8}, "without shared_network"),
        ({"augmentation": True}, "needs an image"),
        ({"value": tfagents_lite.agents.QuantileValue}, "must make a CriticValue"),
        ({"hindsight": replay.Hindsight}, "parentheses"),
        (CROSSQ | {"target_update_tau": 0.1}, "without target networks"),
    ],
)
def test_parts_that_do_not_fit_are_refused(settings, message):
    with pytest.raises(errors.UserError, match=message):
        small(SACAgent, **settings)


def test_check_says_that_the_reward_never_changed_and_names_hindsight():
    env = functools.partial(goal_toys.Bits, 30)
    quick = {"DQNAgent.min_replay_history": 10, "Runner.eval_episodes": 0}
    (warning,) = tfagents_lite.check("dqn", quick, env=env).warnings
    assert "The reward was -1 at each of" in warning and "dqn_her" in warning
