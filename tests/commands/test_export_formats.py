"""Every agent and space in LiteRT and ONNX, run here apart from the check in `export`."""

import functools
import json
import sys

import gin
import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
import toys
from ai_edge_litert.interpreter import Interpreter
from gymnasium import spaces
from support import TESTS, command, run
from untrained import VECTOR, Masking, make_run

import tfagents_lite
from tfagents_lite import UserError, specs
from tfagents_lite.commands.export.formats import import_onnxruntime
from tfagents_lite.networks import distributions

CONVERTED = ["litert", "onnx"]
MASKED = functools.partial(Masking, action_space=spaces.Discrete(4, start=5))
PIXELS = functools.partial(
    toys.Anything, observation_space=spaces.Box(0, 255, (12, 12), np.uint8)
)
NESTED = functools.partial(toys.Anything, action_space=toys.EVERY_ACTION)
DOUBLES = functools.partial(
    toys.Anything,
    observation_space=spaces.Box(-np.inf, np.inf, (3,), np.float64),
    action_space=spaces.Box(-0.1, 0.3, (2,), np.float64),
)
STACK = {"make_env.stack_size": 3}
DEMONSTRATIONS = {"observations": [[90], [110]] * 8, "actions": [0, 1] * 8}


def ppo_with(core):
    bindings = {"PPOAgent.core": core, f"{core[1:]}.units": 4}
    return "ppo", MASKED, bindings | {"PPOAgent.normalize_observations": True}


def dqn_with(value, **bindings):
    bindings = {f"DQNAgent.{name}": setting for name, setting in bindings.items()}
    return "dqn", MASKED, bindings | {"DQNAgent.value": value}


QUICK = {
    "r2d2": ("r2d2", MASKED, STACK),
    "ppo_nested": ("ppo", NESTED, STACK | {"PPOAgent.normalize_observations": True}),
    "iqn_impala": (
        "dqn",
        PIXELS,
        STACK
        | {
            "DQNAgent.network": "@ImpalaCNN",
            "ImpalaCNN.filters": [2],
            "ImpalaCNN.spectral_norm": True,
            "ImpalaCNN.final_pool": True,
            "DQNAgent.value": "@ImplicitQuantileValue",
            "DQNAgent.noisy": True,
        },
    ),
}
SLOW = {
    "sac": ("sac", DOUBLES, STACK | {"make_env.fill_behavior": "first"}),
    "dqn": dqn_with("@ScalarValue", dueling=False),
    "c51": dqn_with("@CategoricalValue", noisy=True, separate_streams=True),
    "c51_rescaled": dqn_with("@CategoricalValue", rescale_values=True),
    "qr_dqn": dqn_with("@QuantileValue", renormalize_features=True),
    "pqn": ("pqn", MASKED, {}),
    "pqn_lstm_pixels": (
        "pqn",
        PIXELS,
        {
            "PQNAgent.core": "@LSTMCore",
            "PQNAgent.num_minibatches": 1,
            "PQNAgent.network": "@NatureCNN",
            "NatureCNN.layer_norm": True,
        },
    ),
    "ppo_lstm": ppo_with("@LSTMCore"),
    "ppo_layer_norm_lstm": ppo_with("@LayerNormLSTMCore"),
    "ppo_gru": ppo_with("@GRUCore"),
    "ppo_box": ("ppo", DOUBLES, {}),
    "bc": (
        "bc",
        toys.Counter,
        {"BCAgent.dataset": DEMONSTRATIONS, "BCAgent.normalize_observations": True},
    ),
    "td3": ("td3", DOUBLES, {}),
    "own": (
        None,
        toys.Counter,
        {"Runner.agent": "@OwnAgent", "OwnAgent.extras": "unbatched"},
    ),
}


