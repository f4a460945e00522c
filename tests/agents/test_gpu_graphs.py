"""Every preset's graphs, as traced for a GPU, against TensorFlow's registry of kernels.

The Linux wheel carries that registry without a GPU. No graph is run here.
"""

import collections
import functools
import sys

import goal_toys
import gymnasium as gym
import numpy as np
import offline_toys
import pytest
import tensorflow as tf
import toys
from hypothesis import given, settings
from hypothesis import strategies as st
from tensorflow.python.framework import kernels

from tfagents_lite import presets
from tfagents_lite.agents.acting.device_stacker import DeviceStacker
from tfagents_lite.config import parsing
from tfagents_lite.device import compiled, hardware, loops, precision
from tfagents_lite.experiment.runner import Runner

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="Needs GPU kernels.")

PRESETS = sorted(presets.summaries().keys() - {"fast", "parallel"})
CONDITIONS = {"If", "StatelessIf", "Case", "StatelessCase", "Switch"}
LOOPS = {"While", "StatelessWhile"}
# The runtime handles these itself, with no kernel.
STRUCTURE = {"Placeholder", "PartitionedCall", "StatefulPartitionedCall", *LOOPS}


@pytest.fixture(autouse=True)
def gpu(monkeypatch):
    monkeypatch.setattr(hardware, "has_gpu", lambda: True)
    monkeypatch.setattr(precision, "has_native_bfloat16", lambda: True)
    monkeypatch.setattr(hardware, "try_allocating", lambda size: None)


@functools.cache
def registry():
    tf.function(tf.abs, jit_compile=True)(1.0)  # This registers XLA's kernels.
    by_op = collections.defaultdict(list)
    for kernel in kernels.get_all_registered_kernels().kernel:
        by_op[kernel.op].append(kernel)
    return by_op


def has_kernel(node, device_types):
    def allows(constraint):
        value = node.attr[constraint.name]
        types = [value.type] if value.type else value.list.type
        return set(types) <= set(constraint.allowed_values.list.type)

    return any(
        kernel.device_type in device_types and all(map(allows, kernel.constraint))
        for kernel in registry()[node.op]
    )


def nodes_of(concrete):
    graph = concrete.graph.as_graph_def()
    return [*graph.node, *(n for f in graph.library.function for n in f.node_def)]


def faults(concrete):
    """Returns what would send a GPU's work, or its next decision, to the host."""
    found = set()
    graph = concrete.graph.as_graph_def()
    functions = {f.signature.name: f for f in graph.library.function}
    for node in nodes_of(concrete):
        types = {tf.as_dtype(a.type).name for a in node.attr.values() if a.type}
        if node.op in CONDITIONS:
            found.add("a condition")
        elif node.op in LOOPS:
            condition = functions[node.attr["cond"].func.name]
            # Counters are int32, which stays on the host. A bool comes from the device.
            read = {name for n in condition.node_def for name in n.input}
            inputs = condition.signature.input_arg
            if any(x.name in read and x.type != tf.int32 for x in inputs):
                found.add("a loop that waits for the device")
        elif node.op not in STRUCTURE:
            for kind in (("GPU", "DEFAULT"), ("XLA_GPU_JIT",)):
                if not has_kernel(node, kind):
                    found.add(f"{node.op} of {sorted(types)} on {kind[0]}")
    return found


def trace(function, *arguments):
    return compiled.Compiled(function, False).prepare(arguments)[0].concrete


def task_of(preset):
    if "atari" in preset:
        return functools.partial(toys.PixelDoor, side=36, length=8)
    if "minatar" in preset:
        return functools.partial(toys.PixelDoor, length=8)
    if "minigrid" in preset:
        return None
    if preset.endswith("_her"):
        return goal_toys.Point if preset == "sac_her" else goal_toys.Bits
    if preset == "td3_pixels":
        return toys.Spot
    continuous = preset in ("sac", "td3_bc", "tqc") or "mujoco" in preset
    continuous |= "pendulum" in preset
    return "Pendulum-v1" if continuous else "CartPole-v1"


def small_settings(preset):
    """Returns bindings that bring the first update near, and change no operation."""
    bindings = {"make_env.env": task_of(preset), "Runner.eval_episodes": 0}
    agent = parsing.gin.query_parameter("Runner.agent").selector
    bindings[f"{agent}.jit_compile"] = False
    if agent in ("DQNAgent", "SACAgent", "TD3Agent"):
        bindings |= {f"{agent}.min_replay_history": 8, f"{agent}.batch_size": 2}
        bindings |= {"Runner.num_envs": 2, f"{agent}.replay_capacity": 1000}
    if preset in offline_toys.AGENTS:
        env = functools.partial(gym.make, task_of(preset))
        bindings[f"{agent}.dataset"] = offline_toys.at_random(env, 1)
    if agent == "BCAgent":
        shape = (4, 36, 36) if "atari" in preset else (4, 4)
        frames = np.zeros(shape, np.uint8)
        bindings["BCAgent.dataset"] = {"observations": frames, "actions": [0] * 4}
    return bindings


