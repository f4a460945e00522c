"""Evaluation on a batched simulator: every copy plays one game, and then all start anew."""

from typing import Any

import numpy as np

from tfagents_lite import specs
from tfagents_lite.envs.backends.backend import Outcome, Seeds, fresh_log
from tfagents_lite.envs.backends.vector import VectorBackend


class RoundsBackend(VectorBackend):
    """Ends a round when every copy has finished a game, or after `step_cap` steps.

    Most simulators cannot reset one copy on demand, so this is how an endless game is cut
    off. Each round has a seed, so its games start alike whichever policy plays them.
    """

    def __init__(self, env: Any, time_limit: int | None, step_cap: int) -> None:
        super().__init__(env, time_limit)
        self._step_cap = step_cap

    def reset(
        self, seeds: Seeds, logs: list[dict[str, Any]]
    ) -> tuple[specs.Nest, np.ndarray, np.ndarray]:
        self._seeds = seeds
        self._round = logs[0]["episode"]
        self._steps = 0
        self._playing = np.ones(len(logs), bool)
        return super().reset(seeds, logs)

    def step(self, action: specs.Nest) -> Outcome:
        outcome = super().step(action)
        self._steps += 1
        playing = self._playing
        outcome = outcome._replace(
            reward=np.where(playing, outcome.reward, 0.0),
            terminated=playing & outcome.terminated,
            truncated=playing & (outcome.truncated | (self._steps == self._step_cap)),
        )
        self._playing = playing & ~(outcome.terminated | outcome.truncated)
        if self._playing.any():
            return outcome._replace(waiting=~self._playing)
        step_infos = outcome.infos.copied()  # type: ignore[attr-defined]
        logs = [fresh_log(self._round + 1)] * len(playing)
        observation, lives, _ = self.reset(self._seeds, logs)
        return outcome._replace(
            observation=observation, lives=lives, infos=step_infos, waiting=None
        )
