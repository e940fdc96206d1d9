"""Renders the HTML templates of the report and the viewer. Whatever is put into one is escaped."""

from functools import cache
from pathlib import Path
from typing import Any

from jinja2 import Environment, FileSystemLoader, StrictUndefined

from gridwright.analysis.labels import marked_case
from gridwright.analysis.text import cell_text, counted, dollars, flagged_because, folded, printable, status_text
from gridwright.analysis.trace import turn_numbers
from gridwright.tasks.task_analysis import gain_text

WEB = Path(__file__).with_name("web")


def render_page(template: str, **variables: Any) -> str:
    return printable(_environment().get_template(template).render(variables))


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=FileSystemLoader(WEB), autoescape=True, undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    environment.filters |= {"cell": cell_text, "counted": counted, "dollars": dollars, "folded": folded}
    for word in (status_text, flagged_because, gain_text, marked_case, turn_numbers):
        environment.globals[word.__name__] = word
    return environment
