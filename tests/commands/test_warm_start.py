import gymnasium as gym
import numpy as np
import pytest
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
