"""What an agent asks of its experience, be that a replay, a rollout or a dataset."""

import abc
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tfagents_lite import errors, specs
from tfagents_lite.agents.acting.actor import Decision
from tfagents_lite.agents.acting.networks import Networks
from tfagents_lite.agents.learning.protocol import Result
from tfagents_lite.device.compiled import Launch
from tfagents_lite.replay import ReplayBuffer

if TYPE_CHECKING:
    from tfagents_lite.agents.experience.logs import LoggedExperience


class UpdateSchedule(NamedTuple):
    """When an agent learns, for estimates of a run's time. See `Experience`."""

    learning_starts: int = 0
    update_period: int = 1


class Draw(NamedTuple):
    """What one compiled call learns from."""

    arrays: Any  # One batch or several, in the form that `Experience.feed` reads.
    keys: np.ndarray | None = None  # For `Experience.set_priorities`.


Drawer = Callable[[], Draw]


class Experience(abc.ABC):
    """Stores steps, and gives the batches that are due. It knows no loss.

    It takes its memory at its first use, so an agent that only acts needs none.
    """

    def __init__(self, networks: Networks, rng: np.random.Generator) -> None:
        self._networks: Any = networks
        self._settings = networks.settings
        self._task = networks.settings.task
        self._scaling = networks.scaling
        self._rng = rng

    @property
    def learning_starts(self) -> int:
        """No batch is due up to and including this agent step."""
        return 0

    @property
    def update_period(self) -> int:
        """Agent steps from one run of updates to the next."""
        return 1

    @property
    def bytes(self) -> int:
        """The memory that it will come to take, if that is known beforehand."""
        return 0

    @property
    def replay(self) -> ReplayBuffer | None:
        """Its replay, if it has one. Checkpoints save that apart from `state`."""
        return None

    @property
    def logs(self) -> "LoggedExperience | None":
        """Its transitions from a dataset, if it has any."""
        return None

    @abc.abstractmethod
    def prepare(self) -> None:
        """Takes its memory now, or refuses if there is too little."""

    def check_settings(self) -> None:
        """Refuses settings that it cannot work with, after one has changed."""

    def check_warm_start(self) -> None:
        """Refuses another run's statistics if they do not suit its batches."""

    @abc.abstractmethod
    def add(self, decision: Decision | None, step: specs.Step) -> None:
        """Stores a step, and what it needs of the actor's decision that led to it."""

    def truncate(self, lost: np.ndarray) -> None:
        """Ends any open episodes of these environments, as a time limit would."""

    @abc.abstractmethod
    def batches(self, before: int, after: int, now: int) -> Iterator[Drawer]:
        """Yields a function that draws each call's batches, for the steps in (before, after].

        Args:
            now: The agent's step, which schedules are read at.
        """

    def frame_writes(self, wait: Callable[[], None]) -> Sequence[Callable[[], Launch]]:
        """Returns the calls that give the device the frames which a `Draw` may name.

        Args:
            wait: Lets the calls in flight end.
        """
        return ()

    def gather(self, arrays: Any) -> Any:
        """Inside the update's graph, puts stacks in place of a `Draw`'s `FrameRows`."""
        return arrays

    def feed(self, arrays: Any, update: Callable[[Any], Result]) -> Result:
        """Inside the update's graph, calls `update` with each batch of a `Draw`, scaled."""
        return update(arrays)

    def set_priorities(self, keys: np.ndarray, priorities: np.ndarray) -> None:
        """Takes back the priorities that the learner gave the rows of a `Draw`."""

    def metrics(self, step: int) -> dict[str, float]:
        return {}

    @abc.abstractmethod
    def state(self) -> dict[str, Any]:
        """Returns its entries of the agent's state."""

    @abc.abstractmethod
    def restore(self, state: dict[str, Any]) -> None:
        """Takes its entries from the agent's whole state."""


def check_batch_fits(spec: specs.EnvSpec, stacks: int, fix: str) -> None:
    """Refuses a batch of this many stacked observations, if memory cannot hold it as floats."""
    floats = sum(leaf.size for leaf in specs.leaves(spec.blank_stack()))
    errors.check_memory("The batch_size", stacks * floats * 4, fix)


def another_dataset(agent: str) -> errors.UserError:
    """Returns the refusal of a resume whose data has changed."""
    return errors.UserError(
        f"{agent}.dataset does not hold the data that this run started with. Choose a "
        "new --base_dir; Runner.warm_start can carry the weights over."
    )
