"""What an agent is told of its environment and its run."""

import dataclasses
from typing import Any

import numpy as np
from gymnasium import spaces

from tfagents_lite import errors
from tfagents_lite.specs import translation
from tfagents_lite.specs.gym_spaces import (
    MIN_IMAGE_SIDE,
    check_space,
    is_image,
    nest_of,
    zeros,
)
from tfagents_lite.specs.labels import ENVIRONMENT, Labels, fold
from tfagents_lite.specs.nests import (
    Nest,
    from_leaves,
    leaves,
    leaves_by_path,
    map_nest,
    paths,
)
from tfagents_lite.specs.space_json import space_from_json, space_to_json

ACTION_MASK = "action_mask"
GOAL_KEYS = ("achieved_goal", "desired_goal")
FILL_BEHAVIORS = ("zeros", "first")
GRID_LAYOUTS = ("grid", "grid_channels_first")
IMAGE_LAYOUTS = ("auto", "channels_first", "channels_last", *GRID_LAYOUTS)
UNKNOWN: spaces.Space = spaces.Tuple(())  # Yet to be read from a dataset.
CHANNELS_FIRST_IF_FEW = "channels_first_if_few"  # Only stored weights ask for it.


@dataclasses.dataclass(frozen=True)
class EnvSpec:
    """One environment's spaces, and how its frames are stacked for the network.

    Attributes:
        observation_space: The Gymnasium space of one frame.
        action_space: The Gymnasium space of one action.
        stack_size: The `stack_size` of `make_env`.
        fill_behavior: The `fill_behavior` of `make_env`.
        image_layout: The `image_layout` of `make_env`.
        protocol: On Atari, a dict that says how the frames are made. It is otherwise
            None.
        labels: If the spaces came from a dataset, its columns' names and its actions'
            words.
    """

    observation_space: spaces.Space
    action_space: spaces.Space
    stack_size: int = 1
    fill_behavior: str = "zeros"
    protocol: dict[str, Any] | None = None
    image_layout: str = "auto"
    labels: Labels = Labels()
    # These two are not saved. The first says whether the learner's rewards are clipped to
    # [-1, 1]. The second is the environment's `Goals`, if it `has_goals`.
    clips_rewards: bool = dataclasses.field(default=False, compare=False, repr=False)
    goals: Any = dataclasses.field(default=None, compare=False, repr=False)

    def __post_init__(self) -> None:
        errors.check_integers(1, stack_size=self.stack_size)
        errors.check_choice("fill_behavior", self.fill_behavior, FILL_BEHAVIORS)
        if self.image_layout != CHANNELS_FIRST_IF_FEW:
            errors.check_choice("image_layout", self.image_layout, IMAGE_LAYOUTS)
        for name in ("observation_space", "action_space"):
            if (space := getattr(self, name)) is not UNKNOWN:
                check_space(name, space)

    @property
    def has_action_mask(self) -> bool:
        space = self.observation_space
        return isinstance(space, spaces.Dict) and ACTION_MASK in space.spaces

    @property
    def has_goals(self) -> bool:
        space = self.observation_space
        return isinstance(space, spaces.Dict) and space.keys() >= {*GOAL_KEYS}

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
        if self.image_layout == CHANNELS_FIRST_IF_FEW:
            return first < MIN_IMAGE_SIDE
        return self.image_layout.endswith("channels_first")

    def with_layout_of(self, trained: "EnvSpec") -> "EnvSpec":
        """Returns this spec with images read as `trained` read them, unless a layout is set."""
        if self.image_layout != "auto":
            return self
        return dataclasses.replace(self, image_layout=trained.image_layout)

    def with_spaces_of(self, trained: "EnvSpec") -> "EnvSpec":
        return dataclasses.replace(
            self,
            observation_space=trained.observation_space,
            action_space=trained.action_space,
            labels=trained.labels,
        )

    def labelled(self, action: Nest) -> Nest:
        """Returns a batch of actions with the dataset's words or numbers for their indices."""
        if not self.labels.choices:
            return action
        parts = zip(self.labels.choices, leaves(action))
        return from_leaves(action, [np.array(x)[i] if x else i for x, i in parts])

    def translation_to(self, env: "EnvSpec") -> translation.Translation:
        """Returns how a policy for this spec plays in `env`, or refuses its actions."""
        ours, theirs = ((x.action_space, x.labels.choices) for x in (self, env))
        if self.labels.actions_from == ENVIRONMENT or ours == theirs:
            return translation.unchanged
        found = translation.between(self.action_space, self.labels, env.action_space)
        if self.has_action_mask and found is not translation.unchanged:
            raise errors.UserError(
                f"the action_mask needs the environment's own actions, {env.action_space}."
            )
        return found

    def misfit(self, env: "EnvSpec") -> str:
        """Says why a policy for this spec cannot act in an environment, or returns ''.

        Where its spaces are a dataset's, the environment's need only include them.
        """
        if self.labels.actions_from == ENVIRONMENT:
            return self.difference(env)
        try:
            self.translation_to(env)
        except errors.UserError as error:
            return str(error)
        seen = self
        ours, theirs = map(nest_of, (self.observation_space, env.observation_space))
        if paths(ours) != paths(theirs) or not all(
            map(_can_read, leaves(ours), leaves(theirs))
        ):
            seen = dataclasses.replace(seen, observation_space=env.observation_space)
        return self.difference(env.with_spaces_of(seen))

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
        if not _mean_the_same(self, other):
            ours_text, theirs_text = (
                x.labels.describe_actions(x.action_space) for x in (self, other)
            )
            return (
                f"the actions were {ours_text} in training, and are {theirs_text} here."
            )
        return self.labels.other_columns(other.labels)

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
            "observation_space": space_to_json(self.observation_space),
            "action_space": space_to_json(self.action_space),
            "stack_size": self.stack_size,
            "fill_behavior": self.fill_behavior,
            "protocol": self.protocol,
            "image_layout": self.image_layout,
            **({"labels": dataclasses.asdict(self.labels)} if self.labels else {}),
        }

    @classmethod
    def from_json(cls, saved: dict[str, Any]) -> "EnvSpec":
        return cls(
            space_from_json(saved["observation_space"]),
            space_from_json(saved["action_space"]),
            saved["stack_size"],
            saved["fill_behavior"],
            saved["protocol"],
            saved["image_layout"],
            Labels.from_json(saved["labels"]) if "labels" in saved else Labels(),
        )


