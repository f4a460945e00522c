"""Upgrades what earlier releases stored, by its format's version, as it is read.

No other module knows an older format. docs/reference/run-folder.md describes today's.
"""

import datetime
import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from tfagents_lite import specs
from tfagents_lite.storage import archive, csv_logs
from tfagents_lite.storage.layout import STEP_PATTERN, Layout, numbered

Tree = dict[str, Any]

_Q_OPTIONS = ("rescale_values", "renormalize_features", "reads_previous")
# TensorBoard's own writer named a file by its time, host, process and a counter.
_EVENTS = r"events\.out\.tfevents\.([0-9]{10})\..+\.[0-9]+\.[0-9]+"
_ROLLOUT_COLUMNS = "action first terminated truncated log_prob value reward last_value"


def read_weights(path: Path, like: specs.EnvSpec | None = None) -> Tree:
    """Reads a weights file, or the file that `Agent.save` writes.

    Args:
        like: Format 1 stored the keys of spaces as text. These spaces say which were numbers.
    """
    version, saved = archive.load_versioned(path)
    if not {"spec", "parts"} <= saved.keys():
        return saved
    if version < 2:
        _weights_to_2(saved, like)
    if version < 3:
        _weights_to_3(saved, path)
    return saved


def read_state(path: Path, arguments: Mapping[str, Any], layer_variables: int) -> Tree:
    """Reads a checkpoint's state.

    Args:
        arguments: The agent's. Format 1's lists can be split only with them, and with the
            number of `layer_variables` that its weights file does not hold.
    """
    version, state = archive.load_versioned(path)
    if version < 2:
        _agent_to_2(state["agent"], arguments, layer_variables)
    if version < 3:
        _agent_to_3(state["agent"])
        later: Tree = {
            "run": {"overrides": {}, "logged": {}},
            "callbacks": {},
            "global_streams": None,
        }
        state["runner"] = later | state["runner"]
    return state


def upgrade_record(record: Tree, layout: Layout) -> Tree:
    """Completes what a run.json holds."""
    record.setdefault("last_checkpoint", 0)
    if record["format"] < 2:
        has_saved = layout.saved_checkpoints() or _had_checkpoint(record, layout)
        record["checkpointed"] = bool(has_saved)
    return record


def adopt_event_file(record: Tree, layout: Layout) -> None:
    """Gives the last start's TensorBoard file the name by which a new start replaces it."""
    if record["format"] < 2 and not layout.event_files():
        started = datetime.datetime.fromisoformat(record["starts"][-1]["time"])
        for time, path in numbered(layout.tensorboard, _EVENTS).items():
            if time >= started.timestamp():
                path.replace(layout.new_event_file())
                return


# From format 1 to 2: lists became dicts by name, and run.json notes checkpoints.


def _had_checkpoint(record: Tree, layout: Layout) -> bool:
    """Returns whether a run that has no checkpoint ever saved one."""

    def last_step(table: str) -> int:
        rows = csv_logs.read(layout.table(table)).rows
        return max((int(row["step"]) for row in rows), default=0)

    has_chunks = numbered(layout.replay, rf"{STEP_PATTERN}-00000\.npz")
    if record["starts"][-1]["step"] or (
        has_chunks and not layout.partial_checkpoint.exists()
    ):
        return True
    # Otherwise, the logs show whether it passed the step of its first checkpoint.
    logged = max(last_step("episodes"), last_step("metrics"))
    names = ("steps", "checkpoint_period", "num_envs", "eval_episodes")
    texts = [record["settings"][f"Runner.{name}"] for name in names]
    if not all(map(str.isdecimal, texts)):  # A NumPy integer's value was not stored.
        return logged > 0
    steps, period, num_envs, eval_episodes = map(int, texts)
    if logged >= min(period or steps, steps) + num_envs:
        return True
    # The last evaluation comes before the last checkpoint.
    return (last_step("evaluations") if eval_episodes else logged) >= steps


def _weights_to_2(saved: Tree, like: specs.EnvSpec | None) -> None:
    for part in saved["parts"].values():
        for weight in part:
            weight["name"] = None  # So it is matched by its order.
    saved["meaning"] = dict.fromkeys(_Q_OPTIONS, False)  # It had none of them.
    spaces = (like.observation_space, like.action_space) if like else ()
    paths = specs.leaves_by_path(tuple(map(specs.nest_of, spaces)))
    keys = {str(key): key for path in paths for key in path[1:]}

    def with_pairs(space: Tree) -> Tree:
        if "Dict" in space:
            items = space["Dict"].items()
            return {"Dict": [[keys.get(k, k), with_pairs(child)] for k, child in items]}
        if "Tuple" in space:
            return {"Tuple": [with_pairs(child) for child in space["Tuple"]]}
        return space

    for name in ("observation_space", "action_space"):
        saved["spec"][name] = with_pairs(saved["spec"][name])


