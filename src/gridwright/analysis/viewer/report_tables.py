"""The report's tables and charts as the viewer shows them: every figure and bar is a link to its episodes."""

import base64
import logging
import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlencode

from gridwright.analysis.pages import render_page
from gridwright.analysis.report import gather
from gridwright.analysis.selection import FigureFilters, row_title
from gridwright.files import digest
from gridwright.store.store import Store
from gridwright.tasks.tables import Custom, Row, RowOf, Table, grouped


class RowEpisodes(NamedTuple):
    """The episodes behind a row of a task's table."""

    title: str
    ids: frozenset[str]


class Tables(NamedTuple):
    """A run's tables, ready to put into its page."""

    html: str
    n_scored: int
    rows: Mapping[str, RowEpisodes]  # by the digest of its title
    took_s: float


def draw_tables(folder: Path, root: str) -> Tables:
    try:
        return _tables(folder, root)
    except Exception as error:  # a task's own tables may raise anything, and the rest of the page is still of use
        logging.getLogger("gridwright").exception("The tables of %s could not be made.", folder)
        return Tables(render_page("run_tables.html", report=None, problem=repr(error)), 0, {}, 0.0)


def _tables(folder: Path, root: str) -> Tables:
    started_s = time.monotonic()
    with Store(folder) as store:
        report = gather([store])
    behind = FigureFilters(report.arms)

    def link(table: Table, row: Row, column: str) -> str | None:
        if table.name == "failed_episodes":
            return f"{root}/episode/{row[column]}" if column == "episode" else None
        if table.name == "flagged_cases":
            return f"{root}/episodes?{urlencode({'case': row[column]})}" if column == "case" else None
        if isinstance(row[column], str | bool) or not (filters := behind(table, row, column)):
            return None
        page = "cases" if column == "cases" and table.name != "reliability" else "episodes"
        return f"{root}/{page}?{urlencode(filters)}"

    titled = (
        RowEpisodes(row_title(table, row, column), frozenset(each.id for each in episodes))
        for table in report.tables
        for row in table.rows
        if isinstance(row, RowOf)
        for column, episodes in [(None, row.episodes), *row.columns.items()]
    )
    rows = {digest(each.title): each for each in titled}
    helpers = {"link": link, "ticks": _ticks, "image": _image, "by": _by, "kind": lambda chart: type(chart).__name__}
    html = render_page("run_tables.html", report=report, **helpers)
    return Tables(html, sum(each.scored for each in report.arms), rows, time.monotonic() - started_s)


def _by(rows: Sequence[Row], column: str | None) -> dict[Any, list[Row]]:
    return grouped(rows, lambda row: row[column] if column else None)


def _ticks(column: str, values: Sequence[float | None]) -> list[float]:
    """Round numbers for an axis that takes in 0 and all the values."""
    known = [0, *(value for value in values if value is not None and math.isfinite(value))]
    low, high = min(known), max(known)
    if column.endswith("(%)") and low >= 0 and high <= 100 + 1e-9:
        return [0, 25, 50, 75, 100]
    span = high - low or 1
    power = 10.0 ** math.floor(math.log10(span / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if span / (power * factor) <= 5)
    if all(isinstance(value, int) for value in known):
        step = max(step, 1)
    return [step * count for count in range(math.floor(low / step), math.ceil((low + span) / step) + 1)]


def _image(table: Table, chart: Custom) -> str:
    from gridwright.analysis.charts import render

    return base64.b64encode(render(table, chart)["png"]).decode()
