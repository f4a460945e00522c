"""Compares the settings that a run is opened with to those that it saved."""

import re

import gin

from tfagents_lite import agents, errors
from tfagents_lite.config import operative
from tfagents_lite.envs import eval_scope
from tfagents_lite.settings import declarations, redaction
from tfagents_lite.settings.declarations import Change, Need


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
        if operative.OBJECT in value and declarations.of(name, saved).need <= need
    ]
    if missing := [name for name in needed if not is_given(name)]:
        raise errors.UserError(
            f"This run was given a Python object for {', '.join(missing)}, which its folder "
            "cannot hold. Give it again from Python, as an argument or in gin_bindings."
        )


def changed_settings(saved: dict[str, str], agent: agents.Agent) -> dict[str, str]:
    """Describes each setting that differs from `saved`, or refuses unsafe differences."""
    current = operative.in_use()
    # The agent's classes, and the function that makes it if there is one.
    makers = {kind.__name__ for kind in type(agent).__mro__}
    makers |= set(re.findall(r"\w+", current.get("Runner.agent", ""))[-1:])
    bound = _bound()
    owners = [{name.rpartition(".")[0] for name in side} for side in (saved, current)]
    safe: dict[str, str] = {}
    unsafe: dict[str, str] = {}
    for name in sorted(saved.keys() | current.keys()):
        owner, _, argument = name.rpartition(".")
        old, new = (
            redaction.redact(name, side.get(name, "the default"))
            for side in (saved, current)
        )
        line = f"{name}: {old} -> {new if new != old else 'another secret'}"
        is_same = operative.is_same_text(saved.get(name), current.get(name))
        if name.startswith(eval_scope.PREFIX):
            safe |= {} if is_same else {name: line}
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
        (safe if allowed else unsafe)[name] = line
    if unsafe:
        raise errors.UserError(
            "These settings cannot change in a run that has started:\n  "
            + "\n  ".join(unsafe.values())
            + "\nChoose a new --base_dir; Runner.warm_start can carry the weights over."
        )
    return safe


def _bound() -> set[str]:
    config = gin.config._CONFIG
    return {
        operative.name_of((*owner, name))
        for owner, values in config.items()
        for name in values
    }
