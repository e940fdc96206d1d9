"""Rows of numbers and text, as CSV or Parquet."""

import csv
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from gridwright.analysis.text import printable
from gridwright.tasks.tables import Row

_FORMULA_STARTS = ("=", "+", "-", "@")


def write_csv(path: Path, rows: Sequence[Row]) -> None:
    columns = _columns(rows)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file)
        writer.writerow(map(_inert, columns))
        writer.writerows([_inert(row.get(column)) for column in columns] for row in rows)


def write_parquet(path: Path, rows: Sequence[Row]) -> None:
    import pyarrow
    import pyarrow.parquet

    def column(name: str) -> list[Any]:
        values = [row.get(name) for row in rows]
        if not any(isinstance(value, str) for value in values):
            return values
        return [None if value is None else str(value).encode(errors="backslashreplace").decode() for value in values]

    pyarrow.parquet.write_table(pyarrow.table({name: column(name) for name in _columns(rows)}), path)


def _columns(rows: Sequence[Row]) -> list[str]:
    return list(dict.fromkeys(column for row in rows for column in row))


def _inert(value: Any) -> Any:
    """An apostrophe keeps a spreadsheet from running text as a formula. Numbers stay numbers."""
    if not isinstance(value, str):
        return value
    text = printable(value)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_STARTS) else text
