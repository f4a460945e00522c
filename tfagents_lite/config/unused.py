"""Finds the bindings that would do nothing, and refuses those that the user gave."""

import logging
from typing import Any

import gin
import keras

from tfagents_lite import agents, errors, replay
from tfagents_lite.config import operative, parsing
from tfagents_lite.config.mistakes import Key
from tfagents_lite.config.values import CallbackList, is_macro
from tfagents_lite.envs import eval_scope
from tfagents_lite.settings import declarations
from tfagents_lite.settings.declarations import Need

_log = logging.getLogger(__name__)

# An agent builds these, or is given them, even if it never learns.
_LEARNING_PARTS = (
    keras.Optimizer,
    agents.AuxiliaryLoss,
    agents.Munchausen,
    agents.PeriodicResets,
    replay.Hindsight,
)


def check_all_used(given: set[Key]) -> None:
    """Refuses a `given` binding that nothing has read, and warns of those from files."""
    unused = _unused()
    _refuse_unused([key for key in unused if key in given])
    if unused:
        _log.warning(
            "This run does not use: %s.", ", ".join(map(operative.name_of, unused))
        )


def check_given_used(given: set[Key], saved: dict[str, str]) -> None:
    """Refuses a `given` binding that a command which only reads a run has not read.

    One that repeats a `saved` setting passes, so that `train`'s bindings can be reused.
    """
    refused = []
    for key in _unused():
        scope, selector, argument = key
        value = gin.config._CONFIG[scope, selector][argument]
        if key in given and not _was_used(key, operative.text_of(value), saved):
            refused.append(key)
    _refuse_unused(refused)


def check_given_matter(given: set[Key], saved: dict[str, str], need: Need) -> None:
    """Refuses a `given` binding that only training heeds, unless it repeats the run's."""
    for key in sorted(given):
        name = operative.name_of(key)
        value = operative.text_of(gin.config._CONFIG[key[:2]][key[2]])
        replaces_object = operative.OBJECT in saved.get(name, "")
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
    return declarations.of(operative.name_of(key)).need


def _was_used(key: Key, value: str, saved: dict[str, str]) -> bool:
    """Returns whether training read this value, in the key's scope or one inside it."""
    scope, selector, argument = key
    setting = operative.name_of(("", selector, argument))
    for scoped_name, saved_value in saved.items():
        saved_scope, _, name = scoped_name.rpartition("/")
        if name == setting and _is_within(saved_scope, scope):
            if operative.is_same_text(saved_value, value):
                return True
    return False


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
        if not calls and not module.startswith(operative.LIBRARIES):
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
        place: repr(operative.expand(bound[argument]))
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
            names = " or ".join(
                operative.name_of((place, selector, argument)) for place in hiders
            )
            lines.append(
                f"The binding {operative.name_of(key)} would do nothing: {who} has its own. Bind "
                f"{names}."
            )
            continue
        word = scope if selector == "gin.macro" else argument
        lines.append(
            f"The binding {operative.name_of(key)} would do nothing: this run does not use it, or "
            f"sets it itself.{errors.suggestion(f'.{word}', operative.in_use())}"
        )
    if lines:
        raise errors.UserError("\n".join(lines))
