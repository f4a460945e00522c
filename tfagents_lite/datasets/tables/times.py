"""Turns a column of numbers, dates or times of day into numbers that order its rows."""

import datetime
import re
import warnings

import dateutil.parser
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from tfagents_lite.datasets.tables.cells import ANY_NUMBER, Cells
from tfagents_lite.datasets.tables.files import (
    Chunk,
    TableFile,
    converted,
    is_text,
    matches,
)

HALF_A_DAY = 12 * 3600e6  # Dates become microseconds.

_NUMERIC_DATE = re.compile(r"(?<![\d./-])(\d\d?)([./-]) ?(\d\d?)\2 ?(\d{4}|\d\d)(?!\d)")
_CLOCK = (
    r"(?s)^(?P<before>[^:]*\d)"
    r":(?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))?(?P<after>.*)$"
)
TIME_OF_DAY = r"\d\d?:[\d:.,]+\s*([ap]\.?m\.?)?"
_MONTH = "(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*"
# Such as 29-Dec or 29/12. Jan-23 may be a day or a month, and 10.2023 a month or a number.
_PART_OF_A_DATE = (
    rf"(\d\d?[-. /]*{_MONTH}\.?|{_MONTH}[-. /']*\d\d?|{_MONTH}|\d\d?[-/]\d\d?)( \d\d?:.*)?"
    r"|[0-3]\d\.(0[1-9]|1[0-2])\.?|(0?[1-9]|1[0-2])\.(19|20)\d\d"
)
# A column of numbers with such a name starts again after this many.
_CYCLES = {"minute": 60, "hour": 24, "weekday": 7, "day": 31, "week": 53, "month": 12}
_OTHER_DATE = re.compile(
    rf"\d{{4}}[-/.]\d\d?[-/.]\d|^(19|20)\d\d-[01]\d$|\d:[0-5]\d|\b{_MONTH}[-. ,]+\d",
    re.IGNORECASE,
)
_EPOCH = datetime.datetime(1970, 1, 1)


class Times:
    """Collects a column's chunks. A date such as 01/02/2024 is read in every way it can be.

    Attributes:
        lacks_dates: Whether the column holds only times of day.
        lacks_years: Whether it holds only parts of dates, such as 29-Dec.
    """

    def __init__(
        self, table: TableFile, cells: Cells, name: str, date_order: str | None
    ) -> None:
        self._table = table
        self._cells = cells
        self._name = name
        self._is_told = date_order is not None
        orders = [date_order] if date_order else ["dmy", "mdy", "ymd"]
        # They share one buffer until a date tells them apart.
        self._readings = dict.fromkeys(orders, bytearray())
        self._are_numbers: bool | None = None
        self.lacks_dates = self.lacks_years = False

    def add(self, chunk: Chunk) -> None:
        self._table.refuse_empty(chunk, self._name)
        cells = chunk.cells[self._name]
        if self._are_numbers is None:
            self._are_numbers = not pa.types.is_temporal(cells.type)
            self.lacks_dates = pa.types.is_time(cells.type)
            if is_text(cells):
                self._are_numbers = matches(cells, ANY_NUMBER).mean() > 0.5
                self.lacks_dates = bool(matches(cells, TIME_OF_DAY).all())
                self.lacks_years = bool(matches(cells, _PART_OF_A_DATE).all())
        values = (
            self._cells.numbers(chunk, self._name)
            if self._are_numbers
            else _microseconds(cells)
        )
        if values is None:
            self._extend(self._spelled(chunk))
        else:
            self._extend(dict.fromkeys(self._readings, values))

    def sure_span(self, times: np.ndarray) -> float:
        """Returns how far apart two of the column's `times` may be, and still show their order.

        Further apart, a clock or a calendar may have started again between them.
        """
        if self.lacks_dates:
            return HALF_A_DAY
        if self.lacks_years:
            return 0
        cycle = _CYCLES.get(self._name.lower(), 0)
        return cycle / 2 if cycle and times.max() <= cycle else np.inf

    def take(self) -> list[np.ndarray]:
        """Returns the whole column in each distinct way that all of it can be read."""
        distinct = {id(buffer): buffer for buffer in self._readings.values()}
        self._readings = {}
        return [np.frombuffer(buffer) for buffer in distinct.values()]

    def _extend(self, values: dict[str, np.ndarray]) -> None:
        """Appends each order's values, and drops the orders that have none."""
        groups: dict[tuple[int, bytes], list[str]] = {}
        for order, new in values.items():
            groups.setdefault((id(self._readings[order]), new.tobytes()), []).append(
                order
            )
        before, self._readings = self._readings, {}
        for (key, new_bytes), orders in groups.items():
            is_split = sum(other == key for other, _ in groups) > 1
            buffer = before[orders[0]].copy() if is_split else before[orders[0]]
            buffer += new_bytes
            self._readings |= dict.fromkeys(orders, buffer)

    def _spelled(self, chunk: Chunk) -> dict[str, np.ndarray]:
        """Returns the chunk in each order that can read it.

        It parses one text for each hour, and adds the minutes and seconds to that.
        """
        cells = chunk.cells[self._name]
        clock = pc.extract_regex(cells, _CLOCK)
        before, minutes, seconds, after = clock.flatten()
        hours = pc.coalesce(pc.binary_join_element_wise(before, after, ":00"), cells)
        hours = hours.dictionary_encode()
        places = np.asarray(hours.indices)
        within = 60e6 * _digits(minutes) + 1e6 * _digits(seconds)
        texts = hours.dictionary.to_pylist()
        parsed = {
            order: np.array([_parse(text, order, self._is_told) for text in texts])
            for order in self._readings
        }
        whole = {
            k: x[places] + within for k, x in parsed.items() if not np.isnan(x).any()
        }
        if not whole:
            wrong = min(map(np.isnan, parsed.values()), key=np.sum)
            problem = "is not a number, or a date in the order of the others."
            self._table.refuse(chunk, self._name, wrong[places], problem)
        return whole


