"""An agent's arguments, which all its parts read from one object."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np

from tfagents_lite import errors
from tfagents_lite.settings import declarations


class Settings:
    """Holds each argument of a constructor as an attribute, once its rule has passed it.

    A part reads a setting where it uses it, and keeps no copy. So `Agent.set` need only
    change it here.

    Args:
        owner: The name of the agent's class.
        arguments: The constructor's `locals()`.
    """

    def __init__(self, owner: str, arguments: Mapping[str, Any]) -> None:
        self.owner = owner
        self.task = arguments["task"]
        self.declared = {
            name: declarations.of_agent(owner, name)
            for name in arguments
            if name not in ("self", "task", "__class__")
        }
        for name in self.declared:
            self.assign(name, arguments[name])

    def assign(self, name: str, value: Any) -> None:
        if isinstance(value, np.generic):
            value = value.item()
        if rule := self.declared[name].rule:
            rule(name, value)
        setattr(self, name, value)

    def get(self, name: str, default: Any = None) -> Any:
        """For a part that serves agents with and without this setting."""
        return getattr(self, name, default)

    def unused(self, name: str, reason: str) -> errors.UserError:
        """Returns the refusal of a setting that would have no effect."""
        return errors.UserError(f"{self.owner}.{name} cannot be used {reason}.")

    if TYPE_CHECKING:

        def __getattr__(self, name: str) -> Any: ...
