"""Refuses a table with no `Columns.time`, if a column shows that its rows are out of order."""

import re

import numpy as np

from tfagents_lite import errors
from tfagents_lite.datasets.columns import Columns
from tfagents_lite.datasets.tables import files, times
from tfagents_lite.datasets.tables.cells import Cells
from tfagents_lite.datasets.tables.episodes import Episodes
from tfagents_lite.specs.labels import fold

# Such as Timestamp, step_id or time (s). A capital T is a temperature.
_TIME_NAME = re.compile(
    r"(t|ts|(?i:(date|unix|sim)?[ _]?(time|date)[ _]?(stamp|step)?|step|tick|frame"
    r"|day|(created|logged|recorded)([ _]?at)?))"
    r"(?i:[ _]?(id|idx|index|no|number|utc|s|ms|sec|seconds|[(\[].*))?"
)
_NO_TIME_NAME = re.compile(r"(?i)left|remain|due|deadline|expir|version|firmware")


def check_oldest_first(
    table: files.TableFile, columns: Columns, episodes: Episodes, rows: np.ndarray
) -> None:
    """One column that agrees with the file is enough, as others may be deadlines.

    A clock alone is not enough, since the days may run backwards.

    Args:
        rows: The number of each row that `episodes` has a destination for.
    """
    disagree = []
    for name, cell in zip(table.header, table.first_row()):
        is_time = _TIME_NAME.fullmatch(name) or times.looks_like_date(str(cell)[:40])
        if not is_time or _NO_TIME_NAME.search(name):
            continue
        # A column with another role may hold durations, which go up and down.
        may_wander = fold(name) in map(fold, columns.names)
        is_clock = re.fullmatch(times.TIME_OF_DAY, str(cell), re.IGNORECASE)
        for falls in _falls(table, name, columns, episodes, rows):
            # A counter falls when it starts again, but never twice running.
            falls_twice = (falls[1:] & falls[:-1]).any()
            if falls.mean() > 0.75 or (falls_twice and not may_wander):
                disagree.append(name)
            elif not falls_twice and not is_clock:
                return
    if disagree:
        raise errors.UserError(
            f"{table.title}: the column '{disagree[0]}' goes backwards within an episode, so "
            "the rows may not be oldest first. If it says when each row was logged, bind "
            f"Columns.time = {disagree[0]!r} to order them by it. If it means something else, "
            "such as a countdown, give it another name, or number the rows in a new column."
        )


def _falls(
    table: files.TableFile,
    name: str,
    columns: Columns,
    episodes: Episodes,
    rows: np.ndarray,
) -> list[np.ndarray]:
    """Returns whether each change of a column within an episode is a fall.

    There is one array for each way to read its dates, and none if it holds no times.
    """
    reader = times.Times(table, Cells(table, columns.decimal), name, columns.date_order)
    timed_rows = [np.zeros(0, int)]
    try:
        for chunk in table.chunks([name]):
            if files.is_text(cells := chunk.cells[name]):  # Such as 'unknown'.
                kept = files.matches(cells, r".*\d.*")
                chunk = files.Chunk({name: cells.filter(kept)}, chunk.rows[kept])
            if len(chunk.rows):
                reader.add(chunk)
                timed_rows.append(chunk.rows)
    except errors.UserError:
        return []
    _, steps, cells = np.intersect1d(
        rows, np.concatenate(timed_rows), True, return_indices=True
    )
    places = episodes.destination[steps]
    order = places.argsort()
    is_within = np.diff(episodes.first.cumsum()[places[order]]) == 0
    changes = [np.diff(time[cells[order]])[is_within] for time in reader.take()]
    if reader.lacks_dates:  # A clock takes the shorter way round.
        half = times.HALF_A_DAY
        changes = [(change + half) % (2 * half) - half for change in changes]
    return [change[change != 0] < 0 for change in changes if change.any()]
