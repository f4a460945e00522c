"""Reads a table's cells as numbers, flags and words, or names the one that is neither."""

import collections
import functools

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfagents_lite.datasets.tables.files import (
    Chunk,
    TableFile,
    converted,
    is_empty,
    is_text,
    matches,
)
from tfagents_lite.specs import labels

_OTHER_MARK = {".": ",", ",": "."}
_SPACERS = " '’\u00a0\u202f"  # Any of these may stand between thousands.


def _grammar(mark: str) -> str:
    """Returns the pattern of a number that has this decimal mark."""
    grouped = rf"[1-9]\d{{0,2}}([{_OTHER_MARK[mark]}{_SPACERS}]\d{{3}})+"
    return rf"[-+−]?((\d+|{grouped})([{mark}]\d*)?|[{mark}]\d+)(e[-+]?\d+)?"


def _one_group(separator: str) -> str:
    """Returns the pattern of 1,234, which is also a number a thousand times smaller."""
    return rf"[-+−]?[1-9]\d{{0,2}}[{separator}]\d{{3}}"


ANY_NUMBER = f"{_grammar('.')}|{_grammar(',')}"


class Cells:
    """Reads the columns of one table.

    A column's decimal mark is the one that its numbers show, or else the other columns'.

    Args:
        decimal: The mark of every column, if the user has said.
    """

    def __init__(self, table: TableFile, decimal: str | None) -> None:
        self._table = table
        self._marks = collections.defaultdict[str, str | None](lambda: decimal)

    def numbers(self, chunk: Chunk, name: str, hint: str = "") -> np.ndarray:
        """Returns float64, with NaN for an empty cell. True and False are 1 and 0."""
        cells = chunk.cells[name]
        if is_text(cells):
            cells = self._parse(chunk, name, hint)
        elif pa.types.is_temporal(cells.type):
            self._table.refuse(chunk, name, ~is_empty(cells), "is not a number.")
        values = cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False)
        if not (is_finite := np.isfinite(values)).all():
            bad = ~is_finite & ~is_empty(chunk.cells[name])
            self._table.refuse(chunk, name, bad, "is not a finite number.")
        return values

    def flags(self, chunk: Chunk, name: str) -> np.ndarray:
        """Returns bools, with False for an empty cell."""
        values = self.numbers(
            chunk, name, " A flag is 1 or 0, true or false, or yes or no."
        )
        is_other = (values != 0) & (values != 1) & ~np.isnan(values)
        self._table.refuse(chunk, name, is_other, "is not a flag, which is 1 or 0.")
        return values == 1

    def _parse(self, chunk: Chunk, name: str, hint: str) -> pa.Array:
        cells = chunk.cells[name]
        if not self._marks[name] and (_has(cells, ".") or _has(cells, ",")):
            self._marks[name] = self._choose_mark(chunk, name)
        mark = self._marks[name] or "."
        if mark == "." or not _has(cells, "."):  # Nearly every chunk is this plain.
            plain = cells if mark == "." else pc.replace_substring(cells, ",", ".")
            if (values := converted(plain, pa.float64())) is not None:
                return values
        # Each distinct text is read once, as a column of flags has only two.
        encoded = cells.dictionary_encode(null_encoding="encode")
        texts, places = encoded.dictionary, np.asarray(encoded.indices)
        other = _OTHER_MARK[mark]
        for spellings, digit in ((labels.YES, "1"), (labels.NO, "0")):
            texts = pc.if_else(matches(texts, "|".join(spellings)), digit, texts)
        # Accountants write -1.5 as (1.5), or as 1.5-.
        texts = pc.replace_substring_regex(texts, r"^(?:\((.+)\)|(.+)-)$", r"-\1\2")
        is_wrong = ~matches(texts, _grammar(mark)) & ~is_empty(texts)
        is_foreign = is_wrong & matches(texts, _grammar(other))
        self._table.refuse(
            chunk, name, (is_wrong & ~is_foreign)[places], f"is not a number.{hint}"
        )
        # Among fractions that have no separator of thousands, 1,234 may be one of them.
        if _has(texts, mark) and not matches(texts, f".*[{other}].*[.,].*").any():
            is_foreign |= matches(texts, _one_group(other))
        self._table.refuse(
            chunk,
            name,
            is_foreign[places],
            f"is ambiguous, since the column's decimal mark is '{mark}'. Write it as the "
            "other numbers are written.",
        )
        texts = pc.replace_substring_regex(texts, f"[{other}{_SPACERS}]", "")
        for old, new in ((mark, "."), ("−", "-")):
            texts = pc.replace_substring(texts, old, new)
        return texts.cast(pa.float64()).take(places)

    def _choose_mark(self, chunk: Chunk, name: str) -> str | None:
        cells = chunk.cells[name]
        if mark := _mark_shown(cells):
            return mark
        if len(self._marks_shown) == 1:
            return self._marks_shown[0]
        # Semicolons separate cells in the countries that write 1.234 for 1234.
        doubtful = ",." if self._table.separator == ";" else ","
        self._table.refuse(
            chunk,
            name,
            matches(cells, _one_group(doubtful)),
            "is ambiguous: the mark may separate decimals or thousands. Bind "
            "Columns.decimal to '.' or ','.",
        )
        return None

    @functools.cached_property
    def _marks_shown(self) -> list[str]:
        """The decimal marks in the first chunk of the table that shows any."""
        for chunk in self._table.chunks():
            shown = {_mark_shown(x) for x in chunk.cells.values() if is_text(x)}
            if marks := [mark for mark in shown if mark]:
                return marks
        return []


def holds_words(cells: pa.Array) -> bool:
    """Returns whether most cells are text that is neither a number, nor True or False."""
    if not is_text(cells):
        return False
    numbers = matches(cells, f"{ANY_NUMBER}|true|false").sum()
    return 2 * numbers < len(cells) - cells.null_count


def words(cells: pa.Array) -> tuple[list[str], np.ndarray]:
    """Returns the distinct texts, and which of them each cell has, or -1 if it is empty."""
    encoded = cells.cast(pa.string()).dictionary_encode()
    return encoded.dictionary.to_pylist(), np.asarray(encoded.indices.fill_null(-1))


def _mark_shown(cells: pa.Array) -> str | None:
    """Returns the decimal mark of most of the numbers that can be read in only one way."""
    points, commas = (matches(cells, _grammar(mark)) for mark in ".,")
    counts = {".": (points & ~commas).sum(), ",": (commas & ~points).sum()}
    return max(counts, key=counts.__getitem__) if any(counts.values()) else None


def _has(cells: pa.Array, character: str) -> bool:
    return pc.match_substring(cells, character).true_count > 0
