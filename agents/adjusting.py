"""Reads and changes an agent's `adjustable` settings, in the parts that hold them."""

import dataclasses
from typing import TYPE_CHECKING, Any

from tfagents_lite import errors
from tfagents_lite.agents import arguments

if TYPE_CHECKING:
    from tfagents_lite.agents.base import Agent


def read(agent: "Agent", name: str) -> Any:
    return getattr(_holders(agent, name)[0], name)


def change(agent: "Agent", name: str, value: Any) -> bool:
    """Checks and sets a value. Returns whether the agent's graphs must be traced again."""
    holders = _holders(agent, name)
    arguments.check(**{name: value})
    for holder in holders:
        if holder is not agent and dataclasses.is_dataclass(holder):
            # A trial copy, so that the part checks the value against its others.
            dataclasses.replace(holder, **{name: value})  # type: ignore[type-var]
    old = read(agent, name)
    agent.overrides.note(name, old, value)
    for holder in holders:
        setattr(holder, name, value)
    on_host = {id(part) for part in agent._parts_with_settings()[0]}
    return value != old and not all(id(holder) in on_host for holder in holders)


def _holders(agent: "Agent", name: str) -> list[Any]:
    """Returns the parts that hold a setting. If none does, the agent itself must."""
    if name not in agent.adjustable:
        raise errors.UserError(
            f"'{name}' is not a setting that can change in a run that has started. "
            f"These can: {', '.join(sorted(agent.adjustable))}."
        )
    on_host, in_graph = agent._parts_with_settings()
    if holders := [part for part in on_host + in_graph if hasattr(part, name)]:
        return holders
    if not hasattr(agent, name):
        raise errors.UserError(
            f"{type(agent).__name__}.{name} can change only when a run resumes."
        )
    return [agent]
