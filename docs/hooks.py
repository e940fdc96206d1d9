"""Adds each command's help to commands.md when MkDocs builds the site."""

import re

import typer
from typer.cli import get_docs_for_click

from gridwright.cli.app import make_app
from gridwright.tasks.declaration import built_in_tasks


def on_page_markdown(markdown: str, **_: object) -> str:
    return re.sub(r"<!-- commands: .* -->", lambda _: _help_of_each_command(), markdown)


def _help_of_each_command() -> str:
    app = typer.main.get_command(make_app(built_in_tasks()))
    page = get_docs_for_click(obj=app, ctx=typer.Context(app), name="gridwright")
    sections = page[page.index("\n## ") :].replace("* `--help`: Show this message and exit.\n", "")
    # Help is plain text. Outside backticks, the browser would take <campaign> for a tag.
    return re.sub(r"(`[^`]*`)|<", lambda found: found[1] or "&lt;", sections)
