"""Parses gin files and bindings into a configuration of their own."""

import contextlib
import importlib.util  # noqa: F401  (Gin uses it without importing it.)
import inspect
import io
import os
import re
import tokenize
import traceback
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import gin

from tfagents_lite import agents, errors, presets  # noqa: F401  (Registers the agents.)
from tfagents_lite.networks.configurable import keep_signature

Files = str | os.PathLike[str] | Sequence[str | os.PathLike[str]]
Bindings = str | Sequence[str] | Mapping[str, Any]
Key = tuple[str, str, str]  # Scope, selector and argument.

MAX_FILE_BYTES = 1 << 20


class PythonObject:
    """Hands a bound object over as it is, where gin would copy it."""

    def __init__(self, value: Any) -> None:
        self._value = value

    def __deepcopy__(self, memo: Any) -> Any:
        return self._value

    def __repr__(self) -> str:
        return "<a Python object>"


@contextlib.contextmanager
def isolated() -> Iterator[None]:
    """Gives the block an empty configuration, and then puts the caller's back."""
    config = gin.config
    stores = (
        config._CONFIG,
        config._OPERATIVE_CONFIG,
        config._SINGLETONS,
        config._IMPORTS,
    )
    saved, readers = [store.copy() for store in stores], config._FILE_READERS[:]
    for store in stores:
        store.clear()
    config._FILE_READERS[:] = [(_Reader().open, lambda name: True)]
    try:
        with gin.unlock_config(), gin.config_scope(None):
            yield
    finally:
        config._FILE_READERS[:] = readers
        for store, content in zip(stores, saved):
            store.clear()
            store.update(content)


def parse(files: Files, bindings: Bindings, shorthands: Mapping[str, Any]) -> set[Key]:
    """Parses in that order, so that later ones win. Returns the keys of `bindings`."""
    config = gin.config._CONFIG
    with _explained():
        for file in [files] if isinstance(files, str | os.PathLike) else files:
            gin.parse_config_file(os.fspath(file))
        from_files = dict(config)
        config.clear()
        if isinstance(bindings, Mapping):
            _bind(bindings)
        else:
            for binding in [bindings] if isinstance(bindings, str) else bindings:
                gin.parse_config(binding.strip())
        given = {(*owner, name) for owner, values in config.items() for name in values}
        for owner, values in from_files.items():
            config[owner] = values | config.get(owner, {})
        _bind({key: value for key, value in shorthands.items() if value is not None})
    for _, configurable in gin.config._REGISTRY.items():  # The user's own layers.
        if inspect.isclass(configurable.wrapped):
            keep_signature(configurable.wrapped)
    for reference in gin.config.iterate_references(config):
        is_macro = reference.configurable.wrapped is gin.config.macro
        if is_macro and reference.config_key not in config:
            known = [scope for scope, selector in config if selector == "gin.macro"]
            name = reference.config_key[0]
            raise errors.UserError(
                f"%{name} is never defined.{errors.suggestion(name, known)}"
            )
    return given


def _bind(values: Mapping[str, Any]) -> None:
    for key, value in values.items():
        value = os.fspath(value) if isinstance(value, os.PathLike) else value
        gin.bind_parameter(key, value if _is_literal(value) else PythonObject(value))


def _is_literal(value: Any) -> bool:
    if type(value) in (list, tuple):
        return all(map(_is_literal, value))
    if type(value) is dict:
        return _is_literal(list(value.items()))
    return value is None or type(value) in (bool, int, float, str)


class _Reader:
    """Finds a gin file beside the one that includes it, by its path, or among the presets."""

    def __init__(self) -> None:
        self._open: list[Path] = []

    @contextlib.contextmanager
    def open(self, name: str) -> Iterator[io.StringIO]:
        places = [file.parent / name for file in self._open[-1:]]
        places += [
            Path(name).expanduser(),
            presets.FOLDER / name,
            presets.FOLDER / f"{name}.gin",
        ]
        found = [place.resolve() for place in places if place.is_file()]
        if not found:
            known = [*presets.summaries(), *map(str, Path(name).parent.glob("*.gin"))]
            raise errors.UserError(
                f"'{name}' is neither a gin file nor a preset.{errors.suggestion(name, known)}"
            )
        # A user's file may include the preset whose name it shares.
        path = next((place for place in found if place not in self._open), None)
        if path is None:
            raise errors.UserError(f"{found[0]} includes itself.")
        if path.stat().st_size > MAX_FILE_BYTES:
            raise errors.UserError(f"{path} is over 1 MiB, too large for a gin file.")
        try:
            file = io.StringIO(path.read_text(encoding="utf-8-sig"))
        except UnicodeDecodeError:
            raise errors.UserError(
                f"{path} is not UTF-8 text. Save it as UTF-8."
            ) from None
        file.name = str(path)
        self._open.append(path)
        try:
            yield file
        finally:
            self._open.pop()


@contextlib.contextmanager
def _explained() -> Iterator[None]:
    """Turns gin's complaints into short errors, and leaves those of imported code alone."""
    try:
        yield
    except (
        ValueError,
        SyntaxError,
        KeyError,
        ImportError,
        tokenize.TokenError,
    ) as error:
        frames = traceback.extract_tb(error.__traceback__)[1:]
        if isinstance(error, errors.UserError) or any(
            f.name == "<module>" for f in frames
        ):
            raise
        message = str(error)
        if isinstance(error, SyntaxError):
            message = (
                f"Cannot parse line {error.lineno} of {error.filename or 'a binding'}: "
                f"{(error.text or '').strip()}\n{error.msg}\nWrite Name.argument = value, with "
                "quotes around text (inside the shell's own quotes) and @ before a class."
            )
        first, _, rest = message.partition("\n")
        raise errors.UserError(f"{first}{_hint(first)}\n{rest}".strip()) from None


def _hint(message: str) -> str:
    registry = gin.config._REGISTRY
    if match := re.search(
        r"'([\w./]+)' doesn't have a parameter named '(\w+)'", message
    ):
        parameters = inspect.signature(registry.get_match(match[1]).wrapped).parameters
        return errors.suggestion(match[2], parameters)
    if match := re.search(
        r"No configurable matching (?:reference )?'@?([\w./]+)", message
    ):
        names = [configurable.name for _, configurable in registry.items()]
        nearest = errors.suggestion(re.split("[./]", match[1])[-1], names)
        return f"{nearest} One of your own needs an `import` line first."
    return ""
