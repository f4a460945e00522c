"""What each argument of an agent may be, at construction and when it is set later."""

import dataclasses
import functools
import inspect
import math
from collections.abc import Callable
from typing import Any, TypeVar, cast

from tfagents_lite import errors, schedules
from tfagents_lite.schedules import LinearSchedule

Rule = Callable[..., None]
"""Takes settings as keywords, and refuses a bad one by its name."""

Constructor = TypeVar("Constructor", bound=Callable[..., None])

_count = functools.partial(errors.check_integers, 1)
_count_or_zero = functools.partial(errors.check_integers, 0)
_fraction = functools.partial(errors.check_numbers, 0, 1)
_non_negative = functools.partial(errors.check_numbers, 0)


def _or_none(rule: Rule) -> Rule:
    return lambda **settings: rule(
        **{name: value for name, value in settings.items() if value is not None}
    )


def _or_schedule(rule: Rule, low: float, high: float = math.inf) -> Rule:
    """Also allows a function of the step, or a `LinearSchedule` within [low, high]."""

    def check_each(**settings: Any) -> None:
        for name, value in settings.items():
            if not schedules.varies(value):
                rule(**{name: value})
            schedules.check(**{name: value})
            if isinstance(value, LinearSchedule):
                ends = {f"{name}'s start": value.start, f"{name}'s end": value.end}
                errors.check_numbers(low, high, **ends)

    return check_each


def _list_of_factories(**settings: Any) -> None:
    for name, values in settings.items():
        if not isinstance(values, list | tuple):
            raise errors.UserError(f"{name} must be a list, not {values!r}.")
        errors.check_factories(**{f"{name}[{i}]": v for i, v in enumerate(values)})


def _made_by_calling(**settings: Any) -> None:
    """Refuses a class, or a plain value, where an object such as `Munchausen()` is needed."""
    for name, value in settings.items():
        if isinstance(value, type) or not dataclasses.is_dataclass(value):
            raise errors.UserError(
                f"{name} must be None or an object, not {value!r}. In gin, write @Name() "
                "with parentheses."
            )


def _priority(priority: Any) -> None:
    errors.check_choice("priority", priority, ("loss", "td_error"))


def _replay_scheme(replay_scheme: Any) -> None:
    if replay_scheme not in ("uniform", "prioritized"):
        raise errors.UserError(
            f"Invalid replay scheme: {replay_scheme}. "
            "replay_scheme is 'uniform' or 'prioritized'."
        )


RULES: dict[str, Rule] = {
    "act_with_target": errors.check_booleans,
    "action_noise": _non_negative,
    "augmentation": errors.check_booleans,
    "auxiliary_losses": _list_of_factories,
    "batch_size": _count,
    "burn_in": _count_or_zero,
    "clip_range": schedules.check,
    "core": _or_none(errors.check_factories),
    "deterministic_eval": errors.check_booleans,
    "double_dqn": errors.check_booleans,
    "dueling": errors.check_booleans,
    "entropy_coefficient": schedules.check,
    "epsilon_decay_period": _count,
    "epsilon_eval": _fraction,
    "epsilon_schedule": _or_none(_or_schedule(_fraction, 0, 1)),
    "epsilon_spread": _non_negative,
    "epsilon_start": _or_none(_fraction),
    "epsilon_train": _fraction,
    "gae_lambda": _fraction,
    "gamma": _or_schedule(_fraction, 0, 1),
    "initial_temperature": errors.check_positive,
    "jit_compile": _or_none(errors.check_booleans),
    "jit_compile_actor": errors.check_booleans,
    "learning_rate": schedules.check,
    "max_grad_norm": _or_none(errors.check_positive),
    "microbatch_size": _or_none(_count),
    "min_replay_history": _count_or_zero,
    "munchausen": _or_none(_made_by_calling),
    "network": errors.check_factories,
    "noisy": errors.check_booleans,
    "normalize_advantages": errors.check_booleans,
    "normalize_observations": errors.check_booleans,
    "normalize_rewards": errors.check_booleans,
    "num_epochs": _count,
    "num_minibatches": _count,
    "optimizer": errors.check_factories,
    "policy_delay": _count,
    "priority": _priority,
    "q_lambda": _fraction,
    "reads_previous": errors.check_booleans,
    "renormalize_features": errors.check_booleans,
    "replay": errors.check_factories,
    "replay_capacity": _count,
    "replay_scheme": _replay_scheme,
    "rescale_values": errors.check_booleans,
    "resets": _or_none(_made_by_calling),
    "rollout_length": _count,
    "separate_streams": errors.check_booleans,
    "sequence_length": _or_none(_count),
    "sequence_period": _or_none(_count),
    "shared_network": errors.check_booleans,
    "target_entropy": _or_none(functools.partial(errors.check_numbers, -math.inf)),
    "target_kl": _or_none(errors.check_positive),
    "target_noise": _non_negative,
    "target_noise_clip": _non_negative,
    "target_update_period": _or_none(_count),
    "target_update_tau": functools.partial(errors.check_numbers, 1e-9, 1),
    "update_horizon": _or_schedule(_count, 1),
    "update_period": _count,
    "updates_per_period": _count,
    "validation_fraction": functools.partial(errors.check_numbers, 0, 0.9),
    "value": errors.check_factories,
    "value_clip_range": _or_none(schedules.check),
    "value_coefficient": _non_negative,
    "value_warmup_rollouts": _count_or_zero,
}


def check(**settings: Any) -> None:
    """Refuses, by name, any setting that breaks its rule."""
    for name, value in settings.items():
        if name in RULES:
            RULES[name](**{name: value})


def checked(constructor: Constructor) -> Constructor:
    """Makes a constructor `check` its arguments before it runs."""
    signature = inspect.signature(constructor)

    @functools.wraps(constructor)
    def check_then_construct(*args: Any, **kwargs: Any) -> None:
        check(**dict(zip(signature.parameters, args)) | kwargs)
        constructor(*args, **kwargs)

    check_then_construct.__signature__ = signature  # type: ignore[attr-defined]  # For gin.
    return cast(Constructor, check_then_construct)
