"""Printing. Text from models and users passes through `printable`, so that none of it acts on the terminal."""

import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from typing import Annotated

import typer

from gridwright.analysis.text import counted
from gridwright.analysis.text import dollars as dollars
from gridwright.analysis.text import printable as printable
from gridwright.errors import StoppedEarlyError

Json = Annotated[bool, typer.Option("--json", help="Print one JSON value and nothing else.")]
TaskName = Annotated[str | None, typer.Option(help="The corpus's task, if its files do not show it.")]
RESUME = "What was finished is stored. Run the same command to resume."
_LOG_EVERY_S = 30
_WIDEST = 200  # a longer cell overruns its column, so that it does not pad every other row


def say(text: str = "") -> None:
    print(printable(text))


def print_json(value: object) -> None:
    from gridwright.files import to_json

    print(to_json(value))


def require_finished(stopped: str | None, n_unscored: int = 0) -> None:
    """Ends the command with exit code 1 if a run has work left."""
    if stopped:
        raise StoppedEarlyError(f"Stopped early: {stopped}\n{RESUME}")
    if n_unscored:
        problem = f"No rate is final, with {counted(n_unscored, 'started episode')} not scored."
        raise StoppedEarlyError(f"{problem}\n{RESUME}")


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Plain aligned columns: nothing is cut or wrapped, and ten thousand rows print at once."""
    lines = [list(headings), *([printable(" ".join(str(cell).split())) for cell in row] for row in rows)]
    widths = [max((len(cell) for cell in its if len(cell) <= _WIDEST), default=0) for its in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    for line in lines:
        print("  ".join(cell.ljust(width) for cell, width in zip(line, widths, strict=True)).rstrip())


@contextmanager
def progress_bar(what: str) -> Iterator[Callable[..., None]]:
    """A bar on standard error, moved by `update(done, total, note)`. Ctrl-C inside it stops early.

    A log cannot show a moving bar, so it gets a line every half minute.
    """
    from rich.console import Console
    from rich.progress import BarColumn, MofNCompleteColumn, Progress, TimeElapsedColumn

    columns = what, BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), "{task.description}"
    bar = Progress(*columns, console=Console(file=sys.stderr), redirect_stdout=False)
    task, logged_s = bar.add_task("", total=None), time.monotonic()

    def update(done: int, total: int, note: str = "") -> None:
        nonlocal logged_s
        bar.start()  # only now, so that bad input gets its one message and no bar
        bar.update(task, completed=done, total=total, description=note)
        if not bar.console.is_interactive and time.monotonic() - logged_s >= _LOG_EVERY_S:
            logged_s = time.monotonic()
            bar.console.print(bar.get_renderable())

    try:
        with redirect_stdout(sys.stderr):  # what a user's tool prints is no result
            yield update
    except KeyboardInterrupt:
        raise StoppedEarlyError(f"Interrupted. {RESUME}") from None
    finally:
        if bar.live.is_started:
            bar.stop()
