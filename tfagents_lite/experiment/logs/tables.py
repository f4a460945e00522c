"""A CSV log that can be wound back to a checkpoint."""

import csv
import io
import itertools
import logging
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tfagents_lite import errors
from tfagents_lite.storage import archive, csv_logs
from tfagents_lite.storage.layout import Layout

_log = logging.getLogger(__name__)


class Table:
    """Appends rows, and adds columns as they turn up.

    It keeps the whole text in memory, so no row is lost if another program saves over the
    file. That program's version is kept under another name.

    Attributes:
        size: How many rows the run has logged.
    """

    def __init__(self, layout: Layout, name: str, columns: Sequence[str]) -> None:
        self.size = 0
        self._layout = layout
        self._name = name
        self._path = layout.table(name)
        self._columns = list(columns)
        self._stamp: tuple[int, ...] | None = None
        self._set_rows([])

    def load(self, size: int, step: int) -> None:
        """Reads the `size` rows that a checkpoint at `step` counted. It writes nothing."""
        self.size = size
        if not size:
            return
        plain = csv_logs.read_plain(self._path)
        if (
            plain
            and list(plain.columns) == self._columns
            and _is_whole(plain, size, step)
        ):
            self._text = bytearray(plain.head(size))
            return
        log = csv_logs.read(self._path)
        missing = [name for name in self._columns if name not in log.columns]
        if log.rows and missing:
            raise errors.UserError(
                f"{self._path} has lost its column '{missing[0]}'. Put that back, or move "
                "the file away to go on without its rows."
            )
        rows = [row for row in log.rows if int(row["step"]) <= step]
        rows.sort(key=_logged_order)  # A spreadsheet may have sorted them.
        if len(rows) < size:
            lost = size - len(rows)
            _log.warning("%s has lost %d of its %d rows.", self._path, lost, size)
        self._set_rows(rows[:size])

    def start(self, keep_later_rows: bool = False) -> None:
        """Winds the file back to the rows that were loaded."""
        with self._layout.writing():
            if keep_later_rows and self._read_file() not in (b"", self._text):
                self._keep_copy(
                    "goes on beyond the checkpoint that the run resumes from"
                )
            elif self.size:
                self._keep_edits()
            self._rewrite()

    def rows(self) -> list[dict[str, Any]]:
        return list(csv.DictReader(io.StringIO(self._text.decode(), newline="")))

    def append(self, row: dict[str, Any]) -> None:
        if row.keys() - self._columns:
            with self._layout.writing():
                self._repair()
                self._set_rows([*self.rows(), row])
                self._rewrite()
            self.size += 1
        else:
            self.extend([[row.get(name, "") for name in self._columns]])

    def extend(self, rows: Sequence[Sequence[Any]]) -> None:
        """Appends rows in one write. Each has the cells of the first columns, in order."""
        if blanks := [""] * (len(self._columns) - len(rows[0])):
            rows = [[*cells, *blanks] for cells in rows]
        lines = _to_csv(rows)
        with self._layout.writing():
            if self._read_stamp() != self._stamp:
                self._repair()
            self._text += lines
            with self._path.open("ab") as file:
                file.write(lines)
            self._stamp = self._read_stamp()
        self.size += len(rows)

    def sync(self) -> None:
        """Makes sure that every row is on the disk."""
        with self._layout.writing():
            self._repair()
            with self._path.open("ab") as file:
                os.fsync(file.fileno())

    def _set_rows(self, rows: list[dict[str, Any]]) -> None:
        self._columns = list(dict.fromkeys(itertools.chain(self._columns, *rows)))
        cells = [[row.get(name, "") for name in self._columns] for row in rows]
        self._text = bytearray(_to_csv([self._columns, *cells]))

    def _repair(self) -> None:
        """Puts the rows back if another program has changed the file."""
        if self._read_file() != self._text:
            self._keep_edits()
            self._rewrite()

    def _keep_edits(self) -> None:
        """Copies the file, unless it differs from our text only in where it ends."""
        theirs = self._read_file()
        if not (self._text.startswith(theirs) or theirs.startswith(self._text)):
            self._keep_copy("was changed by another program")

    def _keep_copy(self, reason: str) -> None:
        copy = self._layout.new_edited_table(self._name)
        archive.write_atomically(copy, self._read_file())
        _log.warning(
            "%s %s. That version is kept as %s.", self._path, reason, copy.name
        )

    def _rewrite(self) -> None:
        archive.write_atomically(self._path, bytes(self._text))
        self._stamp = self._read_stamp()

    def _read_file(self) -> bytes:
        try:
            return self._path.read_bytes()
        except FileNotFoundError:
            return b""

    def _read_stamp(self) -> tuple[int, ...] | None:
        """Returns what changes when the file is saved or replaced."""
        try:
            status = self._path.stat()
        except FileNotFoundError:
            return None
        return status.st_ino, status.st_size, status.st_mtime_ns


def _is_whole(log: csv_logs.PlainLog, size: int, step: int) -> bool:
    """Returns whether it starts with `size` rows up to `step`, as they were logged."""
    steps = log.columns["step"]
    order = np.lexsort((log.columns.get("env", steps), steps))
    is_in_order = np.array_equal(order, np.arange(len(steps)))
    return is_in_order and len(steps) >= size and steps[size - 1] <= step


def _logged_order(row: dict[str, str]) -> tuple[int, int]:
    env = row.get("env", "")
    return int(row["step"]), int(env) if env.isdecimal() else 0


def _to_csv(rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows(rows)
    return text.getvalue().encode()
