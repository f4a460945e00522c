"""Runs a written model beside the policy that it was made from, on made-up episodes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from tfagents_lite import errors, specs
from tfagents_lite.agents import Agent, Mode
from tfagents_lite.commands import policy_step
from tfagents_lite.commands.export import samples, sampling, table_labels
from tfagents_lite.commands.export.formats import Model
from tfagents_lite.commands.export.graph import PolicyGraph, named
from tfagents_lite.device.compiled import Compiled
from tfagents_lite.envs.masks import ActionMask

ROWS = 4
STEPS = 12  # And as many more as it takes to fill a stack.
TOLERANCE = 1e-3  # As a share of the largest number in an output.
_NEGLIGIBLE = 1e-5  # An error this small passes, however small the output.
_ROUNDING = 1e-6  # Some last digits of a float32, as a share of it.
# With no scores to show a tie, this many actions may differ. A part of one counts in part.
_UNEXPLAINED = 1

Tensors = dict[str, np.ndarray]


class _Differs(Exception):
    pass


def verify(
    agent: Agent, graph: PolicyGraph, models: Sequence[Model], format: str
) -> None:
    """Raises a `UserError` unless each model gives the policy's outputs.

    Each carries its own state through episodes that start at different steps. It runs on
    the whole batch, and on one row alone.
    """
    spec = agent.spec
    rng = np.random.default_rng(0)
    actor = agent.make_actor(ROWS, Mode.DETERMINISTIC)
    sampler = _Sampler(agent, graph.noise_size) if graph.noise_size else None
    players = [
        _Player(model, graph, spec, rows) for model in models for rows in (ROWS, 1)
    ]
    first = np.ones(ROWS, bool)
    steps = STEPS + spec.stack_size
    for step in range(steps):
        observation = samples.observations(spec, ROWS, rng)
        actor.reward = rng.uniform(-1.5, 1.5, ROWS).astype(np.float32)
        decision = actor.decide(observation, first)
        given = {"observation": observation, "first": first, "reward": actor.reward}
        action, memory, extras = decision.action, actor.memory.numpy(), decision.extras
        if sampler:
            given["noise"] = sampler.draw(rng)
            action, memory, extras = sampler.step(decision.stack, **given)
        state = {"frames": decision.stack, "memory": memory}
        expected = graph.results(action, state, policy_step.from_extras(extras, ROWS))
        # Row 0 plays one long episode, then a short one. The others end at random.
        first = rng.random(ROWS) < 0.25
        first[0] = step == steps - 4
        for player in players:
            try:
                first[player.step(given, expected)] = True
            except _Differs as difference:
                raise errors.UserError(
                    f"The {format} model differs from the policy, so nothing was written. "
                    f"At step {step + 1} of the check, {difference}."
                ) from difference.__cause__


class _Sampler:
    """Acts as evaluation does, with given noise. It explores in NumPy, as an actor does."""

    def __init__(self, agent: Agent, noise_size: int) -> None:
        self._agent = agent
        self._noise_size = noise_size
        self._memory = np.zeros((ROWS, agent.memory_size), np.float32)
        self._policy = Compiled(
            lambda stack, first, memory, noise: agent.policy(
                stack, first, memory, sampling.Noise(noise), agent.evaluation_mode
            ),
            jit_compile=False,
        )

    def draw(self, rng: np.random.Generator) -> np.ndarray:
        noise = rng.random((ROWS, self._noise_size), np.float32)
        if epsilon := self._agent.epsilon_eval:
            # However small it is, a third of the rows explore.
            noise[:, -1] *= min(1, 3 * epsilon)
        return noise

    def step(
        self,
        stack: specs.Nest,
        observation: specs.Nest,
        first: np.ndarray,
        reward: np.ndarray,
        noise: np.ndarray,
    ) -> tuple[specs.Nest, np.ndarray, Any]:
        """Returns the action, the next memory and the policy's extras."""
        feedback = self._agent.memory_feedback
        memory = feedback(self._memory, None, reward) if feedback else self._memory
        action, memory, extras = self._policy(stack, first, memory, noise)
        if epsilon := self._agent.epsilon_eval:
            random = self._random_actions(observation, noise[:, :-1])
            action = specs.where(noise[:, -1] < epsilon, random, action)
            if feedback:
                memory = np.asarray(feedback(memory, action, np.zeros_like(reward)))
        self._memory = memory
        return action, memory, extras

    def _random_actions(self, observation: specs.Nest, noise: np.ndarray) -> np.ndarray:
        spec = self._agent.spec
        space: Any = spec.action_space
        if isinstance(space, spaces.Box):
            share = noise[:, -space.low.size :].reshape(ROWS, *space.shape)
            return (space.low + share * (space.high - space.low)).astype(space.dtype)
        legal = ActionMask(spec).legal(observation) if spec.has_action_mask else True
        scores = np.where(legal, noise[:, -int(space.n) :], -1)
        return (scores.argmax(axis=1) + space.start).astype(space.dtype)


