"""The time left comes from the speed of learning."""

import io
import re
import sys
import time

import pytest
import toys
from support import QUICK_DQN, StopAt

import tfagents_lite


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture
def train(tmp_path, monkeypatch):
    """Trains on a clock that gives a step 0.25 s in the warm-up of 50, and 2 s after it.

    The first update, at step 60, and the first evaluation, at step 70, take an hour each.
    """
    now = [0.0]

    class Timed(toys.Counter):
        steps = 0

        def pay(self, action):
            self.steps += 1
            if self is not copies[0]:
                now[0] += 3600 * (self.steps == 1)
            elif self.steps <= 50:
                now[0] += 0.25
            else:
                now[0] += 3600 if self.steps == 60 else 2
            return 1

    def make():
        copies.append(Timed(length=10))
        return copies[-1]

    def train(*bindings, callbacks=()):
        copies.clear()
        bindings = [
            *QUICK_DQN,
            "Runner.debug = True",
            "DQNAgent.min_replay_history = 50",
            "Runner.log_period = 10",
            "Runner.eval_period = 70",
            "Runner.eval_episodes = 1",
            *bindings,
        ]
        tfagents_lite.train(
            tmp_path, "dqn_cartpole", bindings, env=make, callbacks=list(callbacks)
        )

    copies = []
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    monkeypatch.setattr("tqdm.std.time", lambda: now[0])
    return train


def estimates(caplog):
    lines = re.findall(r"Step (\d+) of .*, (.*)", caplog.text)
    return {int(step): text for step, text in lines}


def test_log_lines_leave_out_the_warm_up_and_the_compiles(train, caplog):
    train("Runner.steps = 100")
    assert estimates(caplog) == {
        10: "warming up until step 50",
        50: "warming up until step 50",
        60: "timing the first updates",
        70: "01:00 left",
        80: "00:40 left",
        90: "00:20 left",
        100: "00:00 left",
    }


def test_a_slow_run_is_not_rounded_to_no_speed(train, caplog):
    train("Runner.steps = 100")
    assert "Step 90 of 100, 0.5 steps/s" in caplog.text


def test_a_resume_without_replay_warms_up_again(train, caplog):
    bindings = ["Runner.steps = 100", "Runner.save_replay = False"]
    train(*bindings, callbacks=[StopAt(20)])
    caplog.clear()
    train(*bindings)
    assert estimates(caplog)[30] == "warming up until step 70"
    assert estimates(caplog)[90] == "00:20 left"


def test_the_bar_shows_the_same_estimate_and_no_other(train, monkeypatch):
    terminal = Terminal()
    monkeypatch.setattr(sys, "stderr", terminal)
    monkeypatch.setattr("tqdm.std._screen_shape_wrapper", lambda: None)
    train("Runner.steps = 100")
    frames = dict(re.findall(r"(\d+)/100 \[(.*?)\]", terminal.getvalue()))
    assert frames["20"].endswith("warming up until step 50")
    assert frames["70"].endswith("return 10.0, 01:00 left")
    assert "<" not in terminal.getvalue()  # As in tqdm's "00:05<00:20".
