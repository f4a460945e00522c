"""Resets of chosen layers, whole or by shrink-and-perturb."""

from collections.abc import Mapping, Sequence

import keras

from tfagents_lite import errors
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
