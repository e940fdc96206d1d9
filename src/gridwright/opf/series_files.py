"""Reads a table of numbers over time from a CSV file, as spreadsheets save it."""

import csv
import io
import re
from contextlib import suppress
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gridwright.errors import InputError
from gridwright.files import read_text
from gridwright.opf.cases.equipment import Floats
from gridwright.opf.catalogue.problems import MAX_PERIODS
from gridwright.opf.fields import MAX_MAGNITUDE, plain

MAX_CELLS = 5_000_000

_TIME_HEADINGS = ("", "time", "date", "datetime", "timestamp", "hour", "period", "step", "timestep", "snapshot")
_SERIES_HEADING = re.compile(r"[A-Za-z_]+\s*\..+\.\s*[A-Za-z][\w ]*", re.DOTALL)
_CLOCK = re.compile(r"(\d{1,2}):(\d\d)(?::(\d\d))?(?:\.\d+)?\s*([ap]\.?m)?", re.IGNORECASE)
_PLAIN = r"[+-]?(\d+M?\d*|M\d+)([eE][+-]?\d+)?"
_GROUPED = r"[+-]?[1-9]\d{0,2}(G\d{3})+(M\d*)?"
_NUMBER = {
    mark: re.compile(f"{_PLAIN}|{_GROUPED}".replace("M", re.escape(mark)).replace("G", f"[{other} ']"), re.ASCII)
    for mark, other in (".,", ",.")
}


class Sheet(NamedTuple):
    headings: list[str]
    values: Floats  # a row for each period, and a column for each heading
    lines: list[int]  # of the file, for each row
    times: tuple[str, ...]
    hours: float


def read_sheet(path: Path, hours: float | None, decimal: str | None) -> Sheet:
    try:
        return _sheet(read_text(path), hours, decimal)
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}: {error}.") from error


def _sheet(text: str, hours: float | None, decimal: str | None) -> Sheet:
    delimiter, headings, rows = _rows(text)
    used = [column for column, heading in enumerate(headings) if heading or any(row[column] for row in rows.values())]
    clocks = [
        column
        for column in used
        if plain(headings[column]) in _TIME_HEADINGS and (headings[column] or column == used[0])
    ]
    words = [column for column in used if column not in clocks and _is_remark(headings[column], rows, column)]
    series = [column for column in used if column not in clocks and column not in words]
    if all(plain(headings[column]) in ("date", "period", "step") for column in clocks):  # none gives the time of day
        clocks = sorted(clocks + [column for column in words if _holds_times(rows, column)])
    for column in series:
        if not _SERIES_HEADING.fullmatch(headings[column]):
            raise ValueError(
                f"column {column + 1} has the heading {headings[column][:80]!r}. Head it time, or with a table, an "
                "element and a quantity, as in load.3.p_mw"
            )
    cells = {(line, headings[column]): _bare(row[column]) for line, row in rows.items() for column in series}
    mark = decimal or _decimal_mark(cells, delimiter)
    values = [
        [_number(cells[line, headings[column]], mark, line, headings[column]) for column in series] for line in rows
    ]
    labels = {plain(headings[column]) or f"#{column}": [row[column] for row in rows.values()] for column in clocks}
    times = [" ".join(parts).strip() for parts in zip(*labels.values(), strict=True)]
    for line, time in zip(rows, times, strict=False):
        if not re.search(r"\d", time):  # such as a row of totals
            raise ValueError(f"line {line}: {time[:40]!r} is not a time. Keep only the periods below the headings")
    hours = hours or _hours(labels, list(rows))
    times = times or [str(number + 1) for number in range(len(rows))]
    return Sheet([headings[column] for column in series], np.array(values), list(rows), tuple(times), hours)


def _rows(text: str) -> tuple[str, list[str], dict[int, list[str]]]:
    """The delimiter, the headings, and the rows below them by line. Titles above and empty rows are passed over."""
    found = []
    for delimiter in ",;\t|":
        reader = csv.reader(io.StringIO(text, newline=None), delimiter=delimiter, skipinitialspace=True)
        with suppress(csv.Error):
            for _, cells in zip(range(50), reader, strict=False):
                if count := sum(bool(_SERIES_HEADING.fullmatch(cell.strip())) for cell in cells):
                    found.append(((count, len(cells)), delimiter, [cell.strip() for cell in cells], reader))
                    break
    if not found:
        raise ValueError("no row of headings, such as time,load.3.p_mw,ext_grid.0.price, is near its top")
    _, delimiter, headings, reader = max(found, key=lambda each: each[0])
    if len(headings) == 1:  # nothing is delimited, so a comma can only be part of a number
        delimiter = ""
    if len(named := [each for each in headings if each]) > len(set(named)):
        raise ValueError(f"the heading {max(named, key=named.count)!r} is there twice")
    rows: dict[int, list[str]] = {}
    for cells in reader:
        cells = [cell.strip() for cell in (cells if delimiter else [",".join(cells)])]
        if any(cells[len(headings) :]):
            raise ValueError(
                f"line {reader.line_num} has more cells than headings. Put quotes round a number with a comma"
            )
        if any(cells):
            rows[reader.line_num] = cells + [""] * (len(headings) - len(cells))
        if len(rows) > MAX_PERIODS or len(rows) * len(headings) > MAX_CELLS:
            raise ValueError(f"a time series may have at most {MAX_PERIODS} rows and {MAX_CELLS:,} values")
    if not rows:
        raise ValueError("there is no row below the headings")
    return delimiter, headings, rows


