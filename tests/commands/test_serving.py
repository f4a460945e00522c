"""The export's `serving_default`, as TensorFlow Serving and the converters see it."""

import functools
import json

import numpy as np
import pytest
import tensorflow as tf
import toys
from gymnasium import spaces
from support import TESTS

import tfagents_lite

SMALL = {
    "Runner.eval_episodes": 0,
    "Runner.num_envs": 1,
    "MLP.hidden_sizes": [8],
    "PPOAgent.jit_compile_actor": False,
}
VECTOR = spaces.Box(-9, 9, (3,), np.float32)


def exported(folder, observation_space, preset="ppo_cartpole", bindings=None, **toy):
    """Returns an untrained policy, and its export's folder."""
    env = functools.partial(toys.Anything, observation_space=observation_space, **toy)
    bindings = SMALL | (bindings or {})
    tfagents_lite.train(folder / "run", preset, bindings, env=env, steps=1)
    tfagents_lite.export(folder / "run", out=folder / "model")
    return tfagents_lite.load(folder / "run"), folder / "model"


def as_tflite(model):
    content = tf.lite.TFLiteConverter.from_saved_model(str(model)).convert()
    return tf.lite.Interpreter(model_content=content).get_signature_runner()


def as_served(model):
    return tf.saved_model.load(model).signatures["serving_default"]


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
def test_the_serving_signature_is_the_policy_and_tflite_converts_it(tmp_path):
    policy, model = exported(tmp_path, VECTOR, action_space=spaces.Discrete(5, start=3))
    observations = np.random.default_rng(0).normal(size=(20, 3)).astype(np.float32)
    expected = [policy.act(observation) for observation in observations]
    assert len(set(expected)) > 1
    for serve in (as_served(model), as_tflite(model)):
        outputs = serve(observation=observations)
        assert sorted(outputs) == ["action", "probabilities", "value"]
        np.testing.assert_array_equal(outputs["action"], expected)


@pytest.mark.filterwarnings("ignore:.*tf.lite.Interpreter is deprecated")
def test_the_serving_signature_carries_frames_and_memory(tmp_path):
    policy, model = exported(
        tmp_path,
        spaces.Dict(Speed=VECTOR),
        "ppo_lstm_cartpole",
        {"make_env.stack_size": 2, "LSTMCore.units": 4, "PPOAgent.num_minibatches": 1},
        action_space=VECTOR,
    )
    speeds = np.random.default_rng(0).normal(size=(6, 1, 3)).astype(np.float32)
    initial = tf.saved_model.load(model).initial_state(1)
    for serve in (as_served(model), as_tflite(model)):
        state = {
            "state_memory": initial["memory"].numpy(),
            "state_frames_Speed": initial["frames"]["Speed"].numpy(),
        }
        for step, speed in enumerate(speeds):
            first = step % 3 == 0
            if first:
                policy.reset()
            outputs = serve(observation_Speed=speed, first=np.array([first]), **state)
            state = {name: outputs[f"next_{name}"] for name in state}
            expected = policy.act({"Speed": speed[0]})
            np.testing.assert_allclose(outputs["action"][0], expected, atol=1e-6)


def test_keys_that_give_one_tensor_name_are_told_apart(tmp_path):
    space = spaces.Dict({"a b": VECTOR, "a_b": VECTOR})
    policy, model = exported(tmp_path, space, action_space=VECTOR)
    assert json.loads((model / "protocol.json").read_text())["inputs"] == {
        "observation_a_b": ["observation", "a b"],
        "observation_a_b_": ["observation", "a_b"],
    }
    one, other = np.float32([[[1, 2, 3]], [[-3, 0, 1]]])
    outputs = as_served(model)(observation_a_b=one, observation_a_b_=other)
    expected = policy.act({"a b": one[0], "a_b": other[0]})
    np.testing.assert_allclose(outputs["action"][0], expected, atol=1e-6)


def test_a_stored_export_of_format_2_serves_and_acts():
    """Never remake this fixture."""
    model = TESTS / "fixtures/format_2/export"
    protocol = json.loads((model / "protocol.json").read_text())
    assert protocol["format"] == 2
    assert list(protocol["inputs"]) == ["first", "observation", "state_frames"]
    policy = tf.saved_model.load(model)
    # It was trained on toys.Cue of length 2, so it names the cue of one step ago.
    cues, blanks = np.float32([[[1, 0, 0], [0, 1, 0]], [[0, 0, 1], [0, 0, 1]]])
    _, state = policy.act(cues, np.ones(2, bool), policy.initial_state(2))
    outputs = policy.signatures["serving_default"](
        observation=blanks, first=np.zeros(2, bool), state_frames=state["frames"]
    )
    assert outputs["action"].numpy().tolist() == [0, 1]
