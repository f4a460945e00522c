"""Which columns of a table are what."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import gin

from tfagents_lite import errors, specs
from tfagents_lite.specs.labels import fold

_SINGLE = ("reward", "episode", "time", "terminated", "truncated")


@gin.configurable
@dataclasses.dataclass(frozen=True)
class Columns:
    """Says which columns are what, in a table that has a row for each step.

    See docs/how-to/datasets.md.

    Args:
        observation: A list of the columns that the action was chosen from. They hold
            numbers, where true and false, yes and no, or on and off count as 1 and 0. To
            train, only this and `action` are required. For a policy that is already
            trained you may leave this empty, and every role that you do not name then has
            the column that it had in training.
        action: A list of the columns that hold the action, as numbers or words.
        reward: The column with what the row's action earned. Only cloning can do without
            it.
        episode: The column with a number or a name that an episode's rows share. Those
            rows need not be next to each other. With None, only the flags end episodes.
        time: The column that orders an episode's rows, by numbers, dates or times of day.
            With None, the rows keep the table's order.
        terminated: The column that flags a step which ended its episode for good, or
            None. A flag ends an episode with or without `episode`.
        truncated: The column that flags a step after which its episode was cut short, or
            None.
        action_space: The actions that the policy may take. Give bounds such as
            `{'low': 0, 'high': 100}`, choices such as `['off', 'on']`, a list with one of
            those for each action column, or a Gymnasium space. With None, they come from
            the environment or the data.
        decimal: The decimal mark, `'.'` or `','`. With None, the file's numbers must show
            which it is.
        date_order: The order of day, month and year: `'dmy'`, `'mdy'` or `'ymd'`. With
            None, the file's dates must show it.
        encoding: The text's encoding, such as `'cp1252'`. It is needed only if the file
            is neither UTF-8 nor UTF-16, and a name or a word that is read is not ASCII.
    """

    observation: Sequence[str] = ()
    action: Sequence[str] = ()
    reward: str | None = None
    episode: str | None = None
    time: str | None = None
    terminated: str | None = None
    truncated: str | None = None
    action_space: Any = None
    decimal: str | None = None
    date_order: str | None = None
    encoding: str | None = None

    def __post_init__(self) -> None:
        for role in ("observation", "action"):
            object.__setattr__(self, role, _names(role, getattr(self, role)))
        for role in _SINGLE:
            if not isinstance(name := getattr(self, role), str | None):
                raise errors.UserError(
                    f"Columns.{role} must be the name of one column, not {name!r}."
                )
        if self.decimal is not None:
            errors.check_choice("Columns.decimal", self.decimal, (".", ","))
        if self.date_order is not None:
            orders = ("dmy", "mdy", "ymd")
            errors.check_choice("Columns.date_order", self.date_order, orders)
        try:
            b"0".decode(self.encoding or "utf-8", "replace")
        except (LookupError, TypeError):
            raise errors.UserError(
                f"Columns.encoding must be a name such as 'cp1252', not {self.encoding!r}."
            ) from None
        for name in self.action:
            if fold(name) in map(fold, self.observation):
                raise errors.UserError(
                    f"Columns names '{name}' both as an observation and as an action."
                )

    @property
    def names(self) -> list[str]:
        """Every column that is read, once."""
        others = self.other_roles.values()
        return list(dict.fromkeys([*self.observation, *self.action, *others]))

    @property
    def other_roles(self) -> dict[str, str]:
        return {role: name for role in _SINGLE if (name := getattr(self, role))}

    def read(self, table: Any) -> "Table":
        """Returns a dataset of a file, a DataFrame, an Arrow table or a dict of columns."""
        return Table(self, table)

    def following(self, labels: specs.Labels) -> "Columns":
        """Returns these columns in the order that a policy with `labels` knows them in."""
        lists: dict[str, Any] = {}
        if not self.observation:
            lists = labels.other_roles | self.other_roles
        for role in ("observation", "action"):
            given, known = getattr(self, role), getattr(labels, f"{role}_columns")
            if not (given or known):
                raise errors.UserError(
                    f"The dataset is a table: say which columns hold the {role}, as in "
                    f"Columns.{role} = ['first', 'second']."
                )
            if given and known and {*map(fold, given)} != {*map(fold, known)}:
                raise errors.UserError(
                    f"Columns.{role} is {list(given)}, but the policy was trained on the "
                    f"columns {list(known)}."
                )
            lists[role] = known or given
        return dataclasses.replace(self, **lists)


@dataclasses.dataclass(frozen=True, eq=False)
class Table:
    """A table with its `Columns`. It is read when an agent needs it."""

    columns: Columns
    data: Any


def _names(role: str, given: Any) -> tuple[str, ...]:
    is_list = hasattr(given, "__iter__") and not isinstance(given, str | set)
    names = tuple(given) if is_list else (given,)
    if not all(isinstance(name, str) and name.strip() for name in names):
        raise errors.UserError(
            f"Columns.{role} must be a list of column names, not {given!r}."
        )
    if len({*map(fold, names)}) < len(names):
        raise errors.UserError(f"Columns.{role} names a column twice: {given!r}.")
    return names
