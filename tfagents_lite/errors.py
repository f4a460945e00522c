"""The error for a user's mistake, and the checks that raise it."""

import difflib
import importlib
import math
import numbers
import re
from collections.abc import Iterable
from pathlib import Path
from types import ModuleType
from typing import Any

import psutil

_CGROUP = Path("/sys/fs/cgroup")

# The most that an integer of this name may be, wherever it is checked.
# docs/how-to/environments.md states them all.
_LIMITS = {
    "steps": 10**15,
    "eval_max_steps": 10**15,
    "episodes": 1_000_000,
    "eval_episodes": 1_000_000,
    "trials": 10_000,
    "leaders": 100,
    "fresh_seeds": 100,
    "cpus_per_run": 4_096,
    "eval_num_envs": 65_536,
    "num_envs": 65_536,
    "num_workers": 1_024,
    "stack_size": 1_024,
    "capacity": 1_000_000_000,
    "update_horizon": 10_000,
    "hidden_sizes": 65_536,
    "units": 65_536,
    "filters": 2_048,
    "kernel_size": 64,
    "num_codes": 65_536,
    "num_atoms": 2_048,
    "num_tau_samples": 2_048,
    "num_tau_prime_samples": 2_048,
    "num_quantile_samples": 2_048,
    "quantile_embedding_dim": 2_048,
}
_MOST_LAYERS = 100
_MOST_WEIGHTS = 250_000_000


class UserError(ValueError):
    """The `ValueError` that is raised for a problem that the user can fix.

    The command line shows its message without a traceback.
    """


def message(error: Exception) -> str:
    """Drops the trail of calls that gin and Keras add to an error."""
    text = re.sub(r"\x1b\[\d*m|Exception encountered when calling .*\n", "", str(error))
    parts = re.split(r"\n +In call to configurable|\nArguments received by", text)
    return parts[0].strip()


def suggestion(name: str, known: Iterable[str]) -> str:
    """Returns ' Did you mean ...?' with the nearest known name, or ''."""
    by_lower_case = {candidate.lower(): candidate for candidate in known}
    nearest = difflib.get_close_matches(name.lower(), by_lower_case, 1, cutoff=0.5)
    return f" Did you mean '{by_lower_case[nearest[0]]}'?" if nearest else ""


def no_module(module: str) -> str:
    return (
        f"There is no module '{module}' here. If it is yours, work in its folder or add "
        "that to PYTHONPATH."
    )


def check_integers(low: int, **settings: Any) -> None:
    """Refuses, by name, any setting that is not an integer from `low` to its limit."""
    for name, value in settings.items():
        whole = isinstance(value, numbers.Integral) and not isinstance(value, bool)
        if not whole or value < low:
            raise UserError(f"{name} must be an integer >= {low}, not {value!r}.")
        if value > (limit := _LIMITS.get(name.partition("[")[0], math.inf)):
            raise UserError(f"{name} may be at most {limit:,}, not {value:,}.")


def check_numbers(low: float, high: float = math.inf, **settings: Any) -> None:
    """Refuses, by name, any setting that is not a finite number in [low, high]."""
    for name, value in settings.items():
        finite = isinstance(value, numbers.Real) and math.isfinite(value)
        if not (finite and low <= value <= high):
            bounds = f">= {low}" if high == math.inf else f"from {low} to {high}"
            raise UserError(f"{name} must be a number {bounds}, not {value!r}.")


def check_positive(**settings: Any) -> None:
    """Refuses, by name, any setting that is not a finite number above zero."""
    for name, value in settings.items():
        if not (isinstance(value, numbers.Real) and 0 < float(value) < math.inf):
            raise UserError(f"{name} must be a number above 0, not {value!r}.")


def check_booleans(**settings: Any) -> None:
    """Refuses, by name, any setting that is not a bool: the text 'False' is true."""
    for name, value in settings.items():
        if not isinstance(value, bool):
            raise UserError(f"{name} must be True or False, not {value!r}.")


def check_sizes(**settings: Any) -> None:
    """Refuses, by name, any setting that is not a sequence of layer sizes."""
    for name, sizes in settings.items():
        if not isinstance(sizes, list | tuple):
            raise UserError(f"{name} must be a list such as [64, 64], not {sizes!r}.")
        if len(sizes) > _MOST_LAYERS:
            raise UserError(
                f"{name} may list at most {_MOST_LAYERS} layers, not {len(sizes):,}."
            )
        check_integers(1, **{f"{name}[{i}]": size for i, size in enumerate(sizes)})


def check_weights(what: str, count: int) -> None:
    """Refuses a part of a network that would be too large. Call it before that is built."""
    if count > _MOST_WEIGHTS:
        raise UserError(
            f"{what} would have {count:,} weights, and one part of a network may have at "
            f"most {_MOST_WEIGHTS:,}. Make its layers or its input smaller."
        )


def check_choice(name: str, value: Any, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise UserError(f"{name} must be one of {choices}, not {value!r}.")


def check_factories(**settings: Any) -> None:
    """Refuses an instance where a class, or a function that makes one, is needed."""
    for name, value in settings.items():
        if not callable(value) or (
            hasattr(value, "variables") and not isinstance(value, type)
        ):
            raise UserError(
                f"{name} must be a class or function, not {value!r}. "
                "In gin, write @Name without parentheses."
            )


def check_memory(what: str, size: int, fix: str) -> None:
    """Refuses `size` bytes if the machine, or its container, has not that much free."""
    available = min(psutil.virtual_memory().available, _free_in_container())
    if size > available:
        raise UserError(
            f"{what} needs {bytes_text(size)} of memory, and {bytes_text(available)} is "
            f"available. {fix}"
        )


def _free_in_container() -> float:
    """Returns its limit less what it uses, but for cached files, which the kernel can drop."""
    try:
        limit = int((_CGROUP / "memory.max").read_text())
        used = int((_CGROUP / "memory.current").read_text())
        statistics = (_CGROUP / "memory.stat").read_text()
    except (OSError, ValueError):  # There is no container, or its limit is 'max'.
        return math.inf
    cached = re.findall(r"^(?:in)?active_file (\d+)", statistics, re.MULTILINE)
    return max(limit - used + sum(map(int, cached)), 0)


def bytes_text(size: float) -> str:
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.1f} MB"


def import_extra(module: str, extra: str) -> ModuleType:
    """Imports an optional dependency, or says how to install it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise UserError(
            f"This needs {error.name}. In the clone, run: pip install '.[{extra}]'"
        ) from error
