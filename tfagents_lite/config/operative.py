"""What a built run really uses: its saved config, unused bindings, and changes on resume."""

import logging
import re
from typing import Any

import gin
import keras

from tfagents_lite import agents, errors, replay
from tfagents_lite.config import externals, parsing
from tfagents_lite.config.mistakes import Key
from tfagents_lite.config.values import CallbackList, PythonObject, is_macro, unwrap
from tfagents_lite.envs import eval_scope
from tfagents_lite.settings import declarations, redaction
from tfagents_lite.settings.declarations import Change, Need

_log = logging.getLogger(__name__)

_LIBRARIES = ("tfagents_lite.", "keras.", "gymnasium.")
_OBJECT = "<a Python object"
# An agent builds these, or is given them, even if it never learns.
_LEARNING_PARTS = (
    keras.Optimizer,
    agents.AuxiliaryLoss,
    agents.Munchausen,
    agents.PeriodicResets,
    replay.Hindsight,
)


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
        if not module.startswith((*_LIBRARIES, "gin.", "__main__"))
    ]
    lines += [
        f"# {name} was a Python object, and must be given again."
        for name, value in in_use().items()
        if _OBJECT in value
    ]
    bindings = externals.with_full_names(gin.config._config_str(config))
    return "\n".join([*lines, bindings])


def in_use() -> dict[str, str]:
    """Returns every setting of all that has been called, as text without passwords."""
    return {name: _text(value) for name, value in _operative().items()}


def values_in_use() -> dict[str, Any]:
    """Returns those values themselves, but for references, which are text such as '@MLP'."""
    return {
        name: value if isinstance(value, float) else unwrap(_expand(value))
        for name, value in _operative().items()
    }


