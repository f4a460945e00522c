"""Gives the named columns of a table in chunks, whatever holds it."""

import abc
import contextlib
import csv
import io
import itertools
import json
import logging
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet

from tfagents_lite import errors
from tfagents_lite.specs.labels import fold

_log = logging.getLogger(__name__)

_CHUNK_ROWS = 1 << 16
_CHUNK_BYTES = 1 << 20
_HEAD_BYTES = 1 << 18  # The header must end within these.
_SEPARATORS = ",;\t| "
_ENCODING_HINT = " The file is not UTF-8: save it as CSV UTF-8, or bind Columns.encoding, as to 'cp1252'."
_MISSING = ["", "NA", "N/A", "n/a", "#N/A", "NaN", "nan", "NULL", "null"]


class Chunk(NamedTuple):
    """Some rows of a table, none of them empty.

    Attributes:
        cells: By column. Text is trimmed, and an empty cell is null.
        rows: The number by which its user knows each row.
    """

    cells: dict[str, pa.Array]
    rows: np.ndarray


class TableFile(abc.ABC):
    """A table, of which only the columns `names` are read.

    Attributes:
        num_rows: For a text file, an estimate.
        separator: Between the cells of a text file.
    """

    num_rows: int
    separator = ","
    _numbering = " (counting from 0)"

    def __init__(self, title: str, names: Sequence[str]) -> None:
        self.title = title
        self.names = names

    @abc.abstractmethod
    def _batches(self) -> Iterator[tuple[Sequence[pa.Array], np.ndarray]]:
        """Yields the columns in the order of `names`, and the rows' numbers."""

    def chunks(self) -> Iterator[Chunk]:
        with _readable(self.title):
            for columns, rows in self._batches():
                columns = list(map(self._plain, self.names, columns))
                if all(column.null_count for column in columns):
                    kept = ~np.all([is_empty(column) for column in columns], axis=0)
                    columns, rows = [x.filter(kept) for x in columns], rows[kept]
                if len(rows):
                    yield Chunk(dict(zip(self.names, columns)), rows)

    def row_numbers(self) -> np.ndarray:
        """Reads the table again, for a message."""
        return np.concatenate([chunk.rows for chunk in self.chunks()])

    def refusal(self, row: int, name: str, problem: str) -> errors.UserError:
        return errors.UserError(
            f"{self.title}, row {row}{self._numbering}, column '{name}': {problem}"
        )

    def refuse(self, chunk: Chunk, name: str, bad: np.ndarray, problem: str) -> None:
        """Refuses the first cell that is `bad`, if there is one. It begins the sentence."""
        if bad.any():
            cell = chunk.cells[name][bad.argmax()].as_py()
            shown = "the cell" if cell is None else repr(cell)
            raise self.refusal(chunk.rows[bad.argmax()], name, f"{shown} {problem}")

    def refuse_empty(self, chunk: Chunk, name: str, needed: Any = True) -> None:
        if chunk.cells[name].null_count:
            self.refuse(
                chunk,
                name,
                is_empty(chunk.cells[name]) & needed,
                "is empty, or says NA.",
            )

    def _plain(self, name: str, column: pa.Array) -> pa.Array:
        if pa.types.is_dictionary(column.type):
            column = column.dictionary_decode()
        if pa.types.is_nested(column.type):
            raise errors.UserError(
                f"In {self.title}, the column '{name}' holds {column.type}. Give each "
                "number a column of its own."
            )
        if pa.types.is_floating(column.type):
            column = column.cast(pa.float64())
            return pc.if_else(pc.is_nan(column), None, column)
        if re.search("string|binary|null", str(column.type)):
            column = pc.utf8_trim_whitespace(column.cast(pa.string()))
            is_blank = pc.equal(pc.binary_length(column), 0)
            if is_blank.true_count:
                return pc.if_else(is_blank, None, column)
        return column

    def _places(self, header: Sequence[Any]) -> list[int]:
        """Returns where each of `names` is. Letter case counts only to break a tie."""
        header = [str(cell).strip() for cell in header]
        places = []
        for name in self.names:
            alike = [i for i, cell in enumerate(header) if fold(cell) == fold(name)]
            found = [i for i in alike if header[i] == name] or alike
            if not found:
                raise errors.UserError(
                    f"{self.title} has no column '{name}'.{errors.suggestion(name, header)} "
                    f"Its columns are {header[:50]}."
                    + _ENCODING_HINT
                    * ("\ufffd" in "".join(header))
                )
            if len(found) > 1:
                raise errors.UserError(
                    f"{self.title} has {len(found)} columns named '{name}'. Rename one."
                )
            places += found
        return places


