"""Times each command and public function once, on a small input and on ten times the usual.

    python benchmarks/commands.py runs/timing --prepare   # Only makes the inputs.
    python benchmarks/commands.py runs/timing             # Every row.
    python benchmarks/commands.py runs/timing eval 'load()'

It prints the table of docs/reference/benchmarks.md, a row at a time. The folder keeps the
inputs for the next call. A command's time is that of its whole process. The functions share
this process, and their times leave out the imports.
"""

import argparse
import functools
import logging
import re
import shutil
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
import pandas as pd

import tfagents_lite as tl
from tfagents_lite import envs, replay
from tfagents_lite.replay import circular_replay_buffer, prioritized_replay_buffer
from tfagents_lite.reports.games import SUITES

CAR, PUSHED_CAR, CARDS = "MountainCar-v0", "MountainCarContinuous-v0", "Blackjack-v1"
READINGS = [f"sensor_{i}" for i in range(12)]
ROLES = {"action": ["valve"], "reward": "reward", "episode": "day", "time": "time"}
ROLES["observation"] = READINGS
COLUMNS = [f"Columns.{role} = {names!r}" for role, names in ROLES.items()]
NO_GAMES = ["Runner.eval_episodes = 0"]
LIMIT_SECONDS = 170

# For each row: what grows, its small and its usual size, and a function of the size and
# of an unused path, which prepares the inputs and returns the call to time.
ROWS = {}


def row(name, unit, small, usual):
    return lambda prepare: ROWS.setdefault(name, (unit, small, usual, prepare))[-1]


def kept(make):
    """Turns `make(path, *arguments)` into a function that makes its path only once."""

    def path_of(*arguments):
        path = inputs / "_".join(map(str, [make.__name__, *arguments]))
        if not path.exists():
            with tempfile.TemporaryDirectory(dir=inputs) as scratch:
                make(Path(scratch, "new"), *arguments)
                Path(scratch, "new").rename(path)
        return path

    return path_of


def command(*words, **flags):
    line = [sys.executable, "-m", "tfagents_lite", *map(str, words)]
    for name, values in flags.items():
        values = values if isinstance(values, list) else [values]
        line += [f"--{name}={value}" for value in values]

    def run():
        result = subprocess.run(line, capture_output=True, timeout=LIMIT_SECONDS)
        if result.returncode:
            sys.exit(result.stderr.decode())

    return run


def table(rows):
    """Returns a plant's logs, with a row for each half hour and an episode for each day."""
    rng = np.random.default_rng(0)
    logs = pd.DataFrame(rng.normal(size=(rows, 12)).round(3), columns=READINGS)
    logs["time"] = pd.date_range("2020-01-01", periods=rows, freq="30min")
    logs["day"] = logs.time.dt.strftime("%Y-%m-%d")
    logs["valve"] = rng.choice(["shut", "half", "open"], rows)
    return logs.assign(reward=logs.sensor_0 * (logs.valve == "open"))


@kept
def csv(path, rows):
    table(rows).to_csv(path, index=False)


@kept
def run(path, preset, env):
    tl.train(path, preset, NO_GAMES, env=env, steps=8)


@kept
def wide_run(path, preset, width):
    sizes = {
        "sac": "SACAgent.hidden_sizes = [{0}, {0}]",
        "ppo_lstm": "LSTMCore.units = {}",
    }
    bindings = [*NO_GAMES, sizes[preset].format(width)]
    tl.train(path, preset, bindings, env=PUSHED_CAR, steps=8)


@kept
def offline_run(path):
    tl.train(path, "iql", COLUMNS, dataset=csv(480), steps=10)


@kept
def run_with_replay(path, steps):
    bindings = [*NO_GAMES, "Runner.num_envs = 20", "Runner.log_period = 100_000"]
    bindings += [
        f"DQNAgent.replay_capacity = {steps}",
        "DQNAgent.update_period = 100_000",
    ]
    bindings += [
        "DQNAgent.replay_scheme = 'prioritized'",
        "DQNAgent.epsilon_train = 1.0",
    ]
    tl.train(path, "dqn", bindings, env=CAR, steps=steps)


@kept
def recording(path, episodes):
    tl.record(run("dqn", CAR), dataset=path, episodes=episodes)


@kept
def finished_run(path):
    tl.train(path, "ppo", "Runner.eval_period = 2_048", env=CAR, steps=20_480)


