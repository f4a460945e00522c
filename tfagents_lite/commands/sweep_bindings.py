"""Finds which of a sweep's bindings a preset uses. Each is the text of one flag."""

import contextlib
import inspect
from typing import Any

import gin
from gin import config_parser

from tfagents_lite import errors, replay
from tfagents_lite.agents.agent import Agent
from tfagents_lite.config import statements, unused


def names(binding: str) -> list[str]:
    """Returns the settings and macros that it binds, or none if it also imports or includes."""
    found = list(statements.read(binding.strip()))
    only_binds = all(isinstance(s, config_parser.BindingStatement) for s in found)
    return list(map(statements.setting, found)) if only_binds else []


def is_of_agent(name: str) -> bool:
    owner = _owner(name)
    return inspect.isclass(owner) and issubclass(owner, Agent)


def is_of_replay(binding: str) -> bool:
    modules = [getattr(_owner(name), "__module__", "") for name in names(binding)]
    return any(module.startswith(replay.__name__) for module in modules)


def is_unused(binding: str) -> bool:
    """Returns whether nothing that has been built so far has read any of the binding."""
    called = {selector for _, selector in gin.config._OPERATIVE_CONFIG}
    for name in names(binding):
        key = (name, "gin.macro", "value")
        if _owner(name):
            key = gin.config.ParsedBindingKey.parse(name).scope_selector_arg
        # `train` takes it that the user's own code may be called later. An agent never is.
        if is_of_agent(name) and key[1] not in called:
            continue
        with contextlib.suppress(errors.UserError):
            unused.check_given_used({key}, saved={})
            return False
    return bool(names(binding))


def _owner(name: str) -> Any:
    """Returns the class or the function that has a setting, and None for a macro."""
    selector = name.rpartition("/")[2].rpartition(".")[0]
    configurable = gin.config._REGISTRY.get_match(selector) if selector else None
    return configurable and configurable.wrapped
