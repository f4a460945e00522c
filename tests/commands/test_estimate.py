import functools
import json

import numpy as np
import offline_toys
import pytest
import toys
from hypothesis import given, settings
from hypothesis import strategies as st
from offline_toys import Ladder
from support import SMALL, build

import tfagents_lite
from tfagents_lite import datasets, errors, networks, specs
from tfagents_lite.agents import DQNAgent, Mode
from tfagents_lite.agents.acting.along_logs import act_along
from tfagents_lite.commands import cli


def table_policy(folder, env, actions):
    bindings = [
        "import offline_toys",
        "Runner.agent = @TableAgent",
        "Runner.eval_episodes = 0",
    ]
    bindings += [f"TableAgent.actions = {actions}"]
    tfagents_lite.train(folder, (), bindings, env=env, steps=1)
    return folder


def coin(rng, env, observation):
    return int(rng.integers(2))


@pytest.mark.parametrize(
    ("actions", "exact"),
    [([0, 1, 0, 0], 0.95 * 0.9 * 0.85), ([1, 0, 1, 0], 0.7 * 0.6 * 0.7)],
    ids=["better", "worse"],
)
def test_it_finds_the_exact_value_of_a_policy_that_is_far_from_the_logs(
    actions, exact, tmp_path, capsys
):
    np.savez(tmp_path / "logs.npz", **offline_toys.log(Ladder(), coin, 20_000))
    run = table_policy(tmp_path / "run", Ladder, actions)
    flags = ["--gamma=1", "--gin_bindings=FittedQ.updates = 2000"]
    cli.main(
        ["estimate", f"--base_dir={run}", f"--dataset={tmp_path}/logs.npz", *flags]
    )
    result = json.loads(capsys.readouterr().out.splitlines()[-1])
    logged = 0.825 * 0.75 * 0.775  # 0.48: the two policies have 0.73 and 0.29.
    assert result["logged_value"] == pytest.approx(logged, abs=0.01)
    assert result["value"] == pytest.approx(exact, abs=0.03)
    low, high = result["interval"]
    assert low < exact < high < low + 0.08
    assert result["action_distance"] == pytest.approx(0.5, abs=0.01)


class Wage(toys.Toy):
    """Pays the action."""

    length, ending = 3, "truncated"
    observation_space = toys.spaces.Discrete(1)

    def observe(self):
        return 0

    def pay(self, action):
        return action


def test_both_values_count_the_same_steps_of_an_episode_that_is_cut_short(tmp_path):
    data = offline_toys.log(Wage(), lambda rng, env, _: env.t % 2, 50)
    result = tfagents_lite.estimate(
        table_policy(tmp_path, Wage, [1]),
        data,
        gamma=0.5,
        gin_bindings="FittedQ.updates = 600",
    )
    assert result["logged_value"] == 0.5  # 0, 1 and 0.
    assert result["value"] == pytest.approx(
        1 + 0.5 + 0.25, abs=0.02
    )  # Endless, it is 2.
    assert (result["horizon"], result["episodes"]) == (3, 50)
    assert result["action_distance"] == pytest.approx(2 / 3)


def test_an_episode_that_terminated_sets_no_time_limit(tmp_path):
    # One step from the start to the junction, and one from there to the reward.
    data = {
        "observations": [0, 2] * 20,
        "actions": [1, 1] * 20,
        "next_observations": [2, 3] * 20,
        "rewards": [0, 1] * 20,
        "terminals": [False, True] * 20,
    }
    run = table_policy(tmp_path, offline_toys.Fork, [1, 1, 1, 1])
    result = tfagents_lite.estimate(run, data, gin_bindings="FittedQ.updates = 800")
    assert result["gamma"] == 0.99 and result["horizon"] == 8
    assert result["value"] == pytest.approx(0.99, abs=0.02)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"gamma": 1.5}, "gamma"),
        ({"gin_bindings": "MLP.dropout = 1"}, "dropout"),
        ({"gin_bindings": "Runner.steps = 7"}, "would do nothing"),
        ({"dataset": {"observations": [0], "actions": [0]}}, "no rewards"),
    ],
)
def test_mistakes_are_refused(options, message, tmp_path):
    run = table_policy(tmp_path, Wage, [1])
    with pytest.raises(errors.UserError, match=message):
        tfagents_lite.estimate(
            run, **{"dataset": offline_toys.log(Wage(), coin, 2)} | options
        )


@functools.cache
def stacking_agent(recurrent):
    more = {"core": functools.partial(networks.GRUCore, 4), "reads_previous": True}
    return build(
        DQNAgent,
        functools.partial(toys.Counter, action_space=toys.spaces.Discrete(5)),
        env_options={"stack_size": 3},
        network=SMALL,
        hidden_sizes=[],
        replay_capacity=100,
        jit_compile_actor=False,
        **(more if recurrent else {}),
    )[0]


@settings(max_examples=8)
@given(
    recurrent=st.booleans(), lengths=st.lists(st.integers(1, 6), min_size=1, max_size=4)
)
def test_streams_give_what_one_actor_would_choose_along_the_logs(recurrent, lengths):
    agent, rng = stacking_agent(recurrent), np.random.default_rng(0)
    first = np.concatenate([np.arange(n) == 0 for n in lengths])
    arrays = {
        "observations": rng.normal(size=(len(first), 1)),
        "actions": rng.integers(5, size=len(first)),
        "rewards": rng.normal(size=len(first)),
        "episode_starts": first,
    }
    data = datasets.read(arrays, agent.spec)
    choices = act_along(agent, data, Mode.DETERMINISTIC, 0)
    actor = agent.make_actor(1, Mode.DETERMINISTIC)
    for row in range(len(data)):
        decision = actor.decide(specs.take(data.observation, [row]), first[[row]])
        actor._last_action, actor.reward = data.action[[row]], data.reward[[row]]
        assert decision.action == choices.action[row]
        if recurrent and not first[row]:
            np.testing.assert_allclose(
                decision.memory[0], choices.memory[row], atol=1e-5
            )