class _Player:
    """A model that plays the first `rows` rows, with a state of its own."""

    def __init__(
        self, model: Model, graph: PolicyGraph, spec: specs.EnvSpec, rows: int
    ) -> None:
        self._model = model
        self._graph = graph
        self._spec = spec
        self._rows = rows
        self._unexplained = 0.0
        self._state = {
            name: np.zeros((rows, *tensor.shape[1:]), tensor.dtype.as_numpy_dtype)
            for name, tensor in graph.tensors.items()
            if name.startswith("state_")
        }

    def step(self, given: specs.Nest, expected: specs.Nest) -> np.ndarray:
        """Returns the rows in which a near-tie went the other way.

        Their episodes must end, since a memory may hold the last action.
        """
        scales = {name: _scale(value) for name, value in named(expected).items()}
        given, expected = specs.take((given, expected), slice(self._rows))
        inputs = named(given) | self._state
        inputs = {name: inputs[name] for name in self._graph.inputs}
        try:
            outputs = self._model(inputs)
        except Exception as error:  # Each runtime has classes of its own.
            raise _Differs(f"it fails on a batch of {self._rows}: {error}") from error
        outputs = {name: np.asarray(value) for name, value in outputs.items()}
        if self._spec.labels.choices:
            names = list(named({"action": expected["action"]}))
            indices = table_labels.unlabelled(self._spec, [outputs[x] for x in names])
            outputs |= dict(zip(names, indices))
        wanted = named(expected)
        _check_forms(outputs, {name: wanted[name] for name in self._graph.outputs})
        self._state = {name: outputs[f"next_{name}"] for name in self._state}
        # An answer that the graph leaves out counts as the same.
        actual = specs.from_leaves(expected, list((wanted | outputs).values()))
        tied = self._near_ties(given["observation"], actual, expected)
        for name, value in outputs.items():
            wrong = ~_close(value, wanted[name], scales[name])
            if name == "next_state_memory" or _is_choice(name, value):
                wrong[tied] = False
            if wrong.any():
                index = tuple(np.argwhere(wrong)[0])
                raise _Differs(
                    f"its {name} holds {value[index]!s}, and the policy's "
                    f"{wanted[name][index]!s}"
                )
        return np.flatnonzero(tied)

    def _near_ties(
        self, observation: specs.Nest, actual: specs.Nest, expected: specs.Nest
    ) -> np.ndarray:
        """Returns the rows [B] whose actions differ, and only as rounding can explain."""
        differs = np.zeros(self._rows, bool)
        wrong = np.zeros(self._rows, bool)
        unexplained = np.zeros(self._rows)
        actions = specs.nest_of(self._spec.action_space)
        if specs.paths(actions) != specs.paths(expected["action"]):
            return differs
        for path, leaf, theirs, ours in zip(
            specs.paths(actions),
            *map(specs.leaves, (actions, actual["action"], expected["action"])),
        ):
            if leaf.dtype.kind == "f":
                continue
            lowest, highest = map(np.ravel, specs.value_range(leaf))
            theirs = theirs.reshape(self._rows, -1).astype(np.int64)
            ours = ours.reshape(self._rows, -1).astype(np.int64)
            changed = theirs != ours
            if np.any(changed & ((theirs < lowest) | (theirs > highest))):
                return np.zeros(self._rows, bool)
            differs |= changed.any(axis=1)
            if isinstance(leaf, spaces.Box):
                # These are floats that were rounded to whole numbers.
                slack = TOLERANCE * _scale(ours)
                wrong |= (abs(theirs - ours) > 1 + slack).any(axis=1)
                unexplained += (abs(theirs - ours) > slack).mean(axis=1)
                continue
            # Two equal probabilities do not explain a different sample.
            names = ["q_values"] + ([] if self._graph.noise_size else ["probabilities"])
            scores = [_scores(each, names, path, leaf) for each in (actual, expected)]
            if scores[0] is None or scores[1] is None:
                unexplained += changed.mean(axis=1)
            elif changed.any():
                gaps = _gaps(leaf, scores[1], theirs - lowest, ours - lowest)
                wrong |= (changed & ~(gaps <= _explained_gap(*scores))).any(axis=1)
        if self._spec.has_action_mask:
            mask = ActionMask(self._spec)
            wrong |= mask.forbids(mask.legal(observation), actual["action"])
        self._unexplained += unexplained.sum()
        if self._unexplained > _UNEXPLAINED:
            wrong |= unexplained > 0
        return differs & ~wrong


