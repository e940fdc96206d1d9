"""Writes an OPF's result as CSV or as an Excel workbook."""

import codecs
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from gridwright.analysis.spreadsheets import write_csv
from gridwright.errors import InputError
from gridwright.files import drafted, file_errors
from gridwright.opf.results import OpfResult

_EXCEL_ROWS = 1_048_575

Rows = list[dict[str, Any]]


def check_destination(path: Path, inputs: Iterable[Path]) -> None:
    """Refuses a bad output path. Call it before the solve, so that no work is lost."""
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"{path}: results are written as .csv or .xlsx. Name the file with one of these.")
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"{path}: name a file in a folder that exists.")
    if path.exists() and any(each.exists() and path.samefile(each) for each in inputs):
        raise InputError(f"{path}: this study reads that file. Write the results to another.")


def write_result(path: Path, result: OpfResult) -> None:
    """A workbook has a sheet for each table. A CSV file has them one below the other, told apart by `sheet`."""
    sheets = _sheets(result)
    with file_errors(path, cure="If it is open, close it."), drafted(path) as draft:
        if path.suffix.lower() == ".csv":
            first = dict.fromkeys(("sheet", "period", "time", "table", "index", "name"))
            write_csv(draft, [first | {"sheet": name} | row for name, rows in sheets.items() for row in rows])
            if not (content := draft.read_bytes()).isascii():  # Excel needs the mark to read it as UTF-8
                draft.write_bytes(codecs.BOM_UTF8 + content)
        else:
            _write_workbook(draft, sheets)


def _sheets(result: OpfResult) -> dict[str, Rows]:
    facts = result.model_dump(
        mode="json", include={"case", "problem", "status", "objective", "objective_unit", "message"}
    )
    sheets: dict[str, Rows] = {"summary": [facts], "warnings": [{"message": each} for each in result.warnings]}
    for number, period in enumerate(result.periods, 1):
        for table, columns in period.tables.items():
            start = {"period": number, "time": period.time, "table": table}
            rows = zip(*columns.values(), strict=True)
            sheets.setdefault(table, []).extend(start | dict(zip(columns, row, strict=True)) for row in rows)
    sheets["binding"] = [each.model_dump() for each in result.binding]
    sheets["relaxations"] = [each.model_dump() for each in result.relaxations]
    sheets["absent_limits"] = [
        each.model_dump(exclude={"indices"}) | {"index": index}
        for each in result.absent_limits
        for index in each.indices
    ]
    return {name: rows for name, rows in sheets.items() if rows}


def _write_workbook(path: Path, sheets: dict[str, Rows]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell.cell import ILLEGAL_CHARACTERS_RE, WriteOnlyCell

    def cell(sheet: Any, value: Any) -> Any:
        if not isinstance(value, str):
            return value
        text = ILLEGAL_CHARACTERS_RE.sub("\N{REPLACEMENT CHARACTER}", value.encode(errors="replace").decode())
        typed = WriteOnlyCell(sheet, text)
        typed.data_type = "s"  # or openpyxl would take =A1 for a formula, and #N/A for an error
        return typed

    book = Workbook(write_only=True)
    for name, rows in sheets.items():
        for part, start in enumerate(range(0, len(rows), _EXCEL_ROWS), 1):
            sheet = book.create_sheet(name if part == 1 else f"{name} {part}")
            sheet.freeze_panes = "A2"
            sheet.append(list(rows[0]))
            for row in rows[start : start + _EXCEL_ROWS]:
                sheet.append([cell(sheet, value) for value in row.values()])
    book.save(path)