def opened(folder):
    """Returns the protocol, and a function from inputs to outputs."""
    protocol = json.loads((folder / "protocol.json").read_text())
    if protocol["model"] == "onnx":
        onnx.checker.check_model(folder / "policy.onnx", full_check=True)
        session = import_onnxruntime().InferenceSession(folder / "policy.onnx")
        names = [output.name for output in session.get_outputs()]
        return protocol, lambda **inputs: dict(zip(names, session.run(names, inputs)))
    if protocol["model"] == "litert":
        assert b"Flex" not in (folder / "policy.tflite").read_bytes()
        interpreter = Interpreter(str(folder / "policy.tflite"))
        return protocol, interpreter.get_signature_runner("serving_default")
    return protocol, tf.saved_model.load(folder).signatures["serving_default"]


def at(nest, path):
    for key in path:
        if isinstance(nest, dict):
            nest = {str(name): child for name, child in nest.items()}
            key = str(key)
        nest = nest[key]
    return nest


def assert_plays_as_load_does(policy, folder, env, rows):
    """Plays two episodes, with nothing but protocol.json to go by."""
    protocol, model = opened(folder)
    state = {
        name: np.zeros([rows, *tensor["shape"][1:]], tensor["dtype"])
        for name, tensor in protocol["tensors"].items()
        if name.startswith("state_")
    }
    games = [env() for _ in range(rows)]
    for step in range(6):
        first = step % 3 == 0
        if first:
            policy.reset()
            frames = [game.reset(seed=step + i)[0] for i, game in enumerate(games)]
            rewards = [0] * rows
        given = {
            "observation": specs.batch(games[0].observation_space, frames),
            "first": np.full(rows, first),
            "reward": np.float32(rewards),
        }
        expected = vars(policy.step(given["observation"], given["reward"]))
        paths = protocol["inputs"].items()
        inputs = {name: at(given, path) for name, path in paths if name not in state}
        outputs = {name: np.array(x) for name, x in model(**inputs, **state).items()}
        state = {name: outputs.pop(f"next_{name}") for name in state}
        assert len(outputs) == len(specs.leaves(expected))
        for name, value in outputs.items():
            wanted = at(expected, protocol["outputs"][name])
            assert (value.dtype, value.shape) == (wanted.dtype, wanted.shape)
            assert value.dtype == protocol["tensors"][name]["dtype"]
            np.testing.assert_allclose(
                np.float64(value), np.float64(wanted), atol=2e-4, err_msg=name
            )
        actions = specs.unbatch(expected["action"])
        frames, rewards, *_ = zip(*(g.step(a) for g, a in zip(games, actions)))


def export_and_play(run, env, formats):
    policy = tfagents_lite.load(run, batch_size=3)
    for name in formats:
        out = run.parent / name
        tfagents_lite.export(run, out=out, format=name)
        assert_plays_as_load_does(policy, out, env, rows=3)


@pytest.mark.parametrize(
    "case", [*QUICK, *(pytest.param(case, marks=pytest.mark.slow) for case in SLOW)]
)
def test_a_converted_policy_plays_as_load_does(case, tmp_path):
    agent, env, bindings = (QUICK | SLOW)[case]
    export_and_play(make_run(tmp_path, agent, env, bindings), env, CONVERTED)
    for name, file in (("litert", "policy.tflite"), ("onnx", "policy.onnx")):
        assert {p.name for p in (tmp_path / name).iterdir()} == {file, "protocol.json"}


def test_an_onnx_model_holds_only_the_matrices_that_it_reads(tmp_path):
    env = functools.partial(toys.Anything, observation_space=VECTOR)
    bindings = {"DQNAgent.noisy": True, "DQNAgent.dueling": False}
    folder = make_run(tmp_path, "dqn", env, bindings)
    tfagents_lite.export(folder, out=tmp_path / "model", format="onnx")
    graph = onnx.load(tmp_path / "model/policy.onnx").graph
    assert [tensor.name for tensor in graph.input] == ["observation"]
    rows = [x.dims[0] for x in graph.initializer if x.name.startswith("matrix_")]
    assert sorted(rows) == [3, 8, 128]  # The noise's scales would repeat 8 and 128.


