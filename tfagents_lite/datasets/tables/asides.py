"""Tells a CSV file's comments and rows of totals from its steps, by their first cells."""

import re
from collections.abc import Callable, Sequence
from typing import NamedTuple

from tfagents_lite.datasets.tables import times
from tfagents_lite.datasets.tables.cells import ANY_NUMBER

_COMMENT = r"#([^!?]*|.* .*)"  # But not a spreadsheet's error, such as #DIV/0!
_TOTAL = r" *(.* )?(sub-?)?totals?([ :].*)?"
_AVERAGE = r" *(.* )?(sum|mean|averages?|avg)[.: ]*"
_OTHER_STATISTIC = r" *(min|max|count|median|all|overall)(imum)?[.: ]*"
_NO_DIGITS = r"\D*[^\d\s]\D*"


class Asides(NamedTuple):
    """Patterns of the first cell, in any letter case.

    Attributes:
        certain: That of a row which is no step, or None if a cell can never show that.
        possible: That of a row which may be none.
    """

    certain: str | None
    possible: str


def among(first_cells: Sequence[str], are_actions: bool) -> Asides:
    """Among dates or numbers, a label stands out. Among words, it may be one of them."""

    def most(test: Callable[[str], object]) -> bool:
        return 2 * sum(bool(test(cell)) for cell in first_cells) >= len(first_cells)

    labels = f"{_COMMENT}|{_TOTAL}|{_AVERAGE}"
    if most(times.looks_like_date):
        return Asides(labels, f"{labels}|{_NO_DIGITS}")
    if not are_actions and most(lambda cell: re.fullmatch(ANY_NUMBER, cell)):
        return Asides(labels, f"{labels}|{_OTHER_STATISTIC}")
    if all(
        cell.startswith("#") or re.fullmatch(_TOTAL, cell, re.I) for cell in first_cells
    ):
        return Asides(None, _TOTAL)  # They are ids, such as #12.
    return Asides(None, f"{_COMMENT}|{_TOTAL}")
