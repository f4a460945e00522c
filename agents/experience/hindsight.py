"""Joins hindsight replay to an agent's other parts."""

from typing import Any

import tensorflow as tf

from tfagents_lite import datasets, errors, specs
from tfagents_lite.agents.experience.reader import Reader
from tfagents_lite.replay import ReplayBuffer
from tfagents_lite.replay.hindsight import HindsightReplay

_BATCHES_FOR_STATISTICS = 40


class HindsightReader(Reader):
    """Reads steps with goals that their episodes reached."""

    def make_buffer(self, *arguments: Any, **options: Any) -> ReplayBuffer:
        settings, auxiliary = self._settings, self._networks.auxiliary
        obstacles = {
            "with a replay class of your own": settings.replay is not ReplayBuffer,
            "with a bonus, which it cannot compute again": auxiliary.has_bonus,
            "with an auxiliary loss that looks several steps ahead": auxiliary.future_steps,
        }
        for reason in filter(obstacles.get, obstacles):
            raise settings.unused("hindsight", reason)
        return HindsightReplay(*arguments, hindsight=settings.hindsight, **options)

    def check_dataset(self, data: datasets.Dataset) -> None:
        if data.lacks_last_observations:
            raise errors.UserError(
                "Hindsight must know which goal each step achieved, and the dataset lacks the "
                "observation after a step that terminated. Log each episode's last "
                "observation too, or learn without hindsight."
            )

    def fit_statistics(self, data: datasets.Dataset, buffer: ReplayBuffer) -> None:
        """The dataset holds neither the new goals nor their rewards, so it counts batches."""
        scaling = self._scaling
        for _ in range(_BATCHES_FOR_STATISTICS if scaling.updating else 0):
            batch = buffer.sample(256)
            scaling.add_observations(batch.observation)
            scaling.scale_replayed(tf.constant(batch.reward))
        scaling.freeze()

    def check_statistics(self) -> None:
        normalizer = self._scaling.normalizer
        if normalizer is None or not self._settings.task.spec.has_goals:
            return
        achieved, desired = specs.GOAL_KEYS
        if normalizer.would_clip(achieved, in_place_of=desired):
            raise self._settings.unused(
                "hindsight",
                "with the warm start's statistics, which would clip its new goals. Train the "
                "first run with hindsight too, or without normalize_observations",
            )
