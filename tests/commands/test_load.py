"""A loaded policy's `step`, and its batches."""

import functools

import gymnasium as gym
import numpy as np
import pytest
import toys
from gymnasium import spaces
from support import QUICK_DQN
from untrained import VECTOR, Masking, make_run

import tfagents_lite
from tfagents_lite import UserError, specs

MASKED = functools.partial(Masking, action_space=spaces.Discrete(4, start=5))
X = np.float32([1, -2, 3])


@pytest.fixture(scope="module")
def r2d2(tmp_path_factory):
    """It has a mask, a stack and a memory, and reads the last reward."""
    bindings = {"make_env.stack_size": 2}
    return make_run(tmp_path_factory.mktemp("r2d2"), "r2d2", MASKED, bindings)


@pytest.fixture(scope="module")
def batched(r2d2):
    return tfagents_lite.load(r2d2, batch_size=3)


def shown(mask, rows=None):
    observation = {"action_mask": np.int8(mask), "x": X}
    if rows is None:
        return observation
    return specs.map_nest(lambda leaf: np.stack([leaf] * rows), observation)


@pytest.mark.parametrize("agent", ["dqn", "pqn"])
def test_q_values_are_unmasked_and_the_value_is_the_best_legal_one(agent, tmp_path):
    policy = tfagents_lite.load(make_run(tmp_path, agent, MASKED))
    seen = []
    for legal in ([0, 1], [2, 3], [1], [0, 1, 2, 3]):
        observation = shown(np.isin(range(4), legal))
        result = policy.step(observation)
        assert result.q_values.shape == (4,) and abs(result.q_values).max() < 100
        assert result.value == result.q_values[legal].max()
        assert result.value == result.q_values[result.action - 5]
        assert result.action == policy.act(observation)
        assert result.probabilities is None
        seen.append(result.value < result.q_values.max())
    assert any(seen)


def test_step_gives_q_values_when_every_action_is_random(tmp_path):
    run = make_run(tmp_path, "dqn", MASKED, {"DQNAgent.epsilon_eval": 1.0})
    one, other = (tfagents_lite.load(run, deterministic=False, seed=3) for _ in "ab")
    observation = shown([1, 0, 1, 1])
    results = [one.step(observation) for _ in range(30)]
    assert {result.action for result in results} == {5, 7, 8}
    assert [r.action for r in results] == [other.act(observation) for _ in range(30)]
    greedy = tfagents_lite.load(run).step(observation)
    for result in results:
        np.testing.assert_array_equal(result.q_values, greedy.q_values)


def test_probabilities_follow_the_action_space_and_the_mask(tmp_path):
    env = functools.partial(Masking, action_space=toys.EVERY_ACTION)
    policy = tfagents_lite.load(make_run(tmp_path, "ppo", env))
    result = policy.step(shown([1, 0, 1, 1, 1, 0, 0, 1]))
    chances = result.probabilities
    assert toys.EVERY_ACTION.contains(result.action)
    assert chances["box"] is None and chances["pair"][1] is None
    assert (chances["bits"] > 0.5).tolist() == result.action["bits"].tolist()
    assert chances["pair"][0][1] == 0 and chances["pair"][0].sum() == pytest.approx(1)
    assert chances["pair"][0].argmax() + 5 == result.action["pair"][0]
    assert chances["several"][:2].sum() == pytest.approx(1)
    assert chances["several"][2:].tolist() == [0, 0, 1]
    assert result.q_values is None and np.shape(result.value) == ()


def test_probabilities_are_those_that_a_clone_samples_by(tmp_path):
    data = {"observations": [[0]] * 40, "actions": [0, 1, 1, 1] * 10}
    bindings = {"BCAgent.dataset": data, "BCAgent.learning_rate": 0.02}
    run = make_run(tmp_path, "bc", toys.Counter, bindings, steps=60)
    policy = tfagents_lite.load(run, deterministic=False, batch_size=2000)
    result = policy.step(np.zeros((2000, 1)))
    chance = result.probabilities[0, 1]
    assert 0.6 < chance < 0.9
    assert result.action.mean() == pytest.approx(chance, abs=0.04)
    assert result.value is None and result.q_values is None


@pytest.mark.parametrize("agent", ["sac", "td3", "ppo"])
def test_continuous_actions_have_a_value_and_no_probabilities(agent, tmp_path):
    env = functools.partial(
        toys.Anything, observation_space=VECTOR, action_space=VECTOR
    )
    result = tfagents_lite.load(make_run(tmp_path, agent, env)).step(X)
    assert VECTOR.contains(result.action)
    assert result.q_values is None and result.probabilities is None
    assert np.isfinite(result.value)


@pytest.mark.parametrize("extras", ["none", "tuple", "unbatched", "value"])
def test_a_users_agent_may_keep_anything_in_its_extras(extras, tmp_path):
    bindings = {"Runner.agent": "@OwnAgent", "OwnAgent.extras": extras}
    run = make_run(tmp_path, None, toys.Counter, bindings)
    result = tfagents_lite.load(run).step([3])
    assert (result.action, result.q_values, result.probabilities) == (1, None, None)
    assert result.value == (3 if extras == "value" else None)


