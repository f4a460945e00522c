"""Parses gin files and bindings into a configuration of their own."""

import contextlib
import inspect
import logging
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import gin
from gin import config_parser

from tfagents_lite import errors
from tfagents_lite.config import (
    dataset_binding,
    externals,
    files,
    import_guard,
    limits,
    mistakes,
    saved,
    statements,
    values,
)
from tfagents_lite.config.mistakes import Key
from tfagents_lite.config.saved import Purpose
from tfagents_lite.envs import eval_scope
from tfagents_lite.experiment.runner import Runner
from tfagents_lite.networks.configurable import keep_signature
from tfagents_lite.settings import redaction

_log = logging.getLogger(__name__)

Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Bindings = str | Sequence[str] | Mapping[str, Any]

RUNNER = ("", f"{Runner.__module__}.Runner")

_blocks: list[contextlib.ExitStack] = []
"""For each open `isolated` block, what is to be undone at its end."""


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Gives the block an empty configuration, and then puts the caller's back.

    An error about a setting leaves the block with the file and line that bound it.
    """
    stores: tuple[Any, ...] = (
        gin.config._CONFIG,
        gin.config._OPERATIVE_CONFIG,
        gin.config._SINGLETONS,
        gin.config._IMPORTS,
        externals.failures,
        externals.trusted,
        mistakes.locations,
    )
    contents = [store.copy() for store in stores]
    for store in stores:
        store.clear()
    _blocks.append(contextlib.ExitStack())
    try:
        with (
            mistakes.redacted(),
            gin.unlock_config(),
            gin.config_scope(None),
            externals.forgotten_afterwards(),
            mistakes.located(),
        ):
            yield
    except errors.UserError as error:
        if not externals.failures:
            raise
        notes = [errors.message(error), *sorted(externals.failures)]
        raise errors.UserError("\n".join(dict.fromkeys(notes))) from error
    finally:
        _blocks.pop().close()
        for store, content in zip(stores, contents):
            store.clear()
            store.update(content)


def parse(
    gin_files: Files,
    bindings: Bindings,
    shorthands: Mapping[str, Any],
    purpose: Purpose = Purpose.PREPARE,
) -> set[Key]:
    """Parses in that order, so that later ones win. Returns the keys of `bindings`.

    Args:
        shorthands: Values by the name of their binding, or None. 'dataset' stands for that
            argument of whichever agent `Runner.agent` names.
    """
    config = gin.config._CONFIG
    texts = [] if isinstance(bindings, Mapping) else as_list(bindings)
    lines = [line.strip() for text in texts for line in text.splitlines()]
    imports = "\n".join(line for line in lines if line.startswith("import "))
    # A run's config.gin has no import for a class that its script defined. These do not
    # simply go first, as they could make a name in a file ambiguous.
    externals.waiting += statements.read(imports)
    externals.trusted |= {statement.module for statement in externals.waiting}
    for name in as_list(gin_files):
        _run_file(os.fspath(name), purpose, including=[], included=[])
    from_files = dict(config)
    config.clear()
    if isinstance(bindings, Mapping):
        bind(bindings)
    for text in texts:
        _run_text(text.strip(), purpose, including=[], included=[])
    given = {(*owner, name) for owner, bound in config.items() for name in bound}
    for owner, bound in from_files.items():
        config[owner] = bound | config.get(owner, {})
    shorthands = {name: x for name, x in shorthands.items() if x is not None}
    dataset = shorthands.pop("dataset", None)
    bind(shorthands)
    if purpose is not Purpose.ACT:  # Which may never use the binding.
        saved.check_none_refused()
    _check_macros()
    if dataset is not None:
        name = dataset_binding.name_for(config.get(RUNNER, {}).get("agent"))
        bind({name: dataset})
        given.add(("", *name.rsplit(".", 1)))
    limits.check_expansion()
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
    runner = config.get(RUNNER, {})
    if purpose is not Purpose.TRAIN and "callbacks" in runner:
        runner["callbacks"] = values.CallbackList(runner["callbacks"])
    return given


def bind(bindings: Mapping[str, Any]) -> None:
    """Binds Python values by name."""
    for name, value in bindings.items():
        limits.check_depth(name, value)
        try:
            statements.bind(name, values.for_gin(value))
        except (ValueError, KeyError) as error:
            raise errors.UserError(mistakes.refused_name(error)) from None


def add_callbacks(callbacks: Any) -> None:
    """Lists these after the callbacks that are configured."""
    runner = gin.config._CONFIG.get(RUNNER, {})
    if not (runner.get("callbacks") and isinstance(callbacks, list | tuple)):
        bind({"Runner.callbacks": callbacks})
    elif callbacks:
        runner["callbacks"] = values.CallbackList(runner["callbacks"], callbacks)


def as_list(given: Any) -> list[Any]:
    return [given] if isinstance(given, str | os.PathLike) else list(given or ())


def _run_file(
    name: str, purpose: Purpose, including: list[Path], included: list[str]
) -> None:
    """Runs a file or a preset.

    Args:
        including: The files that are being read, outermost first.
        included: Collects the names of all that the outermost has included.
    """
    path = files.find(name, including)
    if not files.is_saved(path):
        _run_text(files.read(path), purpose, [*including, path], included)
        return
    _blocks[-1].enter_context(import_guard.excluding(path.parent))
    with gin.config._parse_scope():
        saved.run(statements.read(files.read(path), str(path)), purpose)


def _run_text(
    text: str, purpose: Purpose, including: list[Path], included: list[str]
) -> None:
    """Runs a binding, or the text of the last of `including`."""
    filename = str(including[-1]) if including else None
    with gin.config._parse_scope():
        for statement in statements.read(text, filename):
            match statement:
                case config_parser.IncludeStatement():
                    included.append(statement.filename)
                    if len(included) > limits.MAX_INCLUDES:
                        problem = f"A file may lead to at most {limits.MAX_INCLUDES} includes."
                        raise mistakes.at(statement.location, problem)
                    _run_file(statement.filename, purpose, including, included)
                case config_parser.ImportStatement():
                    externals.run_import(statement)
                case config_parser.BindingStatement():
                    key = statements.run_binding(statement)
                    if including and not files.is_preset(including[-1]):
                        mistakes.locations[key] = statement.location


def _check_macros() -> None:
    config = gin.config._CONFIG
    for reference in gin.config.iterate_references(config):
        if values.is_macro(reference) and reference.config_key not in config:
            known = [scope for scope, selector in config if selector == "gin.macro"]
            name = reference.config_key[0]
            raise errors.UserError(
                f"%{name} is never defined.{errors.suggestion(name, known)}"
            )


def _warn_of_dropped_keys(name: str, old: Any, new: Any) -> None:
    """A binding replaces a whole dict, where a user may have meant to change one key."""
    if values.is_macro(old) and old.config_key not in gin.config._CONFIG:
        return
    old = values.unwrap(old)
    new = values.unwrap(new)
    if isinstance(old, dict) and isinstance(new, dict):
        if dropped := {key: value for key, value in old.items() if key not in new}:
            _log.warning(
                "The binding of %s replaces the whole dict, and so drops %s.",
                name,
                redaction.redact(name, dropped),
            )