class Branching(keras.Layer):
    """Reads its one matrix only inside a branch."""

    def build(self, shape):
        self.kernel = self.add_weight((shape[-1], shape[-1]))

    def call(self, x):
        is_large = tf.reduce_max(x) > -100
        return tf.cond(is_large, lambda: tf.matmul(x, self.kernel), lambda: x)


gin.external_configurable(Branching)


def test_an_onnx_model_keeps_a_matrix_that_only_a_branch_reads(tmp_path):
    env = functools.partial(toys.Anything, observation_space=VECTOR)
    folder = make_run(tmp_path, "dqn", env, {"DQNAgent.network": "@Branching"})
    export_and_play(folder, env, ["onnx"])


def test_the_protocol_names_every_tensor_of_a_saved_model(tmp_path):
    export_and_play(make_run(tmp_path, *QUICK["r2d2"]), MASKED, ["savedmodel"])
    protocol, _ = opened(tmp_path / "savedmodel")
    state = ["state_frames_action_mask", "state_frames_x", "state_memory"]
    seen = ["observation_action_mask", "observation_x"]
    assert protocol["format"] == 3
    assert list(protocol["inputs"]) == ["first", *seen, "reward", *state]
    next_state = [f"next_{name}" for name in state]
    assert list(protocol["outputs"]) == ["action", *next_state, "q_values", "value"]
    frames = protocol["tensors"]["state_frames_action_mask"]
    assert frames == {"dtype": "int8", "shape": [None, 4, 3]}


