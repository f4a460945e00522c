"""A clone's experience: demonstrations, split for validation and read in streams."""

import logging
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.demonstrations.dataset import Demonstrations

_log = logging.getLogger(__name__)

_STATISTICS_BATCH = 1024


class DemonstrationBatch(NamedTuple):
    """L steps of each of B streams, time-major."""

    observation: specs.Nest  # Stacked: [L * B, ...].
    first: Any  # [L, B].
    action: specs.Nest  # [L * B, ...].


class DemonstrationStreams:
    """Holds some episodes out, and reads batches from the others.

    For a recurrent clone each stream plays whole episodes, one after another, and a batch
    goes on where the last one stopped. Otherwise each stream is one random step.

    Attributes:
        held_out: The steps of each episode that is kept for validation.
        training_steps: The steps of the others.
    """

    def __init__(
        self,
        data: Demonstrations,
        num_streams: int,
        length: int,
        recurrent: bool,
        validation_fraction: float,
        rng: np.random.Generator,
    ) -> None:
        self._data = data
        self._num_streams = num_streams
        self._length = length
        self._recurrent = recurrent
        self._rng = rng
        self._fingerprint = data.fingerprint()
        episodes = [data.episodes[i] for i in rng.permutation(len(data.episodes))]
        held = min(int(np.ceil(validation_fraction * len(episodes))), len(episodes) - 1)
        training = episodes[held:]
        self.held_out = episodes[:held]
        self.training_steps = np.concatenate(training)
        self._starts = np.array([episode[0] for episode in training])
        self._is_last = np.roll(data.first, -1)
        self._cursors = rng.choice(self._starts, num_streams)
        _log.info(
            "Cloning %d steps from %d episode(s), with %d more held out for validation.",
            len(self.training_steps),
            len(training),
            held,
        )

    def next_steps(self) -> np.ndarray:
        """Returns the steps [streams, length] of the next update."""
        if not self._recurrent:
            return self._rng.choice(self.training_steps, (self._num_streams, 1))
        # Where a stream's episode ends, it goes on from the start that was drawn for it.
        restarts = self._rng.choice(self._starts, (self._num_streams, self._length))
        steps = np.empty_like(restarts)
        for t in range(self._length):
            steps[:, t] = self._cursors
            ends = self._is_last[self._cursors]
            self._cursors = np.where(ends, restarts[:, t], self._cursors + 1)
        return steps

    def validation_steps(self) -> list[np.ndarray]:
        """Returns every held-out step once, in batches [streams, length] padded with -1."""
        runs: Any = self.held_out
        if not self._recurrent:  # With no memory to carry, episodes can be split up.
            runs = np.concatenate(self.held_out)[:, None]
        streams = [
            [step for run in runs[i :: self._num_streams] for step in run]
            for i in range(self._num_streams)
        ]
        num_batches = -(-max(map(len, streams)) // self._length)
        steps = np.full((self._num_streams, num_batches * self._length), -1)
        for row, stream in zip(steps, streams):
            row[: len(stream)] = stream
        return np.split(steps, num_batches, axis=1)

    def training_observations(self) -> Iterator[specs.Nest]:
        """Yields every training observation once, in batches."""
        count = len(self.training_steps) // _STATISTICS_BATCH + 1
        for steps in np.array_split(self.training_steps, count):
            yield self._data.observation(steps)

    def read(self, steps: np.ndarray) -> DemonstrationBatch:
        flat = steps.T.reshape(-1)
        return DemonstrationBatch(
            observation=self._data.observation(flat),
            first=self._data.first[steps.T],
            action=specs.take(self._data.action, flat),
        )

    def state(self) -> dict[str, Any]:
        return {"cursors": self._cursors, "fingerprint": self._fingerprint}

    def restore(self, state: dict[str, Any]) -> None:
        if state["fingerprint"] != self._fingerprint:
            raise errors.UserError(
                "BCAgent.dataset does not hold the data that this run started with. Choose a "
                "new --base_dir; Runner.warm_start can carry the weights over."
            )
        self._cursors = state["cursors"]
