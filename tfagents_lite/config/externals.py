"""Runs import lines, and lets gin name what no decorator has made configurable.

After `import minigrid.wrappers`, `@minigrid.wrappers.ImgObsWrapper` is registered at its
first use.
"""

import contextlib
import re
import sys
from collections.abc import Iterator
from typing import Any

import gin
from gin.config_parser import ImportStatement

from tfagents_lite import errors
from tfagents_lite.config import mistakes

registered: list[str] = []
"""The full names that `register` has added."""

waiting: list[ImportStatement] = []
"""Import lines that are run only once a name is not found without them."""

trusted: set[str] = set()
"""The modules that the caller's own bindings import."""

failures: set[str] = set()
"""Why each import failed that the command may be able to do without."""


def run_import(statement: ImportStatement) -> None:
    if f"{statement.module}.".startswith("gin.tf."):
        raise mistakes.at(
            statement.location,
            f"{statement.module} needs tf.estimator, which TensorFlow no longer has. "
            "Delete the line: Keras's optimisers, such as @Adam, need no import. "
            "For a file of Dopamine's, see docs/start/from-dopamine-or-sb3.md.",
        )
    try:
        gin.config._parse_context().process_import(statement)
    except ModuleNotFoundError as error:
        if not f"{statement.module}.".startswith(f"{error.name}."):
            raise  # The module is there, and one of its own imports failed.
        problem = mistakes.missing_module(statement.module)
        raise mistakes.at(statement.location, problem) from None
    except SyntaxError as error:
        if not statement.module.startswith("__gin__."):
            raise  # It is in the imported code.
        raise mistakes.at(statement.location, error.msg) from None
    gin.config._IMPORTS.add(statement)


def try_import(statement: ImportStatement) -> None:
    try:
        run_import(statement)
    except errors.UserError as error:
        failures.add(str(error))
    except ImportError as error:
        failures.add(f"Importing {statement.module} failed: {error}")


def register(selector: str) -> None:
    """Looks for a name that gin does not know in the modules of the import lines."""
    # A file with gin's own dynamic registration looks its names up by itself.
    if gin.config._parse_context()._dynamic_registration or is_known(selector):
        return
    name = selector.rpartition(".")[2]
    for module in sorted({statement.module for statement in gin.config._IMPORTS}):
        if not f".{module}.{name}".endswith(f".{selector}"):
            continue
        target = getattr(sys.modules.get(module), name, None)
        if callable(target) and not gin.config._inverse_lookup(target):
            gin.external_configurable(target, name, module)
            registered.append(f"{module}.{name}")
    if waiting and not is_known(selector):
        waiting.sort(key=lambda statement: not may_hold(statement.module, selector))
        try_import(waiting.pop(0))
        register(selector)


def may_hold(module: str, selector: str) -> bool:
    """Returns whether the selector names this module."""
    return f".{module}".endswith(f".{selector.rpartition('.')[0]}")


def is_known(selector: str) -> bool:
    return bool(gin.config._REGISTRY.matching_selectors(selector))


def is_from_library(selector: str) -> bool:
    matches = gin.config._REGISTRY.matching_selectors(selector)
    return any(match.startswith("tfagents_lite.") for match in matches)


def is_trusted(configurable: Any) -> bool:
    """Returns whether code, and not a gin file, registered it, or the caller imports it."""
    by_file = configurable.selector in registered or configurable.import_source
    return not by_file or configurable.module in trusted


@contextlib.contextmanager
def no_more_imports() -> Iterator[None]:
    held = waiting.copy()
    waiting.clear()
    yield
    waiting.extend(held)


@contextlib.contextmanager
def forgotten_afterwards() -> Iterator[None]:
    """Removes what the block registers, which could make a later run's names ambiguous."""
    count = len(registered)
    try:
        yield
    finally:
        waiting.clear()
        while len(registered) > count:
            configurable = gin.config._REGISTRY.pop(registered.pop())
            del gin.config._INVERSE_REGISTRY[configurable.wrapped]


def with_full_names(config_text: str) -> str:
    """Gin writes the shortest name that it knows, but a new process knows fewer."""
    for full_name in registered:
        short_name = gin.config._REGISTRY.minimal_selector(full_name)
        binding = rf"^((?:[\w.]+/)*){re.escape(short_name)}(\.\w+ =)"
        config_text = re.sub(binding, rf"\1{full_name}\2", config_text, flags=re.M)
    return config_text