def _operative() -> dict[str, Any]:
    return {
        _name((scope, selector, name)): value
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


def check_all_used(given: set[Key]) -> None:
    """Refuses a `given` binding that nothing has read, and warns of those from files."""
    unused = _unused()
    _refuse_unused([key for key in unused if key in given])
    if unused:
        _log.warning("This run does not use: %s.", ", ".join(map(_name, unused)))


def check_given_used(given: set[Key], saved: dict[str, str]) -> None:
    """Refuses a `given` binding that a command which only reads a run has not read.

    One that repeats a `saved` setting passes, so that `train`'s bindings can be reused.
    """
    refused = []
    for key in _unused():
        scope, selector, argument = key
        value = gin.config._CONFIG[scope, selector][argument]
        if key in given and not _was_used(key, _text(value), saved):
            refused.append(key)
    _refuse_unused(refused)


def check_given_matter(given: set[Key], saved: dict[str, str], need: Need) -> None:
    """Refuses a `given` binding that only training heeds, unless it repeats the run's."""
    for key in sorted(given):
        name = _name(key)
        value = _text(gin.config._CONFIG[key[:2]][key[2]])
        replaces_object = _OBJECT in saved.get(name, "")
        is_moot = replaces_object or (name, value) == ("Runner.callbacks", "[]")
        if _need_of(key) > need and not (is_moot or _was_used(key, value, saved)):
            flag = {"Runner.eval_episodes": "episodes", "Runner.seed": "seed"}.get(name)
            raise errors.UserError(
                f"The binding {name} would do nothing: this command does not use it."
                + (
                    f" Give --{flag}, or {flag}= from Python."
                    if flag and need is Need.PLAY
                    else ""
                )
            )


def _need_of(key: Key) -> Need:
    owner = gin.config._REGISTRY[key[1]].wrapped
    if not isinstance(owner, type):
        return Need.ACT
    if issubclass(owner, _LEARNING_PARTS):
        return Need.TRAIN
    if not key[1].startswith("tfagents_lite."):
        return Need.ACT
    return declarations.of(_name(key)).need


def _was_used(key: Key, value: str, saved: dict[str, str]) -> bool:
    """Returns whether training read this value, in the key's scope or one inside it."""
    scope, selector, argument = key
    setting = _name(("", selector, argument))
    for scoped_name, saved_value in saved.items():
        saved_scope, _, name = scoped_name.rpartition("/")
        if name == setting and _is_within(saved_scope, scope):
            if _is_same(saved_value, value):
                return True
    return False


def _is_same(saved: str | None, current: str | None) -> bool:
    if saved is None or current is None:
        return saved == current
    # An object that was saved with no description cannot be compared.
    if saved == f"{_OBJECT}>" and not current.startswith(("'", "@", "None")):
        return True
    return redaction.without_passwords(saved) == current


def _unused() -> list[Key]:
    """Returns the bindings that no call has read."""
    config = gin.config._CONFIG
    referred_to = {r.config_key for r in gin.config.iterate_references(config)}
    for_callbacks = _parts_of_unmade_callbacks()
    unused = []
    for (scope, selector), values in config.items():
        if selector == "gin.macro":
            if (scope, selector) not in referred_to:
                unused.append((scope, selector, "value"))
            continue
        calls = _calls(scope, selector)
        module = gin.config._REGISTRY[selector].wrapped.__module__
        if selector in for_callbacks:
            continue
        if not calls and not module.startswith(_LIBRARIES):
            continue  # The user's own functions may be called later.
        read = {
            name
            for call_scope, arguments in calls.items()
            for name in arguments
            if not _hiding_scope((scope, selector, name), call_scope)
        }
        unused += [(scope, selector, name) for name in values if name not in read]
    return unused


def _parts_of_unmade_callbacks() -> set[str]:
    """Returns the selectors that the callbacks' bindings name, if none was made."""
    config = gin.config._CONFIG
    callbacks = config.get(parsing.RUNNER, {}).get("callbacks")
    found = set()
    are_unmade = isinstance(callbacks, CallbackList) and callbacks.added is None
    pending: list[Any] = [callbacks] if are_unmade else []
    while pending:
        for reference in gin.config.iterate_references(pending.pop()):
            selector = reference.configurable.selector
            if is_macro(reference):
                pending.append(config[reference.config_key])
            elif selector not in found:
                found.add(selector)
                pending += [config[owner] for owner in config if owner[1] == selector]
    return found


def _calls(scope: str, selector: str) -> dict[str, dict[str, Any]]:
    """Returns a configurable's arguments in each scope, within `scope`, that has called it."""
    return {
        call_scope: arguments
        for (call_scope, callee), arguments in gin.config._OPERATIVE_CONFIG.items()
        if callee == selector and _is_within(call_scope, scope)
    }


def _hiding_scope(key: Key, call_scope: str) -> str | None:
    """Returns the inner scope, if any, that gives a call another value than this binding's."""
    scope, selector, argument = key
    values = {
        place: repr(_expand(bound[argument]))
        for (place, owner), bound in gin.config._CONFIG.items()
        if owner == selector and argument in bound and _is_within(call_scope, place)
    }
    if scope not in values:
        return None
    innermost = max(values, key=len)
    return innermost if values[innermost] != values[scope] else None


def _is_within(scope: str, outer: str) -> bool:
    return not outer or f"{scope}/".startswith(f"{outer}/")


def _refuse_unused(keys: list[Key]) -> None:
    lines = []
    for key in keys:
        scope, selector, argument = key
        inner = [_hiding_scope(key, place) for place in _calls(scope, selector)]
        if hiders := sorted({place for place in inner if place}):
            who = "evaluation" if hiders == [eval_scope.NAME] else "a scope"
            names = " or ".join(_name((place, selector, argument)) for place in hiders)
            lines.append(
                f"The binding {_name(key)} would do nothing: {who} has its own. Bind "
                f"{names}."
            )
            continue
        word = scope if selector == "gin.macro" else argument
        lines.append(
            f"The binding {_name(key)} would do nothing: this run does not use it, or "
            f"sets it itself.{errors.suggestion(f'.{word}', in_use())}"
        )
    if lines:
        raise errors.UserError("\n".join(lines))


def check_objects_given(
    saved: dict[str, str], need: Need = Need.TRAIN, has_callbacks: bool = False
) -> None:
    """Refuses to go on without those of a run's Python objects that the command needs.

    Args:
        has_callbacks: Whether the caller gave callbacks, and not only a file.
    """
    only_evaluates = need is not Need.TRAIN
    bound = _bound()
    if saved.get("Runner.callbacks", "").startswith("[") and not has_callbacks:
        bound.discard("Runner.callbacks")  # A file has only those before the objects.

    def is_given(name: str) -> bool:
        unscoped = name.removeprefix(eval_scope.PREFIX)
        if unscoped not in saved:  # Only evaluation reads it, from either binding.
            return name in bound or unscoped in bound
        return name in bound or (only_evaluates and eval_scope.PREFIX + name in bound)

    needed = [
        name
        for name, value in saved.items()
        if _OBJECT in value and declarations.of(name, saved).need <= need
    ]
    if missing := [name for name in needed if not is_given(name)]:
        raise errors.UserError(
            f"This run was given a Python object for {', '.join(missing)}, which its folder "
            "cannot hold. Give it again from Python, as an argument or in gin_bindings."
        )


def changes(saved: dict[str, str], agent: agents.Agent) -> list[str]:
    """Describes how the settings differ from `saved`, or refuses unsafe differences."""
    current = in_use()
    # The agent's classes, and the function that makes it if there is one.
    makers = {kind.__name__ for kind in type(agent).__mro__}
    makers |= set(re.findall(r"\w+", current.get("Runner.agent", ""))[-1:])
    bound = _bound()
    owners = [{name.rpartition(".")[0] for name in side} for side in (saved, current)]
    safe: list[str] = []
    unsafe: list[str] = []
    for name in sorted(saved.keys() | current.keys()):
        owner, _, argument = name.rpartition(".")
        old, new = (
            redaction.redact(name, side.get(name, "the default"))
            for side in (saved, current)
        )
        line = f"{name}: {old} -> {new if new != old else 'another secret'}"
        is_same = _is_same(saved.get(name), current.get(name))
        if name.startswith(eval_scope.PREFIX):
            safe += [] if is_same else [line]
            continue
        # A setting that a later release adds is no change, and a part that comes or goes
        # shows in the binding that names it.
        is_new = name not in saved and name not in bound
        if owner in makers and current.get(name) == "None":  # The agent may fill it in.
            is_same |= saved.get(name) == repr(agent._settings.get(argument))
        if is_same or is_new or not all(owner in o for o in owners):
            continue
        if owner.rpartition("/")[2] in makers:
            allowed = argument in agent.adjustable
        else:
            allowed = declarations.of(name).change is not Change.NEVER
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


def _text(value: Any) -> str:
    return redaction.without_passwords(repr(_expand(value)))


def _expand(value: Any) -> Any:
    """Returns one spelling for values that mean the same, with macros replaced."""
    if isinstance(value, CallbackList):
        bound = _expand(value.bound)
        if not value.added:
            return bound
        items = bound if isinstance(bound, list) else [bound]
        return [*items, *map(PythonObject, value.added)]
    if isinstance(value, gin.config.ConfigurableReference):
        if is_macro(value):
            return _expand(gin.config._CONFIG[value.config_key]["value"])
        name = "/".join([*value.scopes, value.configurable.name])
        return _Text(f"@{name}{'()' * value.evaluate}")
    if isinstance(value, list | tuple):
        return [_expand(item) for item in value]
    if isinstance(value, dict):
        return {key: _expand(value[key]) for key in sorted(value, key=repr)}
    if isinstance(value, float):
        return int(value) if value.is_integer() else float(value)
    return value
