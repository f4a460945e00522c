"""The presets reach their marks: the last weights, over 100 episodes on unseen seeds."""

import pytest
from support import rows

import tfagents_lite

pytestmark = pytest.mark.slow


def trained(folder, preset, bindings=None, **options):
    tfagents_lite.train(
        folder, preset, {"Runner.eval_episodes": 0, **(bindings or {})}, **options
    )
    score = tfagents_lite.evaluate(
        folder, episodes=100, gin_bindings="Runner.eval_num_envs = 25"
    )["mean_return"]
    print(f"{folder.name}: {score:.1f}")
    return score


@pytest.mark.parametrize(
    ("preset", "mark"),
    [
        ("dqn_cartpole", 475),
        ("rainbow_cartpole", 475),
        ("ppo_cartpole", 475),
        ("pqn_cartpole", 475),
        ("ppo_lstm_cartpole", 450),
        ("ppo_pendulum", -250),
        ("sac_pendulum", -200),
        ("td3_pendulum", -200),
    ],
)
def test_four_seeds_of_five_reach_the_mark(preset, mark, tmp_path):
    scores = [trained(tmp_path / str(seed), preset, seed=seed) for seed in range(5)]
    assert sorted(scores)[1] >= mark


def test_ppo_batched_balances_on_four_seeds_of_five(tmp_path):
    scores = [
        trained(tmp_path / str(seed), "ppo_batched", env="CartPole-v1", seed=seed)
        for seed in range(5)
    ]
    assert sorted(scores)[1] >= 475


def test_r2d2_balances_without_velocities_on_most_seeds(tmp_path):
    scores = [trained(tmp_path / str(s), "r2d2_cartpole", seed=s) for s in range(5)]
    assert sorted(scores)[2] >= 400


def test_imitation_on_pendulum(tmp_path):
    trained(tmp_path / "expert", "sac_pendulum")
    tfagents_lite.record(tmp_path / "expert", dataset=tmp_path / "demo", episodes=20)
    data = {"BCAgent.dataset": tmp_path / "demo"}
    clone = trained(tmp_path / "clone", "bc", data, env="Pendulum-v1")
    assert clone >= -250


def test_imitation_and_ppo_from_a_clone_on_cartpole(tmp_path):
    trained(tmp_path / "expert", "ppo_cartpole")
    tfagents_lite.record(tmp_path / "expert", dataset=tmp_path / "demo", episodes=20)
    data = {"BCAgent.dataset": tmp_path / "demo"}
    clone = trained(tmp_path / "clone", "bc", data, env="CartPole-v1")
    weak = trained(tmp_path / "weak", "bc", data, env="CartPole-v1", steps=2)
    assert clone >= 475 and weak < 300

    def improve(name):
        bindings = {
            "Runner.warm_start": tmp_path / name,
            "PPOAgent.value_warmup_rollouts": 10,
            "Runner.eval_period": 2_048,
            "Runner.eval_episodes": 10,
        }
        return trained(tmp_path / f"ppo_{name}", "ppo_cartpole", bindings, steps=30_000)

    assert improve("weak") > weak + 150
    along = [
        improve("clone"),
        *(float(r["mean_return"]) for r in rows(tmp_path / "ppo_clone", "evaluations")),
    ]
    print(f"lowest evaluation from the clone: {min(along):.1f}")
    assert min(along) > 0.9 * clone
