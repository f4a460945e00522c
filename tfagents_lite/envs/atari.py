"""Atari protocols, on ALE's native vector environment or on Gymnasium's wrappers."""

import dataclasses
from typing import Any

import ale_py
import gin
import gymnasium as gym
import numpy as np
from ale_py.vector_env import AtariVectorEnv

from tfagents_lite import errors
from tfagents_lite.envs import infos
from tfagents_lite.envs.backends.backend import Seeds
from tfagents_lite.envs.backends.vector import VectorBackend
from tfagents_lite.envs.vector_results import FINAL_OBSERVATION

FRAME_SKIP = 4
SCREEN_SIZE = 84
MAX_EPISODE_STEPS = 27_000  # 30 minutes of play.

gym.register_envs(ale_py)
ale_py.ALEInterface.setLoggerMode(ale_py.LoggerMode.Error)


@gin.configurable
@dataclasses.dataclass(frozen=True)
class AtariProtocol:
    """How an Atari game is played. The defaults are Dopamine's (arXiv:1709.06009).

    `make_env` applies it to every Atari id. See docs/how-to/atari.md.

    Args:
        sticky_action_probability: The chance, at each frame, that the last action is
            repeated in place of the new one.
        noop_frames: Each game starts with a random number of no-op frames, which is below
            this.
        noop_steps: Each game starts with a random number of no-op agent steps, which is
            below this. ALE's vector environment cannot do that, so the games then run on
            Gymnasium's wrappers.
        fire_on_reset: Whether each game starts with one frame of FIRE.
        full_action_space: Whether the agent has all 18 actions. With False, it has only
            those that the game uses.
    """

    sticky_action_probability: float = 0.25
    noop_frames: int = 0
    noop_steps: int = 0
    fire_on_reset: bool = False
    full_action_space: bool = False

    def __post_init__(self) -> None:
        if self.sticky_action_probability is True:
            raise errors.UserError(
                "sticky_action_probability is True, which counts as 1, so no action would "
                "have any effect. For Dopamine's sticky actions, write 0.25."
            )
        errors.check_numbers(
            0, 1, sticky_action_probability=self.sticky_action_probability
        )
        errors.check_integers(
            0, noop_frames=self.noop_frames, noop_steps=self.noop_steps
        )
        errors.check_booleans(
            fire_on_reset=self.fire_on_reset, full_action_space=self.full_action_space
        )

    def make(self, env_id: str, kwargs: dict[str, Any]) -> gym.Env:
        """Returns one preprocessed game, with no time limit."""
        fixed: dict[str, Any] = {
            "frameskip": 1,
            "repeat_action_probability": self.sticky_action_probability,
            "full_action_space": self.full_action_space,
            "max_num_frames_per_episode": 0,
        }
        if clashes := sorted(fixed.keys() & kwargs.keys()):
            raise errors.UserError(
                f"make_env.kwargs cannot set {clashes} on Atari: bind AtariProtocol or "
                "make_env.max_episode_steps instead."
            )
        env = gym.make(env_id, **fixed, **kwargs)
        meanings = env.unwrapped.get_action_meanings()  # type: ignore[attr-defined]
        fire = self.fire_on_reset and "FIRE" in meanings
        env = RandomStart(
            env, self.noop_frames, meanings.index("FIRE") if fire else None
        )
        env = gym.wrappers.AtariPreprocessing(
            env, noop_max=0, frame_skip=FRAME_SKIP, screen_size=SCREEN_SIZE
        )
        return RandomStart(env, self.noop_steps)


def is_atari(spec: gym.envs.registration.EnvSpec) -> bool:
    return spec.entry_point == "ale_py.env:AtariEnv"


class RandomStart(gym.Wrapper):
    """Starts a game with `first_action`, if any, and then 0 to `noops` - 1 no-ops."""

    def __init__(
        self, env: gym.Env, noops: int, first_action: int | None = None
    ) -> None:
        super().__init__(env)
        self._noops = noops
        self._opening = [] if first_action is None else [first_action]

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[Any, dict[str, Any]]:
        observation, info = self.env.reset(seed=seed, options=options)
        noops = self.np_random.integers(self._noops) if self._noops else 0
        for action in self._opening + [0] * noops:
            observation, _, terminated, truncated, info = self.env.step(action)
            if terminated or truncated:
                observation, info = self.env.reset(options=options)
        return observation, info


class _AtariVectorEnv(AtariVectorEnv):
    # ALE writes its mode here. Without a dict of its own, every `VectorEnv` would inherit it.
    metadata: dict[str, Any] = {}


class _SingleFrames(gym.vector.VectorWrapper):
    """Takes ALE's stacks of one frame as frames."""

    def __init__(self, env: AtariVectorEnv) -> None:
        super().__init__(env)
        self.single_observation_space = gym.spaces.Box(
            0, 255, (SCREEN_SIZE, SCREEN_SIZE), np.uint8
        )

    def reset(self, **arguments: Any) -> Any:
        frames, info = self.env.reset(**arguments)
        return frames[:, 0], info

    def step(self, actions: Any) -> Any:
        frames, reward, terminated, truncated, info = self.env.step(actions)
        if FINAL_OBSERVATION in info:
            info[FINAL_OBSERVATION] = info[FINAL_OBSERVATION][:, 0]
            info[infos.FINAL] = {}  # ALE gives only the next game's values.
        return frames[:, 0], reward, terminated, truncated, info


class NativeBackend(VectorBackend):
    """ALE's threaded vector environment. It can neither render nor be put back."""

    def __init__(
        self, game: str, protocol: AtariProtocol, num_envs: int, max_episode_steps: int
    ) -> None:
        env = _AtariVectorEnv(
            game,
            num_envs,
            max_num_frames_per_episode=max_episode_steps * FRAME_SKIP,
            repeat_action_probability=protocol.sticky_action_probability,
            full_action_space=protocol.full_action_space,
            autoreset_mode=gym.vector.AutoresetMode.SAME_STEP,
            img_height=SCREEN_SIZE,
            img_width=SCREEN_SIZE,
            grayscale=True,
            stack_num=1,
            frameskip=FRAME_SKIP,
            maxpool=True,
            noop_max=protocol.noop_frames,
            episodic_life=False,  # It would restart the game at every lost life.
            life_loss_info=False,
            reward_clipping=False,
            use_fire_reset=protocol.fire_on_reset,
        )
        super().__init__(_SingleFrames(env))

    def _seed(self, seeds: Seeds) -> np.ndarray:
        """ALE takes one for each game."""
        return np.array(
            [seeds.of(*pair) for pair in enumerate(self._episodes.tolist())]
        )