@pytest.mark.parametrize("agent", ["dqn", pytest.param("ppo", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CONVERTED)
def test_a_converted_policy_gives_a_legal_action_whatever_it_is_shown(
    agent, name, tmp_path
):
    out = tmp_path / "model"
    tfagents_lite.export(make_run(tmp_path, agent, MASKED), out=out, format=name)
    x = np.float32([[np.nan], [np.inf], [-np.inf], [1e30], [-1e30]]).repeat(3, axis=1)
    mask = np.int8([[0, 0, 1, 0]] * 5)
    outputs = opened(out)[1](observation_action_mask=mask, observation_x=x)
    assert outputs["action"].tolist() == [7] * 5


@gin.configurable
class EveryActivation(keras.Layer):
    """Applies each of Keras's activations that needs no argument, side by side."""

    def __init__(self):
        super().__init__()
        others = {"deserialize", "get", "serialize", "threshold"}
        names = sorted(name for name in dir(keras.activations) if name[0] != "_")
        self.branches = [keras.layers.Dense(2, n) for n in names if n not in others]

    def call(self, x):
        # Logarithms, so that no branch's numbers hide those of another.
        results = [abs(branch(x)) for branch in self.branches]
        return tf.math.log(1 + tf.minimum(tf.concat(results, axis=1), 1e9))


@pytest.mark.parametrize("name", CONVERTED)
def test_every_keras_activation_converts(name, tmp_path):
    env = functools.partial(toys.Anything, observation_space=VECTOR)
    folder = make_run(tmp_path, "dqn", env, {"DQNAgent.network": "@EveryActivation"})
    tfagents_lite.export(folder, out=tmp_path / name, format=name)
    # The last two rows are large enough for an exponential to overflow.
    x = np.float32([[1, -2, 3], [500, -900, 700], [-500, 900, -700]])
    actual = opened(tmp_path / name)[1](observation=x)["q_values"]
    expected = tfagents_lite.load(folder, batch_size=3).step(x).q_values
    np.testing.assert_allclose(actual, expected, atol=1e-3)


def test_float32_arithmetic_stays_inside_a_float64_box():
    space = spaces.Box(-0.1, 0.3, (2,), np.float64)
    assert float(np.float32(0.3)) > 0.3 and float(np.float32(-0.1)) < -0.1
    codec, raw = distributions.ActionCodec(space), tf.constant([[-5.0, 5.0]])
    with distributions.in_float32():
        action = codec.decode(raw).numpy()[0]
    assert space.contains(action)
    np.testing.assert_allclose(action, [-0.1, 0.3], rtol=2e-7)
    assert codec.decode(raw).numpy().tolist() == [[-0.1, 0.3]]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:.*WARN")
def test_awkward_dtypes_and_keys_convert(tmp_path):
    dtypes = "bool int8 uint8 int16 uint16 int32 uint32 int64 float16 float64".split()
    boxes = [(d, spaces.Box(0, 1 if d == "bool" else 7, (2,), d)) for d in dtypes]
    keys = [(key, VECTOR) for key in ("A", "a", "a b", "a/b", "é", "", 2, None)]
    far = ("far", spaces.Discrete(3, start=2**30))
    shapes = [
        (f"shape {shape}", spaces.Box(0, 1, shape))
        for shape in [(), (0,), (2, 2, 2, 2), (3, 8, 8), (0, 2, 2)]
    ]
    env = functools.partial(
        toys.Anything,
        observation_space=spaces.Dict([*boxes, *keys, far, *shapes]),
        action_space=spaces.Dict([*boxes[:-2], *keys, far]),
    )
    export_and_play(make_run(tmp_path, "ppo", env, STACK), env, CONVERTED)


def test_litert_refuses_uint64_by_name(tmp_path):
    space = spaces.Dict(count=spaces.Box(0, 9, (1,), np.uint64))
    env = functools.partial(toys.Anything, observation_space=space)
    folder = make_run(tmp_path, "dqn", env)
    with pytest.raises(UserError, match="uint64, the dtype of observation_count"):
        tfagents_lite.export(folder, out=tmp_path / "model", format="litert")
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize("name", CONVERTED)
def test_an_op_that_the_format_lacks_is_named(name, tmp_path):
    bindings = {"Runner.agent": "@OwnAgent", "OwnAgent.operation": "digamma"}
    folder = make_run(tmp_path, None, toys.Counter, bindings)
    with pytest.raises(UserError, match="cannot be converted.*Digamma"):
        tfagents_lite.export(folder, out=tmp_path / "model", format=name)
    assert list(tmp_path.iterdir()) == [folder]


@pytest.mark.parametrize(
    ("name", "module", "message"),
    [
        ("litert", "ai_edge_litert.interpreter", r"pip install '.\[litert\]'"),
        ("onnx", "tf2onnx.convert", r"pip install '.\[onnx\]'"),
        ("onnx", "onnxruntime", r"pip install '.\[onnx\]'"),
        ("tflite", "onnx", "format must be one of"),
    ],
)
def test_a_missing_extra_or_an_unknown_format_is_refused_first(
    name, module, message, tmp_path, monkeypatch
):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(UserError, match=message):
        tfagents_lite.export(tmp_path / "no run", out=tmp_path / "model", format=name)


@pytest.mark.slow
@pytest.mark.parametrize("name", CONVERTED)
def test_the_command_takes_a_format(name, tmp_path):
    folder, out = make_run(tmp_path, "dqn", MASKED), tmp_path / "a é"
    arguments = [f"--base_dir={folder}", f"--out={out}", f"--format={name}"]
    result = run(command("export", *arguments), check=True)
    assert "It acts as the policy does." in result.stderr
    assert opened(out)[0]["model"] == name


@pytest.mark.parametrize("name", CONVERTED)
def test_a_stored_export_of_format_3_runs(name):
    """Never remake these fixtures."""
    protocol, model = opened(TESTS / "fixtures/export_3" / name)
    assert protocol["format"] == 3
    # It was trained on toys.Cue of length 2, so it names the cue of one step ago.
    cues, blanks = np.float32([[[1, 0, 0], [0, 1, 0]], [[0, 0, 1], [0, 0, 1]]])
    frames = np.zeros([2, *protocol["tensors"]["state_frames"]["shape"][1:]], "float32")
    for observation, first in ((cues, True), (blanks, False)):
        outputs = model(
            observation=observation, first=np.full(2, first), state_frames=frames
        )
        frames = outputs["next_state_frames"]
    assert outputs["action"].tolist() == [0, 1]
    assert outputs["value"].tolist() == outputs["q_values"].max(axis=1).tolist()
