"""Values that change as training goes on."""

import dataclasses
from collections.abc import Callable
from typing import Any

import gin

from tfagents_lite import errors


@gin.configurable
@dataclasses.dataclass(frozen=True)
class LinearSchedule:
    """A value that moves in a straight line from `start` to `end`, and then stays there.

    Args:
        start: The value at step 0.
        end: The value from `steps` on.
        steps: How many agent steps the move takes. With None, it takes the whole run.
    """

    start: float = 1.0
    end: float = 0.0
    steps: int | None = None

    def __post_init__(self) -> None:
        errors.check_numbers(0, start=self.start, end=self.end)
        if self.steps is not None:
            errors.check_integers(1, steps=self.steps)


@gin.configurable
@dataclasses.dataclass(frozen=True)
class ExponentialSchedule:
    """A value whose distance from `limit` changes by the same factor at every step.

    Args:
        start: The value at step 0.
        end: The value that it reaches at `steps`. It must lie on the same side of `limit`
            as `start`.
        steps: How many agent steps the move takes.
        limit: The value that the distance is measured from. A discount that nears 1 has a
            limit of 1.
        afterwards: The value from `steps` on. With None, it is `end`.
    """

    start: float
    end: float
    steps: int
    limit: float = 0.0
    afterwards: float | None = None

    def __post_init__(self) -> None:
        errors.check_numbers(
            0,
            start=self.start,
            end=self.end,
            limit=self.limit,
            afterwards=self.afterwards or 0,
        )
        errors.check_integers(1, steps=self.steps)
        if (self.start - self.limit) * (self.end - self.limit) <= 0:
            raise errors.UserError(
                f"start ({self.start}) and end ({self.end}) must lie on one side of limit "
                f"({self.limit}), which an exponential never reaches."
            )

    def __call__(self, step: int) -> float:
        if step >= self.steps:
            return self.end if self.afterwards is None else self.afterwards
        ratio = (self.end - self.limit) / (self.start - self.limit)
        return self.limit + (self.start - self.limit) * ratio ** (step / self.steps)


Schedule = float | LinearSchedule | Callable[[int], float]
"""A constant, a `LinearSchedule`, or any function of the agent step."""


def value_at(schedule: Schedule, step: int, total_steps: int) -> float:
    if isinstance(schedule, LinearSchedule):
        progress = min(max(step / (schedule.steps or total_steps), 0.0), 1.0)
        return schedule.start + progress * (schedule.end - schedule.start)
    return float(schedule(step) if callable(schedule) else schedule)


def varies(value: object) -> bool:
    """Returns whether a value is a schedule, and not a constant."""
    return isinstance(value, LinearSchedule) or callable(value)


def check(**schedules: Any) -> None:
    """Refuses, by name, what is neither a schedule nor a number of at least zero."""
    for name, schedule in schedules.items():
        if isinstance(schedule, type):
            raise errors.UserError(f"{name} needs parentheses: @{schedule.__name__}().")
        if not varies(schedule):
            errors.check_numbers(0, **{name: schedule})


def multiples(period: int, before: int, after: int) -> range:
    """Returns the multiples of `period` in (before, after]; none if the period is 0."""
    if not period:
        return range(0)
    return range((before // period + 1) * period, after + 1, period)
