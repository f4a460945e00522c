"""Makes a dataset of arrays with a row for each step, as a dict or an .npz file holds them."""

import logging
from collections.abc import Mapping
from typing import Any

import numpy as np
from gymnasium import spaces

from tfagents_lite import errors, specs
from tfagents_lite.datasets import checks, field_names, inference
from tfagents_lite.datasets.dataset import Dataset, RowPlan, rows_since
from tfagents_lite.datasets.npz import NpzFields
from tfagents_lite.envs.masks import ActionMask

_log = logging.getLogger(__name__)


def read(
    source: Mapping[str, Any], spec: specs.EnvSpec, cloning: bool, declared: Any
) -> Dataset:
    """Reads the arrays into the spaces of `spec`, or infers them if it has none.

    Args:
        declared: The value of `Columns.action_space`.
    """
    names = field_names.find([str(name) for name in source], cloning)
    if isinstance(source, NpzFields):
        size = sum(map(source.size, names.values()))
        errors.check_memory("The dataset", size, "Use fewer episodes.")
    raw = {field: source[name] for field, name in names.items()}
    if spec.action_space is specs.UNKNOWN:
        spec = _infer(spec, raw, names, declared)
    fields = _Fields(raw, names, spec)
    first, terminated, has_last = _episodes(fields)
    last = np.roll(first, -1)
    knows_last = has_last or fields.following is not None
    plan = RowPlan(last if knows_last else terminated)
    observation = fields.frames
    if not has_last and plan.added.any():
        size = len(plan.is_logged) * spec.step_bytes
        errors.check_memory("The dataset", size, "Use fewer episodes.")
        observation = specs.map_nest(plan.spread, observation)
        plan.repeat_observations(observation)
        for leaf, given in zip(*map(specs.leaves, (observation, fields.following))):
            leaf[plan.added_rows] = given[last]
    if spec.has_action_mask:
        mask = ActionMask(spec)
        checks.check_legal(mask, mask.legal(observation)[plan.is_logged], fields.action)
    return Dataset(
        spec,
        observation,
        specs.map_nest(plan.spread, fields.action),
        None if fields.reward is None else plan.spread(fields.reward),
        plan.spread(terminated),
        plan.spread(first),
        plan.is_logged,
        lacks_last_observations=not knows_last and bool(terminated.any()),
    )


def _infer(
    spec: specs.EnvSpec, raw: dict[str, Any], names: dict[str, str], declared: Any
) -> specs.EnvSpec:
    def ends(*arrays: np.ndarray) -> np.ndarray:
        return np.array([end for x in arrays for end in (x.min(0), x.max(0))])

    seen = [
        checks.as_arrays(names[field], raw[field])
        for field in ("observations", "next_observations")
        if field in raw
    ]
    try:
        extremes = specs.map_nest(ends, *seen)
    except ValueError:
        raise errors.UserError(
            "The dataset's observations and next observations have different shapes."
        ) from None
    actions = checks.as_arrays(names["actions"], raw["actions"], may_be_words=True)
    return inference.of_arrays(spec, extremes, actions, declared)


class _Fields:
    """The arrays, each checked, in the shapes and dtypes of the spaces.

    Attributes:
        following: The next observations, if they are given.
    """

    def __init__(
        self, raw: dict[str, Any], names: dict[str, str], spec: specs.EnvSpec
    ) -> None:
        self.raw = raw
        self.names = names
        self.action = checks.actions(names["actions"], spec, raw.pop("actions"))
        self.steps = checks.length(names["actions"], self.action)
        if not self.steps:
            raise errors.UserError("The dataset is empty: its actions have 0 rows.")
        self.frames = self._take("observations", spec.observation_space)
        self.following = self.each_step("next_observations", spec.observation_space)
        self.reward = self.each_step("rewards", checks.REWARD)

    def flags(self, field: str, count: int | None = None) -> np.ndarray | None:
        """Returns a field as bools, by default one for each step. None if it is absent."""
        values = self.each_step(field, checks.FLAG, count)
        return None if values is None else values.astype(bool)

    def each_step(
        self, field: str, space: spaces.Space, count: int | None = None
    ) -> specs.Nest:
        if field not in self.raw:
            return None
        values = self._take(field, space)
        length = checks.length(self.names[field], values)
        if length != (count or self.steps):
            unit = f"{count} episodes" if count else f"{self.steps} actions"
            raise errors.UserError(
                f"The dataset has {unit}, but its {self.names[field]} have {length} rows."
            )
        return values

    def _take(self, field: str, space: spaces.Space) -> specs.Nest:
        data = self.raw.pop(field)  # So that a copy in another dtype does not stay.
        return checks.conform(self.names[field], space, data, False)


