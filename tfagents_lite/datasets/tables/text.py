"""Finds the header and the rows of data in a CSV file, however a spreadsheet saved it."""

import csv
import io
import itertools
import json
import logging
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tfagents_lite import errors
from tfagents_lite.datasets.tables import files, times
from tfagents_lite.datasets.tables.cells import ANY_NUMBER
from tfagents_lite.specs.labels import fold

_log = logging.getLogger(__name__)

_HEAD_BYTES = 1 << 18  # The header must end within these.
_SEPARATORS = ",;\t| "
_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]
# What a spreadsheet puts in the first cell of a row that sums up other rows.
_TOTAL = r" *(.* )?(sub-?)?totals?:? *"
_STATISTIC = r" *(.* )?(sum|mean|average|count|min|max):? *"


class Text(files.TableFile):
    """Its header is the first line that names every column, and that shows the separator."""

    _numbering = ""

    def __init__(self, path: Path, names: Sequence[str], encoding: str | None) -> None:
        self._path = path
        with pa.input_stream(path) as stream:  # It unpacks a name such as logs.csv.gz.
            head = stream.read(_HEAD_BYTES)
        self._encoding = encoding or json.detect_encoding(head)  # By a byte-order mark.
        text = head.decode(self._encoding, "replace").removeprefix("\ufeff")
        if not text.strip():
            raise errors.UserError(f"{path} is empty.")
        lines = io.StringIO(text, newline=None).read().split("\n")
        self._header_row, self.separator, header = _find_header(lines, names)
        super().__init__(str(path), names, header)
        below = [_has_number(x, self.separator) for x in lines[self._header_row :][:2]]
        if below == [False, True] and lines[self._header_row].strip(self.separator):
            self._header_row += 1
            _log.info("%s, row %d, is taken for units.", path, self._header_row)
        body = [line for line in lines[self._header_row :] if not self._is_note(line)]
        if not body:
            raise errors.UserError(f"{path} has no rows of data.")
        # A logger may end each row with a separator, and not its header, or the reverse.
        self._first_row = first = _cells(body[0], self.separator)
        fewest = len(first) - (first[-1] == "")
        is_off_by_one = fewest == len(header) - (header[-1] == "")
        self._width = len(first) if is_off_by_one else len(header)
        self.num_rows = len(body) * path.stat().st_size // len(head)
        # Among numbers or dates, a label stands out. Among words it may be data.
        is_plain = re.fullmatch(
            ANY_NUMBER, first[0], re.IGNORECASE
        ) or times.looks_like_date(first[0])
        self._begins_with_words = not is_plain
        self._summary = _TOTAL if self._begins_with_words else f"{_TOTAL}|{_STATISTIC}"
        self._has_told = False

    def first_row(self) -> list[Any]:
        return self._first_row

    def _is_note(self, line: str) -> bool:
        return not line.strip(f' "\t\x1a{self.separator}') or line.startswith("#")

    def _batches(self, places: Sequence[int]) -> files.Batches:
        skipped: list[int] = []
        ragged: list[Any] = []

        def on_other_width(row: Any) -> str:
            label = row.text.split(self.separator)[0].strip('"')
            if re.fullmatch(self._summary, label, re.IGNORECASE):
                self._tell_of_summary(row.number)
            elif not self._is_note(row.text):
                ragged.append(row)
                return "error"
            skipped.append(row.number)
            return "skip"

        last = self._header_row
        try:
            with self._open(places, on_other_width) as reader:
                for batch in reader:
                    skipped[:] = [row for row in skipped if row > last]
                    rows = last + 1 + np.arange(len(batch) + len(skipped))
                    rows = rows[~np.isin(rows, skipped)][: len(batch)]
                    last = rows.max(initial=last)
                    batch, rows = self._without_summaries(batch, rows)
                    yield [batch[str(place)] for place in places], rows
        except pa.ArrowInvalid:
            if ragged:
                raise errors.UserError(
                    f"{self.title}, row {ragged[0].number}: it has "
                    f"{ragged[0].actual_columns} cells, and the other rows have "
                    f"{self._width}: {ragged[0].text[:80]!r}"
                ) from None
            raise

    def _without_summaries(
        self, batch: pa.RecordBatch, rows: np.ndarray
    ) -> tuple[pa.RecordBatch, np.ndarray]:
        is_summary = files.matches(batch["0"], self._summary)
        if not is_summary.any():
            return batch, rows
        if self._begins_with_words:
            cells = [files.is_empty(batch[str(x)]) for x in self._places(self.names)]
            if (is_whole := is_summary & ~np.any(cells, axis=0)).any():
                raise self.refusal(
                    rows[is_whole.argmax()],
                    self.header[0],
                    "this may be a step, or a row of totals. Delete the row if it sums up "
                    "others, and otherwise give the cell another name than 'total'.",
                )
        self._tell_of_summary(rows[is_summary.argmax()])
        return batch.filter(~is_summary), rows[~is_summary]

    def _tell_of_summary(self, row: int) -> None:
        if not self._has_told:
            _log.info(
                "In %s, rows of totals are left out: see row %d.", self.title, row
            )
        self._has_told = True

    def _open(self, places: Sequence[int], on_other_width: Any) -> Any:
        # The columns with a role decide which rows are steps, whichever columns are wanted.
        # The first shows rows of totals. Unless it is wanted, its encoding does not matter.
        kinds = {"0": pa.binary()} | {
            str(place): pa.string() for place in (*self._places(self.names), *places)
        }
        return pyarrow.csv.open_csv(
            self._path,
            pyarrow.csv.ReadOptions(
                use_threads=False,  # With threads, it does not know a row's number.
                block_size=files.CHUNK_BYTES,
                skip_rows=self._header_row,
                column_names=[str(place) for place in range(self._width)],
                encoding=self._encoding,
            ),
            pyarrow.csv.ParseOptions(
                delimiter=self.separator,
                newlines_in_values=True,
                ignore_empty_lines=False,  # They count as rows.
                invalid_row_handler=on_other_width,
            ),
            pyarrow.csv.ConvertOptions(
                include_columns=list(kinds),
                column_types=kinds,
                null_values=_MISSING,
                strings_can_be_null=True,
            ),
        )


def _find_header(lines: list[str], names: Sequence[str]) -> tuple[int, str, list[str]]:
    """Returns its row, separator and cells. If no line has every name, the closest is taken."""
    wanted = set(map(fold, names))
    best = (-1, 0), (0, "", [""])
    for row, separator in itertools.product(range(len(lines[:100])), _SEPARATORS):
        cells = _cells(lines[row], separator)
        known = len(wanted.intersection(map(fold, cells)))
        score = (known, len(cells) * (separator != " "))
        if score > best[0]:
            best = score, (row + 1, separator, cells)
        if known == len(wanted):
            break
    return best[1]


def _has_number(line: str, separator: str) -> bool:
    return any(re.match(r"[-+−(]?[.,]?\d", cell) for cell in _cells(line, separator))


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells] or [""]