def _check_forms(outputs: Tensors, wanted: Tensors) -> None:
    if outputs.keys() != wanted.keys():
        raise _Differs(f"its outputs are {sorted(outputs)}, not {sorted(wanted)}")
    for name, value in outputs.items():
        other = wanted[name]
        if (value.dtype, value.shape) != (other.dtype, other.shape):
            raise _Differs(
                f"its {name} is {value.dtype} {value.shape}, and the policy's "
                f"{other.dtype} {other.shape}"
            )


def _is_choice(name: str, value: np.ndarray) -> bool:
    return name.startswith("action") and value.dtype.kind != "f"


def _scale(values: np.ndarray) -> float:
    return float(np.abs(values[np.isfinite(values)].astype(float)).max(initial=0))


def _close(actual: np.ndarray, expected: np.ndarray, scale: float) -> np.ndarray:
    if actual.dtype.kind != "f":
        return actual == expected
    slack = _NEGLIGIBLE + TOLERANCE * scale
    return np.isclose(actual, expected, rtol=0, atol=slack, equal_nan=True)


def _scores(
    results: Mapping[str, Any], names: list[str], path: tuple[Any, ...], leaf: Any
) -> Any:
    """Returns what one leaf of the action was chosen by [B, choices or bits], or None."""
    size = sum(specs.choices(leaf)) or np.prod(leaf.shape)
    for name in names:
        nest = results.get(name)
        scores = dict(zip(specs.paths(nest), specs.leaves(nest))).get(path)
        if scores is not None and scores.shape[1:] == (size,):
            return scores
    return None


def _gaps(
    leaf: Any, scores: np.ndarray, theirs: np.ndarray, ours: np.ndarray
) -> np.ndarray:
    """Returns how far apart the scores of two actions are, for each decision [B, D]."""
    counts = specs.choices(leaf)
    if not counts:  # The chance of a 1 against that of a 0.
        return abs(2 * scores - 1)
    starts = np.cumsum([0, *counts[:-1]])
    one, other = (np.take_along_axis(scores, starts + i, 1) for i in (theirs, ours))
    return abs(one - other)


def _explained_gap(actual: np.ndarray, expected: np.ndarray) -> np.ndarray:
    """Returns the widest gap [B, 1] that the model's errors in a row's scores can close."""
    error = abs(actual - expected).max(axis=1, keepdims=True)
    return 2 * error + _ROUNDING * abs(expected).max(axis=1, keepdims=True)
