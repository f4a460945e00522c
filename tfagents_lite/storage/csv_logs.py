"""Reads a run's CSV logs, as we wrote them or as a spreadsheet saved them again."""

import csv
import dataclasses
import io
import re
from pathlib import Path

import numpy as np

from tfagents_lite import errors

# These hold numbers or nothing. Any other column may be the user's own text.
_NUMERIC_COLUMNS = (
    "step",
    "return",
    "length",
    "seconds",
    "steps_per_second",
    "episodes",
    "mean_return",
)
_SEPARATORS = ",;\t|"
_NUMBER = re.compile(
    r"[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|nan|inf)", re.ASCII | re.IGNORECASE
)
# 1,234 is a thousand times 1.234, or the same number: that depends on the country.
_MAYBE_THOUSANDS = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}")
_PLAIN_HEADER = re.compile(rb"step(,[a-z_]+)+")
_PLAIN_BYTES = b"0123456789.,e+-\n"
_NO_PLAIN_STEP = re.compile(rb"\n(?!\d{1,15},)")

_Rows = dict[int, list[str]]
"""Each row's cells, by its line in the file."""


@dataclasses.dataclass(frozen=True)
class Log:
    """A table whose numbers are spelled as Python reads them.

    Attributes:
        rows: Each has every column, with '' for an empty cell, and an integer `step`.
        lines: The line of the file that each row ends on.
    """

    columns: list[str]
    rows: list[dict[str, str]]
    lines: list[int]


@dataclasses.dataclass(frozen=True)
class PlainLog:
    """A file that has a finite number in every cell, and the numbers of each column."""

    text: bytes
    columns: dict[str, np.ndarray]

    def head(self, rows: int) -> bytes:
        """Returns the text of the header and the first rows."""
        line_ends = np.flatnonzero(np.frombuffer(self.text, np.uint8) == ord("\n"))
        return self.text[: line_ends[rows] + 1]


class _BadLine(Exception):
    def __init__(self, line: int, problem: str) -> None:
        super().__init__(f"line {line}: {problem}")


def read(path: Path) -> Log:
    """Returns a log without its title, its blank rows and a half-written last row.

    A file that is missing or empty has no columns and no rows.

    Raises:
        UserError: If the file is not such a log, or could be read in two ways.
    """
    try:
        text = path.read_text(encoding="utf-8-sig") if path.exists() else ""
        return _parse(text) if text.strip() else Log([], [], [])
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        raise errors.UserError(
            f"{path}, line {line}: this is not UTF-8 text. Save the file as CSV UTF-8."
        ) from None
    except _BadLine as error:
        raise errors.UserError(f"{path}, {error}") from None
    except OSError as error:
        raise errors.UserError(f"Cannot read {path}: {error.strerror}.") from None


def read_plain(path: Path) -> PlainLog | None:
    """Reads millions of rows quickly, if they are only numbers, spelled as we write them.

    For any other file it returns None, and `read` can then read it or say what is wrong.
    """
    try:
        text = path.read_bytes()
    except OSError:
        return None
    header, _, body = text.partition(b"\n")
    is_plain = _PLAIN_HEADER.fullmatch(header) and not body.translate(
        None, _PLAIN_BYTES
    )
    if not (is_plain and body.endswith(b"\n")) or _NO_PLAIN_STEP.search(
        text, 0, len(text) - 1
    ):
        return None
    names = header.decode().split(",")
    try:
        cells = np.loadtxt(io.BytesIO(body), delimiter=",", ndmin=2)
    except ValueError:
        return None
    if not (
        cells.shape[1] == len(set(names)) == len(names) and np.isfinite(cells).all()
    ):
        return None
    return PlainLog(text, dict(zip(names, cells.T)))


def _parse(text: str) -> Log:
    header_line, separator = _find_header(text)
    rows = _split(text, header_line, separator)
    header = rows.pop(next(iter(rows)))
    if rows and _ends_half_written(header, rows, text.endswith("\n")):
        rows.popitem()
    for line, cells in rows.items():
        if any(cells[len(header) :]):
            raise _BadLine(
                line, f"it has {len(cells)} cells, and the header has {len(header)}."
            )
        cells += [""] * (len(header) - len(cells))
    columns: dict[str, dict[int, str]] = {}
    for index, name in enumerate(_column_names(header)):
        column = {line: cells[index] for line, cells in rows.items()}
        if name in columns:
            raise _BadLine(header_line, f"two columns are named {name!r}.")
        if name or any(column.values()):
            columns[name or f"column_{index + 1}"] = column
    columns = _respell_numbers(columns)
    return Log(
        columns=list(columns),
        rows=[{name: cells[line] for name, cells in columns.items()} for line in rows],
        lines=list(rows),
    )


