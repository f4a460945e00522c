"""The `play` command."""

import contextlib
import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode

from tfagents_lite import errors
from tfagents_lite.commands import videos
from tfagents_lite.commands.trained import open_run
from tfagents_lite.config import parsing
from tfagents_lite.envs import atari, vector_results
from tfagents_lite.envs.backends.backend import SerialBackend
from tfagents_lite.envs.backends.vector import VectorBackend
from tfagents_lite.experiment import evaluation


def play(
    base_dir: str | os.PathLike[str],
    *,
    episodes: int = 1,
    video: str | os.PathLike[str] | None = None,
    env: str | Callable[..., gym.Env] | None = None,
    seed: int = 0,
    checkpoint: str | int = "last",
    gin_bindings: parsing.Bindings = (),
) -> dict[str, float]:
    """Shows episodes in a window or a video, and returns a dict of their scores.

    The dict has the means and counts that `evaluate` returns.

    `help(tfagents_lite)` describes the arguments that the functions share.

    Args:
        video: The `.gif` or `.mp4` file to write. With None, a window opens.
    """
    if video is not None:
        ending = Path(video).suffix.lower()
        errors.check_choice("The video's ending", ending, tuple(videos.WRITERS))
    displays = ("DISPLAY", "WAYLAND_DISPLAY")
    if sys.platform == "linux" and not any(map(os.environ.get, displays)):
        if video is None and "SDL_VIDEODRIVER" not in os.environ:
            raise errors.UserError(
                "There is no display for a window. Add --video=agent.gif."
            )
        os.environ.setdefault("MUJOCO_GL", "egl")
        os.environ.setdefault("SDL_VIDEODRIVER", "dummy")
        os.environ.setdefault("SDL_AUDIODRIVER", "dummy")
    mode = "human" if video is None else "rgb_array"
    with open_run(base_dir, checkpoint, gin_bindings, env) as run:
        envs, actor = run.open_game(episodes, seed, render_mode=mode)
        backend = envs.backend
        assert isinstance(backend, SerialBackend | VectorBackend)
        shown = backend.envs[0] if isinstance(backend, SerialBackend) else backend.env
        if mode not in shown.metadata.get("render_modes", ()):
            raise errors.UserError(f"{shown.unwrapped} has no '{mode}' render mode.")
        fps = (
            60 / atari.FRAME_SKIP
            if envs.spec.protocol
            else shown.metadata.get("render_fps", 30)
        )
        try:
            with contextlib.ExitStack() as stack:
                if video is not None:
                    write = stack.enter_context(
                        videos.WRITERS[ending](Path(video), fps)
                    )
                    if isinstance(backend, SerialBackend):
                        backend.envs[0] = _Filmed(backend.envs[0], write)
                    else:
                        backend.env = _FilmedBatch(backend.env, write)
                results = evaluation.collect(
                    actor, envs, episodes, seed, run.runner.info_keys
                )
        except gym.error.DependencyNotInstalled as error:
            raise errors.UserError(
                f"{error}. In the clone, run: pip install '.[play]'"
            ) from error
        return results.summary()


class _Filmed(gym.Wrapper):
    """Writes the frame that each action is taken from, and each game's last frame."""

    def __init__(self, env: gym.Env, write: Callable[[Any], None]) -> None:
        super().__init__(env)
        self._write = write

    def step(self, action: Any) -> tuple[Any, Any, bool, bool, dict[str, Any]]:
        self._write(self.render())
        result = self.env.step(action)
        if result[2] or result[3]:
            self._write(self.render())
        return result


class _FilmedBatch(gym.vector.VectorWrapper):
    """Does the same for a batch of one copy, unless that resets before its last frame."""

    def __init__(self, env: gym.vector.VectorEnv, write: Callable[[Any], None]) -> None:
        super().__init__(env)
        self._write = write
        self._mode = vector_results.autoreset_mode(env)
        self._has_ended = False

    def reset(self, **arguments: Any) -> Any:
        self._has_ended = False
        return self.env.reset(**arguments)

    def step(self, actions: Any) -> Any:
        if not self._has_ended:  # Otherwise, this step only resets.
            self._film()
        result = self.env.step(actions)
        is_over = bool(result[2][0] or result[3][0])
        self._has_ended = is_over and self._mode is not AutoresetMode.SAME_STEP
        if self._has_ended:
            self._film()
        return result

    def _film(self) -> None:
        frames: Any = self.render()
        if frames is None or len(frames) != 1:
            raise errors.UserError(
                "A batched simulator's render() must return a tuple, with an image for each copy."
            )
        self._write(np.asarray(frames[0]))
