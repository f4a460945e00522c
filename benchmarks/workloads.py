"""What `compare.py` and `gpu.py` time. Both sides have the same network, batch size and replay
ratio and, but for `parallel`, number of environments.
Every measuring script imports this, so it needs no package but NumPy.
"""

import dataclasses
import json
import os
import resource
import sys
import time

import numpy as np

LEARNING_STARTS = 200
DRY_RUN_VARIABLE = "BENCHMARK_DRY_RUN"


@dataclasses.dataclass(frozen=True)
class Workload:
    peer: str  # The script peer_NAME.py, and the environment that it runs in.
    warm_up: int  # Steps before the clock starts: a few updates have been made by then.
    timed: int
    preset: str
    bindings: tuple[str, ...] = ()
    more_presets: tuple[str, ...] = ()


_ATARI_DQN = (
    "DQNAgent.replay_capacity = 20_000",
    f"DQNAgent.min_replay_history = {LEARNING_STARTS}",
    "DQNAgent.epsilon_decay_period = 1",  # So that the network chooses the actions.
)
_EARLY_SAC = "SACAgent.min_replay_history = 100"
_PENDULUM = "make_env.env = 'Pendulum-v1'"
WORKLOADS = {
    "dqn_pong": Workload(
        "sb3", 256, 768, "dqn_atari", (*_ATARI_DQN, "NatureCNN.padding = 'valid'")
    ),
    "rainbow_pong": Workload("dopamine", 256, 512, "rainbow_atari", _ATARI_DQN),
    "full_rainbow_pong": Workload(
        "dopamine", 256, 512, "full_rainbow_atari", _ATARI_DQN
    ),
    "ppo_pong": Workload("sb3", 1024, 2048, "ppo_atari"),
    "ppo_lstm_pong": Workload("sb3", 1024, 2048, "ppo_lstm_atari"),
    "dqn_cartpole": Workload(
        "sb3",
        1536,
        3072,
        "dqn_cartpole",
        (
            "MLP.hidden_sizes = [256]",
            "DQNAgent.hidden_sizes = [256]",
            "DQNAgent.double_dqn = False",
            "DQNAgent.dueling = False",
            "DQNAgent.update_horizon = 1",
            "DQNAgent.epsilon_decay_period = 1",
        ),
    ),
    "ppo_cartpole": Workload("sb3", 512, 12_288, "ppo_cartpole"),
    "ppo_lstm_cartpole": Workload("sb3", 512, 1536, "ppo_lstm_cartpole"),
    "sac_pendulum": Workload(
        "sb3", 150, 300, "sac_pendulum", ("SACAgent.hidden_sizes = [256, 256]",)
    ),
    "her_reach": Workload(
        "sb3", 150, 450, "sac_her", ("make_env.env = 'goal_task:Reach-v0'", _EARLY_SAC)
    ),
    "tqc_pendulum": Workload("sbx", 150, 600, "tqc_mujoco", (_PENDULUM, _EARLY_SAC)),
    "crossq_pendulum": Workload(
        "sbx", 120, 120, "crossq_mujoco", (_PENDULUM, _EARLY_SAC)
    ),
    "iql": Workload("d3rlpy", 100, 600, "iql"),
    "td3_bc": Workload("d3rlpy", 100, 600, "td3_bc"),
}

# A GPU needs more steps for a few seconds' work. No window holds the first copy to a target
# network, which traces a graph.
_EARLY = f"DQNAgent.min_replay_history = {LEARNING_STARTS}"
GPU_WORKLOADS = {
    "rainbow": Workload("dopamine", 1024, 4096, "rainbow_atari", _ATARI_DQN),
    "rainbow_parallel": Workload(
        "dopamine", 8192, 24_576, "rainbow_atari", _ATARI_DQN, ("parallel",)
    ),
    "ppo": Workload("", 4096, 24_576, "ppo_atari"),
    "pqn_paper": Workload("", 20_480, 122_880, "pqn_paper_atari"),
    "drq": Workload("", 512, 1536, "drq_atari100k", _ATARI_DQN),
    "spr": Workload("", 256, 512, "spr_atari100k", (_EARLY,)),
    "btr": Workload(
        "",
        4096,
        24_576,
        "btr_atari",
        ("DQNAgent.min_replay_history = 1024", "DQNAgent.replay_capacity = 100_000"),
    ),
}


def named(name):
    """Returns a workload of either table, cut short in a dry run."""
    workload = (WORKLOADS | GPU_WORKLOADS)[name]
    if DRY_RUN_VARIABLE in os.environ:
        return dataclasses.replace(workload, warm_up=128, timed=128)
    return workload


def random_logs(rows=20_000):
    """Returns a dataset of HalfCheetah's sizes."""
    rng = np.random.default_rng(0)
    return {
        "observations": rng.normal(size=(rows, 17)).astype("f"),
        "actions": rng.uniform(-1, 1, (rows, 6)).astype("f"),
        "rewards": rng.normal(size=rows).astype("f"),
        "terminals": np.zeros(rows),
        "timeouts": np.arange(rows) % 1000 == 999,
    }


class Stopwatch:
    """Times the steps between `start` and `stop`, and prints them as a line of JSON."""

    def start(self, step):
        self._step, self._clock = step, time.perf_counter()
        launched = os.environ.get("BENCHMARK_LAUNCHED")
        self._startup = time.time() - float(launched) if launched else None

    def stop(self, step, **more):
        seconds = time.perf_counter() - self._clock
        peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
        result = {
            "rate": (step - self._step) / seconds,
            "startup_seconds": self._startup,
            "peak_bytes": peak * (1 if sys.platform == "darwin" else 1024),
        }
        print(json.dumps(result | more), flush=True)
