"""Turns a Minari dataset's observations into those that an agent sees."""

import dataclasses
import logging
from collections.abc import Sequence
from typing import Any

import cv2
import gin
import numpy as np
from gymnasium import spaces

from tfagents_lite import errors, specs
from tfagents_lite.specs.gym_spaces import LEAF_SPACES

_log = logging.getLogger(__name__)

# Grey or RGB. A screen's height varies by game.
_ATARI_SCREEN_ROWS = ((160,), (160, 3))


@gin.configurable
@dataclasses.dataclass(frozen=True)
class MinariObservations:
    """Says which parts of a Minari dataset's Dict observations are learnt from.

    Args:
        keys: A list keeps those keys, as a Dict. One key that is not in a list makes its
            value the whole observation. None keeps all parts that are numbers, and leaves
            out Text.
    """

    keys: str | Sequence[str] | None = None

    def space(self, stored: spaces.Space) -> spaces.Space:
        """Returns the space of the chosen parts."""
        if self.keys is None:
            return _numeric_part(stored)
        self.check(stored)
        chosen = self.pick(stored)
        return spaces.Dict(chosen) if isinstance(chosen, dict) else chosen

    def pick(self, observations: Any) -> Any:
        if self.keys is None:
            return observations
        if isinstance(self.keys, str):
            return observations[self.keys]
        return {key: observations[key] for key in self.keys}

    def check(self, stored: spaces.Space) -> None:
        """Refuses keys that the dataset lacks."""
        if self.keys is None:
            return
        keys = [self.keys] if isinstance(self.keys, str) else self.keys
        known = list(stored.keys()) if isinstance(stored, spaces.Dict) else []
        if not (isinstance(keys, list | tuple) and keys):
            raise errors.UserError(
                f"MinariObservations.keys must be a key or a list of keys, not {keys!r}."
            )
        for key in keys:
            if key not in known:
                raise errors.UserError(
                    f"MinariObservations.keys names {key!r}, and the dataset's observations "
                    f"are {stored}.{errors.suggestion(str(key), known)}"
                )


def _numeric_part(space: spaces.Space) -> spaces.Space:
    """Drops what is not numbers from a Dict, if anything else remains."""
    if not isinstance(space, spaces.Dict):
        return space
    parts = {key: _numeric_part(child) for key, child in space.items()}
    kept = {
        key: child
        for key, child in parts.items()
        if all(isinstance(x, LEAF_SPACES) for x in specs.leaves(specs.nest_of(child)))
    }
    if not kept:
        return space
    if left_out := sorted(parts.keys() - kept.keys()):
        _log.warning(
            "The agent will not see %s: a network reads only numbers.",
            ", ".join(map(repr, left_out)),
        )
    return spaces.Dict(list(kept.items()))


def needs_atari_preprocessing(dataset: Any, spec: specs.EnvSpec) -> bool:
    """Whether the dataset holds whole screens of the Atari game that `spec` shrinks.

    Raises:
        UserError: If so, but its steps or its actions mean something else than the game's.
    """
    shape = dataset.observation_space.shape or ()
    if not spec.protocol or shape[1:] not in _ATARI_SCREEN_ROWS:
        return False
    ours = spec.protocol["frame_skip"]
    kwargs = dataset.env_spec.kwargs if dataset.env_spec else {}
    theirs = kwargs.get("frameskip", ours)
    if theirs != ours:
        raise errors.UserError(
            f"The dataset holds raw Atari screens with a frameskip of {theirs}, and an "
            f"agent's step here is {ours} frames."
        )
    if dataset.action_space != spec.action_space:
        raise errors.UserError(
            f"The dataset's actions are {dataset.action_space}, and the game's are "
            f"{spec.action_space}. Check --env and AtariProtocol.full_action_space."
        )
    _log.warning(
        "The dataset holds raw Atari screens, which are made grey and shrunk. Unlike the "
        "game's own frames they are not the maximum of two, so sprites may flicker."
    )
    return True


def preprocess_atari(screens: np.ndarray, size: int) -> np.ndarray:
    """From screens [N, H, W] or [N, H, W, 3] to grey frames [N, size, size]."""
    frames = []
    for screen in screens:
        grey = cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY) if screen.ndim == 3 else screen
        frames.append(cv2.resize(grey, (size, size), interpolation=cv2.INTER_AREA))
    return np.array(frames)
