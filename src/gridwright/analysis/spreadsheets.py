"""Rows of numbers and text, as CSV or Parquet."""

import csv
import io
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import arro3.io
from arro3.core import Array, ChunkedArray, DataType, Field, Schema, Table

from gridwright.analysis.text import printable
from gridwright.tasks.tables import Row

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: Path, rows: Sequence[Row], if_empty: Sequence[str] = ()) -> None:
    columns = _columns(rows) or if_empty
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_inert, columns))
        writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)


def write_parquet(path: Path, rows: Sequence[Row], if_empty: Sequence[str] = ()) -> None:
    columns: dict[str, Any] = {name: _typed([row.get(name) for row in rows]) for name in _columns(rows) or if_empty}
    with path.open("wb") as file:
        arro3.io.write_parquet(Table.from_pydict(columns), file, compression="snappy", skip_arrow_metadata=True)


def _typed(values: Sequence[Any]) -> Array | ChunkedArray:
    """A column in the narrowest type that holds all its values: true or false, whole numbers, numbers, or text."""
    kinds = {type(value) for value in values if value is not None}
    if not kinds:  # only arro3's JSON reader can make a column of Arrow's null type
        empty = Schema([Field("empty", DataType.null())])
        lines = io.BytesIO(b"{}\n" * len(values))
        return arro3.io.read_json(lines, empty, batch_size=len(values)).read_all()["empty"]  # one chunk, as the others
    if kinds == {bool}:
        return Array(values, DataType.bool())
    if kinds <= {int, float}:
        if kinds == {int} and all(abs(value or 0) < 2**63 for value in values):
            return Array(values, DataType.int64())
        if all(abs(value) <= 2**53 for value in values if isinstance(value, int)):  # or a float would round it
            return Array(values, DataType.float64())
    texts = [None if value is None else str(value).encode(errors="backslashreplace").decode() for value in values]
    return Array(texts, DataType.large_string())


def _columns(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))


def _inert(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula. Numbers stay numbers."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
