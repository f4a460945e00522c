"""What a loaded or exported policy gives beside its action."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tfagents_lite import specs

NAMES = ("q_values", "probabilities", "value")


@dataclasses.dataclass(frozen=True)
class PolicyStep:
    """What `Policy.step` returns. A field is None if the agent has no such estimate.

    Attributes:
        action: The action, as `act` gives it.
        q_values: The value of each action, legal or not. DQN and PQN give these.
        probabilities: The chance of each choice or bit, in the action space's structure.
            PPO, IQL and clones give these.
        value: In DQN and PQN, the best legal Q-value. In PPO and IQL, the state's value.
            In SAC and TD3, the critics' value of the action.
    """

    action: Any
    q_values: Any = None
    probabilities: Any = None
    value: Any = None


def from_extras(extras: Any, batch_size: int | None) -> dict[str, specs.Nest]:
    """Returns those of `NAMES` that a `Choice` holds, with a row for each environment.

    A user's own agent may keep anything in its extras. In a graph that takes any batch,
    `batch_size` is None.
    """
    if not isinstance(extras, Mapping):
        return {}
    return {
        name: extras[name] for name in NAMES if _has_rows(extras.get(name), batch_size)
    }


def _has_rows(nest: specs.Nest, batch_size: int | None) -> bool:
    # A shape is false if a graph does not know its rank.
    shapes = [getattr(leaf, "shape", None) or () for leaf in specs.leaves(nest)]
    return {tuple(shape)[:1] for shape in shapes} == {(batch_size,)}