def looks_like_date(text: str) -> bool:
    """Returns whether a text has a date or a time of day in it."""
    return bool(_NUMERIC_DATE.search(text) or _OTHER_DATE.search(text))


def _microseconds(cells: pa.Array) -> np.ndarray | None:
    """Reads Arrow's own dates and times, and text in ISO 8601."""
    kinds = [pa.timestamp("us"), pa.timestamp("us", "UTC")]
    for kind in (*kinds, pa.time64("us"), pa.duration("us")):
        if (moments := converted(cells, kind)) is not None:
            return np.asarray(moments.cast(pa.int64()), np.float64)
    return None


def _digits(cells: pa.Array) -> np.ndarray:
    padded = pc.utf8_lpad(pc.replace_substring(cells, ",", "."), 1, "0")
    return np.asarray(padded.cast(pa.float64()).fill_null(0))


def _parse(text: str, order: str, is_told: bool) -> float:
    """Returns microseconds, or NaN. `order` is that of a date such as 01/02/03."""
    try:
        if found := _NUMERIC_DATE.search(text):
            first, separator, second, third = found.groups()
            parts = dict(zip(order, (first, second, third)))
            is_unusual = order != "dmy" if separator == "." else len(parts["y"]) < 2
            if is_unusual and not is_told:
                return np.nan
            year = int(parts["y"])
            year += 0 if year > 99 else 2000 if year < 70 else 1900
            date = datetime.date(year, int(parts["m"]), int(parts["d"]))
            text = text.replace(found[0], date.isoformat())
        elif re.fullmatch(r"[a-zA-Z]?[\d.,]*", text):  # It would be taken for a day.
            return np.nan
        with warnings.catch_warnings(action="ignore"):  # Of a zone's name, such as CET.
            moment = dateutil.parser.parse(text, default=_EPOCH)
        epoch = _EPOCH.replace(tzinfo=datetime.UTC if moment.tzinfo else None)
        return (moment - epoch) / datetime.timedelta(microseconds=1)
    except (ValueError, OverflowError):
        return np.nan