def _agent_to_2(
    state: Tree, arguments: Mapping[str, Any], layer_variables: int
) -> None:
    # The generator's state, each optimiser's slots in turn, and then the layers' variables.
    rng, *values = state["variables"]
    split = max(len(values) - layer_variables, 0)
    optimizers: list[list[Any]] = []
    for i, value in enumerate(values[:split]):
        # An optimiser's variables begin with its count and its learning rate.
        pair = [np.asarray(x) for x in values[i : i + 2]]
        if not i or [(x.dtype.kind, x.ndim) for x in pair] == [("i", 0), ("f", 0)]:
            optimizers.append([])
        optimizers[-1].append(value)
    state["variables"] = {
        "rng": rng,
        "layers": _numbered(values[split:]),
        "optimizers": _numbered([_numbered(slots) for slots in optimizers]),
    }
    if (
        "rollout_length" in arguments
    ):  # The last array holds the memory of each sequence.
        *arrays, memory = state["rollout"].pop("arrays")
        names = _ROLLOUT_COLUMNS.split()
        columns = {name: [array] for name, array in zip(names, arrays[-len(names) :])}
        columns["observation"] = arrays[: -len(names)]
        default = arguments["rollout_length"] if arguments["core"] else 1
        each_step = np.repeat(memory, arguments["sequence_length"] or default, axis=0)
        columns["memory"] = [each_step[: state["rollout"]["size"]]]
        state["rollout"]["columns"] = columns


def _numbered(values: Sequence[Any]) -> Tree:
    """Gives names that match none of an agent's, so the values are paired by their order."""
    return {f"#{i}": value for i, value in enumerate(values)}


# From format 2 to 3: a weights file says what its numbers mean.


def _weights_to_3(saved: Tree, path: Path) -> None:
    """Takes that from the run's settings and state, as far as they are beside the file."""
    run = next((x for x in path.parents[:3] if (x / "run.json").exists()), None)
    settings = _settings(run) if run and "state" not in saved else {}
    state = saved.get("state", {})  # Only `Agent.save` wrote one here.
    if state:
        _agent_to_3(state)
        saved |= {"step": state["steps"], "arguments": {"bindings": {}, "own": {}}}
    saved["spec"].setdefault("image_layout", specs.CHANNELS_FIRST_IF_FEW)
    saved["centers_in_float64"] = False
    saved["meaning"] = saved.get("meaning", {}) | _meaning(settings)

    # PPO and clones held a normaliser even when it was off.
    parts = saved["parts"]
    is_on = (
        settings.get("PPOAgent.normalize_observations") != "False" and "value" in parts
    )
    if state.get("rollout"):  # Its count is 0 only in the first rollout.
        is_on = state["steps"] == state["rollout"]["size"] * saved["num_envs"]
    is_unused = "policy" in parts and not np.any(
        parts.get("normalizer", [{}])[0].get("value")
    )
    saved["frozen"] = ["normalizer"] if is_unused and not is_on else []

    # At first, PPO and PQN kept the scale of rewards only in their state.
    if "reward_scale" not in parts:
        if run and not state and "True" in _values_of(settings, "normalize_rewards"):
            state = _nearest_state(path, run)
        if scaler := state.get("reward_scaler"):
            values = {"count": 0.0, "mean_square": scaler["moments"][2] + 1e-8}
            parts["reward_scale"] = [
                {
                    "name": f"reward_scale/statistics/{name}",
                    "path": f"reward_scale/{name}",
                    "kind": f"a {name}",
                    "value": np.asarray(value),
                }
                for name, value in values.items()
            ]


def _agent_to_3(state: Tree) -> None:
    """Adds the entries that came later than the first files of their format."""
    later: Tree = {
        "overrides": {},
        "overlap": None,
        "warm_started": False,
        "last_reset": 0,
    }
    for name, value in later.items():
        state.setdefault(name, value)


def _settings(run: Path) -> dict[str, str]:
    try:
        return dict(json.loads((run / "run.json").read_bytes())["settings"])
    except (ValueError, KeyError, TypeError):
        return {}  # Whoever needs that file says that it is damaged.


def _values_of(settings: Mapping[str, str], argument: str) -> list[str]:
    return [value for name, value in settings.items() if name.endswith(f".{argument}")]


def _meaning(settings: Mapping[str, str]) -> Tree:
    """What the settings do not show stays out, and so is not compared."""
    meaning: Tree = {
        name: settings[f"DQNAgent.{name}"] == "True"
        for name in _Q_OPTIONS
        if f"DQNAgent.{name}" in settings
    }
    if settings.get("DQNAgent.value") in ("@QuantileValue", "@ImplicitQuantileValue"):
        meaning["support"] = None
    elif settings.get("DQNAgent.value") == "@CategoricalValue":
        high, low = (settings[f"CategoricalValue.{name}"] for name in ("vmax", "vmin"))
        if not f"{high}{low}".count("<"):  # A Python object's value was not stored.
            ends = [-float(high) if low == "None" else float(low), float(high)]
            meaning["support"] = np.array(ends, np.float32).tolist()
    return meaning


def _nearest_state(path: Path, run: Path) -> Tree:
    """Returns the agent's state from the file's own checkpoint, or else from the last."""
    others = sorted(run.glob("checkpoints/step-*/state.npz"), reverse=True)
    for candidate in (path.with_name("state.npz"), *others):
        try:
            return archive.load(candidate)["agent"]
        except archive.DamagedError:
            continue
    return {}