def _is_remark(heading: str, rows: dict[int, list[str]], column: int) -> bool:
    """A column of words. One of numbers under a wrong heading is more likely a slip, so it is refused."""
    numbers = (pattern.fullmatch(_bare(row[column])) for row in rows.values() for pattern in _NUMBER.values())
    return not _SERIES_HEADING.fullmatch(heading) and not any(numbers)


def _holds_times(rows: dict[int, list[str]], column: int) -> bool:
    """Times are told by their look, as their heading may be in any language. Passed over, each row would be an hour."""
    return 2 * sum(bool(row[column][:1].isdigit() or _CLOCK.search(row[column])) for row in rows.values()) > len(rows)


def _bare(cell: str) -> str:
    """With a plain minus, also for an accountant's brackets, with plain spaces, and without a currency sign."""
    cell = re.sub(r"^\((.+)\)$", r"-\1", re.sub(r"\s*[$€£]\s*", "", cell))
    return re.sub(r"\s", " ", cell).replace("\N{MINUS SIGN}", "-").replace("\N{RIGHT SINGLE QUOTATION MARK}", "'")


def _decimal_mark(cells: dict[tuple[int, str], str], delimiter: str) -> str:
    """The mark that some number can only be read with. 1,234 alone could be read with either."""
    unclear = None
    for (line, heading), cell in cells.items():
        marks = [mark for mark, pattern in _NUMBER.items() if pattern.fullmatch(cell)]
        if len(marks) == 1:
            return marks[0]
        if marks and ("," in cell or ("." in cell and delimiter == ";")):
            unclear = unclear or f"line {line}, {heading}: {cell} could have a decimal mark or a thousands separator"
    if unclear:
        raise ValueError(f'{unclear}. Say which mark is decimal, as in time_series: {{file: ..., decimal: ","}}')
    return "."


def _number(cell: str, mark: str, line: int, heading: str) -> float:
    where = f"line {line}, {heading}"
    if not cell:
        raise ValueError(f"{where}: the cell is empty. Every period needs a value")
    scale = 1.0
    if cell.endswith("%") and plain(heading).endswith("scaling"):
        cell, scale = cell.removesuffix("%").strip(), 0.01
    if not _NUMBER[mark].fullmatch(cell):
        raise ValueError(f"{where}: {cell[:40]!r} is not a plain number with {mark!r} as its decimal mark")
    value = float(re.sub(f"[^0-9eE+{mark}-]", "", cell).replace(mark, ".")) * scale
    if abs(value) > MAX_MAGNITUDE:
        raise ValueError(f"{where}: {cell[:40]} is too large")
    return value


def _hours(labels: dict[str, list[str]], lines: list[int]) -> float:
    """The length of a period. Uneven steps mean that a row is missing, doubled or out of order."""
    if not labels or len(lines) < 2:
        return 1.0
    cure = "To take the rows as they stand, give their length, as in time_series: {file: ..., period_hours: 1}"
    heading = max(labels, key=lambda key: (bool(_CLOCK.search(labels[key][1])), key == "hour", key != "date"))
    times = labels[heading]
    if all(re.fullmatch(r"\d{1,4}([.,]\d+)?", each) for each in times):
        steps = np.diff([float(each.replace(",", ".")) for each in times])
        if heading != "hour" and steps[0] != 1:
            raise ValueError(f"its periods do not count up by 1, and their unit is unknown. {cure}")
    elif (stamps := _stamps(times)) is not None:
        steps = np.diff(stamps)
    elif _CLOCK.search(times[0]) or _CLOCK.search(times[1]):
        steps = np.diff([_hour_of_day(each) for each in times]) % 24  # so the order of day and month does not matter
        steps[steps > 12] -= 24
    else:
        raise ValueError(f"line {lines[0]}: {times[0][:40]!r} is no time of day, ISO date or number. {cure}")
    if (uneven := ~(steps > 0) | (abs(steps - steps[0]) > 1e-3)).any():
        row = int(uneven.argmax()) + 1
        raise ValueError(f"line {lines[row]}: the times do not rise in even steps at {times[row][:40]!r}. {cure}")
    return round(float(steps.mean()) * 3600) / 3600


def _stamps(times: list[str]) -> list[float] | None:
    """Hours from the first, if all are ISO dates."""
    try:
        moments = [datetime.fromisoformat(each) for each in times]
        return [(each - moments[0]).total_seconds() / 3600 for each in moments]
    except (ValueError, TypeError):
        return None


def _hour_of_day(time: str) -> float:
    if not (clock := _CLOCK.search(time)):
        is_bare_date = re.search(r"\d[./-]\w+[./-]\d", time)  # as a spreadsheet may show midnight
        return 0.0 if is_bare_date else np.nan
    hour, minute, second, half = clock.groups()
    hours = int(hour) % 12 + 12 * (half[0].lower() == "p") if half else int(hour)
    return hours + int(minute) / 60 + int(second or 0) / 3600