@kept
def folder_of_runs(path, count):
    """Copies one run's logs: five seeds of each of 26 games, for each gamma."""
    for i in range(count):
        copy, game = path / f"run-{i}", f"ALE/{SUITES['atari100k'][i // 5 % 26]}-v5"
        shutil.copytree(finished_run(), copy, ignore=lambda *_: ["checkpoints"])
        for file in (copy / "config.gin", copy / "run.json"):
            text = file.read_text().replace(CAR, game)
            text = re.sub(r"(gamma\W+)0\.99", rf"\g<1>0.9{i // 130}", text)
            file.write_text(re.sub(r"(\.seed\W+)0", rf"\g<1>{i % 5}", text))
        scores = pd.read_csv(copy / "evaluations.csv")
        scores.mean_return += np.random.default_rng(i).normal(0, 20, len(scores))
        scores.to_csv(copy / "evaluations.csv", index=False)


def on_logs(rows):
    return {"gin_files": "iql", "gin_bindings": COLUMNS, "dataset": csv(rows)}


row("presets", "", 0, 0)(lambda n, out: command("presets"))
row("check", "rows", 480, 17_520)(lambda n, out: command("check", **on_logs(n)))


@row("train", "environments", 2, 8)
def _(n, out):
    task = {"gin_files": "ppo", "gin_bindings": f"Runner.num_envs = {n}", "env": CAR}
    return command("train", base_dir=out, steps=10_240, **task)


@row("train, resumed", "steps in replay", 2_000, 100_000)
def _(n, out):
    shutil.copytree(run_with_replay(n), out)
    return command("train", base_dir=out, steps=n + 100)


@row("train --dataset", "rows", 480, 17_520)
def _(n, out):
    return command("train", base_dir=out, steps=100, **on_logs(n))


@row("eval", "episodes", 10, 100)
def _(n, out):
    return command("eval", base_dir=run("dqn", CAR), episodes=n)


@row("play --video=.gif", "episodes", 1, 1)
def _(n, out):
    return command("play", base_dir=run("dqn", CAR), episodes=n, video=f"{out}.gif")


@row("record", "episodes", 2, 20)
def _(n, out):
    return command("record", base_dir=run("dqn", CAR), episodes=n, dataset=out)


def export(format, n, out):
    return command("export", base_dir=wide_run("sac", n), out=out, format=format)


for name in ("savedmodel", "litert", "onnx"):
    row(f"export --format={name}", "units a layer", 32, 256)(
        functools.partial(export, name)
    )


@row("estimate", "rows", 480, 17_520)
def _(n, out):
    return command("estimate", base_dir=offline_run(), dataset=csv(n))


@row("sweep", "rows", 480, 17_520)
def _(n, out):
    vary = "IQLAgent.expectile=0.7,0.9"
    return command("sweep", base_dir=out, steps=100, vary=vary, **on_logs(n))


