"""Resets of chosen layers, whole or by shrink-and-perturb."""

import dataclasses
from collections.abc import Mapping, Sequence

import gin
import keras

from tfagents_lite import errors, schedules
from tfagents_lite.networks import weights
from tfagents_lite.networks.names import Parts


def choose(parts: Parts, names: Sequence[str]) -> dict[str, keras.Variable]:
    """Returns the weights that have one of `names`, or lie below it."""
    every = weights.named(parts)
    chosen: dict[str, keras.Variable] = {}
    for name in names or [""]:
        found = {k: v for k, v in every.items() if f"{k}/".startswith(f"{name}/")}
        if not found:
            layers = dict.fromkeys(key.rpartition("/")[0] for key in every)
            raise errors.UserError(
                f"No layer is named {name!r}. Give one of these, or its beginning: "
                f"{', '.join(layers)}."
            )
        chosen |= found
    return chosen


def perturb(
    chosen: Mapping[str, keras.Variable],
    fresh: Parts,
    target_pairs: Sequence[tuple[keras.Variable, keras.Variable]],
    keep: float,
) -> None:
    """Makes each weight, and its target, `keep` of itself and the rest of its fresh twin."""
    twins = weights.named(fresh)
    target_of = {id(source): target for target, source in target_pairs}
    for name, weight in chosen.items():
        weights.move(weight, twins[name], 1 - keep)
        if id(weight) in target_of:
            weights.move(target_of[id(weight)], twins[name], 1 - keep)


@gin.configurable
@dataclasses.dataclass(frozen=True)
class PeriodicResets:
    """BBF's resets (arXiv:2305.19452) of a Q-network, its target and its auxiliary layers.

    Bind `DQNAgent.resets = @PeriodicResets()`. At a reset, the target gets a fresh draw
    of its own, and the optimiser starts again. A reset is skipped unless a whole period
    of the run remains.

    With resets, schedules of `gamma` and `update_horizon` count the updates since the
    last reset, and not steps. So give those schedules their own `steps`.

    Args:
        period: How many agent steps pass between resets.
        shrunk: The names of the layers that keep a share of their weights, as
            `Agent.reset_layers` takes them. All other layers are drawn afresh.
        keep: The share of each weight that those layers keep. The rest is a fresh draw.
    """

    period: int = 20_000
    shrunk: Sequence[str] = ("q/encoder",)
    keep: float = 0.5

    def __post_init__(self) -> None:
        errors.check_integers(1, period=self.period)
        errors.check_numbers(0, 1, keep=self.keep)
        if not isinstance(self.shrunk, list | tuple):
            raise errors.UserError(
                f"shrunk must be a list of names, not {self.shrunk!r}."
            )

    def is_due(self, before: int, after: int, total_steps: int) -> bool:
        steps = schedules.multiples(self.period, before, after)
        return any(step + self.period <= total_steps for step in steps)

    def shrunk_weights(self, parts: Parts) -> set[str]:
        """Returns their names, or refuses a layer that `parts` lacks."""
        trained = {name: layers for name, layers in parts.items() if name != "target"}
        try:
            return set(choose(trained, self.shrunk)) if self.shrunk else set()
        except errors.UserError as error:
            raise errors.UserError(f"PeriodicResets.shrunk: {error}") from None

    def apply(self, parts: Parts, fresh: Parts) -> None:
        """Both have the parts 'q', 'target' and 'auxiliary'."""
        shrunk = self.shrunk_weights(parts)
        shrunk |= {name.replace("q/", "target/", 1) for name in shrunk}
        twins = weights.named(fresh)
        for name, weight in weights.named(parts).items():
            weights.move(weight, twins[name], 1 - self.keep if name in shrunk else 1)