def test_a_batch_from_a_vector_environment_acts_as_single_policies_do(r2d2, batched):
    envs = gym.vector.SyncVectorEnv(
        [functools.partial(MASKED, length=length) for length in (2, 3, 7)]
    )
    singles = [tfagents_lite.load(r2d2) for _ in range(3)]
    batched.reset()
    observations, _ = envs.reset(seed=0)
    rewards, ended, last = None, np.zeros(3, bool), 0
    for step in range(10):
        result = batched.step(observations, rewards)
        for row, single in enumerate(singles):
            if ended[row]:  # An episode's last observation, which allows nothing.
                last += not observations["action_mask"][row].any()
                single.reset()
                continue
            reward = None if rewards is None else rewards[row]
            alone = single.step(specs.take(observations, row), reward)
            assert result.action[row] == alone.action
            np.testing.assert_allclose(result.q_values[row], alone.q_values, atol=1e-5)
        batched.reset(ended if step % 2 else np.flatnonzero(ended).tolist())
        observations, rewards, terminated, truncated, _ = envs.step(result.action)
        result.action[:] = 5  # The policy has its own copy.
        ended = terminated | truncated
    assert last == 3 + 2 + 1
    assert result.value.shape == (3,)


def test_a_batch_of_nested_spaces_has_the_vector_environments_form(tmp_path):
    env = functools.partial(toys.Anything, action_space=toys.EVERY_ACTION)
    policy = tfagents_lite.load(make_run(tmp_path, "ppo", env), batch_size=2)
    envs = gym.vector.SyncVectorEnv([env] * 2)
    observations, _ = envs.reset(seed=0)
    assert envs.action_space.contains(policy.act(observations))
    with pytest.raises(UserError, match="observation/pair.*one tuple of 2 parts"):
        policy.act({**observations, "pair": observations["pair"][0]})


@pytest.mark.parametrize(
    ("observation", "reward", "message"),
    [
        (shown([1] * 4), [0] * 3, r"observation/action_mask. With batch_size=3"),
        (shown([1] * 4, 2), [0] * 3, r"shape \(2, 4\).*needs 3 rows"),
        ([shown([1] * 4)] * 3, [0] * 3, "a list of 3.*one dict with the keys"),
        ((shown([1] * 4, 3), {}), [0] * 3, "only the first value"),
        (shown([1] * 4, 3) | {"x": [X, X, X * np.nan]}, [0] * 3, "nan.*in row 2"),
        (shown([0] * 4, 3), [0] * 3, "allows no action, in row 1"),
        (shown([1] * 4, 3), None, r"call step\(observation, reward=reward\)"),
        (shown([1] * 4, 3), 1.0, "1.0 as its reward.*3 rows"),
        (shown([1] * 4, 3), [0, 0, np.inf], "inf in its reward, in row 2"),
    ],
)
def test_a_bad_batch_is_refused_and_changes_nothing(
    batched, observation, reward, message
):
    def second_step(mistake):
        batched.reset()
        batched.act(shown([1] * 4, 3))
        batched.reset(1)
        if mistake:
            with pytest.raises(UserError, match=message):
                batched.step(observation, reward)
        return batched.step(shown([1] * 4, 3), [1, np.nan, 0]).q_values

    np.testing.assert_array_equal(second_step(True), second_step(False))


@pytest.mark.parametrize("rows", [3, [-4], [True, False], True, [0.5], "0", [[0], []]])
def test_reset_refuses_what_names_no_rows(batched, rows):
    with pytest.raises(UserError, match="indices from 0 to 2, or a mask of 3"):
        batched.reset(rows)


@pytest.mark.parametrize("rows", [np.array([0, 0, 1]), [0, 0, 0], np.ones(3, np.uint8)])
def test_reset_refuses_a_mask_of_integers(batched, rows):
    with pytest.raises(UserError, match="looks like a mask"):
        batched.reset(rows)


@pytest.mark.parametrize("size", [0, 1.5, True, 10**15])
def test_a_bad_batch_size_is_refused(r2d2, size):
    with pytest.raises(UserError, match="batch_size"):
        tfagents_lite.load(r2d2, batch_size=size)


def test_an_unwrapped_observation_is_refused_with_a_word_on_wrappers(tmp_path):
    bindings = [*QUICK_DQN, "make_env.wrappers = [@ActionMaskFromInfo]"]
    tfagents_lite.train(tmp_path, "dqn_cartpole", bindings, env=toys.Masked, steps=1)
    with pytest.raises(UserError, match="does not apply the run's make_env.wrappers"):
        tfagents_lite.load(tmp_path).act(toys.Masked().reset()[0])


def test_a_macro_for_no_wrappers_brings_no_word_on_them(tmp_path):
    bindings = [*QUICK_DQN, "WRAPPERS = []", "make_env.wrappers = %WRAPPERS"]
    tfagents_lite.train(tmp_path, "dqn_cartpole", bindings, steps=1)
    with pytest.raises(UserError, match="shape") as refusal:
        tfagents_lite.load(tmp_path).act([0.0])
    assert "wrappers" not in str(refusal.value)
