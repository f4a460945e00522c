"""Compares LiteRT and ONNX Runtime with `load` over whole episodes, and times one call of each.

The runtimes run in a Python that has no TensorFlow:

    python -m venv /tmp/runtimes
    /tmp/runtimes/bin/pip install ai-edge-litert onnxruntime
    python benchmarks/deployed.py /tmp/runtimes/bin/python

It prints the table of docs/reference/benchmarks.md, and fails if an action differs.
"""

import importlib.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

EPISODES = 3
CALLS = 1000
FORMATS = ("litert", "onnx")
BOX_TOLERANCE = 1e-4

# For each policy: its preset, environment, steps of training and bindings.
POLICIES = {
    "masked Dict": ("dqn_cartpole", "Taxi-v4", 1500, {}),
    "recurrent": ("ppo_lstm_cartpole", "tfagents_lite/CartPoleNoVel-v1", 4096, {}),
    "recurrent, reads the reward": (
        "r2d2_cartpole",
        "tfagents_lite/CartPoleNoVel-v1",
        4000,
        {},
    ),
    "continuous": ("sac_pendulum", "Pendulum-v1", 500, {}),
    "Atari": (
        "rainbow_atari",
        "ALE/Seaquest-v5",
        200,
        {"DQNAgent.min_replay_history": 100, "make_env.max_episode_steps": 300},
    ),
}


def microseconds(call):
    """Returns the median time of a call."""
    times = []
    for _ in range(CALLS):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times)


def record(folder, preset, env, steps, bindings):
    """Trains, exports, and saves the episodes that `load` plays. Returns its time."""
    import tfagents_lite
    from tfagents_lite import envs, specs

    wrappers = [envs.ActionMaskFromInfo] if env.startswith("Taxi") else []
    bindings = {"Runner.eval_episodes": 0, "make_env.wrappers": wrappers, **bindings}
    tfagents_lite.train(folder / "run", preset, bindings, env=env, steps=steps)
    for name in FORMATS:
        tfagents_lite.export(folder / "run", out=folder / name, format=name)
    policy = tfagents_lite.load(folder / "run")
    limit = bindings.get("make_env.max_episode_steps")
    game = envs.make_env(env, wrappers=wrappers, max_episode_steps=limit)
    game.reset(0)
    rows, reward, ended = [], np.zeros(1, np.float32), 0
    while ended < EPISODES:
        if game.first[0]:
            policy.reset()
        observation = specs.take(game.observation, 0)
        action = np.array([policy.act(observation, reward[0])])
        row = {"observation": game.observation, "first": game.first, "reward": reward}
        rows.append(specs.map_nest(np.copy, row | {"action": action}))
        step = game.step(action)
        reward = np.float32(step.reward)
        ended += bool(step.terminated[0] or step.truncated[0])
    game.close()
    columns = specs.map_nest(lambda *values: np.stack(values), *rows)
    by_path = specs.leaves_by_path(columns)
    np.savez(folder / "episodes.npz", **{"_".join(k): v for k, v in by_path.items()})
    return microseconds(lambda: policy.act(observation, 0.0))


def open_litert(folder):
    from ai_edge_litert.interpreter import Interpreter

    serve = Interpreter(str(folder / "policy.tflite")).get_signature_runner()
    return lambda inputs: serve(**inputs)


def open_onnx(folder):
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    session = onnxruntime.InferenceSession(folder / "policy.onnx")
    names = [output.name for output in session.get_outputs()]
    return lambda inputs: dict(zip(names, session.run(names, inputs)))


def replay(folder, name):
    """Plays the saved episodes on one runtime, which carries its own state."""
    for package in ("tensorflow", "tfagents_lite"):
        if importlib.util.find_spec(package):
            sys.exit(f"{sys.executable} has {package}. Give a Python without it.")
    model = {"litert": open_litert, "onnx": open_onnx}[name](folder / name)
    protocol = json.loads((folder / name / "protocol.json").read_text())
    episodes = dict(np.load(folder / "episodes.npz"))
    state = {
        key: np.zeros([1, *tensor["shape"][1:]], tensor["dtype"])
        for key, tensor in protocol["tensors"].items()
        if key.startswith("state_")
    }
    given = protocol["inputs"].keys() - state.keys()
    actions = []
    for step in range(len(episodes["action"])):
        inputs = {key: episodes[key][step] for key in given} | state
        outputs = model(inputs)
        state = {key: outputs[f"next_{key}"] for key in state}
        actions.append(outputs["action"])
    return {
        "steps": len(actions),
        "distinct": len(np.unique(actions)),
        "difference": float(abs(np.array(actions) - episodes["action"]).max()),
        "microseconds": microseconds(lambda: model(inputs)),
    }


def main(python):
    print(
        "| policy | preset | steps | distinct actions | largest difference "
        "| `load` | LiteRT | ONNX Runtime |"
    )
    print("| --- " * 8 + "|")
    differences = []
    for label, (preset, *settings) in POLICIES.items():
        with tempfile.TemporaryDirectory() as folder:
            times = [record(Path(folder), preset, *settings)]
            results = [
                json.loads(subprocess.check_output([python, __file__, folder, name]))
                for name in FORMATS
            ]
        times += [result["microseconds"] for result in results]
        differences.append(max(result["difference"] for result in results))
        cells = [label, f"`{preset}`", results[0]["steps"], results[0]["distinct"]]
        cells += [f"{differences[-1]:.1g}", *(f"{each:,.0f} µs" for each in times)]
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    if not all(difference <= BOX_TOLERANCE for difference in differences):
        sys.exit("An export's actions differ from those of `load`.")


if __name__ == "__main__":
    if len(sys.argv) == 2:
        main(sys.argv[1])
    elif len(sys.argv) == 3:  # As `main` calls it, in the other Python.
        print(json.dumps(replay(Path(sys.argv[1]), sys.argv[2])))
    else:
        sys.exit(__doc__)
