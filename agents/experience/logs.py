"""Transitions from a dataset: alone, or in each batch beside the agent's own."""

import copy
import functools
import logging
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfagents_lite import datasets, errors, specs
from tfagents_lite.agents.acting.actor import Decision
from tfagents_lite.agents.acting.networks import Networks
from tfagents_lite.agents.experience.hindsight import HindsightReader
from tfagents_lite.agents.experience.protocol import (
    Draw,
    Drawer,
    Experience,
    another_dataset,
)
from tfagents_lite.agents.experience.reader import Reader
from tfagents_lite.agents.experience.replay import ReplayExperience
from tfagents_lite.agents.experience.sampled import SampledExperience
from tfagents_lite.datasets.as_replay import as_replay
from tfagents_lite.device.compiled import Launch
from tfagents_lite.replay import ReplayBuffer

_log = logging.getLogger(__name__)


def transitions_for(networks: Networks, *arguments: Any) -> Experience:
    """Returns the experience that an off-policy agent's settings ask for."""
    settings = networks.settings
    kind: Callable[..., Experience] = MixedExperience
    if settings.dataset_fraction == 1:
        kind = LoggedExperience
    elif settings.dataset is None:
        kind = ReplayExperience
    reader = HindsightReader if settings.hindsight else Reader
    return kind(networks, *arguments, reader=reader)


class LoggedExperience(SampledExperience):
    """A replay that starts full, and gives one batch at every step."""

    @functools.cached_property
    def data(self) -> datasets.Dataset:
        """It has this task's spec, and its rewards are as the learner should see them."""
        data = copy.copy(datasets.read(self._settings.dataset, self._task.spec))
        data.spec = self._task.spec
        if data.spec.clips_rewards and data.reward is not None:
            data.reward = data.reward.clip(-1, 1)
        return data

    @property
    def logs(self) -> "LoggedExperience":
        return self

    def add(self, decision: Decision | None, step: specs.Step) -> None:
        raise errors.UserError(
            f"This {self._settings.owner} learns only from its dataset: call update."
        )

    def batches(self, before: int, after: int, now: int) -> Iterator[Drawer]:
        self.follow_schedules(now)
        yield functools.partial(self.draw, 1, self._settings.batch_size, now)

    def state(self) -> dict[str, Any]:
        reader = self.buffer.state()
        del reader["storage"]
        return {"logs": {"fingerprint": self._fingerprint, **reader}}

    def restore(self, state: dict[str, Any]) -> None:
        saved = state.get("logs", {})
        if saved.get("fingerprint") != self._fingerprint:
            raise another_dataset(self._settings.owner)
        self.buffer.restore(saved | {"storage": self.buffer.storage.state()})

    @functools.cached_property
    def _fingerprint(self) -> int:
        return self.data.fingerprint()

    def _make_buffer(self, **arguments: Any) -> ReplayBuffer:
        settings, data = self._settings, self.data
        if settings.get("replay", ReplayBuffer) is not ReplayBuffer:
            raise settings.unused("replay", "with a dataset, whose steps it never sees")
        self._reader.check_dataset(data)
        buffer = as_replay(data, self._reader.make_buffer, **arguments)
        _log.info(
            "Learning from %s logged transitions, of %s episode(s).",
            f"{len(buffer):,}",
            f"{len(data.starts):,}",
        )
        if settings.get("dataset_fraction", 1) == 1:
            self._reader.fit_statistics(data, buffer)
        return buffer


class MixedExperience(ReplayExperience):
    """A replay whose batches take `dataset_fraction` of their rows from the logs.

    The two parts travel apart, and are joined inside the update's graph. A logged row's
    key is below 0.
    """

    def __init__(self, *arguments: Any, **options: Any) -> None:
        super().__init__(*arguments, **options)
        self._logs = LoggedExperience(*arguments, **options)

    @property
    def logs(self) -> LoggedExperience:
        return self._logs

    def prepare(self) -> None:
        self._logs.prepare()
        super().prepare()

    def follow_schedules(self, now: int) -> None:
        super().follow_schedules(now)
        self._logs.follow_schedules(now)

    def draw(self, count: int, size: int, now: int) -> Draw:
        logged = round(self._settings.dataset_fraction * size)
        own = logged < size and super().draw(count, size - logged, now)
        theirs = logged > 0 and self._logs.draw(count, logged, now)
        arrays = tuple(draw.arrays if draw else None for draw in (theirs, own))
        keys = [-1 - theirs.keys] if theirs and theirs.keys is not None else []
        keys += [own.keys] if own and own.keys is not None else []
        return Draw(arrays, np.concatenate(keys) if keys else None)

    def frame_writes(self, wait: Callable[[], None]) -> Sequence[Callable[[], Launch]]:
        return [*self._logs.frame_writes(wait), *super().frame_writes(wait)]

    def gather(self, arrays: Any) -> Any:
        readers = (self._logs.gather, super().gather)
        parts = [read(x) for read, x in zip(readers, arrays) if x is not None]
        if len(parts[0].weight.shape) == 1:
            return specs.map_nest(lambda *x: tf.concat(x, axis=0), *parts)

        def join(*columns: tf.Tensor) -> tf.Tensor:
            """Puts all the logs' rows first, as their keys are."""
            count, _, *row = columns[0].shape
            flat = [tf.reshape(x, [count * x.shape[1], *row]) for x in columns]
            size = sum(x.shape[1] for x in columns)
            return tf.reshape(tf.concat(flat, axis=0), [count, size, *row])

        return specs.map_nest(join, *parts)

    def set_priorities(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        is_logged = keys < 0
        self._logs.set_priorities(-1 - keys[is_logged], priorities[is_logged])
        super().set_priorities(keys[~is_logged], priorities[~is_logged])

    def state(self) -> dict[str, Any]:
        return super().state() | self._logs.state()

    def restore(self, state: dict[str, Any]) -> None:
        self._logs.restore(state)
        super().restore(state)

    @property
    def _is_sorted(self) -> bool:
        return True
