"""The agents that learn from logs alone."""

import functools

import numpy as np
import offline_toys
import pytest
import tensorflow as tf
import toys
from gymnasium import spaces
from offline_toys import at_random
from support import StopAt, assert_same_run, build, score

import tfagents_lite
from tfagents_lite import errors, networks, specs
from tfagents_lite.agents import DQNAgent, IQLAgent, SACAgent, TD3Agent
from tfagents_lite.replay import Batch

AGENTS = offline_toys.AGENTS | {"bc": "BCAgent"}
BOX_ACTIONS = functools.partial(toys.Endless, action_space=spaces.Box(-1, 1, (1,)))


def offline(kind, env, data=None, **settings):
    defaults = {
        "dataset": data or at_random(env),
        "network": functools.partial(networks.MLP, []),
        "hidden_sizes": [16],
        "batch_size": 32,
        **({} if kind is IQLAgent else {"dataset_fraction": 1}),
    }
    return build(kind, env, **(defaults | settings))[0]


def bindings(preset, data, **settings):
    small = {"dataset": data, "hidden_sizes": [32, 32], "batch_size": 64} | settings
    own = {f"{AGENTS[preset]}.{name}": value for name, value in small.items()}
    return own | {"Runner.eval_episodes": 0}


def fix(layer, outputs):
    """Makes a dense layer give these outputs, whatever it sees."""
    layer.kernel.assign(0 * layer.kernel)
    layer.bias.assign(np.float32(outputs))


def step_that_pays_1(observation, action):
    one = tf.ones(1)
    return Batch(observation, action, one, one / 2, observation, one, None, {})


def test_iql_by_hand():
    agent = offline(
        IQLAgent,
        toys.Endless,
        expectile=0.75,
        inverse_temperature=np.log(2),
        normalize_rewards=False,
    )
    nets = agent.networks
    for critic, q in zip(
        nets.critics.members + nets.target_critics.members, (2, 6, 9, 7)
    ):
        fix(critic.head, [q])
    fix(nets.state_value.head, [4])
    fix(nets.head.logits, np.log([1, 3]))
    batch = step_that_pays_1(tf.ones([1, 1]), tf.constant([0]))
    metrics, _ = agent.learner.update(batch, {"learning_rate": 0.0})
    # The lower target critic gives 7, so the advantage is 3.
    assert float(metrics["value_loss"]) == pytest.approx(0.75 * 3**2)
    # The critics' target is 1 + 0.5 * 4 = 3, from the state's value: (1 + 9) / 2.
    assert float(metrics["loss"]) == pytest.approx(5)
    assert float(metrics["actor_loss"]) == pytest.approx(2**3 * np.log(4))


def test_td3_bc_by_hand():
    env = functools.partial(toys.Endless, action_space=spaces.Box(0, 8, (1,)))
    agent = offline(TD3Agent, env, bc_alpha=2.5)
    fix(agent.networks.actor.head, [0])
    fix(agent.networks.critics.members[0].head, [-40])
    batch = step_that_pays_1(tf.ones([1, 1]), tf.constant([[6.0]]))
    metrics, _ = agent.learner.update(
        batch, agent.scheduled_values() | {"learning_rate": 0.0}
    )
    # The actor takes 4, which is half a half-range from 6. The value counts -2.5 * -40 / 40.
    assert float(metrics["actor_loss"]) == pytest.approx(0.5**2 + 2.5)


def masked_logs():
    def behave(rng, env, observation):
        return 5 + rng.choice(np.flatnonzero(observation["action_mask"]))

    return offline_toys.log(MaskedInSight(), behave, 200)


class MaskedInSight(toys.Masked):
    """Has its mask in the observation, as a dataset must."""

    observation_space = spaces.Dict(action_mask=spaces.MultiBinary(3))

    def observe(self):
        super().observe()
        return {"action_mask": self.mask}

    reset, step = toys.Toy.reset, toys.Toy.step


def test_cql_leaves_illegal_actions_out_of_its_penalty(monkeypatch):
    agent = offline(DQNAgent, MaskedInSight, masked_logs(), cql_alpha=0.5)
    q = tf.math.log([[[1.0], [3.0], [1e6]]])
    for network in (agent.networks.online, agent.networks.target):
        monkeypatch.setattr(network, "head", lambda *_, **__: q)
    batch = step_that_pays_1(
        {"action_mask": tf.constant([[1, 1, 0]])}, tf.constant([5])
    )
    metrics, _ = agent.learner.update(batch, agent.scheduled_values())
    assert float(metrics["cql_penalty"]) == pytest.approx(np.log(1 + 3))
    # The error is 1 + 0.5 * log(3) - 0, which is on the straight part of Huber's loss.
    huber = 1 + 0.5 * np.log(3) - 0.5
    assert float(metrics["loss"]) == pytest.approx(huber + 0.5 * np.log(4))


