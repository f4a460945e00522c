"""Puts a table's rows into episodes, and finds the dataset's row for each."""

import collections
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfagents_lite import errors
from tfagents_lite.datasets.columns import Columns
from tfagents_lite.datasets.dataset import RowPlan
from tfagents_lite.datasets.tables import times
from tfagents_lite.datasets.tables.cells import Cells
from tfagents_lite.datasets.tables.files import Chunk, TableFile, is_empty


class Episodes(NamedTuple):
    """The flags are the dataset's [R].

    Attributes:
        destination: For each row of the table, in the file's order, its row in the dataset.
    """

    destination: np.ndarray
    plan: RowPlan
    first: np.ndarray
    terminated: np.ndarray
    has_action: np.ndarray


class EpisodeFinder:
    """Collects the columns that say where each row belongs."""

    def __init__(self, table: TableFile, cells: Cells, columns: Columns) -> None:
        self._table = table
        self._cells = cells
        self._columns = columns
        # These grow in place, where joining many pieces would take the memory twice.
        self._parts = collections.defaultdict[str, bytearray](bytearray)
        self._ids: list[pa.Array] = []  # The distinct ones of each chunk.
        self._num_ids = 0
        self._times = None
        if columns.time:
            self._times = times.Times(table, cells, columns.time, columns.date_order)

    def add(self, chunk: Chunk) -> None:
        columns, table = self._columns, self._table
        # A row with no action at all may be an episode's last observation.
        has_action = ~np.all([is_empty(chunk.cells[x]) for x in columns.action], axis=0)
        parts = {"has_action": has_action}
        for name in columns.observation:
            table.refuse_empty(chunk, name)
        needed = (
            *columns.action,
            columns.reward,
            columns.terminated,
            columns.truncated,
        )
        for name in filter(None, needed):
            table.refuse_empty(chunk, name, has_action)
        if columns.reward and not has_action.all():
            is_paid = np.nan_to_num(self._cells.numbers(chunk, columns.reward)) != 0
            problem = "is empty, in a row that has a reward."
            table.refuse(chunk, columns.action[0], is_paid & ~has_action, problem)
        for role in ("terminated", "truncated"):
            flag = getattr(columns, role)
            unset = np.zeros_like(has_action)
            parts[role] = self._cells.flags(chunk, flag) if flag else unset
        if columns.episode:
            table.refuse_empty(chunk, columns.episode)
            ids = chunk.cells[columns.episode].dictionary_encode()
            parts["episode"] = np.asarray(ids.indices) + self._num_ids
            self._ids.append(ids.dictionary.cast(pa.string()))
            self._num_ids += len(ids.dictionary)
        if self._times:
            self._times.add(chunk)
        for role, values in parts.items():
            self._parts[role].extend(values.data)

    def finish(self) -> Episodes:
        if not self._parts:
            raise errors.UserError(f"{self._table.title} has no rows of data.")
        order, is_new = self._order()
        has_action, terminated, truncated = (
            np.frombuffer(self._parts.pop(role), bool)[order]
            for role in ("has_action", "terminated", "truncated")
        )
        if self._ids and not self._times:
            self._check_flags(terminated | truncated, order, is_new)
        ends_id = np.roll(is_new, -1)
        is_final = ~has_action & ~is_new & np.roll(has_action, 1)
        has_final = np.roll(is_final, -1)
        # The flags may be on the last step, on the last observation, or on both.
        terminated |= has_final & np.roll(terminated, -1)
        ended = terminated | truncated
        is_last = np.where(is_final, ended | np.roll(ended, 1), ended & ~has_final)
        is_last |= ends_id
        is_allowed = (is_final & is_last) | (is_new & ends_id)
        if (is_hole := ~has_action & ~is_allowed).any():
            raise self._table.refusal(
                self._table.row_numbers()[order[is_hole.argmax()]],
                self._columns.action[0],
                "the cell is empty. Only the last row of an episode may have no action.",
            )
        terminated &= has_action
        plan = RowPlan(terminated & ~has_final)
        destination = np.empty(len(order), np.int32)
        destination[order] = np.arange(len(plan.is_logged), dtype=np.int32)[
            plan.is_logged
        ]
        flags = (np.roll(is_last, 1), terminated, has_action)
        return Episodes(destination, plan, *map(plan.spread, flags))

    def _order(self) -> tuple[np.ndarray, np.ndarray]:
        """Returns the rows' order, and where in it another value of `episode` begins.

        Episodes go by their first time and then by name, so the file's order does not count.
        """
        episode = self._episode_numbers(len(self._parts["has_action"]))
        readings = self._times.take() if self._times else []
        if readings:
            earliest = np.full(episode.max() + 1, np.inf)
            np.minimum.at(earliest, episode, readings[0])
            episode = earliest.argsort(stable=True).argsort().astype(np.int32)[episode]
        order = np.lexsort((*readings[:1], episode)).astype(np.int32)
        is_new = np.diff(episode[order], prepend=np.int32(-1)) != 0
        if readings:
            self._check_times(readings, order, is_new)
        return order, is_new

    def _episode_numbers(self, count: int) -> np.ndarray:
        if not self._ids:
            return np.zeros(count, np.int32)
        names = pc.replace_substring_regex(pa.concat_arrays(self._ids), "[.,]00?$", "")
        width = pc.max(pc.utf8_length(names)).as_py()
        # With the padding, 2 comes before 10.
        ranks = np.asarray(
            pc.rank(pc.utf8_lpad(names, width), tiebreaker="dense"), np.int32
        )
        return ranks[np.frombuffer(self._parts.pop("episode"), np.int32)]

    def _check_flags(
        self, ended: np.ndarray, order: np.ndarray, is_new: np.ndarray
    ) -> None:
        """Refuses a table whose only endings are in the first rows of longer episodes."""
        ends_early = ended & is_new & ~np.roll(is_new, -1)
        if ends_early.any() and not (ended & ~is_new).any():
            raise self._table.refusal(
                self._table.row_numbers()[order[ends_early.argmax()]],
                str(self._columns.terminated or self._columns.truncated),
                "an episode ends in its first row, so the rows seem to be newest first. "
                "Put them oldest first, or bind Columns.time.",
            )

    def _check_times(
        self,
        readings: list[np.ndarray],
        order: np.ndarray,
        is_new: np.ndarray,
    ) -> None:
        def refuse(bad: np.ndarray, problem: str) -> None:
            """`bad` marks the earlier of two neighbours. `problem` has room for its row."""
            if (bad := bad & ~is_new[1:]).any():
                earlier, later = self._table.row_numbers()[order[bad.argmax() :][:2]]
                name = str(self._columns.time)
                raise self._table.refusal(later, name, problem.format(earlier))

        time = readings.pop(0)[order]
        fix = "" if self._ids else ", or name the column of episodes in Columns.episode"
        refuse(
            time[1:] == time[:-1],
            f"it repeats the time of row {{}}, in the same episode. Remove one{fix}.",
        )
        assert self._times is not None
        if (span := self._times.sure_span(time)) < np.inf:
            refuse(
                _may_start_again(time, order, is_new, span),
                "it is above row {} in the table, but its time is later, unless the clock or "
                "the calendar started again, as it does across midnight. Write whole dates, "
                "or put the rows oldest first and do not bind Columns.time.",
            )
        if self._times.lacks_dates:
            refuse(
                np.diff(time) > times.HALF_A_DAY,
                "with no date, it may come after row {} or, across midnight, before it. "
                "Add the dates.",
            )
        while readings:
            time = readings.pop()[order]
            refuse(
                time[1:] <= time[:-1],
                "the date is ambiguous, and may come before or after that of row {}. Bind "
                "Columns.date_order to 'dmy', 'mdy' or 'ymd'.",
            )


def _may_start_again(
    time: np.ndarray, order: np.ndarray, is_new: np.ndarray, sure_span: float
) -> np.ndarray:
    """Marks the neighbours in time that the table has the other way round, if it may be right.

    It is not right if their episode is short, or if it goes backwards all through in short steps.
    """
    episode, is_within = is_new.cumsum()[1:] - 1, ~is_new[1:]
    gaps = np.diff(time) * is_within
    is_turned = (np.diff(order) < 0) & is_within
    is_long = np.bincount(episode, gaps) > sure_span
    is_broken = np.bincount(episode, is_within & (~is_turned | (gaps > sure_span))) > 0
    return is_turned & (is_long & is_broken)[episode]
