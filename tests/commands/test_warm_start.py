import functools

import gymnasium as gym
import numpy as np
import pytest
import toys
from support import QUICK_DQN, balance, demonstrate

import tfagents_lite
from tfagents_lite import UserError
from tfagents_lite.experiment import checkpoints


def part(folder, name):
    return [w["value"] for w in checkpoints.read_weights(folder, "last")["parts"][name]]


@pytest.fixture(scope="module")
def clone(tmp_path_factory):
    folder = tmp_path_factory.mktemp("clone")
    bindings = {
        "BCAgent.dataset": demonstrate(gym.make("CartPole-v1"), balance, 1),
        "BCAgent.normalize_observations": True,
        "Runner.eval_episodes": 0,
    }
    tfagents_lite.train(folder, "bc", bindings, env="CartPole-v1", steps=20)
    return folder


def test_ppo_takes_a_clones_policy_and_trains_the_value_alone_at_first(
    clone, tmp_path, caplog
):
    bindings = {
        "Runner.warm_start": clone,
        "Runner.eval_episodes": 0,
        "PPOAgent.normalize_observations": True,
        "PPOAgent.value_warmup_rollouts": 2,
        "PPOAgent.learning_rate": 1e-3,
        "PPOAgent.clip_range": 0.2,
    }
    tfagents_lite.train(tmp_path, "ppo_cartpole", bindings, steps=512)
    assert "value head starts fresh" in caplog.text
    for name in ("policy", "normalizer"):
        np.testing.assert_equal(part(tmp_path, name), part(clone, name))
    assert part(tmp_path, "value")[-1].any()  # A bias, which starts at 0.
    tfagents_lite.train(tmp_path, steps=768)
    assert (part(tmp_path, "policy")[0] != part(clone, "policy")[0]).any()


@pytest.mark.parametrize(
    ("binding", "message"),
    [
        ("MLP.hidden_sizes = [64, 32]", r"dense_1/kernel.*\(64, 32\).*\(64, 64\)"),
        ("MLP.activation = 'relu'", "dense_0/kernel.*relu.*tanh"),
        ("PPOAgent.core = @GRUCore", "gru/kernel"),
    ],
)
def test_any_other_mismatch_names_the_layer(clone, binding, message, tmp_path):
    with pytest.raises(UserError, match=message):
        tfagents_lite.train(
            tmp_path, "ppo_cartpole", [f"Runner.warm_start = {str(clone)!r}", binding]
        )


def test_an_agent_starts_from_another_runs_weights(tmp_path):
    tfagents_lite.train(tmp_path / "a", "dqn_cartpole", QUICK_DQN, steps=50)
    warm = f"Runner.warm_start = {str(tmp_path / 'a')!r}"
    tfagents_lite.train(
        tmp_path / "b", "dqn_cartpole", [*QUICK_DQN, warm], steps=5, seed=1
    )
    np.testing.assert_equal(part(tmp_path / "b", "q"), part(tmp_path / "a", "q"))


@pytest.fixture(scope="module")
def two_actions(tmp_path_factory):
    folder = tmp_path_factory.mktemp("two_actions")
    tfagents_lite.train(folder, "dqn_cartpole", QUICK_DQN, env=toys.Counter, steps=2)
    return folder


def train_from(source, folder, parts, **attributes):
    bindings = [
        *QUICK_DQN,
        f"Runner.warm_start = {source and str(source)!r}",
        f"Runner.warm_start_parts = {parts!r}",
    ]
    env = functools.partial(toys.Counter, **attributes)
    tfagents_lite.train(folder, "dqn_cartpole", bindings, env=env, steps=2, seed=1)


def test_the_encoder_alone_serves_a_task_with_other_actions(two_actions, tmp_path):
    five = gym.spaces.Discrete(5)
    with pytest.raises(UserError, match="actions differ.*warm_start_parts"):
        train_from(two_actions, tmp_path, None, action_space=five)
    train_from(two_actions, tmp_path, ["encoder"], action_space=five)
    np.testing.assert_equal(part(tmp_path, "q")[0], part(two_actions, "q")[0])
    assert (5,) in [weight.shape for weight in part(tmp_path, "q")]  # The head's bias.
    with pytest.raises(UserError, match="cannot change.*\n.*warm_start_parts"):
        train_from(two_actions, tmp_path, None, action_space=five)


def test_the_encoder_needs_the_same_observations(two_actions, tmp_path):
    wider = gym.spaces.Box(0, 1, (2,))
    with pytest.raises(UserError, match="The encoder in .* the observation_space was"):
        train_from(two_actions, tmp_path, ["encoder"], observation_space=wider)


@pytest.mark.parametrize("parts", ["encoder", [], ["head"], ["encoder", "head"]])
def test_other_parts_are_refused(parts, two_actions, tmp_path):
    with pytest.raises(
        UserError, match=r"warm_start_parts must be None.*\['encoder'\]"
    ):
        train_from(two_actions, tmp_path, parts)


def test_parts_need_a_run_to_come_from(tmp_path):
    with pytest.raises(UserError, match="needs Runner.warm_start"):
        train_from(None, tmp_path, ["encoder"])


def test_a_missing_folder_is_named(tmp_path):
    with pytest.raises(UserError, match="no run folder .*nowhere"):
        train_from(tmp_path / "nowhere", tmp_path / "run", None)
