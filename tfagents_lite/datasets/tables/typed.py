"""Tables whose columns have types of their own: Parquet files, and tables in memory."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from tfagents_lite.datasets.tables import files

_CHUNK_ROWS = 1 << 16


class InMemory(files.TableFile):
    """A DataFrame, a dict of columns, or anything else that Arrow can make a table of."""

    def __init__(self, data: Any, names: Sequence[str]) -> None:
        if hasattr(data, "iloc"):  # Pandas: an index is a column too.
            parts = [*data.items()]
            has_dates = data.index.dtype.kind == "M"
            parts += [
                (name or "index", data.index.get_level_values(level))
                for level, name in enumerate(data.index.names)
                if (name or has_dates) and (name or "index") not in data.columns
            ]
        elif isinstance(data, dict):
            parts = [*data.items()]
        else:
            table = pa.table(data)
            parts = [*zip(table.column_names, table.columns)]
        super().__init__("The table", names, [name for name, _ in parts])
        self._columns = [column for _, column in parts]
        self.num_rows = self._table(self._places(names)).num_rows

    def first_row(self) -> list[Any]:
        return [
            next(iter(column), None) if np.iterable(column) else None
            for column in self._columns
        ]

    def _batches(self, places: Sequence[int]) -> files.Batches:
        batches = self._table(places).to_batches(_CHUNK_ROWS)
        return _numbered(batch.columns for batch in batches)

    def _table(self, places: Sequence[int]) -> pa.Table:
        """Converts a column when it is first needed, as Arrow may not know the others' types."""
        for place in places:
            self._columns[place] = _as_arrow(self._columns[place])
        return pa.table([self._columns[x] for x in places], names=[*map(str, places)])


class Parquet(files.TableFile):
    def __init__(self, path: Path, names: Sequence[str]) -> None:
        self._path = path
        with pyarrow.parquet.ParquetFile(path) as file:
            self._stored_names = file.schema_arrow.names
            self.num_rows = file.metadata.num_rows
        super().__init__(str(path), names, self._stored_names)

    def first_row(self) -> list[Any]:
        with self._open() as file:
            return [x[0] for x in next(file.iter_batches(1, use_threads=False)).columns]

    def _batches(self, places: Sequence[int]) -> files.Batches:
        names = [self._stored_names[place] for place in places]
        with self._open() as file:
            batches = file.iter_batches(_CHUNK_ROWS, None, names, False)
            yield from _numbered([batch[name] for name in names] for batch in batches)

    def _open(self) -> Any:
        return pyarrow.parquet.ParquetFile(
            self._path, buffer_size=files.CHUNK_BYTES, pre_buffer=False
        )


def _as_arrow(column: Any) -> Any:
    if isinstance(column, pa.ChunkedArray | pa.Array):
        return column
    try:
        return pa.array(column, from_pandas=True)
    except (pa.ArrowInvalid, pa.ArrowTypeError):  # Numbers and text, mixed.
        return pa.array([x if x is None else str(x).replace("nan", "") for x in column])


def _numbered(batches: Iterable[Sequence[pa.Array]]) -> files.Batches:
    start = 0
    for columns in batches:
        yield columns, np.arange(start, start + len(columns[0]))
        start += len(columns[0])
