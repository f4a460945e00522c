"""Parses gin files and bindings into a configuration of their own."""

import contextlib
import inspect
import logging
import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import gin

from tfagents_lite import agents, errors  # noqa: F401  (Registers the agents.)
from tfagents_lite.config import externals, mistakes, statements
from tfagents_lite.config.mistakes import Key
from tfagents_lite.envs import eval_scope
from tfagents_lite.experiment import trackers  # noqa: F401  (Registers them.)
from tfagents_lite.networks.configurable import keep_signature

_log = logging.getLogger(__name__)

Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Bindings = str | Sequence[str] | Mapping[str, Any]


class PythonObject:
    """Hands a bound object over as it is, where gin would copy it."""

    def __init__(self, value: Any) -> None:
        self.value = value

    def __deepcopy__(self, memo: Any) -> Any:
        return self.value

    def __repr__(self) -> str:
        return "<a Python object>"


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Gives the block an empty configuration, and then puts the caller's back.

    An error about a setting leaves the block with the file and line that bound it.
    """
    stores = (
        gin.config._CONFIG,
        gin.config._OPERATIVE_CONFIG,
        gin.config._SINGLETONS,
        gin.config._IMPORTS,
        mistakes.locations,
    )
    saved = [store.copy() for store in stores]
    for store in stores:
        store.clear()
    try:
        with (
            gin.unlock_config(),
            gin.config_scope(None),
            externals.forgotten_afterwards(),
            mistakes.located(),
        ):
            yield
    finally:
        for store, content in zip(stores, saved):
            store.clear()
            store.update(content)


def parse(files: Files, bindings: Bindings, shorthands: Mapping[str, Any]) -> set[Key]:
    """Parses in that order, so that later ones win. Returns the keys of `bindings`."""
    config = gin.config._CONFIG
    # As lists, since they may be read twice, which a generator would not survive.
    files = [files] if isinstance(files, str | os.PathLike) else list(files)
    if not isinstance(bindings, Mapping):
        bindings = [bindings] if isinstance(bindings, str) else list(bindings)
    _run_files(files, bindings)
    from_files = dict(config)
    config.clear()
    if isinstance(bindings, Mapping):
        bind(bindings)
    else:
        for binding in bindings:
            statements.run_text(binding.strip())
    given = {(*owner, name) for owner, values in config.items() for name in values}
    for owner, values in from_files.items():
        config[owner] = values | config.get(owner, {})
    bind({name: value for name, value in shorthands.items() if value is not None})
    _check_macros()
    for scope, selector, argument in sorted(given):
        old = from_files.get((scope, selector), {}).get(argument)
        own = config[scope, selector]
        if old is None and scope == eval_scope.NAME and "env" not in own:
            old = config.get(("", selector), {}).get(argument)  # Training's.
        name = f"{scope}/{selector.rpartition('.')[2]}.{argument}".lstrip("/")
        _warn_of_dropped_keys(name, old, new=own[argument])
    for _, configurable in gin.config._REGISTRY.items():  # The user's own layers.
        if inspect.isclass(configurable.wrapped):
            keep_signature(configurable.wrapped)
    return given


def bind(values: Mapping[str, Any]) -> None:
    """Binds Python values by name."""
    for name, value in values.items():
        if isinstance(value, os.PathLike):
            value = os.fspath(value)
        try:
            statements.bind(name, value if _is_literal(value) else PythonObject(value))
        except (ValueError, KeyError) as error:
            raise errors.UserError(mistakes.refused_name(error)) from None


def unwrap(value: Any) -> Any:
    """Returns what a bound value stands for, if it is a macro or a Python object."""
    if _is_macro(value):
        return unwrap(gin.config._CONFIG[value.config_key]["value"])
    return value.value if isinstance(value, PythonObject) else value


def _run_files(
    files: Sequence[str | os.PathLike[str]], bindings: Iterable[str]
) -> None:
    """Runs the files, after the bindings' imports if they need those.

    A run's config.gin has no import for a class that its script defined. The imports do
    not always go first, as they could make a name in a file ambiguous.
    """
    try:
        for file in files:
            statements.run_file(os.fspath(file))
    except errors.UserError:
        lines = [line.strip() for text in bindings for line in text.splitlines()]
        imports = [line for line in lines if line.startswith("import ")]
        if not imports:
            raise
        statements.run_text("\n".join(imports))
        _run_files(files, bindings=())


def _is_literal(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_literal, value))
    if type(value) is dict:
        return _is_literal(list(value.items()))
    return value is None or type(value) in (bool, int, float, str)


def _is_macro(value: Any) -> bool:
    is_reference = isinstance(value, gin.config.ConfigurableReference)
    return is_reference and value.configurable.wrapped is gin.config.macro


def _check_macros() -> None:
    config = gin.config._CONFIG
    for reference in gin.config.iterate_references(config):
        if _is_macro(reference) and reference.config_key not in config:
            known = [scope for scope, selector in config if selector == "gin.macro"]
            name = reference.config_key[0]
            raise errors.UserError(
                f"%{name} is never defined.{errors.suggestion(name, known)}"
            )


def _warn_of_dropped_keys(name: str, old: Any, new: Any) -> None:
    """A binding replaces a whole dict, where a user may have meant to change one key."""
    if _is_macro(old) and old.config_key not in gin.config._CONFIG:
        return
    old = unwrap(old)
    new = unwrap(new)
    if isinstance(old, dict) and isinstance(new, dict):
        if dropped := {key: value for key, value in old.items() if key not in new}:
            _log.warning(
                "The binding of %s replaces the whole dict, and so drops %s.",
                name,
                dropped,
            )
