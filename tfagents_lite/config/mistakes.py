"""Words the mistakes in a configuration, and says on which line of a file they are."""

import contextlib
import inspect
import re
import traceback
from collections.abc import Iterator
from typing import Any

import gin
from gin.config_parser import Location

from tfagents_lite import errors
from tfagents_lite.settings import redaction

Key = tuple[str, str, str]  # Scope, selector and argument.

locations: dict[Key, Location] = {}
"""Where the bindings in force were written, for those from the user's own files."""

_DOPAMINE_ADVICE = (
    "Dopamine's gin files do not run here: docs/start/from-dopamine-or-sb3.md gives our name for each of "
    "its settings, and the presets that stand for its files."
)
_DOPAMINE_CONFIGURABLES = re.compile(
    r"(.*\.)?(dopamine|atari_lib|gym_lib|tf\.train)\..*"
    r"|(.*\.)?(Jax\w+Agent|RainbowAgent|ImplicitQuantileAgent|TrainRunner"
    r"|AtariPreprocessing|GymPreprocessing|PrioritizedSamplingDistribution"
    r"|Wrapped(Prioritized)?ReplayBuffer"
    r"|create_(agent|runner|optimizer|atari_environment|gym_environment))"
)
_DOPAMINE_ARGUMENTS = re.compile(
    r"(.*\.)?Runner\.(num_iterations|training_steps|evaluation_steps"
    r"|max_steps_per_episode|clip_rewards|create_environment_fn)"
    r"|(.*\.)?DQNAgent\.(tf_device|observation_shape|observation_dtype|stack_size"
    r"|epsilon_fn)"
    r"|(.*\.)?ReplayBuffer\.(max_capacity|batch_size)"
)


def at(location: Location, problem: str) -> errors.UserError:
    """Returns the error for a problem with one statement."""
    return errors.UserError(f"{problem}\n{_cite(location)}")


def unparsable(location: Location, reason: str) -> errors.UserError:
    source = location.filename or "a binding"
    if redaction.redact("", location.line_content) != location.line_content:
        reason = ""  # It may quote the secret.
    return errors.UserError(
        f"Cannot parse line {location.line_num} of {source}: "
        f"{_quote(location)}\n{reason}\n"
        "Write Name.argument = value, with no arithmetic, quotes around text (inside the "
        "shell's own quotes) and @ before a class."
    )


def missing_module(module: str) -> str:
    if module.partition(".")[0] == "dopamine":
        return f"{module} is Dopamine's. {_DOPAMINE_ADVICE}"
    return f"{errors.no_module(module)} A run's own folder is never searched."


def refused_name(error: Exception) -> str:
    """Rewords gin's refusal of a configurable or of its argument."""
    message = str(error).partition("\n")[0]
    registry = gin.config._REGISTRY
    unknown_argument = r"'([\w./]+)' doesn't have a parameter named '(\w+)'"
    if match := re.search(unknown_argument, message):
        selector, argument = match.groups()
        if _DOPAMINE_ARGUMENTS.fullmatch(f"{selector}.{argument}"):
            return f"{selector}.{argument} is Dopamine's. {_DOPAMINE_ADVICE}"
        configurable = registry.get_match(selector)
        known = (
            inspect.signature(configurable.wrapped).parameters if configurable else ()
        )
        return message + errors.suggestion(argument, known)
    unknown_configurable = r"No configurable matching (?:reference )?'@?([\w./]+)"
    if match := re.search(unknown_configurable, message):
        selector = match[1].rpartition("/")[2]
        if _DOPAMINE_CONFIGURABLES.fullmatch(selector):
            return f"{selector} is Dopamine's. {_DOPAMINE_ADVICE}"
        module, _, name = selector.rpartition(".")
        known_names = [c.name for _, c in registry.items() if c.module != "gin"]
        return (
            f"{message}{errors.suggestion(name, known_names)} Any other class needs the "
            f"line `import {module or 'its_module'}` first, and must be in that module."
        )
    return message


@contextlib.contextmanager
def redacted() -> Iterator[None]:
    """Hides the secrets in an error that leaves the block, and in those that caused it."""
    try:
        yield
    except Exception as error:
        chain: list[BaseException] = [error]
        for link in chain:
            link.args = tuple(
                redaction.redact("", x) if isinstance(x, str) else x for x in link.args
            )
            chain += [
                x for x in (link.__cause__, link.__context__) if x and x not in chain
            ]
        raise


@contextlib.contextmanager
def located() -> Iterator[None]:
    """Adds file and line to an error about a setting that the block has used."""
    try:
        yield
    except errors.UserError as error:
        message = errors.message(error)
        places = [
            place
            for key, place in locations.items()
            if _is_about(message, argument=key[2], value=_value(key))
        ]
        if not places or re.search(r"\bline \d+ of ", message):
            raise
        raise errors.UserError("\n".join([message, *map(_cite, places)])) from error
    except TypeError as error:
        # Raised at gin's own call, and not somewhere inside the user's code.
        innermost = traceback.extract_tb(error.__traceback__)[-1]
        missing = re.search(r"missing \d+ required .*?: (.*)", str(error))
        called = re.search(r"In call to configurable '([\w.]+)'", str(error))
        by_gin = innermost.filename == gin.config.__file__
        if not (by_gin and missing and called):
            raise
        raise _lacks_arguments(called[1], missing[1]) from error


def _lacks_arguments(name: str, missing: str) -> errors.UserError:
    problem = f"{name} was called without {missing}."
    if _refers_to(gin.config._CONFIG, name, with_parentheses=True):
        problem += (
            f" @{name}() calls it at once. Where a class is needed, write @{name} "
            "without parentheses; otherwise bind what is missing."
        )
    else:
        problem += " Bind what is missing."
    places = [
        place for key, place in locations.items() if _refers_to(_value(key), name)
    ]
    return errors.UserError("\n".join([problem, *map(_cite, places)]))


def _refers_to(value: Any, name: str, with_parentheses: bool = False) -> bool:
    return any(
        reference.configurable.name == name
        for reference in gin.config.iterate_references({"value": value})
        if reference.evaluate or not with_parentheses
    )


def _is_about(message: str, argument: str, value: Any) -> bool:
    """Returns whether the message's first line names the argument, or quotes its text."""
    first_line = message.partition("\n")[0].partition(" Did you mean")[0]
    if isinstance(value, str) and f"'{value}'" in first_line:
        return True
    # A plain word such as `steps` names a setting only as the subject of the message.
    before = r"\b" if "_" in argument else r"^(\w+\.)?"
    return re.search(rf"{before}{argument}\b", first_line) is not None


def _value(key: Key) -> Any:
    scope, selector, argument = key
    return gin.config._CONFIG.get((scope, selector), {}).get(argument)


def _cite(location: Location) -> str:
    text = _quote(location)
    if location.filename is None:
        return f"  In the binding: {text}"
    return f"  In line {location.line_num} of {location.filename}: {text}"


def _quote(location: Location) -> str:
    text = redaction.redact("", location.line_content.strip())
    return text if len(text) <= 300 else f"{text[:300]}..."