def _find_header(text: str) -> tuple[int, str]:
    """Returns the first line with a column `step`, and what separates its columns."""
    for number, line in enumerate(io.StringIO(text), 1):
        separator = max(_SEPARATORS, key=line.count)
        cells = [cell.strip().strip('"').strip() for cell in line.split(separator)]
        if "step" in map(str.lower, cells):
            return number, separator
        if sum(bool(_NUMBER.fullmatch(cell)) for cell in cells) > 2:
            raise _BadLine(
                number, "no header with the column 'step' is above this row."
            )
    raise _BadLine(
        1, "there is no header with the column 'step'. A log is a CSV file in UTF-8."
    )


def _split(text: str, header_line: int, separator: str) -> _Rows:
    """Returns the rows from the header on, apart from the blank ones."""
    lines = io.StringIO(text).readlines()[header_line - 1 :]
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)
    rows: _Rows = {}
    line = header_line - 1
    try:
        for cells in reader:
            line = header_line - 1 + reader.line_num
            if any(cell.strip() for cell in cells):
                rows[line] = [cell.strip() for cell in cells]
    except csv.Error as error:
        raise _BadLine(line + 1, f"this is not CSV: {error}.") from None
    return rows


def _ends_half_written(header: list[str], rows: _Rows, has_line_end: bool) -> bool:
    """Whether the last row lacks what every row before it has."""
    *earlier, last = rows.values()
    if has_line_end and not earlier:
        return False
    if all(len(last) < len(cells) for cells in [header, *earlier]):
        return True
    if has_line_end or _NUMBER.fullmatch(last[-1]):
        return False
    return all(_NUMBER.fullmatch(cells[-1]) for cells in earlier)


def _column_names(header: list[str]) -> list[str]:
    """Undoes capitals and spaces that were put in. The KEY of info/KEY keeps its own."""
    all_retyped = "step" not in header
    names = []
    for name in header:
        start, slash, key = name.partition("/")
        plain = re.sub(r"[ -]", "_", start.lower()) + slash + key
        names.append(plain if all_retyped or plain in _NUMERIC_COLUMNS else name)
    return names


def _respell_numbers(columns: dict[str, dict[int, str]]) -> dict[str, dict[int, str]]:
    """Gives every column of numbers decimal points, and leaves the others as they are."""
    decimal_marks = {
        mark
        for name in columns.keys() & _NUMERIC_COLUMNS
        for cell in columns[name].values()
        for mark in ".,"
        if mark in cell and _NUMBER.fullmatch(cell)
        if not _MAYBE_THOUSANDS.fullmatch(cell)
    }
    respelled = {}
    for name, cells in columns.items():
        try:
            respelled[name] = {
                line: _number(name, line, cell, decimal_marks or {"."})
                for line, cell in cells.items()
            }
        except _BadLine:
            if name in _NUMERIC_COLUMNS:
                raise
            respelled[name] = cells
    return respelled


def _number(name: str, line: int, cell: str, decimal_marks: set[str]) -> str:
    """Returns a cell's number. `decimal_marks` are those that the file clearly uses."""
    if not cell and name != "step":
        return cell
    text = cell.replace("\N{MINUS SIGN}", "-")
    if not _NUMBER.fullmatch(text):
        raise _BadLine(
            line,
            f"{name} is {cell!r}, and must be a plain number, with no unit or thousands "
            "separator.",
        )
    grouped = _MAYBE_THOUSANDS.fullmatch(text)
    if grouped and (name == "step" or decimal_marks != {grouped[1]}):
        raise _BadLine(
            line,
            f"{name} is {cell!r}, where {grouped[1]!r} may be a decimal mark or a thousands "
            "separator. Save the file without thousands separators.",
        )
    text = text.replace(",", ".")
    if name != "step":
        return text
    step = float(text)
    if not (step.is_integer() and 0 <= step < 2**53):
        raise _BadLine(line, f"step is {cell!r}, and must be a whole number of steps.")
    return str(int(step))
