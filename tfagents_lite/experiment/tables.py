"""A CSV log that can be wound back to a checkpoint."""

import csv
import io
import itertools
import logging
import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tfagents_lite import archive

_log = logging.getLogger(__name__)


class Table:
    """Appends rows, and adds columns as they turn up. Opening keeps the first `size` rows."""

    def __init__(self, path: Path, columns: Sequence[str], size: int) -> None:
        self._path, self._columns, self.size = path, list(columns), size
        rows = self.rows()
        if len(rows) < size:
            _log.warning("%s has lost %d of its %d rows.", path, size - len(rows), size)
        self.size = len(rows)
        self._rewrite(rows)

    def rows(self) -> list[dict[str, Any]]:
        if not (self.size and self._path.exists()):
            return []
        with self._path.open(encoding="utf-8-sig", newline="") as file:
            return list(itertools.islice(csv.DictReader(file), self.size))

    def append(self, row: dict[str, Any]) -> None:
        if row.keys() - self._columns:
            self._file.close()
            self._rewrite([*self.rows(), row])
        else:
            self._writer.writerow(row)
            self._file.flush()
        self.size += 1

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def close(self) -> None:
        self._file.close()

    def _rewrite(self, rows: list[dict[str, Any]]) -> None:
        self._columns = list(dict.fromkeys(itertools.chain(self._columns, *rows)))
        text = io.StringIO()
        writer = csv.DictWriter(text, self._columns, lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)
        archive.write_atomically(self._path, text.getvalue().encode())
        self._file = self._path.open("a", encoding="utf-8", newline="")
        self._writer = csv.DictWriter(self._file, self._columns, lineterminator="\n")
