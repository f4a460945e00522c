"""How stored steps become batches, be they an agent's own or a dataset's."""

from typing import Any

from tfagents_lite import datasets
from tfagents_lite.agents.acting.networks import Networks
from tfagents_lite.replay import ReplayBuffer


class Reader:
    """Reads steps as they were stored.

    A subclass that changes them, as hindsight does, also says what that means for a dataset
    and for the statistics of normalisation.
    """

    def __init__(self, networks: Networks) -> None:
        self._networks = networks
        self._settings = networks.settings
        self._scaling = networks.scaling

    def make_buffer(self, *arguments: Any, **options: Any) -> ReplayBuffer:
        """Takes the arguments of `ReplayBuffer`."""
        return self._settings.get("replay", ReplayBuffer)(*arguments, **options)

    def check_dataset(self, data: datasets.Dataset) -> None:
        """Refuses a dataset that lacks something it must read."""

    def fit_statistics(self, data: datasets.Dataset, buffer: ReplayBuffer) -> None:
        """Takes fixed statistics from a dataset, which `buffer` holds."""
        self._scaling.fit(data)

    def check_statistics(self) -> None:
        """Refuses another run's statistics if they do not suit its batches."""