@pytest.mark.parametrize(
    ("kind", "more"), [(IQLAgent, {}), (DQNAgent, {"cql_alpha": 0.1})]
)
def test_it_learns_the_best_legal_action(kind, more):
    agent = offline(
        kind, MaskedInSight, masked_logs(), gamma=0, learning_rate=0.01, **more
    )
    for _ in range(150):
        agent.update()
    assert score(agent, MaskedInSight) > 4.2  # The best is 4.5, and the logs have 2.25.


@pytest.mark.parametrize(
    ("preset", "box", "expected"),
    [
        ("iql", False, 1),
        ("iql", True, 1),
        ("td3_bc", True, 1),
        ("cql", False, 1),
        ("bc", False, 0.2),
        ("bc", True, 0.2),
    ],
)
def test_it_joins_the_two_halves_of_the_best_path_and_a_clone_does_not(
    preset, box, expected, tmp_path
):
    env = functools.partial(offline_toys.Fork, box)
    settings = bindings(preset, offline_toys.halves(box), learning_rate=3e-3)
    tfagents_lite.train(tmp_path, preset, settings, env=env, steps=1500)
    assert tfagents_lite.evaluate(tmp_path, env=env)["mean_return"] == pytest.approx(
        expected
    )


@pytest.mark.parametrize(("ending", "expected"), [("truncated", 2), ("terminated", 1)])
def test_a_logged_time_limit_bootstraps_and_a_termination_does_not(ending, expected):
    env = functools.partial(toys.Endless, ending=ending)
    agent = offline(IQLAgent, env, gamma=0.5, target_update_tau=0.2, learning_rate=0.01)
    for count in (600, 10):
        agent.metrics()
        for _ in range(count):
            agent.update()
    assert agent.metrics()["mean_q"] == pytest.approx(expected, abs=0.05)


def test_statistics_are_those_of_the_whole_dataset_and_stay_so():
    data = {
        "observations": np.float32([[10], [20], [60]]),
        "actions": np.zeros((3, 1)),
        "rewards": [1, 0, 7],
        "terminals": [False, False, True],
    }
    agent = offline(
        SACAgent, BOX_ACTIONS, data, normalize_observations=True, normalize_rewards=True
    )
    for _ in range(3):
        agent.update()
    scaling = agent.networks.scaling
    assert scaling.normalizer.means[0].numpy() == pytest.approx([30])
    assert scaling.normalizer.variances[0].numpy() == pytest.approx([1400 / 3])
    assert float(scaling.reward_scale.scale()) == pytest.approx(5)  # Of 1 and 7.


@pytest.mark.parametrize(
    ("preset", "more"),
    [("iql", {}), ("td3_bc", {}), ("cql", {"replay_scheme": "prioritized"})],
)
def test_it_resumes_exactly_and_opens_without_its_logs(preset, more, tmp_path):
    env = "toys:Cue-v0" if preset == "cql" else "toys:Reach-v0"
    path = tmp_path / "logs.npz"
    data = at_random(toys.Cue if preset == "cql" else toys.Reach)
    np.savez(path, **data)
    settings = bindings(preset, path, jit_compile=False, **more)
    settings |= {"Runner.log_period": 5}
    train = functools.partial(
        tfagents_lite.train, gin_files=preset, gin_bindings=settings, env=env, steps=20
    )
    train(tmp_path / "whole", callbacks=[StopAt(99)])
    assert train(tmp_path / "parts", callbacks=[StopAt(5)]) == 5

    np.savez(path, **data | {"rewards": data["rewards"] + 1})
    with pytest.raises(errors.UserError, match="does not hold the data"):
        train(tmp_path / "parts", callbacks=[StopAt(99)])
    np.savez(path, **data)
    train(tmp_path / "parts", callbacks=[StopAt(99)])
    assert_same_run(tmp_path / "whole", tmp_path / "parts")

    path.unlink()
    # An export checks itself against the loaded policy.
    tfagents_lite.export(tmp_path / "whole", out=tmp_path / "model", format="onnx")
    policy = tfagents_lite.load(tmp_path / "whole")
    assert np.isfinite(policy.step(data["observations"][0]).value)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"dataset": None}, "dataset"),
        ({"dataset": {"observations": [[1.0]], "actions": [0]}}, "no rewards"),
        (
            {"dataset": {"observations": [[1.0]], "actions": [0], "rewards": [1]}},
            "no transition",
        ),
        ({"core": networks.GRUCore}, "cannot be used with a core"),
        (
            {"replay": functools.partial(tfagents_lite.replay.ReplayBuffer)},
            "with a dataset",
        ),
    ],
)
def test_what_cannot_be_learnt_from_is_refused(settings, message):
    with pytest.raises(errors.UserError, match=message):
        offline(DQNAgent, toys.Endless, **settings)


def test_with_no_environment_the_way_to_go_offline_is_named():
    task = specs.Task(specs.EnvSpec(specs.UNKNOWN, specs.UNKNOWN))
    with pytest.raises(errors.UserError, match="SACAgent.dataset_fraction = 1"):
        SACAgent(task, dataset=at_random(BOX_ACTIONS))