def _episodes(fields: _Fields) -> tuple[np.ndarray, np.ndarray, bool]:
    """Returns which steps begin an episode, and which terminate one.

    Also returns whether the observations include each episode's last.
    """
    steps = fields.steps
    frames = checks.length(fields.names["observations"], fields.frames)
    first = _marked_starts(fields, frames)
    if "indices" in fields.raw:
        first[_split_points(fields.raw["indices"], steps)] = True
        dones: np.ndarray | None = np.roll(first, -1)
        dones[dones] = fields.flags("dones", int(first.sum()))  # type: ignore[index]
    else:
        dones = fields.flags("dones")
    terminals, timeouts = fields.flags("terminals"), fields.flags("timeouts")
    for ends in (terminals, timeouts, dones):
        if ends is not None:
            first[1:] |= ends[:-1]
    if fields.following is not None and frames == steps:
        for now, then in zip(*map(specs.leaves, (fields.frames, fields.following))):
            first[1:] |= (now[1:] != then[:-1]).any(axis=tuple(range(1, now.ndim)))
    if frames not in (steps, steps + first.sum()):
        raise _misaligned(fields, frames, first)
    if terminals is None and dones is not None:
        limits = _time_limits(fields, dones, first) if timeouts is None else timeouts
        terminals = dones & ~limits
    terminated = np.zeros(steps, bool) if terminals is None else terminals
    return first, terminated, frames > steps


def _marked_starts(fields: _Fields, frames: int) -> np.ndarray:
    """Reads `episode_starts`, which may follow the rows of the actions or the observations."""
    starts = fields.raw.get("episode_starts", np.zeros(fields.steps, bool))
    first = checks.conform("episode_starts", checks.FLAG, starts, False).astype(bool)
    first[:1] = True
    if len(first) == fields.steps:
        return first
    with_action = first[~np.roll(first, -1)]
    if len(first) == frames and len(with_action) == fields.steps:
        if with_action.sum() == first.sum():
            return with_action
    raise _misaligned(fields, frames, first)


def _split_points(indices: Any, steps: int) -> np.ndarray:
    """Returns the first step of each episode after the first, as imitation stores them."""
    points = checks.conform("indices", spaces.Discrete(steps), indices, False)
    if (np.diff(points, prepend=0) <= 0).any():
        raise errors.UserError("The dataset's indices must rise, from 1 on.")
    return points


def _time_limits(fields: _Fields, dones: np.ndarray, first: np.ndarray) -> np.ndarray:
    """Returns the `dones` that are at a time limit: the length of several longest episodes."""
    age = rows_since(first)
    limits = dones & (age == age.max())
    if not age.max() or limits.sum() < 2:
        limits[:] = False
    _log.warning(
        "The dataset's '%s' does not tell a termination from a time limit. %d ending(s) are "
        "taken for terminations%s. To say otherwise, give 'terminals' and 'timeouts'.",
        fields.names["dones"],
        dones.sum() - limits.sum(),
        f", and the {limits.sum()} after exactly {age.max() + 1} steps for time limits"
        if limits.any()
        else "",
    )
    return limits


def _misaligned(fields: _Fields, frames: int, first: np.ndarray) -> errors.UserError:
    marks = f" and {len(first)} episode_starts" * ("episode_starts" in fields.names)
    return errors.UserError(
        f"The dataset has {frames} observations, {fields.steps} actions{marks}, in "
        f"{first.sum()} episode(s). There must be one observation for each action, or one "
        "more in every episode."
    )
