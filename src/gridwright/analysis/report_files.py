"""Writes a report: one self-contained page, and each table's CSV, PNG and PDF."""

import base64
import re

from gridwright.analysis.charts import render
from gridwright.analysis.pages import render_page
from gridwright.analysis.report import Report
from gridwright.analysis.spreadsheets import write_csv
from gridwright.files import write_whole


def write_report(report: Report) -> None:
    report.figures.mkdir(exist_ok=True)
    embedded = {}
    for table in report.tables:
        stem = re.sub(r"[^\w-]", "_", table.name)  # a name may hold a corpus's tag
        paths = {suffix: report.figures / f"{stem}.{suffix}" for suffix in ("csv", "png", "pdf")}
        for path in paths.values():
            path.unlink(missing_ok=True)  # a skipped figure must not leave an older one in its place
        if table.rows:
            write_csv(paths["csv"], table.rows)
        if table.rows and table.chart:
            images = render(table, table.chart)
            for suffix, image in images.items():
                paths[suffix].write_bytes(image)
            embedded[table.name] = base64.b64encode(images["png"]).decode()
    write_whole(report.page, render_page("report.html", report=report, images=embedded))
