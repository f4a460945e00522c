"""Steps a batched simulator, which is a Gymnasium `VectorEnv`, in any autoreset mode."""

import weakref
from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.vector import AutoresetMode, VectorEnv

from tfagents_lite import errors, specs
from tfagents_lite.envs import infos, results, vector_results, vector_wrappers, wrappers
from tfagents_lite.envs.backends.backend import Outcome, Seeds


def can_reset_some(env: VectorEnv) -> bool:
    """Returns whether `reset` is sure to obey a 'reset_mask'. Many reset every copy."""
    return vector_results.autoreset_mode(env) is AutoresetMode.DISABLED or isinstance(
        env.unwrapped, gym.vector.SyncVectorEnv | gym.vector.AsyncVectorEnv
    )


class VectorBackend:
    """Gives the three autoreset modes one form. Its episodes cannot be put back.

    Args:
        time_limit: If the simulator does not end an episode there, it must `can_reset_some`.
    """

    env: VectorEnv
    _open: "weakref.WeakSet[VectorBackend]" = weakref.WeakSet()

    def __init__(self, env: VectorEnv, time_limit: int | None = None) -> None:
        if any(other.env.unwrapped is env.unwrapped for other in self._open):
            raise errors.UserError(
                f"The environment factory returned the same object twice: {env}. Training "
                "and evaluation each need one of their own. Make it inside the function, "
                "as in `lambda num_envs: MySimulator(num_envs)`."
            )
        self.env = env
        self.mode = vector_results.autoreset_mode(env)
        self.observation_space: gym.Space = env.single_observation_space
        self.action_space: gym.Space = env.single_action_space
        self._size = env.num_envs
        self._time_limit = time_limit
        self._reader = results.ObservationReader(self.observation_space)
        self._open.add(self)

    def reset(
        self, seeds: Seeds, logs: list[dict[str, Any]]
    ) -> tuple[specs.Nest, np.ndarray, np.ndarray]:
        self._episodes = np.array([log["episode"] for log in logs])
        self._lengths = np.zeros(self._size, np.int64)
        self._resetting: np.ndarray | None = None
        observation, info = results.reset(self.env, self._seed(seeds))
        if not seeds.evaluation:
            wrappers.warn_of_unread_mask(vector_wrappers.OneCopy(self.env), info)
        return (
            self._reader.read_batch(observation, self._size),
            vector_results.lives(info, self._size),
            np.array([log["actions"] == [] for log in logs]),
        )

    def step(self, action: specs.Nest) -> Outcome:
        shown, reward, terminated, truncated, info = vector_results.step(
            self.env, action, self._resetting
        )
        lives = vector_results.lives(info, self._size)
        ended = terminated | truncated
        has_ends = bool(np.count_nonzero(ended))
        if has_ends and self.mode is not AutoresetMode.SAME_STEP:
            vector_results.check_has_no_final(info, self.mode)
        restarted = ended if has_ends and self.mode is AutoresetMode.SAME_STEP else None
        # Both are copies, since a simulator may write into the arrays that it returned.
        if restarted is None:
            observation = last = self._reader.read_batch(shown, self._size, terminated)
        else:
            observation = self._reader.read_batch(shown, self._size)
            vector_results.check_final_is_a_copy(info, shown)
            last = self._with_final(observation, info, ended, terminated)
        step_infos = infos.Batched(info, self._size, restarted)

        to_reset = ended if has_ends and self.mode is AutoresetMode.DISABLED else None
        if self._time_limit and (cut := self._reach_limit(ended)).any():
            if not can_reset_some(self.env):
                raise results.BadResult(
                    f"an episode of more than {self._time_limit} steps",
                    "Its constructor was given max_episode_steps, and must truncate there.",
                    int(cut.argmax()),
                )
            truncated = truncated | cut
            to_reset = cut if to_reset is None else to_reset | cut
        if to_reset is not None:
            step_infos = step_infos.copied()
            shown, info = results.reset(self.env, None, {"reset_mask": to_reset.copy()})
            starts = self._read_rows(shown, to_reset)
            observation = _with_rows(observation, to_reset, starts)
            lives = np.where(to_reset, vector_results.lives(info, self._size), lives)
        if self.mode is AutoresetMode.NEXT_STEP:
            self._resetting = ended if has_ends else None
        if has_ends:
            self._episodes += ended
        return Outcome(
            observation,
            last,
            reward,
            terminated,
            truncated,
            lives,
            step_infos,
            self._resetting,
        )

    def logs(self) -> list[dict[str, Any]]:
        return [{"episode": n, "actions": None} for n in self._episodes.tolist()]

    def close(self) -> None:
        self._open.discard(self)
        self.env.close()

    def _seed(self, seeds: Seeds) -> Any:
        """A `VectorEnv` takes one seed for all its copies."""
        return seeds.of(0, int(self._episodes[0]))

    def _reach_limit(self, ended: np.ndarray) -> np.ndarray:
        """Counts a step, and returns the open episodes that the time limit ends."""
        self._lengths += 1 if self._resetting is None else ~self._resetting
        cut = (self._lengths == self._time_limit) & ~ended
        self._lengths[ended | cut] = 0
        return cut

    def _with_final(
        self,
        observation: specs.Nest,
        info: Mapping[str, Any],
        ended: np.ndarray,
        terminated: np.ndarray,
    ) -> specs.Nest:
        """Puts back the last observations that same-step autoreset has replaced."""
        if (final := info.get(vector_results.FINAL_OBSERVATION)) is None:
            raise results.BadResult(
                f"no info['{vector_results.FINAL_OBSERVATION}']",
                "Under AutoresetMode.SAME_STEP, that must hold the last observation of each "
                "episode that ends, since a time limit bootstraps from it.",
                int(ended.argmax()),
            )
        return _with_rows(observation, ended, self._read_rows(final, ended, terminated))

    def _read_rows(
        self, batch: Any, rows: np.ndarray, terminated: np.ndarray | None = None
    ) -> specs.Nest:
        """Reads some rows of a batch. The others may hold anything."""
        indices = np.flatnonzero(rows)
        outside = () if terminated is None else terminated[indices]
        try:
            if vector_results.is_one_by_one(batch):
                items = results.rows_of(batch, self._size, "observation")[indices]
                return self._reader.read(list(items), outside)
            return self._reader.read_batch(batch, self._size, outside, indices)
        except results.BadResult as error:
            if error.row is None:
                raise
            raise error.in_row(int(indices[error.row])) from None


def _with_rows(batch: specs.Nest, rows: np.ndarray, values: specs.Nest) -> specs.Nest:
    def replaced(leaf: np.ndarray, new: np.ndarray) -> np.ndarray:
        leaf = leaf.copy()
        leaf[rows] = new
        return leaf

    return specs.map_nest(replaced, batch, values)
