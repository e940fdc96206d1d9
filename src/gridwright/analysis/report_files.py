"""Writes a report: one self-contained page, and each table's CSV, PNG and PDF."""

import base64
import re
import shlex
from collections.abc import Callable, Container, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from gridwright.analysis.charts import render
from gridwright.analysis.own_files import OwnFiles
from gridwright.analysis.pages import render_page
from gridwright.analysis.report import Report
from gridwright.analysis.selection import FigureFilters, arm_filters, select
from gridwright.analysis.spreadsheets import write_csv
from gridwright.files import digest
from gridwright.tasks.tables import Row, Table

_COPYING_S = 5  # a copied folder's files can be this much newer than its page without having been edited
_LONGEST_STEM = 200  # bytes, of the 255 that a file's name may have
_LISTED = {
    "success": ("crashed", "removed", "unscored"),
    "primary_causes": ("failed episodes",),
    "failure_modes": ("episodes", "primary cause of"),
}


def write_report(report: Report, files: OwnFiles) -> Report:
    """Writes the files, and returns the report with the paths that were used."""
    page = files.folder / report.page.name
    files.adopt(_unrecorded_report(page))
    page, figures = files.place_for(page), files.place_for(files.folder / report.figures.name, is_folder=True)
    figures.mkdir(exist_ok=True)
    contents: dict[Path, Callable[[Path], object]] = {}
    embedded, taken = {}, set[str]()
    for table in (table for table in report.tables if table.rows):
        stem = _stem(table.name, taken)
        taken.add(stem.casefold())  # as some file systems do
        contents[files.place_for(figures / f"{stem}.csv")] = partial(write_csv, rows=table.rows)
        if table.chart:
            images = render(table, table.chart)
            for suffix, image in images.items():
                contents[files.place_for(figures / f"{stem}.{suffix}")] = partial(Path.write_bytes, data=image)
            embedded[table.name] = base64.b64encode(images["png"]).decode()
    lists = _EpisodeLists(report)
    html = render_page("report.html", report=report, images=embedded, link=lists.link, lists=lists.by_anchor)
    files.write(contents | {page: partial(Path.write_bytes, data=html.encode())})
    files.remove(set(figures.iterdir()) - set(contents))  # a skipped figure must not leave an older one in its place
    return replace(report, page=page, figures=figures, notices=[*report.notices, *files.notices])


class _EpisodeLists:
    """The page has no viewer behind it, so its counts of failures and crashes lead to lists in the page itself."""

    def __init__(self, report: Report) -> None:
        self.by_anchor: dict[str, dict[str, Any]] = {}
        self._behind = FigureFilters(report.arms)
        self._arms = {arm_filters(each)["arm"]: each.arm for each in report.arms}
        self._labels = {arm_filters(each)["arm"]: each.label for each in reversed(report.arms)}
        self._listings = {  # a small share of a run, as a rule
            folder: [each for each in its if each.status != "SUCCESS" or each.modes]
            for folder, its in report.listings.items()
        }

    def link(self, table: Table, row: Row, column: str) -> str | None:
        is_listed = column in _LISTED.get(table.name, ()) and row[column]
        if not is_listed or not (filters := self._behind(table, row, column)):
            return None
        if (anchor := f"episodes-{digest(filters)}") not in self.by_anchor:
            found = [
                (shlex.quote(str(folder)), self._labels[each.arm_key], each)
                for folder, its in self._listings.items()
                for each in select(its, self._arms, filters)
            ]
            words = [column, *(value for name, value in row.items() if isinstance(value, str) and name != "MAST")]
            self.by_anchor[anchor] = {"title": " · ".join(words), "table": table, "found": found}
        return f"#{anchor}"


def _stem(table_name: str, taken: Container[str] = ()) -> str:
    """A name may hold any tag of a corpus. One that is too long for a file, or is taken, ends in a hash."""
    stem = re.sub(r"[^\w-]", "_", table_name)
    short = stem.encode()[:_LONGEST_STEM].decode(errors="ignore")
    return stem if short == stem and stem.casefold() not in taken else f"{short}-{digest(table_name)[:6]}"


def _unrecorded_report(page: Path) -> Iterator[Path]:
    """The files of a report in a folder with no record. They are found from the tables on its page."""
    html = page.read_text(encoding="utf-8", errors="replace") if page.is_file() else ""
    if "Gridwright report</title>" not in html:
        return
    yield page
    for name, has_chart in re.findall(r'<section class="card" id="([^"]+)">\s*(<img)?', html):
        for suffix in ("csv", "png", "pdf") if has_chart else ("csv",):
            path = page.parent / "figures" / f"{_stem(name)}.{suffix}"
            if path.is_file() and path.stat().st_mtime <= page.stat().st_mtime + _COPYING_S:
                yield path
