"""Lets gin name a class or function that no decorator has made configurable.

After `import minigrid.wrappers`, `@minigrid.wrappers.ImgObsWrapper` is registered at its
first use.
"""

import contextlib
import re
import sys
from collections.abc import Iterator

import gin

registered: list[str] = []
"""The full names that `register` has added."""


def register(selector: str) -> None:
    """Looks for a name that gin does not know in the modules of the import lines."""
    if gin.config._REGISTRY.matching_selectors(selector):
        return
    name = selector.rpartition(".")[2]
    for module in sorted({statement.module for statement in gin.config._IMPORTS}):
        if not f".{module}.{name}".endswith(f".{selector}"):
            continue
        target = getattr(sys.modules.get(module), name, None)
        if callable(target) and not gin.config._inverse_lookup(target):
            gin.external_configurable(target, name, module)
            registered.append(f"{module}.{name}")


@contextlib.contextmanager
def forgotten_afterwards() -> Iterator[None]:
    """Removes what the block registers, which could make a later run's names ambiguous."""
    count = len(registered)
    try:
        yield
    finally:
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