def open_table(data: Any, names: Sequence[str], encoding: str | None) -> TableFile:
    """Opens a path, a DataFrame, or anything else that Arrow can make a table of."""
    if not isinstance(data, Path):
        with _readable("The table"):
            return _InMemory(data, names)
    with _readable(str(data)), data.open("rb") as file:
        is_parquet = file.read(4) == b"PAR1" or data.suffix.lower() == ".parquet"
        return _Parquet(data, names) if is_parquet else _Text(data, names, encoding)


def is_empty(cells: pa.Array) -> np.ndarray:
    return np.asarray(cells.is_null())


def is_text(cells: pa.Array) -> bool:
    return cells.type == pa.string()


def converted(cells: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """Returns the cells as Arrow reads them by itself, or None if it cannot."""
    try:
        cells[:1].cast(kind, safe=False)  # Failing in every cell is slow.
        return cells.cast(kind, safe=False)
    except pa.ArrowException:
        return None


def matches(cells: pa.Array, pattern: str) -> np.ndarray:
    """Returns which texts match as a whole, in any letter case. An empty cell does not."""
    found = pc.match_substring_regex(cells, f"^(?:{pattern})$", ignore_case=True)
    return np.asarray(found.fill_null(False))


class _InMemory(TableFile):
    def __init__(self, data: Any, names: Sequence[str]) -> None:
        super().__init__("The table", names)
        if hasattr(data, "iloc"):  # Pandas: an index is a column too.
            parts = [*data.items()]
            parts += [
                (name, data.index.get_level_values(name))
                for name in data.index.names
                if name is not None and name not in data.columns
            ]
        elif isinstance(data, dict):
            parts = [*data.items()]
        else:
            table = pa.table(data)
            parts = [*zip(table.column_names, table.columns)]
        columns = [parts[i][1] for i in self._places([name for name, _ in parts])]
        self._table = pa.table(list(map(_as_arrow, columns)), names=list(names))
        self.num_rows = self._table.num_rows

    def _batches(self) -> Iterator[tuple[Sequence[pa.Array], np.ndarray]]:
        return _numbered(batch.columns for batch in self._table.to_batches(_CHUNK_ROWS))


def _as_arrow(column: Any) -> Any:
    if isinstance(column, pa.ChunkedArray):
        return column
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # Numbers and text, mixed.
        return pa.array([x if x is None else str(x).replace("nan", "") for x in column])


class _Parquet(TableFile):
    def __init__(self, path: Path, names: Sequence[str]) -> None:
        super().__init__(str(path), names)
        self._path = path
        with pyarrow.parquet.ParquetFile(path) as file:
            header = file.schema_arrow.names
            self.num_rows = file.metadata.num_rows
        self._stored = [header[place] for place in self._places(header)]

    def _batches(self) -> Iterator[tuple[Sequence[pa.Array], np.ndarray]]:
        with pyarrow.parquet.ParquetFile(
            self._path, buffer_size=_CHUNK_BYTES, pre_buffer=False
        ) as file:
            batches = file.iter_batches(_CHUNK_ROWS, None, self._stored, False)
            yield from _numbered([x[name] for name in self._stored] for x in batches)


def _numbered(batches: Any) -> Iterator[tuple[Sequence[pa.Array], np.ndarray]]:
    start = 0
    for columns in batches:
        yield columns, np.arange(start, start + len(columns[0]))
        start += len(columns[0])


class _Text(TableFile):
    """Its header is the first line that names every column, and that shows the separator."""

    _numbering = ""

    def __init__(self, path: Path, names: Sequence[str], encoding: str | None) -> None:
        super().__init__(str(path), names)
        self._path = path
        with pa.input_stream(path) as stream:  # It unpacks a name such as logs.csv.gz.
            head = stream.read(_HEAD_BYTES)
        self._encoding = encoding or json.detect_encoding(head)  # By a byte-order mark.
        text = head.decode(self._encoding, "replace").removeprefix("\ufeff")
        if not text.strip():
            raise errors.UserError(f"{path} is empty.")
        lines = io.StringIO(text, newline=None).read().split("\n")
        self._header_row, self.separator, header = self._find_header(lines)
        self._columns = [str(place) for place in self._places(header)]
        below = [_has_number(x, self.separator) for x in lines[self._header_row :][:2]]
        if below == [False, True] and lines[self._header_row].strip(self.separator):
            self._header_row += 1
            _log.info("%s, row %d, is taken for units.", path, self._header_row)
        body = [line for line in lines[self._header_row :] if line.strip()]
        if not body:
            raise errors.UserError(f"{path} has no rows of data.")
        # A logger may end each row with a separator, and not its header, or the reverse.
        first = _cells(body[0], self.separator)
        fewest = len(first) - (first[-1] == "")
        is_off_by_one = fewest == len(header) - (header[-1] == "")
        self._width = len(first) if is_off_by_one else len(header)
        self.num_rows = len(body) * path.stat().st_size // len(head)

    def _find_header(self, lines: list[str]) -> tuple[int, str, list[str]]:
        """Returns the line that comes closest, if none has every name."""
        wanted = set(map(fold, self.names))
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

    def _batches(self) -> Iterator[tuple[Sequence[pa.Array], np.ndarray]]:
        skipped: list[int] = []
        ragged: list[Any] = []

        def on_other_width(row: Any) -> str:
            is_blank = not row.text.strip(f' "\t\x1a{self.separator}')
            if is_blank or row.text.startswith("#"):
                skipped.append(row.number)
                return "skip"
            ragged.append(row)
            return "error"

        last = self._header_row
        try:
            with self._open(on_other_width) as reader:
                for batch in reader:
                    skipped[:] = [row for row in skipped if row > last]
                    rows = last + 1 + np.arange(len(batch) + len(skipped))
                    rows = rows[~np.isin(rows, skipped)][: len(batch)]
                    last = rows.max(initial=last)
                    yield batch.columns, rows
        except pa.ArrowInvalid:
            if ragged:
                raise errors.UserError(
                    f"{self.title}, row {ragged[0].number}: it has "
                    f"{ragged[0].actual_columns} cells, and the other rows have "
                    f"{self._width}: {ragged[0].text[:80]!r}"
                ) from None
            raise

    def _open(self, on_other_width: Any) -> Any:
        return pyarrow.csv.open_csv(
            self._path,
            pyarrow.csv.ReadOptions(
                use_threads=False,  # With threads, it does not know a row's number.
                block_size=_CHUNK_BYTES,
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
                include_columns=self._columns,
                column_types=dict.fromkeys(self._columns, pa.string()),
                null_values=_MISSING,
                strings_can_be_null=True,
            ),
        )


def _has_number(line: str, separator: str) -> bool:
    return any(re.match(r"[-+−(]?[.,]?\d", cell) for cell in _cells(line, separator))


def _cells(line: str, separator: str) -> list[str]:
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    return [cell.strip() for cell in cells] or [""]


@contextlib.contextmanager
def _readable(title: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, csv.Error) as error:
        hint = _ENCODING_HINT * ("UTF8" in str(error))
        raise errors.UserError(f"{title} cannot be read: {error}.{hint}") from None
