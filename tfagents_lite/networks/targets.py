"""Target networks: slow copies of the networks that learn."""

from collections.abc import Sequence

import keras

from tfagents_lite.networks import weights


class TargetNetworks:
    """Makes built `layers` follow their `sources`, and starts them as copies.

    Attributes:
        pairs: Each target weight, trainable or not, and the weight that it follows.
        target_update_period: None if the targets move after every update.
        target_update_tau: How far a sync moves them: 1 copies the weights.
    """

    def __init__(
        self,
        layers: Sequence[keras.Layer],
        sources: Sequence[keras.Layer],
        target_update_period: int | None,
        target_update_tau: float,
    ) -> None:
        self.target_update_period = target_update_period
        self.target_update_tau = target_update_tau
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
            weights.move(target, source, self.target_update_tau)

    def after_update(self) -> None:
        """Syncs, if the targets have no period of their own."""
        if self.target_update_period is None:
            self.sync()
