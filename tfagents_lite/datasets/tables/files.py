"""Gives the named columns of a table in chunks, whatever holds it."""

import abc
import contextlib
import csv
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfagents_lite import errors
from tfagents_lite.specs.labels import fold

CHUNK_BYTES = 1 << 20
_ENCODING_HINT = " The file is not UTF-8: save it as CSV UTF-8, or bind Columns.encoding, as to 'cp1252'."

# Pieces of some columns, each with the numbers of its rows.
Batches = Iterator[tuple[Sequence[pa.Array], np.ndarray]]


class Chunk(NamedTuple):
    """Some rows of a table, none of them empty.

    Attributes:
        cells: By column. Text is trimmed, and an empty cell is null.
        rows: The number by which its user knows each row.
    """

    cells: dict[str, pa.Array]
    rows: np.ndarray


class TableFile(abc.ABC):
    """A table, of which the columns `names` have roles.

    Attributes:
        header: The name of every column.
        num_rows: For a text file, an estimate.
        separator: Between the cells of a text file.
    """

    num_rows: int
    separator = ","
    _numbering = " (counting from 0)"

    def __init__(self, title: str, names: Sequence[str], header: Sequence[Any]) -> None:
        self.title = title
        self.names = names
        self.header = [str(cell).strip() for cell in header]
        self._places(names)  # Refuses a name that is missing.

    @abc.abstractmethod
    def first_row(self) -> list[Any]:
        """Returns a cell of every column, to show what kind of thing it holds."""

    @abc.abstractmethod
    def _batches(self, places: Sequence[int]) -> Batches:
        """Yields the columns that are at these places in the header."""

    def chunks(self, names: Sequence[str] = ()) -> Iterator[Chunk]:
        """Yields the columns `names`, which by default are those with roles."""
        names = names or self.names
        with readable(self.title):
            for columns, rows in self._batches(self._places(names)):
                columns = list(map(self._plain, names, columns))
                if all(column.null_count for column in columns):
                    kept = ~np.all([is_empty(column) for column in columns], axis=0)
                    columns, rows = [x.filter(kept) for x in columns], rows[kept]
                if len(rows):
                    yield Chunk(dict(zip(names, columns)), rows)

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
                f"{self.title}: the column '{name}' holds {column.type}. Give each "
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

    def _places(self, names: Sequence[str]) -> list[int]:
        """Returns where each of `names` is. Letter case counts only to break a tie."""
        header = self.header
        places = []
        for name in names:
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


@contextlib.contextmanager
def readable(title: str) -> Iterator[None]:
    try:
        yield
    except (pa.ArrowException, OSError, UnicodeError, csv.Error) as error:
        hint = _ENCODING_HINT * ("UTF8" in str(error))
        raise errors.UserError(f"{title} cannot be read: {error}.{hint}") from None
