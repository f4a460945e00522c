"""Shortcuts that many tests share."""

import contextlib
import csv
import functools
import os
import resource
import subprocess
import sys
from pathlib import Path

import keras
import numpy as np
import psutil
import pytest

from tfagents_lite import specs
from tfagents_lite.agents import Mode
from tfagents_lite.envs import make_env
from tfagents_lite.experiment import checkpoints, evaluation
from tfagents_lite.networks import MLP
from tfagents_lite.storage import archive

TESTS = Path(__file__).parent
SMALL = functools.partial(MLP, [16])

# Makes a DQN preset take a few hundred quick steps.
QUICK_DQN = [
    "Runner.eval_episodes = 0",
    "MLP.hidden_sizes = [8]",
    "DQNAgent.hidden_sizes = [8]",
    "DQNAgent.min_replay_history = 20",
    "DQNAgent.update_period = 10",
    "DQNAgent.updates_per_period = 1",
    "DQNAgent.target_update_period = 30",
    "DQNAgent.batch_size = 8",
    "DQNAgent.jit_compile = False",
    "DQNAgent.jit_compile_actor = False",
]


class StopAt:
    """A callback that stops the run at the first row of metrics from `step` on."""

    def __init__(self, step):
        self.step = step

    def on_metrics(self, metrics):
        return metrics["step"] >= self.step


def build(
    agent_class, env, num_envs=1, seed=0, env_options=None, debug=False, **settings
):
    """Returns a prepared agent and its environments, already reset."""
    keras.utils.set_random_seed(seed)
    envs = make_env(env, num_envs, **(env_options or {}))
    agent = agent_class(
        specs.Task(envs.spec, num_envs, 100_000, seed, debug), **settings
    )
    agent.prepare()
    envs.reset(seed)
    return agent, envs


def advance(agent, envs, steps):
    """Trains for `steps` more agent steps, and returns them."""
    taken = []
    for _ in range(steps // envs.num_envs):
        taken.append(envs.step(agent.act(envs.observation, envs.first)))
        agent.observe(taken[-1])
    return taken


def score(agent, env, mode=Mode.DETERMINISTIC, **env_options):
    envs = make_env(env, 10, **env_options)
    return evaluation.evaluate(agent.make_actor(10, mode), envs, 100, 1)["mean_return"]


def demonstrate(env, expert, episodes):
    """Returns a dataset of `expert(env, observation)` playing."""
    steps = []
    for seed in range(episodes):
        (observation, _), first, over = env.reset(seed=seed), True, False
        while not over:
            action = specs.unbatch(
                specs.batch(env.action_space, [expert(env, observation)])
            )[0]
            steps.append((observation, action, first))
            observation, _, terminated, truncated, _ = env.step(action)
            first, over = False, terminated or truncated
    observations, actions, starts = zip(*steps)
    return {
        "observations": specs.batch(env.observation_space, observations),
        "actions": specs.batch(env.action_space, actions),
        "episode_starts": np.array(starts),
    }


def balance(_, observation):
    """An expert at CartPole."""
    return int(observation @ (0.1, 0.5, 10, 2) > 0)


def values(agent):
    return [
        w.numpy()
        for part in agent.parts.values()
        for layer in part
        for w in layer.weights
    ]


def rows(folder, table="episodes"):
    """Returns a log without its timings."""
    with Path(folder, f"{table}.csv").open() as file:
        return [
            {name: value for name, value in row.items() if "second" not in name}
            for row in csv.DictReader(file)
        ]


def assert_same_run(one, other, tables=("episodes", "metrics", "evaluations")):
    """Compares the logs and all that the last checkpoints hold of the agent."""
    for table in tables:
        assert rows(one, table) == rows(other, table)
    states = [
        [
            [[w["value"] for w in part] for part in saved["parts"].values()],
            archive.load(checkpoints.saved_steps(folder)[0] / "state.npz")["agent"],
        ]
        for folder in (one, other)
        for saved in [checkpoints.read_weights(folder, "last")]
    ]
    np.testing.assert_equal(*states)


def command(*arguments):
    return [sys.executable, "-m", "tfagents_lite", *map(str, arguments)]


def environment():
    """Returns the variables of a user's shell, with the toys importable."""
    folders = [str(TESTS), *filter(None, [os.environ.get("PYTHONPATH")])]
    variables = {**os.environ, "PYTHONPATH": os.pathsep.join(folders)}
    variables.pop("TF_CPP_MIN_LOG_LEVEL", None)
    return variables


def slow_except(quick, cases):
    """Returns the cases for `parametrize`, with all but the quick ones marked slow."""
    assert set(quick) <= set(cases)
    return [
        pytest.param(case, marks=[] if case in quick else [pytest.mark.slow])
        for case in cases
    ]


def run(arguments, timeout=600, **options):
    return subprocess.run(
        arguments,
        capture_output=True,
        text=True,
        env=environment(),
        timeout=timeout,
        **options,
    )


@contextlib.contextmanager
def files_of_at_most(size):
    """Makes longer writes fail, as on a full disk, also in the processes that it starts.

    Python must write no bytecode meanwhile. It does not notice a short write, so a module
    that was first imported here would be left broken for every other process.
    """
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(sys, "dont_write_bytecode", True)
        patch.setenv("PYTHONDONTWRITEBYTECODE", "1")
        resource.setrlimit(resource.RLIMIT_FSIZE, (size, limits[1]))
        try:
            yield
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)


def flags(bindings):
    return [f"--gin_bindings={binding}" for binding in bindings]


def processes_on(node):
    (raylet,) = node.all_processes["raylet"]
    return psutil.Process(raylet.process.pid).children(recursive=True)


def lose_node(nodes, node):
    """Kills the Ray node's processes too, as the loss of a machine would."""
    children = processes_on(node)
    nodes.remove_node(node, allow_graceful=False)
    for child in children:
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