def graphs_of(files, monkeypatch):
    """Trains until the learner's graphs have been called, with zeros for all results."""
    traces = []

    def execute(self, tensors):
        if self not in traces:
            traces.append(self)
        return tf.zeros(self.concrete.outputs[0].shape, tf.float64)

    monkeypatch.setattr(compiled.Trace, "execute", execute)
    with parsing.isolated():
        parsing.parse(files, [], {})
        bindings = small_settings(files[0])
    with parsing.isolated():
        parsing.parse(files, [], {**bindings, "Runner.steps": 100_000})
        runner = Runner()
        agent = runner.build()
        if envs := runner.envs:
            envs.reset(0)
            agent.actor.act(envs.observation, envs.first)
        updates = agent._settings.get("policy_delay", 1)
        while agent._averages.sums.get("loss", [0, 0])[1] < updates:
            if envs:
                agent.observe(envs.step(agent.act(envs.observation, envs.first)))
            else:
                agent.update()
        if agent.replay is not None:
            agent._sync_targets()
        has_big_frames = "atari" in files[0] or "pixels" in files[0]
        assert isinstance(agent.actor.stacker, DeviceStacker) == has_big_frames
        runner.close()
    return [trace.concrete for trace in traces]


@pytest.mark.parametrize(
    "files",
    [[preset] for preset in PRESETS]
    + [["rainbow_atari", "fast"], ["pqn_atari", "fast"]],
    ids="+".join,
)
def test_a_presets_graphs_stay_on_a_gpu(files, monkeypatch):
    graphs = graphs_of(files, monkeypatch)
    is_offline = files[0].startswith("bc") or files[0] in offline_toys.AGENTS
    assert len(graphs) >= (1 if is_offline else 2)
    assert set().union(*map(faults, graphs)) == set()


def test_a_round_of_prioritized_updates_stays_on_a_gpu(monkeypatch, tmp_path):
    (tmp_path / "round.gin").write_text(
        "Runner.overlap = True\nDQNAgent.update_period = 1\n"
    )
    graphs = graphs_of(["rainbow_atari", tmp_path / "round.gin"], monkeypatch)
    assert any(node.op in LOOPS for graph in graphs for node in nodes_of(graph))
    assert set().union(*map(faults, graphs)) == set()


def test_the_faults_that_it_looks_for_are_found():
    def bad(frames):
        picked = tf.reduce_sum(tf.cast(tf.gather(frames, [0]), tf.float32))
        chosen = tf.cond(picked > 0, lambda: picked, lambda: -picked)
        return loops.mean_over_loop(2, lambda i: {"x": chosen}, lambda m: m["x"] > 0)

    assert faults(trace(bad, np.zeros((2, 3), np.uint8))) == {
        "GatherV2 of ['int32', 'uint8'] on GPU",
        "a condition",
        "a loop that waits for the device",
    }


@settings(max_examples=20)
@given(
    dtype=st.sampled_from([np.uint8, np.int8, np.int16, np.uint32, np.uint64]),
    row_shape=st.lists(st.sampled_from([1, 3, 8]), max_size=2),
    rows=st.sampled_from([2, [2, 0, 2]]),
)
def test_rows_of_any_integers_are_gathered_on_a_gpu(dtype, row_shape, rows):
    limits = np.iinfo(dtype)
    rng = np.random.default_rng(0)
    array = rng.integers(limits.min, limits.max, (3, *row_shape), dtype, endpoint=True)
    arguments = array, np.array(rows, np.int32)
    picked = hardware.gather_rows(*map(tf.constant, arguments))
    np.testing.assert_array_equal(picked, array[rows], strict=True)
    assert not faults(trace(hardware.gather_rows, *arguments))


def test_xla_compiles_learning_by_default_on_a_gpu_and_is_left_open_on_a_cpu(
    monkeypatch,
):
    assert compiled.Compiled(tf.abs, None).jit_compile
    assert not compiled.Compiled(tf.abs, False).jit_compile
    monkeypatch.setattr(hardware, "has_gpu", lambda: False)
    assert compiled.Compiled(tf.abs, None).jit_compile is None


def test_adam_takes_its_powers_once_for_all_variables(monkeypatch):
    *_, update, _ = graphs_of(["rainbow_atari"], monkeypatch)
    counts = collections.Counter(node.op for node in nodes_of(update))
    assert (counts["ResourceApplyAdam"], counts["Pow"]) == (10, 2)
