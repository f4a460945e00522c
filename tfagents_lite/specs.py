"""What environments, replay and agents exchange: spaces, nests of arrays and steps."""

import dataclasses
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
import optree
from gymnasium import spaces

from tfagents_lite import errors

Nest = Any
"""An array, or dicts and tuples of them, in the structure of a Gymnasium space."""

ACTION_MASK = "action_mask"
FILL_BEHAVIORS = ("zeros", "first")
UNKNOWN: spaces.Space = spaces.Tuple(())  # Yet to be read from a dataset.
_LEAF_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)


class Step(NamedTuple):
    """One step of a batch of environments. Every array has the batch axis first.

    Observations are single frames, never stacks. `terminated` and `truncated` are never
    both set, and the step after either is `first`.
    """

    observation: Nest  # What the action was chosen from.
    first: np.ndarray  # Whether `observation` begins an episode.
    action: Nest
    reward: np.ndarray  # As the learner should see it: clipped, if that is asked for.
    next_observation: Nest  # Where the episode ended, its true last observation.
    terminated: np.ndarray  # Nothing follows: do not bootstrap.
    truncated: np.ndarray  # Cut short, by a time limit say: bootstrap.


@dataclasses.dataclass(frozen=True)
class EnvSpec:
    """One environment's spaces, and how its frames are stacked for the network."""

    observation_space: spaces.Space
    action_space: spaces.Space
    stack_size: int = 1
    fill_behavior: str = "zeros"
    protocol: dict[str, Any] | None = None  # On Atari, how the frames are made.

    def __post_init__(self) -> None:
        errors.check_integers(1, stack_size=self.stack_size)
        errors.check_choice("fill_behavior", self.fill_behavior, FILL_BEHAVIORS)
        for space in leaves(
            (nest_of(self.observation_space), nest_of(self.action_space))
        ):
            if not isinstance(space, _LEAF_SPACES):
                raise errors.UserError(
                    f"The space {space} is not supported. Use Box, Discrete, MultiDiscrete, "
                    "MultiBinary, or a Dict or Tuple of these (see make_env.wrappers)."
                )

    @property
    def has_action_mask(self) -> bool:
        space = self.observation_space
        return isinstance(space, spaces.Dict) and ACTION_MASK in space.spaces

    @property
    def step_bytes(self) -> int:
        """The size of one frame and one action."""
        step = (zeros(self.observation_space), zeros(self.action_space))
        return sum(leaf.nbytes for leaf in leaves(step))

    def blank_stack(self, *batch_shape: int) -> Nest:
        """Returns zeros shaped as the network's input.

        A stack is a new last axis, newest frame last; there is none if `stack_size` is 1.
        """
        stack = (self.stack_size,) if self.stack_size > 1 else ()
        return map_nest(
            lambda leaf: np.zeros((*batch_shape, *leaf.shape, *stack), leaf.dtype),
            nest_of(self.observation_space),
        )

    def difference(self, other: "EnvSpec") -> str:
        """Says why weights for this spec cannot serve `other`, or returns ''.

        The bounds of observations do not matter.
        """
        layouts = [
            map_nest(
                lambda leaf: leaf.shape if isinstance(leaf, spaces.Box) else repr(leaf),
                nest_of(spec.observation_space),
            )
            for spec in (self, other)
        ]
        for name in (
            "observation_space",
            "action_space",
            "stack_size",
            "fill_behavior",
        ):
            ours, theirs = getattr(self, name), getattr(other, name)
            if (
                layouts[0] != layouts[1]
                if name == "observation_space"
                else ours != theirs
            ):
                return f"the {name} was {ours} in training, and is {theirs} here."
        return ""

    def to_json(self) -> dict[str, Any]:
        return {
            "observation_space": _space_to_json(self.observation_space),
            "action_space": _space_to_json(self.action_space),
            "stack_size": self.stack_size,
            "fill_behavior": self.fill_behavior,
            "protocol": self.protocol,
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "EnvSpec":
        return cls(
            _space_from_json(saved["observation_space"]),
            _space_from_json(saved["action_space"]),
            saved["stack_size"],
            saved["fill_behavior"],
            saved["protocol"],
        )


@dataclasses.dataclass(frozen=True)
class Task:
    """What the runner tells an agent about the run."""

    spec: EnvSpec
    num_envs: int = 1
    total_steps: int = 1_000_000
    seed: int = 0
    debug: bool = False  # Run eagerly.


def nest_of(space: spaces.Space) -> Nest:
    """Returns the space as a nest of its leaf spaces."""
    if isinstance(space, spaces.Dict):
        return {key: nest_of(child) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nest_of(child) for child in space)
    return space


def choices(leaf: spaces.Space) -> list[int]:
    """Returns how many values each element has, if the leaf is (Multi)Discrete."""
    if isinstance(leaf, spaces.Discrete):
        return [int(leaf.n)]
    return (
        leaf.nvec.reshape(-1).tolist() if isinstance(leaf, spaces.MultiDiscrete) else []
    )


def map_nest(function: Callable[..., Any], nest: Nest, *others: Nest) -> Nest:
    if isinstance(nest, np.ndarray):
        return function(nest, *others)
    return optree.tree_map(function, nest, *others)


def leaves(nest: Nest) -> list[Any]:
    """Returns the nest's leaves, with dicts in the order of their sorted keys."""
    return [nest] if isinstance(nest, np.ndarray) else optree.tree_leaves(nest)


def named_leaves(name: str, nest: Nest) -> dict[str, Any]:
    """Returns the leaves under names such as 'observation/image'."""
    paths, values, _ = optree.tree_flatten_with_path(nest)
    return {"/".join(map(str, (name, *path))): v for path, v in zip(paths, values)}


def from_leaves(like: Nest, values: Sequence[Any]) -> Nest:
    return optree.tree_unflatten(optree.tree_structure(like), values)


def zeros(space: spaces.Space, *batch_shape: int) -> Nest:
    return map_nest(
        lambda leaf: np.zeros((*batch_shape, *leaf.shape), leaf.dtype), nest_of(space)
    )


def batch(space: spaces.Space, items: Sequence[Any]) -> Nest:
    """Copies elements of `space` into one nest of arrays, in the space's dtypes."""
    if isinstance(space, spaces.Dict):
        return {k: batch(s, [item[k] for item in items]) for k, s in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(batch(s, [item[i] for item in items]) for i, s in enumerate(space))
    array = np.array(items, space.dtype)
    if len(items) and array.shape[1:] != space.shape:
        raise errors.UserError(
            f"Got a value of shape {array.shape[1:]} for the space {space}."
        )
    return array


def unbatch(nest: Nest) -> list[Any]:
    """Returns the rows of a batched nest, as copies."""
    if isinstance(nest, np.ndarray):
        return list(nest.copy())
    return [from_leaves(nest, row) for row in zip(*map(unbatch, leaves(nest)))]


def take(nest: Nest, index: Any) -> Nest:
    """Indexes every array in the nest."""
    return map_nest(lambda leaf: leaf[index], nest)


def where(rows: np.ndarray, chosen: Nest, other: Nest) -> Nest:
    """Takes `rows` [B] from `chosen` and the rest from `other`."""
    return map_nest(
        lambda a, b: np.where(rows.reshape(-1, *[1] * (a.ndim - 1)), a, b),
        chosen,
        other,
    )


def _space_to_json(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        return {"Dict": {key: _space_to_json(child) for key, child in space.items()}}
    if isinstance(space, spaces.Tuple):
        return {"Tuple": [_space_to_json(child) for child in space]}
    if isinstance(space, spaces.MultiBinary):
        return {"MultiBinary": {"n": np.asarray(space.n).tolist()}}
    if isinstance(space, spaces.Box):
        kind, names = "Box", ("low", "high")
    elif isinstance(space, spaces.Discrete):
        kind, names = "Discrete", ("n", "start")
    else:
        kind, names = "MultiDiscrete", ("nvec", "start")
    arguments = {name: np.asarray(getattr(space, name)) for name in names}
    return {kind: {**arguments, "dtype": str(space.dtype)}}


def _space_from_json(saved: dict[str, Any]) -> spaces.Space:
    ((kind, arguments),) = saved.items()
    if kind == "Dict":
        return spaces.Dict([(k, _space_from_json(v)) for k, v in arguments.items()])
    if kind == "Tuple":
        return spaces.Tuple(map(_space_from_json, arguments))
    if kind == "Discrete":
        n, start = int(arguments["n"]), int(arguments["start"])
        return spaces.Discrete(n, start=start, dtype=arguments["dtype"])
    return {space.__name__: space for space in _LEAF_SPACES}[kind](**arguments)
