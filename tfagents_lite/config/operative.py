"""What a built run really uses: its settings, and the config that it saves."""

from typing import Any

import gin

from tfagents_lite.config import externals
from tfagents_lite.config.mistakes import Key
from tfagents_lite.config.values import CallbackList, PythonObject, is_macro, unwrap
from tfagents_lite.envs import eval_scope
from tfagents_lite.settings import redaction

LIBRARIES = ("tfagents_lite.", "keras.", "gymnasium.")
OBJECT = "<a Python object"


def config_text() -> str:
    """Returns every import and binding, and the defaults of all that has been called."""
    config = {owner: dict(values) for owner, values in gin.config._CONFIG.items()}
    for (scope, selector), values in gin.config._OPERATIVE_CONFIG.items():
        bound = gin.get_bindings(
            f"{scope}/{selector}".lstrip("/"), resolve_references=False
        )
        for name in values.keys() - bound.keys():
            config.setdefault(("", selector), {})[name] = values[name]
    used = [gin.config._REGISTRY[selector] for _, selector in config]
    used += [
        reference.configurable for reference in gin.config.iterate_references(config)
    ]
    modules = {
        configurable.wrapped.__module__
        for configurable in used
        if configurable.selector not in externals.registered
    }
    modules -= {statement.module for statement in gin.config._IMPORTS}
    lines = [
        f"import {module}"
        for module in sorted(modules)
        if not module.startswith((*LIBRARIES, "gin.", "__main__"))
    ]
    lines += [
        f"# {name} was a Python object, and must be given again."
        for name, value in in_use().items()
        if OBJECT in value
    ]
    bindings = externals.with_full_names(gin.config._config_str(config))
    return "\n".join([*lines, bindings])


def in_use() -> dict[str, str]:
    """Returns every setting of all that has been called, as text without passwords."""
    return {name: text_of(value) for name, value in _operative().items()}


def values_in_use() -> dict[str, Any]:
    """Returns those values themselves, but for references, which are text such as '@MLP'."""
    return {
        name: value if isinstance(value, float) else unwrap(expand(value))
        for name, value in _operative().items()
    }


def _operative() -> dict[str, Any]:
    return {
        name_of((scope, selector, name)): value
        for (scope, selector), values in sorted(gin.config._OPERATIVE_CONFIG.items())
        for name, value in sorted(values.items())
        if not selector.startswith("gin.")
        if not _follows_training((scope, selector, name))
    }


def _follows_training(key: Key) -> bool:
    """Returns whether evaluation's environment has this setting only as training has it."""
    scope, selector, argument = key
    in_training = gin.config._OPERATIVE_CONFIG.get(("", selector), {})
    own = gin.config._CONFIG.get((scope, selector), {})
    return scope == eval_scope.NAME and argument in in_training and argument not in own


def name_of(key: Key) -> str:
    scope, selector, argument = key
    if selector == "gin.macro":
        return scope
    return f"{scope}/{selector.rpartition('.')[2]}.{argument}".lstrip("/")


def is_same_text(saved: str | None, current: str | None) -> bool:
    if saved is None or current is None:
        return saved == current
    # An object that was saved with no description cannot be compared.
    if saved == f"{OBJECT}>" and not current.startswith(("'", "@", "None")):
        return True
    return redaction.without_passwords(saved) == current


class _Text(str):
    __repr__ = str.__str__


def text_of(value: Any) -> str:
    return redaction.without_passwords(repr(expand(value)))


def expand(value: Any) -> Any:
    """Returns one spelling for values that mean the same, with macros replaced."""
    if isinstance(value, CallbackList):
        bound = expand(value.bound)
        if not value.added:
            return bound
        items = bound if isinstance(bound, list) else [bound]
        return [*items, *map(PythonObject, value.added)]
    if isinstance(value, gin.config.ConfigurableReference):
        if is_macro(value):
            return expand(gin.config._CONFIG[value.config_key]["value"])
        name = "/".join([*value.scopes, value.configurable.name])
        return _Text(f"@{name}{'()' * value.evaluate}")
    if isinstance(value, list | tuple):
        return [expand(item) for item in value]
    if isinstance(value, dict):
        return {key: expand(value[key]) for key in sorted(value, key=repr)}
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(value)
    return value
