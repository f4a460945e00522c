"""An environment that never returns holds up neither the user nor the machine."""

import contextlib
import signal
import sys
import time

import psutil
import pytest
import toys
from support import QUICK_DQN, command, environment, flags

import tfagents_lite
from tfagents_lite.experiment import checkpoints

HANGING = """
import ctypes
import pathlib

import gymnasium as gym
import toys


class Hanging(toys.Counter):
    def pay(self, action):
        pathlib.Path("hung").touch()
        ctypes.PyDLL(None).sleep(600)  # Holds the interpreter's lock, as a simulator can.


gym.register("Hanging-v0", Hanging, disable_env_checker=True)
"""
STEP_WITHOUT_AN_AGENT = """
import numpy as np
from tfagents_lite.envs import make_env

envs = make_env("hanging:Hanging-v0", 1, num_workers=1)
envs.reset(0)
envs.step(np.zeros(1, int))
"""


def wait_until(condition, seconds):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_alive(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


@contextlib.contextmanager
def hung(arguments, folder):
    """Yields a process whose environment has hung, and checks that it leaves no child."""
    (folder / "hanging.py").write_text(HANGING)
    with (folder / "log").open("w") as log:
        process = psutil.Popen(arguments, cwd=folder, env=environment(), stderr=log)
    children = []
    try:
        wait_until(lambda: (folder / "hung").exists() or process.poll(), 200)
        children = process.children(recursive=True)
        assert children
        yield process
        wait_until(lambda: not any(map(is_alive, children)), 20)
    finally:
        for started in filter(is_alive, [process, *children]):
            started.kill()


def test_the_trainer_names_a_hung_environment_and_a_second_signal_ends_it(tmp_path):
    arguments = command(
        "train",
        "--base_dir=run",
        "--gin_files=dqn_cartpole",
        "--env=hanging:Hanging-v0",
        *flags([*QUICK_DQN, "Runner.num_envs = 2", "make_env.num_workers = 1"]),
    )
    with hung(arguments, tmp_path) as trainer:
        trainer.terminate()
        for message in ("A second signal", "Waiting for environments [0, 1]"):
            wait_until(lambda text=message: text in (tmp_path / "log").read_text(), 30)
        trainer.terminate()
        assert trainer.wait(30) == 128 + signal.SIGTERM
    assert "Traceback" not in (tmp_path / "log").read_text()


def test_a_hung_worker_does_not_outlive_a_killed_trainer(tmp_path):
    with hung([sys.executable, "-c", STEP_WITHOUT_AN_AGENT], tmp_path) as trainer:
        trainer.kill()


def test_one_request_that_arrives_twice_still_saves(tmp_path):
    class Twice:
        def on_episode(self, episode):
            signal.raise_signal(signal.SIGTERM)
            signal.raise_signal(signal.SIGTERM)

    with pytest.raises(SystemExit):
        tfagents_lite.train(
            tmp_path, "dqn_cartpole", QUICK_DQN, env=toys.Counter, callbacks=[Twice()]
        )
    assert checkpoints.read_weights(tmp_path, "last")["step"] == 3
