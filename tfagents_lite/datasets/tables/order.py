"""Refuses a table with no `Columns.time`, if a column shows that its rows are out of order."""

import re

import numpy as np

from tfagents_lite import errors
from tfagents_lite.datasets.columns import Columns
from tfagents_lite.datasets.tables import files, times
from tfagents_lite.datasets.tables.cells import Cells
from tfagents_lite.datasets.tables.episodes import Episodes
from tfagents_lite.specs.labels import fold

# Such as Timestamp, step_id or time (s), but not time_left. A capital T is a temperature.
_TIME_NAME = re.compile(
    r"(t|ts|(?i:(date|unix|sim)?[ _]?(time|date)[ _]?(stamp|step)?|step|tick|frame))"
    r"(?i:[ _]?(id|idx|index|no|number|utc|s|ms|sec|seconds|[(\[].*))?"
)


def check_oldest_first(
    table: files.TableFile, columns: Columns, episodes: Episodes
) -> None:
    """One column of times that agrees with the file is enough, as others may be deadlines."""
    disagree = []
    for name, cell in zip(table.header, table.first_row()):
        if not (_TIME_NAME.fullmatch(name) or times.looks_like_date(str(cell)[:40])):
            continue
        # A column with another role may hold durations, which go up and down.
        may_wander = fold(name) in map(fold, columns.names)
        for falls in _falls(table, name, columns, episodes):
            # A counter falls when it starts again, but never twice running.
            falls_twice = (falls[1:] & falls[:-1]).any()
            if falls.mean() > 0.75 or (falls_twice and not may_wander):
                disagree.append(name)
            elif not falls_twice:
                return
    if disagree:
        raise errors.UserError(
            f"In {table.title}, the column '{disagree[0]}' goes backwards within an episode, "
            f"so the rows seem not to be oldest first. Bind Columns.time = {disagree[0]!r} to "
            "order them by it. If they are in order already, add a column that numbers them, "
            "and bind that."
        )


def _falls(
    table: files.TableFile, name: str, columns: Columns, episodes: Episodes
) -> list[np.ndarray]:
    """Returns whether each change of a column within an episode is a fall.

    There is one array for each way to read its dates, and none if it holds no times.
    """
    reader = times.Times(table, Cells(table, columns.decimal), name, columns.date_order)
    rows = [np.zeros(0, int)]
    try:
        for chunk in table.chunks([name]):
            reader.add(chunk)
            rows.append(chunk.rows)
    except errors.UserError:
        return []
    _, steps, cells = np.intersect1d(
        table.row_numbers(), np.concatenate(rows), True, return_indices=True
    )
    places = episodes.destination[steps]
    order = places.argsort()
    is_within = np.diff(episodes.first.cumsum()[places[order]]) == 0
    changes = [np.diff(time[cells[order]])[is_within] for time in reader.take()]
    if reader.lacks_dates:  # A clock takes the shorter way round.
        half = times.HALF_A_DAY
        changes = [(change + half) % (2 * half) - half for change in changes]
    return [change[change != 0] < 0 for change in changes if change.any()]
