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
GRID_LAYOUTS = ("grid", "grid_channels_first")
IMAGE_LAYOUTS = ("auto", "channels_first", "channels_last", *GRID_LAYOUTS)
MIN_IMAGE_SIDE = 8
UNKNOWN: spaces.Space = spaces.Tuple(())  # Yet to be read from a dataset.
_LEAF_SPACES = (spaces.Box, spaces.Discrete, spaces.MultiDiscrete, spaces.MultiBinary)
_FORMAT_1_LAYOUT = "channels_first_if_few"  # How images were read in runs of format 1.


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
    image_layout: str = "auto"

    def __post_init__(self) -> None:
        errors.check_integers(1, stack_size=self.stack_size)
        errors.check_choice("fill_behavior", self.fill_behavior, FILL_BEHAVIORS)
        if self.image_layout != _FORMAT_1_LAYOUT:
            errors.check_choice("image_layout", self.image_layout, IMAGE_LAYOUTS)
        for name in ("observation_space", "action_space"):
            if (space := getattr(self, name)) is not UNKNOWN:
                _check_space(name, space)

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

    def is_grid(self, leaf: Any) -> bool:
        """Returns whether a leaf of the observation keeps its two axes and its values."""
        return (
            self.image_layout in GRID_LAYOUTS
            and isinstance(leaf, spaces.Box | spaces.MultiBinary)
            and len(leaf.shape) in (2, 3)
            and 0 not in leaf.shape
        )

    def is_spatial(self, leaf: spaces.Space) -> bool:
        """Returns whether a leaf of the observation reaches the encoder as [B, H, W, C]."""
        return is_image(leaf) or self.is_grid(leaf)

    def channels_first(self, leaf: spaces.Space) -> bool:
        """Returns whether a leaf of the observation is an image laid out as [C, H, W]."""
        if not (self.is_spatial(leaf) and leaf.shape and len(leaf.shape) == 3):
            return False
        first, second, third = leaf.shape
        if self.image_layout == "auto":
            return first < MIN_IMAGE_SIDE or first != second == third
        if self.image_layout == _FORMAT_1_LAYOUT:
            return first < MIN_IMAGE_SIDE
        return self.image_layout.endswith("channels_first")

    def with_layout_of(self, trained: "EnvSpec") -> "EnvSpec":
        """Returns this spec with images read as `trained` read them, unless a layout is set."""
        if self.image_layout != "auto":
            return self
        return dataclasses.replace(self, image_layout=trained.image_layout)

    def difference(self, other: "EnvSpec") -> str:
        """Says why weights for this spec cannot serve `other`, or returns ''.

        The bounds of observations do not matter.
        """
        ours = self._traits()
        theirs = other.with_layout_of(self)._traits()
        for name in ours:
            if ours[name] != theirs[name]:
                return (
                    f"the {name} was {getattr(self, name)} in training, and is "
                    f"{getattr(other, name)} here."
                )
        return ""

    def _traits(self) -> dict[str, Any]:
        """Returns, by field, what a policy's weights depend on."""
        observations = nest_of(self.observation_space)
        # Two Dicts are equal whatever their order, but a mask follows that order.
        order = self.has_action_mask and list(
            leaves_by_path(nest_of(self.action_space))
        )
        return {
            "observation_space": map_nest(
                lambda leaf: leaf.shape if isinstance(leaf, spaces.Box) else repr(leaf),
                observations,
            ),
            "action_space": (self.action_space, order),
            "stack_size": self.stack_size,
            "fill_behavior": self.fill_behavior,
            "image_layout": map_nest(
                lambda leaf: [self.channels_first(leaf), self.is_grid(leaf)],
                observations,
            ),
        }

    def to_json(self) -> dict[str, Any]:
        return {
            "observation_space": _space_to_json(self.observation_space),
            "action_space": _space_to_json(self.action_space),
            "stack_size": self.stack_size,
            "fill_behavior": self.fill_behavior,
            "protocol": self.protocol,
            "image_layout": self.image_layout,
        }

    @classmethod
    def from_json(
        cls, saved: dict[str, Any], like: "EnvSpec | None" = None
    ) -> "EnvSpec":
        """Format 1 stored every key as text. The spaces of `like` say which were numbers."""
        keys = {}
        if like:
            nests = (nest_of(like.observation_space), nest_of(like.action_space))
            keys = _keys_by_text(nests)
        return cls(
            _space_from_json(saved["observation_space"], keys),
            _space_from_json(saved["action_space"], keys),
            saved["stack_size"],
            saved["fill_behavior"],
            saved["protocol"],
            saved.get("image_layout", _FORMAT_1_LAYOUT),
        )


@dataclasses.dataclass(frozen=True)
class Task:
    """What the runner tells an agent about the run."""

    spec: EnvSpec
    num_envs: int = 1
    total_steps: int = 1_000_000
    seed: int = 0
    debug: bool = False  # Run eagerly.
    overlap: bool = False  # Act while the device learns; `debug` turns it off.


