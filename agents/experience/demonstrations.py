"""A clone's experience: demonstrations, split for validation and read in streams."""

import functools
import itertools
import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tfagents_lite import datasets, errors, specs
from tfagents_lite.agents.acting.actor import Decision
from tfagents_lite.agents.acting.networks import Networks
from tfagents_lite.agents.experience.protocol import (
    Draw,
    Drawer,
    Experience,
    another_dataset,
    check_batch_fits,
)
from tfagents_lite.datasets.dataset import checksum

_log = logging.getLogger(__name__)

_ROWS_AT_ONCE = 1024


class DemonstrationBatch(NamedTuple):
    """L steps of each of B streams, time-major."""

    observation: specs.Nest  # Stacked: [L * B, ...].
    first: Any  # [L, B].
    action: specs.Nest  # [L * B, ...].


class DemonstrationExperience(Experience):
    """Holds some episodes out, and gives a batch of the others at every step.

    For a recurrent clone each stream plays whole episodes, one after another, and a batch
    goes on where the last one stopped. Otherwise each stream is one random step. `BCAgent`
    describes the settings.
    """

    def __init__(self, networks: Networks, rng: np.random.Generator) -> None:
        super().__init__(networks, rng)
        settings = self._settings
        self._length = settings.sequence_length if settings.core else 1
        self.num_streams = settings.batch_size // self._length
        if not self.num_streams:
            raise errors.UserError(
                f"batch_size ({settings.batch_size}) must hold a whole sequence of "
                f"{self._length} steps."
            )

    @functools.cached_property
    def data(self) -> datasets.Dataset:
        """Reading it also splits it, into `held_out` episodes and `training_steps`.

        Steps are numbered among the rows that have an action.
        """
        stacks = self.num_streams * self._length
        check_batch_fits(self._task.spec, stacks, "Lower batch_size.")
        data = datasets.read(self._settings.dataset, self._task.spec, cloning=True)
        self._rows = np.flatnonzero(data.has_action)
        episode_of = np.searchsorted(data.starts, self._rows, side="right")
        self._first = np.diff(episode_of, prepend=0) > 0
        episodes = np.split(np.arange(len(self._rows)), np.flatnonzero(self._first)[1:])
        episodes = [episodes[i] for i in self._rng.permutation(len(episodes))]
        share = self._settings.validation_fraction
        held = min(int(np.ceil(share * len(episodes))), len(episodes) - 1)
        training = episodes[held:]
        self.held_out = episodes[:held]
        self.training_steps = np.concatenate(training)
        self._fingerprint = self._checksum(data, self._rows)
        self._starts = np.array([episode[0] for episode in training])
        self._is_last = np.roll(self._first, -1)
        self._cursors = self._rng.choice(self._starts, self.num_streams)
        _log.info(
            "Cloning %d steps from %d episode(s), with %d more held out for validation.",
            len(self.training_steps),
            len(training),
            held,
        )
        if self._settings.normalize_observations:
            count = len(self.training_steps) // _ROWS_AT_ONCE + 1
            for steps in np.array_split(self.training_steps, count):
                self._scaling.add_observations(data.stacks(self._rows[steps]))
        return data

    def prepare(self) -> None:
        _ = self.data

    def add(self, decision: Decision | None, step: specs.Step) -> None:
        raise errors.UserError("BCAgent learns only from its dataset: call update.")

    def batches(self, before: int, after: int, now: int) -> Iterator[Drawer]:
        yield lambda: Draw(self._read(self.next_steps()))

    def next_steps(self) -> np.ndarray:
        """Returns the steps [streams, length] of the next update."""
        self.prepare()
        if not self._settings.core:
            return self._rng.choice(self.training_steps, (self.num_streams, 1))
        # Where a stream's episode ends, it goes on from the start that was drawn for it.
        restarts = self._rng.choice(self._starts, (self.num_streams, self._length))
        steps = np.empty_like(restarts)
        for t in range(self._length):
            steps[:, t] = self._cursors
            ends = self._is_last[self._cursors]
            self._cursors = np.where(ends, restarts[:, t], self._cursors + 1)
        return steps

    def validation_batches(self) -> Iterator[tuple[DemonstrationBatch, np.ndarray]]:
        """Yields every held-out step once. With each batch comes which rows are no padding."""
        self.prepare()
        runs: Any = self.held_out
        if not runs:
            return
        if (
            not self._settings.core
        ):  # With no memory to carry, episodes can be split up.
            runs = np.concatenate(runs)[:, None]
        streams = [
            [step for run in runs[i :: self.num_streams] for step in run]
            for i in range(self.num_streams)
        ]
        num_batches = -(-max(map(len, streams)) // self._length)
        padded = np.full((self.num_streams, num_batches * self._length), -1)
        for row, stream in zip(padded, streams):
            row[: len(stream)] = stream
        for steps in np.split(padded, num_batches, axis=1):
            yield self._read(steps), steps.T.reshape(-1) >= 0

    def state(self) -> dict[str, Any]:
        self.prepare()
        return {"cursors": self._cursors, "fingerprint": self._fingerprint}

    def restore(self, state: dict[str, Any]) -> None:
        self.prepare()
        stored = state["fingerprint"]
        # It may also cover the last observations, where the arrays held those.
        every_row = np.arange(len(self.data))
        if stored != self._fingerprint and stored != self._checksum(
            self.data, every_row
        ):
            raise another_dataset(self._settings.owner)
        self._cursors = state["cursors"]

    def _read(self, steps: np.ndarray) -> DemonstrationBatch:
        rows = self._rows[steps.T.reshape(-1)]
        return DemonstrationBatch(
            observation=self.data.stacks(rows),
            first=self._first[steps.T],
            action=specs.take(self.data.action, rows),
        )

    def _checksum(self, data: datasets.Dataset, frame_rows: np.ndarray) -> int:
        """Covers what is cloned, and so no reward. It copies only a few rows at a time."""
        columns = [(leaf, frame_rows) for leaf in specs.leaves(data.observation)]
        columns += [(leaf, self._rows) for leaf in specs.leaves(data.action)]
        parts = (
            leaf[rows[start : start + _ROWS_AT_ONCE]]
            for leaf, rows in columns
            for start in range(0, len(rows), _ROWS_AT_ONCE)
        )
        return checksum(itertools.chain(parts, [self._first]))
