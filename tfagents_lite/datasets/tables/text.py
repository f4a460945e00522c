"""Finds the header and the rows of data in a CSV file, however a spreadsheet saved it."""

import csv
import io
import itertools
import json
import logging
import re
import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from tfagents_lite import errors
from tfagents_lite.datasets.columns import Columns
from tfagents_lite.datasets.tables import asides, files
from tfagents_lite.specs.labels import fold

_log = logging.getLogger(__name__)

_HEAD_BYTES = 1 << 18  # The header must end within these.
_SAMPLE_ROWS = 100
_SEPARATORS = ",;\t| "
_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]


class Text(files.TableFile):
    """Its header is the first line that names every column, and that shows the separator."""

    _numbering = ""

    def __init__(self, path: Path, columns: Columns) -> None:
        self._path = path
        names, encoding = columns.names, columns.encoding
        with pa.input_stream(path) as stream:  # It unpacks a name such as logs.csv.gz.
            head = stream.read(_HEAD_BYTES)
        self._encoding = encoding or json.detect_encoding(head)  # By a byte-order mark.
        text = head.decode(self._encoding, "replace").removeprefix("\ufeff")
        if head.startswith(b"PK\3\4"):
            raise errors.UserError(f"{path} is a zip archive. Unpack it first.")
        if not text.strip():
            raise errors.UserError(f"{path} is empty.")
        lines = io.StringIO(text, newline=None).read().split("\n")
        self._header_row, self.separator, header = _find_header(lines, names)
        super().__init__(str(path), names, header)
        below = [_has_number(x, self.separator) for x in lines[self._header_row :][:2]]
        if below == [False, True] and lines[self._header_row].strip(self.separator):
            self._header_row += 1
            _log.info("%s, row %d, is taken for units.", path, self._header_row)
        body = [line for line in lines[self._header_row :] if not self._is_blank(line)]
        self.num_rows = len(body) * path.stat().st_size // len(head)
        body = [line for line in body if self.separator in line or line[0] != "#"]
        rows = [_cells(line, self.separator) for line in body[:_SAMPLE_ROWS]]
        if not rows:
            raise errors.UserError(f"{path} has no rows of data.")
        are_actions = 0 in self._places(columns.action)
        self._asides = asides.among([row[0] for row in rows], are_actions)
        steps = (row for row in rows if not self._may_be_aside(row[0]))
        self._first_row = first = next(steps, rows[0])
        # A logger may end each row with a separator, and not its header, or the reverse.
        fewest = len(first) - (first[-1] == "")
        is_off_by_one = fewest == len(header) - (header[-1] == "")
        self._width = len(first) if is_off_by_one else len(header)
        self._in_every_step = self._places(
            [*columns.observation, *filter(None, (columns.episode, columns.time))]
        )
        self._left_out: list[int] | None = None  # The first pass finds these rows.

    def first_row(self) -> list[Any]:
        return self._first_row

    def _is_blank(self, line: str) -> bool:
        return not line.strip(f' "\t\x1a{self.separator}')

    def _may_be_aside(self, cell: str) -> bool:
        return bool(re.fullmatch(self._asides.possible, cell, re.IGNORECASE))

    def _batches(self, places: Sequence[int]) -> files.Batches:
        is_first_pass = self._left_out is None
        if is_first_pass:
            self._check_quotes()
        wanted = [*places, *self._in_every_step] if is_first_pass else places
        left_out: list[int] = []
        skipped: list[int] = []
        ragged: list[Any] = []

        def on_other_width(row: Any) -> str:
            label = row.text.split(self.separator)[0].strip('"')
            if self._may_be_aside(label) or row.text.startswith("# "):
                left_out.append(row.number)
            elif not self._is_blank(row.text):
                ragged.append(row)
                return "error"
            skipped.append(row.number)
            return "skip"

        last = self._header_row
        try:
            with self._open(wanted, on_other_width) as reader:
                for batch in reader:
                    skipped[:] = [row for row in skipped if row > last]
                    rows = last + 1 + np.arange(len(batch) + len(skipped))
                    rows = rows[~np.isin(rows, skipped)][: len(batch)]
                    last = rows.max(initial=last)
                    if self._left_out is None:
                        is_aside = self._find_asides(batch, rows)
                    else:
                        is_aside = np.isin(rows, self._left_out)
                    if is_aside.any():
                        left_out += rows[is_aside].tolist()
                        batch, rows = batch.filter(~is_aside), rows[~is_aside]
                    yield [batch[str(place)] for place in places], rows
        except pa.ArrowInvalid:
            if ragged:
                raise errors.UserError(
                    f"{self.title}, row {ragged[0].number}: it has "
                    f"{ragged[0].actual_columns} cells, and the other rows have "
                    f"{self._width}: {ragged[0].text[:80]!r}"
                ) from None
            raise
        if left_out and is_first_pass:
            _log.info(
                "In %s, %d row(s) are comments or totals, and are left out: %s.",
                self.title,
                len(left_out),
                textwrap.shorten(", ".join(map(str, sorted(left_out)[:30])), 60),
            )
        self._left_out = left_out

    def _find_asides(self, batch: pa.RecordBatch, rows: np.ndarray) -> np.ndarray:
        """Returns which rows are comments or totals, and refuses one that may be a step too."""
        is_aside = files.matches(batch["0"], self._asides.possible)
        if is_aside.any():
            signs = [files.is_empty(batch[str(place)]) for place in self._in_every_step]
            if self._asides.certain:
                signs.append(files.matches(batch["0"], self._asides.certain))
            if (is_doubtful := is_aside & ~np.any(signs, axis=0)).any():
                raise self.refusal(
                    rows[is_doubtful.argmax()],
                    self.header[0],
                    "by this cell, the row may be a comment or a row of totals. Delete the "
                    "row if it is no step, and otherwise change the cell.",
                )
        return is_aside

    def _check_quotes(self) -> None:
        """A cell in quotes may have several lines, so a stray quote would swallow whole rows."""
        opening = re.compile(rf'(^|{re.escape(self.separator)})"([^"]|"")*$')

        def is_row(line: str) -> bool:
            return line.count(self.separator) >= self._width - 1

        stream = pa.input_stream(self._path, buffer_size=files.CHUNK_BYTES)
        with io.TextIOWrapper(stream, self._encoding, "replace") as file:
            lines = itertools.islice(enumerate(file, 1), self._header_row, None)
            for number, line in lines:
                if not (line.count('"') % 2 and opening.search(line)):
                    continue
                for _, later in lines:  # The rest of that cell.
                    if is_row(line) and is_row(later):
                        raise errors.UserError(
                            f"{self.title}, line {number}: a cell opens a quote and does not "
                            "close it, so the rows below would be part of that cell. Close "
                            "or remove the quote."
                        )
                    if later.count('"') % 2:
                        break

    def _open(self, places: Sequence[int], on_other_width: Any) -> Any:
        # The first column shows comments and totals. Unless it is wanted, it stays undecoded.
        kinds = {"0": pa.binary()} | {str(place): pa.string() for place in places}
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
        if fold(cells[0]) not in wanted:  # NumPy writes its header as a comment.
            cells[0] = cells[0].removeprefix("#").strip() or cells[0]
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