def nest_of(space: spaces.Space) -> Nest:
    """Returns the space as a nest of its leaf spaces."""
    if isinstance(space, spaces.Dict):
        return {key: nest_of(child) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(nest_of(child) for child in space)
    return space


def children(space: spaces.Space) -> dict[Any, spaces.Space]:
    """Returns a Dict's parts by key or a Tuple's by index, in order. A leaf has none."""
    if isinstance(space, spaces.Dict):
        return dict(space.spaces)
    return dict(enumerate(space)) if isinstance(space, spaces.Tuple) else {}


def is_image(leaf: spaces.Space) -> bool:
    """Returns whether a leaf is [H, W, C], [C, H, W] or uint8 [H, W], with H, W >= 8."""
    if not isinstance(leaf, spaces.Box) or 0 in leaf.shape:
        return False
    if len(leaf.shape) == 2:
        return leaf.dtype == np.uint8 and min(leaf.shape) >= MIN_IMAGE_SIDE
    if len(leaf.shape) == 3:
        first, second, third = leaf.shape
        return second >= MIN_IMAGE_SIDE and max(first, third) >= MIN_IMAGE_SIDE
    return False


def value_range(leaf: Any) -> tuple[Any, Any]:
    """Returns the lowest and the highest value of each element of a leaf."""
    if isinstance(leaf, spaces.Box):
        return leaf.low, leaf.high
    if isinstance(leaf, spaces.MultiBinary):
        return 0, 1
    count = leaf.n if isinstance(leaf, spaces.Discrete) else leaf.nvec
    return leaf.start, leaf.start + (count - 1)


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


def paths(nest: Nest) -> list[tuple[Any, ...]]:
    """Returns the keys that lead to each leaf, in the order of `leaves`."""
    return optree.tree_paths(nest)


def leaves_by_path(nest: Nest) -> dict[tuple[Any, ...], Any]:
    """Returns the leaves in the nest's own order, with no dict sorted."""
    if not isinstance(nest, dict | tuple):
        return {(): nest}
    parts = nest.items() if isinstance(nest, dict) else enumerate(nest)
    return {
        (key, *path): leaf
        for key, part in parts
        for path, leaf in leaves_by_path(part).items()
    }


def named_leaves(name: str, nest: Nest) -> dict[str, Any]:
    """Returns the leaves under names such as 'observation/image', no two the same."""
    named = {}
    for path, leaf in zip(paths(nest), leaves(nest)):
        full_name = "/".join(map(str, (name, *path)))
        while full_name in named:  # The key 'a/b' beside the key 'a' that holds 'b'.
            full_name += "_"
        named[full_name] = leaf
    return named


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


def _check_space(name: str, space: spaces.Space) -> None:
    """Refuses a space that a network cannot take, or a checkpoint cannot describe."""
    _check_parts(name, space)
    parts = named_leaves(name, nest_of(space))
    empty = [path for path, leaf in parts.items() if 0 in leaf.shape]
    if len(empty) == len(parts):
        raise errors.UserError(f"The {name}, {space}, holds no values.")
    if empty and name == "action_space":
        raise errors.UserError(f"The {empty[0]}, {parts[empty[0]]}, holds no values.")


def _check_parts(name: str, space: spaces.Space) -> None:
    if not isinstance(space, (*_LEAF_SPACES, spaces.Dict, spaces.Tuple)):
        raise errors.UserError(
            f"The space {space} is not supported. Use Box, Discrete, MultiDiscrete, "
            "MultiBinary, or a Dict or Tuple of these (see make_env.wrappers)."
        )
    _check_keys(name, list(children(space)))
    for key, child in children(space).items():
        _check_parts(f"{name}/{key}", child)


def _check_keys(name: str, keys: list[Any]) -> None:
    for key in keys:
        if not isinstance(key, str | int | float | np.integer | None):
            raise errors.UserError(
                f"The {name} has the key {key!r}. Keys must be text or numbers."
            )
        if len(alike := [other for other in keys if str(other) == str(key)]) > 1:
            raise errors.UserError(
                f"The {name} has the keys {alike}, which read the same. Rename one."
            )


def _space_to_json(space: Any) -> dict[str, Any]:
    if isinstance(space, spaces.Dict):
        # Pairs, because JSON would turn the key 2 into '2'.
        return {"Dict": [[key, _space_to_json(child)] for key, child in space.items()]}
    if isinstance(space, spaces.Tuple):
        return {"Tuple": [_space_to_json(child) for child in space]}
    if isinstance(space, spaces.MultiBinary):
        return {"MultiBinary": {"n": np.asarray(space.n).tolist()}}
    if isinstance(space, spaces.Box):
        kind = "Box"
        names = ("low", "high")
    elif isinstance(space, spaces.Discrete):
        kind = "Discrete"
        names = ("n", "start")
    else:
        kind = "MultiDiscrete"
        names = ("nvec", "start")
    arguments = {name: np.asarray(getattr(space, name)) for name in names}
    return {kind: {**arguments, "dtype": str(space.dtype)}}


def _keys_by_text(nest: Nest) -> dict[str, Any]:
    if not isinstance(nest, dict | tuple):
        return {}
    keys = {str(key): key for key in nest} if isinstance(nest, dict) else {}
    for child in nest.values() if isinstance(nest, dict) else nest:
        keys |= _keys_by_text(child)
    return keys


def _space_from_json(saved: dict[str, Any], keys: dict[str, Any]) -> spaces.Space:
    ((kind, arguments),) = saved.items()
    if kind == "Dict":
        if isinstance(arguments, dict):  # Format 1.
            arguments = [
                (keys.get(key, key), child) for key, child in arguments.items()
            ]
        return spaces.Dict(
            [(key, _space_from_json(child, keys)) for key, child in arguments]
        )
    if kind == "Tuple":
        return spaces.Tuple([_space_from_json(child, keys) for child in arguments])
    if kind == "Discrete":
        return spaces.Discrete(
            int(arguments["n"]), start=int(arguments["start"]), dtype=arguments["dtype"]
        )
    return {space.__name__: space for space in _LEAF_SPACES}[kind](**arguments)
