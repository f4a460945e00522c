"""An absurd size is refused before the memory for it is taken."""

from functools import partial

import pytest
import toys
from support import TESTS, build

from tfagents_lite import UserError, errors
from tfagents_lite.agents import DQNAgent, PPOAgent, SACAgent
from tfagents_lite.agents.dqn.values import CategoricalValue, ImplicitQuantileValue
from tfagents_lite.envs import make_env
from tfagents_lite.networks import MLP, GridCNN, ImpalaCNN, LSTMCore, NatureCNN
from tfagents_lite.replay import ReplayBuffer
from tfagents_lite.replay.circular_replay_buffer import OutOfGraphReplayBuffer

HUGE = 10**10
WIDE = [60_000] * 2
TOO_MANY = r"would have [\d,]+ weights.*at most 250,000,000"


def dqn(env=toys.Cue, **settings):
    return partial(build, DQNAgent, env, **settings)


def cnn(network, **settings):
    return dqn(toys.PixelCue, network=partial(network, **settings))


def replay(*arguments, **settings):
    return ReplayBuffer(make_env(toys.PixelCue).spec, *arguments, **settings)


CASES = {
    "a layer": (dqn(hidden_sizes=[10**6] * 2), r"hidden_sizes\[0\] .* 65,536"),
    "layers": (dqn(network=partial(MLP, [1] * 10**6)), "at most 100 layers"),
    "an encoder": (dqn(network=partial(MLP, [4000] * 100)), TOO_MANY),
    "a head": (dqn(hidden_sizes=WIDE), TOO_MANY),
    "a critic": (partial(build, SACAgent, toys.Reach, hidden_sizes=WIDE), TOO_MANY),
    "a trunk": (partial(build, PPOAgent, toys.Cue, hidden_sizes=WIDE), TOO_MANY),
    "units": (dqn(core=partial(LSTMCore, HUGE)), "units .* 65,536"),
    "a core": (dqn(core=partial(LSTMCore, 60_000)), TOO_MANY),
    "filters": (cnn(NatureCNN, filters=[HUGE] * 3), r"filters\[0\] .* 2,048"),
    "stages": (cnn(ImpalaCNN, filters=[2000] * 100), TOO_MANY),
    "a kernel": (cnn(GridCNN, kernel_size=10**5), "kernel_size .* 64"),
    "kernels": (cnn(GridCNN, filters=[2000] * 2, kernel_size=60), TOO_MANY),
    "codes": (cnn(GridCNN, num_codes=HUGE), "num_codes .* 65,536"),
    "atoms": (dqn(value=partial(CategoricalValue, HUGE)), "num_atoms .* 2,048"),
    "samples": (dqn(value=partial(ImplicitQuantileValue, HUGE)), "samples .* 2,048"),
    "a stack": (dqn(env_options={"stack_size": HUGE}), "stack_size .* 1,024"),
    "copies": (partial(make_env, toys.Cue, 10**8), "num_envs .* 65,536"),
    "workers": (partial(make_env, toys.Cue, num_workers=HUGE), "num_workers .* 1,024"),
    "a capacity": (partial(replay, HUGE), "capacity .* 1,000,000,000"),
    "a horizon": (partial(replay, 9, update_horizon=HUGE), "update_horizon .* 10,000"),
    "a later horizon": (
        lambda: setattr(replay(9), "update_horizon", HUGE),
        "update_horizon .* 10,000",
    ),
    "Dopamine's capacity": (
        partial(OutOfGraphReplayBuffer, (84, 84), 4, HUGE, 32),
        "capacity .* 1,000,000,000",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_an_absurd_size_is_refused_with_its_limit(name):
    make, message = CASES[name]
    with pytest.raises(UserError, match=message):
        make()


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (partial(replay, 10**6), "Half of a replay of 1,000,000 frames"),
        (partial(make_env, toys.Cue, 2, num_workers=2), "Starting 2 workers"),
        (dqn(hidden_sizes=[1000] * 2), r"Training 1,0[\d,]+ weights"),
        (
            dqn(
                toys.PixelCue,
                num_envs=200,
                replay_capacity=6_200,
                network=partial(MLP, []),
                hidden_sizes=[],
                env_options={"stack_size": 30},
            ),
            "Stacking 30 frames",
        ),
    ],
    ids=["replay", "workers", "weights", "stacks"],
)
def test_a_size_within_its_limit_must_still_fit_in_memory(make, message, free_memory):
    free_memory(10**7)
    with pytest.raises(UserError, match=message):
        make()


def test_what_a_container_uses_is_not_free_but_its_cached_files_are(
    tmp_path, monkeypatch, free_memory
):
    free_memory(10**9)
    monkeypatch.setattr(errors, "_CGROUP", tmp_path)
    (tmp_path / "memory.max").write_text("100000000\n")
    (tmp_path / "memory.current").write_text("90000000\n")
    (tmp_path / "memory.stat").write_text(
        "anon 60000000\nfile 30000000\ninactive_file 20000000\nactive_file 5000000\n"
    )
    errors.check_memory("This", 35_000_000, "")  # 100 - 90 + 20 + 5 MB.
    with pytest.raises(UserError, match="36.0 MB of memory, and 35.0 MB is available"):
        errors.check_memory("This", 36_000_000, "")
    (tmp_path / "memory.max").write_text("max\n")
    errors.check_memory("This", 10**9, "")


def test_the_docs_state_every_limit():
    page = (TESTS.parent / "docs/how-to/environments.md").read_text()
    for limit in [*errors._LIMITS.values(), errors._MOST_LAYERS, errors._MOST_WEIGHTS]:
        assert f"| {limit:,}" in page
