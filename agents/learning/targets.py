"""Target networks: slow copies of the networks that learn."""

from collections.abc import Sequence

import keras

from tfagents_lite import schedules
from tfagents_lite.agents.settings import Settings
from tfagents_lite.networks import weights


class TargetNetworks:
    """Makes built `layers` follow their `sources`, and starts them as copies.

    Attributes:
        pairs: Each target weight, trainable or not, and the weight that it follows.
    """

    def __init__(
        self,
        layers: Sequence[keras.Layer],
        sources: Sequence[keras.Layer],
        settings: Settings,
    ) -> None:
        self._settings = settings
        self.pairs = [
            pair
            for layer, source in zip(layers, sources, strict=True)
            for pair in zip(layer.weights, source.weights, strict=True)
        ]
        self.copy()

    def copy(self) -> None:
        for target, source in self.pairs:
            weights.move(target, source, 1)

    def sync(self) -> None:
        for target, source in self.pairs:
            weights.move(target, source, self._settings.target_update_tau)

    def sync_steps(self, before: int, after: int) -> range:
        """Returns the agent steps in (before, after] at which `sync` is due."""
        period = self._settings.get("target_update_period")
        return schedules.multiples(period or 0, before, after)

    def after_update(self) -> None:
        """Syncs, if the targets have no period of their own."""
        if self._settings.get("target_update_period") is None:
            self.sync()
