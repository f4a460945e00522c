"""The run, as a callback sees it."""

import numbers
import os
import types
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tfagents_lite import errors
from tfagents_lite.agents.agent import Agent
from tfagents_lite.agents.learning.metrics import Averages
from tfagents_lite.settings import declarations
from tfagents_lite.settings.overrides import Overrides


class Run:
    """The `run` that the hooks of a `Callback` are given.

    Attributes:
        base_dir: The run's folder. Files of your own are safe there.
    """

    def __init__(
        self, runner: Any, agent: Agent, base_dir: Path, settings: Mapping[str, Any]
    ) -> None:
        self._agent = agent
        self.base_dir = base_dir
        self._configured = dict(settings)
        self._agent_names = [kind.__name__ for kind in type(agent).__mro__]
        sampler = getattr(agent.replay, "sampler", None)
        owners = {"Runner": runner, "PrioritizedSampler": sampler}
        # For each other binding that `set` takes: the object that holds it, and its name there.
        self._others = {
            binding: (owners[owner], name)
            for binding, declared in declarations.OTHERS.items()
            for owner, name in [binding.split(".")]
            if declared.change is declarations.ANY_STEP and hasattr(owners[owner], name)
        }
        self._overrides = Overrides()
        self._logged = Averages()

    @property
    def agent(self) -> Agent:
        """The `Agent` that is training. Under `overlap`, this waits for the updates in flight."""
        self._agent.wait()
        return self._agent

    @property
    def step(self) -> int:
        """The agent steps so far, summed over environments."""
        return self._agent.steps

    @property
    def settings(self) -> Mapping[str, Any]:
        """A read-only mapping of every binding's value, with the changes that `set` has made."""
        settings = self._configured | self._overrides.values()
        changed = self._agent.overrides.values()
        for binding in settings:
            owner, _, name = binding.rpartition(".")
            if owner in self._agent_names and name in changed:
                settings[binding] = changed[name]
        return types.MappingProxyType(settings)

    def plain_settings(self) -> dict[str, Any]:
        """Returns `settings` as JSON can hold them."""
        return {name: _plain(value) for name, value in self.settings.items()}

    def log(self, name: str, value: float) -> None:
        """Adds a number to a column of `metrics.csv`. A row holds the mean since the last row."""
        if not isinstance(name, str):
            raise errors.UserError(f"run.log needs text for a name, not {name!r}.")
        try:
            number = float(value)
        except (TypeError, ValueError):
            raise errors.UserError(
                f"run.log needs one number for '{name}', not {value!r}."
            ) from None
        self._logged.add({name: number})

    def take_logged(self) -> dict[str, float]:
        return self._logged.take()

    def set(self, binding: str, value: Any) -> None:
        """Changes a setting, such as `'DQNAgent.learning_rate'`. The change survives a resume."""
        owner, _, name = binding.rpartition(".")
        if owner in self._agent_names:
            self._agent.set(name, value)
            return
        if binding not in self._others:
            known = [f"{self._agent_names[0]}.{n}" for n in self._agent._settable]
            known = sorted([*known, *self._others])
            raise errors.UserError(
                f"run.set cannot change {binding}. It can change: {', '.join(known)}."
            )
        holder, name = self._others[binding]
        if rule := declarations.of(binding).rule:
            rule(name, value)
        self._overrides.note(binding, getattr(holder, name), value)
        setattr(holder, name, value)

    def state(self) -> dict[str, Any]:
        """The agent saves the changes to its own settings."""
        return {"overrides": self._overrides.state(), "logged": self._logged.sums}

    def restore(self, state: dict[str, Any]) -> None:
        self._logged.sums = state["logged"]
        changes = self._overrides.restore(
            state["overrides"], lambda binding: getattr(*self._others[binding])
        )
        for binding, value in changes.items():
            setattr(*self._others[binding], value)


def _plain(value: Any) -> Any:
    """Gives a Python object by its name or its class, which are the same at every start."""
    if isinstance(value, list | tuple):
        return [_plain(item) for item in value]
    if isinstance(value, dict):
        return {str(key): _plain(item) for key, item in value.items()}
    if value is None or isinstance(value, bool):
        return value
    if isinstance(value, str | os.PathLike):
        return str(value)
    if isinstance(value, numbers.Real):
        return int(value) if isinstance(value, numbers.Integral) else float(value)
    return f"<{getattr(value, '__name__', type(value).__name__)}>"
