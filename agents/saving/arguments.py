"""Writes an agent's arguments as data, so that commands can rebuild one that was saved."""

import functools
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import gin
import numpy as np

from tfagents_lite import errors, networks, specs
from tfagents_lite.agents.continuous.values import TruncatedQuantiles
from tfagents_lite.agents.dqn import values
from tfagents_lite.settings.declarations import Need

if TYPE_CHECKING:
    from tfagents_lite.agents.agent import Agent

_UNKNOWN = {"unknown": None}  # Stands for an object that data cannot describe.
_PARTS = [getattr(networks, name) for name in networks.__all__]
_PARTS += [values.CategoricalValue, values.ImplicitQuantileValue, values.QuantileValue]
_PARTS += [TruncatedQuantiles]


def describe(agent: "Agent") -> dict[str, Any]:
    """Returns the bindings that make such an agent act, and the arguments of a user's class."""
    kind, settings = type(agent), agent._settings
    bindings = {"Runner.agent": kind}
    for name, declared in settings.declared.items():
        if declared.need is Need.ACT and settings.owner != "Agent":
            bindings[f"{settings.owner}.{name}"] = settings.get(name)
    for (
        part
    ) in _PARTS:  # Gin has bindings for these if a run's callback saves the agent.
        bindings |= {f"{part.__name__}.{k}": v for k, v in _bound(part).items()}
    own = {}
    if kind.__name__ != settings.owner:
        positional, keywords = agent._given
        names = list(inspect.signature(kind.__init__).parameters)[1:]
        given = _bound(kind) | dict(zip(names, positional)) | keywords
        own = {
            k: _describe(v) for k, v in given.items() if not isinstance(v, specs.Task)
        }
        own = {
            k: v for k, v in own.items() if v != _UNKNOWN or k not in settings.declared
        }
    return {"bindings": {k: _describe(v) for k, v in bindings.items()}, "own": own}


def rebuild(described: Any, library: dict[str, Any]) -> Any:
    """Returns a value again. Only the factories in `library` can be named.

    Raises:
        KeyError: If any of it is unknown.
    """
    if isinstance(described, list):
        return [rebuild(item, library) for item in described]
    if not isinstance(described, dict):
        return described
    factory = library[described["factory"]]
    keywords = {k: rebuild(v, library) for k, v in described["keywords"].items()}
    return functools.partial(factory, **keywords) if keywords else factory


def with_own(make_agent: Any, own: dict[str, Any], library: dict[str, Any]) -> Any:
    """Returns a user's class with its saved arguments, but for those that are given again."""
    call = functools.partial(make_agent)
    for name in own.keys() - call.keywords.keys() - _bound(call.func).keys():
        try:
            call = functools.partial(call, **{name: rebuild(own[name], library)})
        except KeyError:
            raise errors.UserError(
                f"The saved agent's argument {name} was a Python object. Give it again, "
                "with a functools.partial of the class as Runner.agent."
            ) from None
    return call


def _bound(factory: Callable[..., Any]) -> dict[str, Any]:
    try:
        return gin.get_bindings(factory)
    except ValueError:  # It is not configurable.
        return {}


def _describe(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_describe(item) for item in value]
    if value is None or isinstance(value, int | float | str | np.number | np.bool_):
        return value
    call = functools.partial(value if callable(value) else object)
    if not str(getattr(call.func, "__module__", "")).startswith("tfagents_lite."):
        return _UNKNOWN
    names = inspect.signature(call.func).parameters
    keywords = dict(zip(names, call.args)) | call.keywords
    return {
        "factory": getattr(call.func, "__name__", None),
        "keywords": {name: _describe(item) for name, item in keywords.items()},
    }