def _can_read(ours: Any, theirs: Any) -> bool:
    """Returns whether a leaf that was inferred from observations stands for `theirs`."""
    if isinstance(ours, spaces.Discrete) and isinstance(theirs, spaces.Discrete):
        return ours.start in theirs and ours.start + ours.n - 1 in theirs
    is_numbers = isinstance(ours, spaces.Box) and not isinstance(
        theirs, spaces.Discrete
    )
    return ours == theirs or (is_numbers and ours.shape == theirs.shape)


def _mean_the_same(one: EnvSpec, other: EnvSpec) -> bool:
    """Returns whether each index of their equal action spaces is the same action."""
    if one.labels.choices and other.labels.choices:
        ours, theirs = (
            [[*map(fold, x)] for x in y.labels.choices] for y in (one, other)
        )
        return ours == theirs
    named, plain = (one, other) if one.labels.choices else (other, one)
    try:
        return (
            not named.labels.choices
            or named.translation_to(plain) is translation.unchanged
        )
    except errors.UserError:
        return False


@dataclasses.dataclass(frozen=True)
class Task:
    """What an agent is told about its run. It is the first argument of every agent.

    Args:
        spec: The `EnvSpec`, as in `envs.spec`.
        num_envs: How many environments the agent acts in at once.
        total_steps: The length of the run, in agent steps. Schedules span it, and the
            replay is made no larger than that many steps can fill.
        seed: The seed that fixes the first weights and all of the agent's draws.
        debug: Whether the agent runs eagerly, with no graphs. That turns `overlap` off.
        overlap: The same as `Runner.overlap`.
        frames_on_device: The same as `Runner.frames_on_device`.
        repeatable: The same as `Runner.repeatable`.
    """

    spec: EnvSpec
    num_envs: int = 1
    total_steps: int = 1_000_000
    seed: int = 0
    debug: bool = False
    overlap: bool = False
    frames_on_device: bool | None = None
    repeatable: bool = True

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, np.generic):
                object.__setattr__(self, name, value.item())
        errors.check_booleans(overlap=self.overlap, repeatable=self.repeatable)
        if self.frames_on_device is not None:
            errors.check_booleans(frames_on_device=self.frames_on_device)