@row("sweep --dry_run", "runs", 4, 8)
def _(n, out):
    gammas = ",".join(f"0.9{i:02}" for i in range(n // 4))
    grid = {
        "envs": f"{CAR},{CARDS}",
        "seeds": "0,1",
        "vary": f"PPOAgent.gamma={gammas}",
    }
    return command("sweep", "--dry_run", base_dir=out, gin_files="ppo", **grid)


@row("tune", "rows", 480, 17_520)
def _(n, out):
    task = on_logs(n) | {"gin_files": "bc", "steps": 100}
    search = [
        "BCAgent.batch_size=64,256",
        "learning_rate/LinearSchedule.start=1e-4:1e-2",
    ]
    sizes = {"trials": 2, "leaders": 1, "fresh_seeds": 1}
    return command("tune", base_dir=out, search=search, **task, **sizes)


@row("report", "runs", 10, 130)
def _(n, out):
    return command("report", folder_of_runs(n), out=f"{out}.html")


@row("check()", "environments", 2, 8)
def _(n, out):
    return lambda: tl.check("ppo_lstm", {"Runner.num_envs": n}, env=CARDS)


@row("train()", "Minari episodes", 2, 20)
def _(n, out):
    return functools.partial(tl.train, out, "bc", dataset=recording(n), steps=100)


@row("evaluate()", "episodes", 10, 100)
def _(n, out):
    return functools.partial(tl.evaluate, run("ppo_lstm", CARDS), episodes=n)


@row("estimate()", "DataFrame rows", 480, 17_520)
def _(n, out):
    return functools.partial(tl.estimate, offline_run(), table(n))


@row("play(video=.mp4)", "episodes", 1, 1)
def _(n, out):
    return functools.partial(tl.play, run("dqn", CAR), episodes=n, video=f"{out}.mp4")


@row("record()", "episodes", 2, 20)
def _(n, out):
    return functools.partial(tl.record, run("ppo_lstm", CARDS), dataset=out, episodes=n)


@row("export()", "LSTM units", 8, 64)
def _(n, out):
    return functools.partial(tl.export, wide_run("ppo_lstm", n), out=out)


@row("load()", "units a layer", 32, 256)
def _(n, out):
    return functools.partial(tl.load, wide_run("sac", n))


def decide(method, n, out):
    call = getattr(tl.load(offline_run(), batch_size=n), method)
    batch = table(n) if method == "step" else table(n)[READINGS].to_numpy()
    return lambda: [call(batch) for _ in range(1_000)]


row("1,000 act()", "array rows", 1, 8)(functools.partial(decide, "act"))
row("1,000 step()", "DataFrame rows", 1, 8)(functools.partial(decide, "step"))


def random_steps(games, count):
    games.reset(seed=0)
    actions = np.random.default_rng(0).integers(2, size=(count, games.num_envs))
    return [games.step(action) for action in actions]


@row("make_env(), 1,000 steps", "environments", 1, 8)
def _(n, out):
    return lambda: random_steps(envs.make_env(CAR, n, stack_size=4), 1_000)


class CarWithGoal(gym.ObservationWrapper):
    def __init__(self, env):
        super().__init__(env)
        keys = ("observation", "achieved_goal", "desired_goal")
        self.observation_space = gym.spaces.Dict(
            dict.fromkeys(keys, env.observation_space)
        )

    def observation(self, x):
        return {
            "observation": x,
            "achieved_goal": x,
            "desired_goal": np.float32([0.5, 0]),
        }

    def compute_reward(self, achieved_goal, desired_goal, info):
        return -np.float32(abs(achieved_goal - desired_goal)[..., 0] > 0.05)


def cycle(make, n, out):
    """Fills a buffer, and then times 1,000 rounds of adding, sampling and prioritising."""
    games = envs.make_env(CAR, 8, wrappers=[CarWithGoal])
    buffer = make(games.spec, n, num_envs=8, update_horizon=3)
    steps = random_steps(games, 1_000)
    for i in range(n // 8_000 * 1_000):
        buffer.add(steps[i % 1_000])

    def rounds():
        for step in steps:
            buffer.add(step)
            batch = buffer.sample(64)
            buffer.set_priorities(batch.key, abs(batch.reward))

    return rounds


def hindsight_buffer(*arguments, **options):
    return replay.hindsight.HindsightReplay(
        *arguments, hindsight=replay.Hindsight(), **options
    )


for name, make in {
    "ReplayBuffer": replay.ReplayBuffer,
    "PrioritizedSampler": functools.partial(
        replay.ReplayBuffer, sampler=replay.PrioritizedSampler
    ),
    "Hindsight": hindsight_buffer,
}.items():
    row(name, "steps in replay", 8_000, 100_000)(functools.partial(cycle, make))


def dopamine_cycle(make, priority, n, out):
    buffer = make((84, 84), 4, replay_capacity=10_000, batch_size=n)
    frame = np.ones((84, 84), np.uint8)
    for i in range(2_000):
        buffer.add(frame, 0, 1.0, i % 200 == 199, *priority)

    def rounds():
        for _ in range(200):
            buffer.add(frame, 0, 1.0, False, *priority)
            batch = buffer.sample_transition_batch()
            if priority:
                buffer.set_priority(batch[-2], np.ones(n))

    return rounds


for make, priority in {
    circular_replay_buffer.OutOfGraphReplayBuffer: (),
    prioritized_replay_buffer.OutOfGraphPrioritizedReplayBuffer: (1.0,),
}.items():
    row(make.__name__, "steps a batch", 8, 32)(
        functools.partial(dopamine_cycle, make, priority)
    )


def measure(prepare, size, timed):
    with tempfile.TemporaryDirectory(dir=inputs) as scratch:
        call = prepare(size, Path(scratch, "out"))
        start = time.perf_counter()
        if timed:
            call()
        return f"{time.perf_counter() - start:.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path)
    parser.add_argument("rows", nargs="*", help=f"Any of: {'; '.join(ROWS)}.")
    parser.add_argument("--prepare", action="store_true")
    parser.add_argument("--only", choices=("small", "large"))
    options = parser.parse_intermixed_args()
    if unknown := set(options.rows) - set(ROWS):
        parser.error(f"There is no row {unknown.pop()!r}.")
    inputs = options.folder.absolute()
    inputs.mkdir(parents=True, exist_ok=True)
    logging.getLogger("tfagents_lite").setLevel(logging.ERROR)
    print("| call | what grows | small | seconds | large | seconds |")
    print("| --- | --- | ---: | ---: | ---: | ---: |")
    for name in options.rows or ROWS:
        unit, small, usual, prepare = ROWS[name]
        if name.endswith(")"):
            for function in tl.__all__:  # Each imports its modules on first use.
                getattr(tl, function)
        cells = [f"`{name}`", unit]
        for kind, size in {"small": small, "large": 10 * usual}.items():
            is_wanted = options.only in (None, kind) and (size or kind == "small")
            seconds = measure(prepare, size, not options.prepare) if is_wanted else ""
            cells += [f"{size:,}" if size else "", seconds]
        print("|", " | ".join(cells), "|", flush=True)
