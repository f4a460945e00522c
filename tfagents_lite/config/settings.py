"""What a built run really uses: its saved config, unused bindings, and changes on resume."""

import logging
from collections.abc import Collection
from typing import Any

import gin

from tfagents_lite import errors
from tfagents_lite.config.parsing import Key, PythonObject

_log = logging.getLogger(__name__)

_LIBRARIES = ("tfagents_lite.", "keras.", "gymnasium.")
_OBJECT = repr(PythonObject(None))
_FIXED_ON_RUNNER = (
    "agent",
    "make_env",
    "num_envs",
    "seed",
    "warm_start",
    "warm_start_checkpoint",
)
_ADJUSTABLE = (
    "LinearSchedule.",
    "make_env.num_workers",
    "PrioritizedSampler.importance_exponent",
)


def config_text() -> str:
    """Returns every import and binding, and the defaults of all that has been called."""
    config = {owner: dict(values) for owner, values in gin.config._CONFIG.items()}
    for (scope, selector), values in gin.config._OPERATIVE_CONFIG.items():
        bound = gin.config._get_bindings(selector, scope.split("/") if scope else [])
        for name in values.keys() - bound.keys():
            config.setdefault(("", selector), {})[name] = values[name]
    used = [gin.config._REGISTRY[selector] for _, selector in config]
    used += [
        reference.configurable for reference in gin.config.iterate_references(config)
    ]
    modules = {configurable.wrapped.__module__ for configurable in used}
    modules -= {statement.module for statement in gin.config._IMPORTS}
    lines = [
        f"import {module}"
        for module in sorted(modules)
        if not module.startswith((*_LIBRARIES, "gin.", "__main__"))
    ]
    lines += [
        f"# {name} was a Python object, and must be given again."
        for name, value in in_use().items()
        if value == _OBJECT
    ]
    return "\n".join([*lines, gin.config._config_str(config)])


def in_use() -> dict[str, str]:
    """Returns the value, as text, of every setting of all that has been called."""
    return {
        _name((scope, selector, name)): repr(_expand(value))
        for (scope, selector), values in sorted(gin.config._OPERATIVE_CONFIG.items())
        for name, value in sorted(values.items())
        if not selector.startswith("gin.")
    }


def check_all_used(given: set[Key]) -> None:
    """Refuses a `given` binding that nothing has read, and warns of those from files."""
    called = gin.config._OPERATIVE_CONFIG
    references = list(gin.config.iterate_references(gin.config._CONFIG))
    unused = []
    for (scope, selector), values in gin.config._CONFIG.items():
        calls = [
            arguments
            for (in_scope, callee), arguments in called.items()
            if callee == selector and f"{in_scope}/".startswith(f"{scope}/".lstrip("/"))
        ]
        if selector == "gin.macro":
            if not any(
                reference.config_key == (scope, selector) for reference in references
            ):
                unused.append((scope, selector, "value"))
        # The user's own functions may be called later.
        elif calls or gin.config._REGISTRY[selector].wrapped.__module__.startswith(
            _LIBRARIES
        ):
            unused += [
                (scope, selector, n) for n in values if not any(n in c for c in calls)
            ]
    if refused := [key for key in unused if key in given]:
        hints = [
            errors.suggestion(f".{k[2] if k[1] != 'gin.macro' else k[0]}", in_use())
            for k in refused
        ]
        raise errors.UserError(
            "\n".join(
                f"The binding {_name(key)} would do nothing: this run does not use it, or "
                f"sets it itself.{hint}"
                for key, hint in zip(refused, hints)
            )
        )
    if unused:
        _log.warning("This run does not use: %s.", ", ".join(map(_name, unused)))


def check_objects_given(saved: dict[str, str], skip: Collection[str] = ()) -> None:
    """Refuses to go on without the Python objects that a run was given."""
    bound = _bound()
    needed = [name for name, value in saved.items() if value == _OBJECT]
    if missing := [
        n for n in needed if n not in bound and n.rpartition(".")[2] not in skip
    ]:
        raise errors.UserError(
            f"This run was given a Python object for {', '.join(missing)}, which its folder "
            "cannot hold. Give it again from Python, as an argument or in gin_bindings."
        )


def changes(saved: dict[str, str], adjustable: Collection[str]) -> list[str]:
    """Describes how the settings differ from `saved`, or refuses unsafe differences.

    Args:
        adjustable: The agent's arguments that may change.
    """
    now, bound = in_use(), _bound()
    owners = [{name.rpartition(".")[0] for name in side} for side in (saved, now)]
    safe, unsafe = list[str](), list[str]()
    for name in sorted(saved.keys() | now.keys()):
        owner, _, argument = name.rpartition(".")
        # A setting that a later release adds is no change, and a part that comes or goes
        # shows in the binding that names it.
        is_new = name not in saved and name not in bound
        if (
            saved.get(name) == now.get(name)
            or is_new
            or not all(owner in o for o in owners)
        ):
            continue
        if owner == "Runner":
            allowed = argument not in _FIXED_ON_RUNNER
        else:
            allowed = argument in adjustable or name.rpartition("/")[2].startswith(
                _ADJUSTABLE
            )
        line = f"{name}: {saved.get(name, 'the default')} -> {now.get(name, 'the default')}"
        (safe if allowed else unsafe).append(line)
    if unsafe:
        raise errors.UserError(
            "These settings cannot change in a run that has started:\n  "
            + "\n  ".join(unsafe)
            + "\nChoose a new --base_dir; Runner.warm_start can carry the weights over."
        )
    return safe


def _bound() -> set[str]:
    config = gin.config._CONFIG
    return {
        _name((*owner, name)) for owner, values in config.items() for name in values
    }


def _name(key: Key) -> str:
    scope, selector, argument = key
    if selector == "gin.macro":
        return scope
    return f"{scope}/{selector.rpartition('.')[2]}.{argument}".lstrip("/")


class _Text(str):
    __repr__ = str.__str__


def _expand(value: Any) -> Any:
    """Returns one spelling for values that mean the same, with macros replaced."""
    if isinstance(value, gin.config.ConfigurableReference):
        if value.configurable.wrapped is gin.config.macro:
            return _expand(gin.config._CONFIG[value.config_key]["value"])
        name = "/".join([*value.scopes, value.configurable.name])
        return _Text(f"@{name}{'()' * value.evaluate}")
    if isinstance(value, list | tuple):
        return [_expand(item) for item in value]
    if isinstance(value, dict):
        return {key: _expand(value[key]) for key in sorted(value, key=repr)}
    return int(value) if isinstance(value, float) and value.is_integer() else value
