"""An agent's deterministic policy as the functions of a SavedModel."""

import re
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from tfagents_lite import specs
from tfagents_lite.agents.base import Agent, Mode
from tfagents_lite.networks import weights

State = dict[str, specs.Nest]


class PolicyGraph:
    """One step of a policy, on nests (`act`) and on named tensors (`serving_default`).

    Attributes:
        inputs: For each input of `serving_default`, its path in the arguments of `act`.
        outputs: For each output, its path in the action or in the next state.
    """

    def __init__(self, agent: Agent) -> None:
        self._agent = agent
        self._spec = spec = agent.spec
        # One row of zeros of each, which gives its structure, shapes and dtypes.
        self._observation = specs.zeros(spec.observation_space)
        self._state: State = {"memory": np.zeros(agent.memory_size, np.float32)}
        if spec.stack_size > 1:
            self._state["frames"] = spec.blank_stack()
        self._served_state = dict(self._state)
        if not agent.memory_size:
            del self._served_state["memory"]
        self._served = {"observation": self._observation}
        if self._served_state:
            self._served |= {"first": np.zeros((), bool), "state": self._served_state}
        if agent.memory_feedback:
            self._served["reward"] = np.zeros((), np.float32)
        self.inputs = _tensor_names(self._served)
        self.outputs = _tensor_names(
            {"action": specs.zeros(spec.action_space), "next_state": self._served_state}
        )

    def save(self, folder: Path) -> None:
        module = tf.Module()
        # A tf.Module does not find Keras variables by itself.
        layers = [layer for part in self._agent.parts.values() for layer in part]
        module.weights = [variable.value for variable in weights.variables(layers)]
        module.initial_state = tf.function(
            self.initial_state, [tf.TensorSpec([], tf.int32)], autograph=False
        )
        arguments = _text_keys((self._observation, np.zeros((), bool), self._state))
        act: Any = self.act
        if self._agent.memory_feedback:
            act = self.act_with_reward
            arguments += (self._served["reward"],)
        module.act = tf.function(
            act, specs.map_nest(_batch_of, arguments), autograph=False
        )
        tensors = list(map(_batch_of, specs.leaves(self._served), self.inputs))
        serve = tf.function(self.serve, tensors, autograph=False)
        tf.saved_model.save(module, str(folder), signatures={"serving_default": serve})

    def initial_state(self, batch_size: tf.Tensor) -> State:
        state = specs.map_nest(
            lambda row: tf.zeros([batch_size, *row.shape], row.dtype), self._state
        )
        return _text_keys(state)

    def act(
        self, observation: specs.Nest, first: tf.Tensor, state: State
    ) -> tuple[specs.Nest, State]:
        observation = _own_keys(observation, like=self._observation)
        state = _own_keys(state, like=self._state)
        return _text_keys(self._step(observation, first, state))

    def act_with_reward(
        self, observation: specs.Nest, first: tf.Tensor, state: State, reward: tf.Tensor
    ) -> tuple[specs.Nest, State]:
        return self.act(observation, first, self._with_reward(state, reward))

    def serve(self, *tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        given = specs.from_leaves(self._served, tensors)
        batch_size = tf.shape(tensors[0])[0]
        first = given["first"] if "first" in given else tf.zeros([batch_size], tf.bool)
        state = {"memory": tf.zeros([batch_size, 0]), **given.get("state", {})}
        if "reward" in given:
            state = self._with_reward(state, given["reward"])
        action, state = self._step(given["observation"], first, state)
        next_state = {name: state[name] for name in self._served_state}
        results = specs.leaves({"action": action, "next_state": next_state})
        return dict(zip(self.outputs, results, strict=True))

    def _with_reward(self, state: State, reward: tf.Tensor) -> State:
        """The memory already holds the last action."""
        assert self._agent.memory_feedback
        return {
            **state,
            "memory": self._agent.memory_feedback(state["memory"], None, reward),
        }

    def _step(
        self, observation: specs.Nest, first: tf.Tensor, state: State
    ) -> tuple[specs.Nest, State]:
        next_state = {}
        if "frames" in state:
            observation = next_state["frames"] = specs.map_nest(
                lambda stack, frame: self._push(stack, frame, first),
                state["frames"],
                observation,
            )
        choice = self._agent.policy(
            observation, first, state["memory"], None, Mode.DETERMINISTIC
        )
        return choice.action, {**next_state, "memory": choice.memory}

    def _push(self, stack: tf.Tensor, frame: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        """Does what `FrameStacker.push` does, whose writes in place a graph cannot make."""
        frame = frame[..., None]
        fill = frame if self._spec.fill_behavior == "first" else tf.zeros_like(frame)
        starts = tf.reshape(first, [-1] + [1] * (stack.shape.rank - 1))
        return tf.concat([tf.where(starts, fill, stack[..., 1:]), frame], axis=-1)


def _tensor_names(nest: specs.Nest) -> dict[str, list[str | int]]:
    """Names each leaf after its path, as in 'observation_image', in the order of `leaves`."""
    names: dict[str, list[str | int]] = {}
    for path in specs.paths(nest):
        name = re.sub(r"[^A-Za-z0-9_]", "_", "_".join(map(str, path)))
        # TensorFlow's graphs take names that differ only in case for the same.
        while name.lower() in map(str.lower, names):
            name += "_"
        names[name] = [key if isinstance(key, int) else str(key) for key in path]
    return names


def _batch_of(row: np.ndarray, name: str | None = None) -> tf.TensorSpec:
    return tf.TensorSpec([None, *row.shape], row.dtype, name)


def _text_keys(nest: Any) -> Any:
    """Turns the key 2 into '2': a SavedModel's dicts can have only text keys."""
    if isinstance(nest, dict):
        return {str(key): _text_keys(child) for key, child in nest.items()}
    return tuple(map(_text_keys, nest)) if isinstance(nest, tuple) else nest


def _own_keys(nest: Any, like: Any) -> Any:
    """Undoes `_text_keys`."""
    if isinstance(like, dict):
        return {key: _own_keys(nest[str(key)], child) for key, child in like.items()}
    return tuple(map(_own_keys, nest, like)) if isinstance(like, tuple) else nest
