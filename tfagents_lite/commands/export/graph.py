"""An agent's policy as TensorFlow functions, which every format is made from."""

import contextlib
import math
import re
from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from tfagents_lite import specs
from tfagents_lite.agents import Agent, Mode
from tfagents_lite.commands import policy_step
from tfagents_lite.commands.export import sampling, table_labels
from tfagents_lite.networks import distributions, weights

State = dict[str, specs.Nest]


class PolicyGraph:
    """One step of a policy, on nests (`act`) and on named tensors (`serve`).

    Args:
        narrow: Whether to compute only in the dtypes that small runtimes have kernels
            for. Inputs and outputs keep their own.
        samples: Whether `serve` takes `noise` and acts as evaluation does. Otherwise it
            takes the best action.

    Attributes:
        serve: The `tf.function` behind a signature.
        in_float64: The observation's leaves that even a narrow graph cannot narrow.
        noise_size: How many random numbers `serve` takes for each row.
        inputs: For each input of `serve`, its path in the arguments of `act`.
        outputs: For each output, its path in the results of `Policy.step` or the next state.
        metadata: The names of a table's columns and choices, if the policy has any.
        tensors: The shape and dtype of each input and output.
    """

    def __init__(
        self, agent: Agent, narrow: bool = False, samples: bool = False
    ) -> None:
        self._agent = agent
        self._narrow = narrow
        self._spec = spec = agent.spec
        self.metadata = table_labels.metadata(spec)
        self._layers = [layer for part in agent.parts.values() for layer in part]
        self.in_float64: list[int] = []
        if narrow:
            _use_finite_softplus(self._layers)
            if (normalizer := agent._scaling.normalizer) is not None:
                normalizer.use_float32_where_it_is_enough()
                self.in_float64 = list(normalizer.in_float64)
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
        self.noise_size = self._count_draws() if samples else 0
        if self.noise_size:
            self._served["noise"] = np.zeros(self.noise_size, np.float32)
        self.inputs = tensor_names(self._served)
        self.outputs: dict[str, list[str | int]] = {}  # Tracing `serve` fills it.
        signature = list(map(_batch_of, specs.leaves(self._served), self.inputs))
        self.serve = tf.function(self._serve, signature, autograph=False)
        results = self.serve.get_concrete_function().structured_outputs
        self.tensors = dict(zip(self.inputs, signature)) | dict(results)

    def module(self, with_act: bool) -> tf.Module:
        """Returns what holds the weights, and if asked `act` and `initial_state`."""
        module = tf.Module()
        # A tf.Module does not find Keras variables by itself.
        module.weights = [
            variable.value for variable in weights.variables(self._layers)
        ]
        if not with_act:
            return module
        for name in self.metadata.keys() - {"action_choices"}:
            setattr(module, name, tf.Variable(self.metadata[name], trainable=False))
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
        return module

    def with_matrices_as_inputs(self) -> tuple[Any, dict[str, keras.Variable]]:
        """Returns a `serve` that also takes the agent's weight matrices, and those by name."""
        variables = {id(x): x for x in weights.variables(self._layers) if x.ndim == 2}
        matrices = {f"matrix_{i}": x for i, x in enumerate(variables.values())}
        count = len(self.inputs)

        def serve(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
            with keras.StatelessScope(list(zip(matrices.values(), tensors[count:]))):
                return self._serve(*tensors[:count])

        signature = [
            *self.serve.input_signature,
            *(tf.TensorSpec(x.shape, x.dtype, name) for name, x in matrices.items()),
        ]
        return tf.function(serve, signature, autograph=False), matrices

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
        action, state, _ = self._step(observation, first, state)
        return _text_keys((table_labels.labelled(self._spec, action), state))

    def act_with_reward(
        self, observation: specs.Nest, first: tf.Tensor, state: State, reward: tf.Tensor
    ) -> tuple[specs.Nest, State]:
        return self.act(observation, first, self._with_reward(state, reward))

    def call_act(self, model: Any, inputs: Mapping[str, Any]) -> dict[str, Any]:
        """Runs a loaded SavedModel's `act` on the inputs of `serve`, and names its results."""
        given = specs.from_leaves(self._served, [inputs[name] for name in self.inputs])
        given = _text_keys(given)
        batch_size = len(specs.leaves(given)[0])
        action, state = model.act(
            given["observation"],
            given.get("first", np.zeros(batch_size, bool)),
            {**model.initial_state(batch_size), **given.get("state", {})},
            *([given["reward"]] if "reward" in given else []),
        )
        action = _own_keys(action, like=specs.nest_of(self._spec.action_space))
        return named(self.results(action, _own_keys(state, like=self._state), {}))

    def results(
        self, action: specs.Nest, state: State, found: Mapping[str, specs.Nest]
    ) -> dict[str, specs.Nest]:
        """Returns the nest whose leaves are the outputs of `serve`."""
        next_state = {name: state[name] for name in self._served_state}
        return {"action": action, "next_state": next_state, **found}

    def _count_draws(self) -> int:
        noise = sampling.Noise(None)

        def step(*tensors: tf.Tensor) -> dict[str, tf.Tensor]:
            return self._outputs(specs.from_leaves(self._served, tensors), noise)

        # Leaves, since TensorFlow cannot sort a dict's keys if they are of several types.
        signature = list(map(_batch_of, specs.leaves(self._served)))
        traced = tf.function(step, signature, autograph=False).get_concrete_function()
        for operation in traced.graph.get_operations():
            if re.match("Random|Rng|Multinomial|TruncatedNormal", operation.type):
                sampling.refuse(f"its op {operation.type} does not draw from rng")
        return noise.used

    def _serve(self, *tensors: tf.Tensor) -> dict[str, tf.Tensor]:
        given = specs.from_leaves(self._served, tensors)
        noise = sampling.Noise(given["noise"]) if self.noise_size else None
        return self._outputs(given, noise)

    def _outputs(
        self, given: dict[str, Any], noise: sampling.Noise | None
    ) -> dict[str, tf.Tensor]:
        batch_size = tf.shape(specs.leaves(given)[0])[0]
        first = given["first"] if "first" in given else tf.zeros([batch_size], tf.bool)
        state = {"memory": tf.zeros([batch_size, 0]), **given.get("state", {})}
        if "reward" in given:
            state = self._with_reward(state, given["reward"])
        action, state, extras = self._step(given["observation"], first, state, noise)
        action = table_labels.labelled(self._spec, action)
        results = self.results(action, state, policy_step.from_extras(extras, None))
        self.outputs = tensor_names(results)
        return named(results)

    def _with_reward(self, state: State, reward: tf.Tensor) -> State:
        """The memory already holds the last action."""
        assert self._agent.memory_feedback
        return {
            **state,
            "memory": self._agent.memory_feedback(state["memory"], None, reward),
        }

    def _step(
        self,
        observation: specs.Nest,
        first: tf.Tensor,
        state: State,
        noise: sampling.Noise | None = None,
    ) -> tuple[specs.Nest, State, Any]:
        """Returns the action, the next state and the policy's extras."""
        next_state = {}
        observation = self._narrowed(observation)
        if "frames" in state:
            observation = specs.map_nest(
                lambda stack, frame: self._push(stack, frame, first),
                self._narrowed(state["frames"]),
                observation,
            )
            next_state["frames"] = specs.map_nest(
                lambda stack, old: tf.cast(stack, old.dtype),
                observation,
                state["frames"],
            )
        agent = self._agent
        mode = agent.evaluation_mode if noise else Mode.DETERMINISTIC
        with distributions.in_float32() if self._narrow else contextlib.nullcontext():
            choice = agent.policy(observation, first, state["memory"], noise, mode)
            action, memory = choice.action, choice.memory
            if noise and agent.epsilon_eval:
                action = sampling.explore(
                    self._spec, observation, action, agent.epsilon_eval, noise
                )
                if agent.memory_feedback:  # The reward is not known yet.
                    memory = agent.memory_feedback(
                        memory, action, tf.zeros_like(memory[:, 0])
                    )
        return action, {**next_state, "memory": memory}, choice.extras

    def _narrowed(self, nest: specs.Nest) -> specs.Nest:
        if not self._narrow:
            return nest
        leaves = [
            x if i in self.in_float64 else tf.cast(x, _narrow_dtype(x.dtype))
            for i, x in enumerate(specs.leaves(nest))
        ]
        return specs.from_leaves(nest, leaves)

    def _push(self, stack: tf.Tensor, frame: tf.Tensor, first: tf.Tensor) -> tf.Tensor:
        """Does what `FrameStacker.push` does, whose writes in place a graph cannot make."""
        *shape, depth = stack.shape[1:]
        size = math.prod(shape)
        if not size:
            return stack
        if self._narrow and len(shape) > 2:  # Too many axes for LiteRT's kernels.
            flat = tf.reshape(stack, [-1, size, depth])
            flat = self._push(flat, tf.reshape(frame, [-1, size]), first)
            return tf.reshape(flat, [-1, *shape, depth])
        frame = frame[..., None]
        fill = frame if self._spec.fill_behavior == "first" else tf.zeros_like(frame)
        starts = tf.reshape(first, [-1] + [1] * (stack.shape.rank - 1))
        return tf.concat([tf.where(starts, fill, stack[..., 1:]), frame], axis=-1)


def named(nest: specs.Nest) -> dict[str, Any]:
    """Returns the leaves under their `tensor_names`."""
    return dict(zip(tensor_names(nest), specs.leaves(nest), strict=True))


def tensor_names(nest: specs.Nest) -> dict[str, list[str | int]]:
    """Names each leaf after its path, as in 'observation_image', in the order of `leaves`."""
    names: dict[str, list[str | int]] = {}
    for path in specs.paths(nest):
        name = re.sub(r"[^A-Za-z0-9_]", "_", "_".join(map(str, path)))
        # TensorFlow's graphs take names that differ only in case for the same.
        while name.lower() in map(str.lower, names):
            name += "_"
        names[name] = [key if isinstance(key, int) else str(key) for key in path]
    return names


def _use_finite_softplus(layers: list[keras.Layer]) -> None:
    """LiteRT turns softplus into log(1 + exp(x)), which is infinite above 88."""

    def softplus(x: tf.Tensor) -> tf.Tensor:
        return tf.nn.relu(x) + tf.math.log(1 + tf.exp(-tf.abs(x)))

    for sublayer in (each for layer in layers for each in layer._flatten_layers()):
        activation = getattr(sublayer, "activation", None)
        if activation is keras.activations.softplus:
            sublayer.activation = softplus
        elif activation is keras.activations.log_sigmoid:
            sublayer.activation = lambda x: -softplus(-x)


def _narrow_dtype(dtype: tf.DType) -> tf.DType:
    """Returns a dtype that holds all that a network reads of `dtype`."""
    if dtype.is_floating:
        return tf.float32
    return tf.int32 if dtype.size < 4 or dtype == tf.int32 else tf.int64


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
