"""The commands that read a stored run."""

from typing import Annotated, Literal

from typer import Argument, Option

import gridwright
from gridwright.cli import run_views
from gridwright.cli.terminal import Json, print_json

Run = Annotated[str, Argument(metavar="RUN", help="A run's folder, or its campaign's name.")]


def show(
    run: Run,
    episode: Annotated[str | None, Argument(help="An episode's id, or the start of it.")] = None,
    full: Annotated[bool, Option("--full", help="Print every message whole, prompts included.")] = False,
    as_json: Json = False,
) -> None:
    """List a run's episodes, or print one episode's trace."""
    if episode is None and as_json:
        print_json(list(gridwright.export(run)))
    elif episode is None:
        run_views.print_episodes(gridwright.episodes(run))
    elif as_json:
        trace = gridwright.show(run, episode)
        print_json(trace.episode.flat() | {"spans": trace.spans})
    else:
        run_views.print_trace(gridwright.show(run, episode), full=full)


def export(
    run: Run,
    format: Annotated[Literal["jsonl"], Option(help="jsonl goes to standard output.")] = "jsonl",
    traces: Annotated[bool, Option("--traces", help="Include each episode's spans.")] = False,
) -> None:
    """Export a run's episodes."""
    for record in gridwright.export(run, traces=traces):
        print_json(record)
