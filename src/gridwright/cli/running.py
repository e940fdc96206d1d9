"""The command that runs a campaign."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gridwright
from gridwright.cli import run_views
from gridwright.cli.terminal import RESUME, Json, dollars, print_json, progress_bar, say
from gridwright.errors import StoppedEarlyError


def run(
    campaign: Annotated[str, Argument(help="A campaign's name, or the path of its TOML file.")],
    out: Annotated[Path | None, Option(help="The run's folder. Default: runs/results/<campaign>.")] = None,
    data: Annotated[str | None, Option(help="A corpus folder, or a shipped corpus's name.")] = None,
    model: Annotated[list[str] | None, Option(help="provider:model. Repeat to compare.")] = None,
    graph: Annotated[list[str] | None, Option(help="A graph. Repeat to compare.")] = None,
    tools: Annotated[
        list[str] | None, Option(help="Tool sets, joined by + to hold several. Repeat to compare.")
    ] = None,
    goal: Annotated[str | None, Option(help="restorebench, stable or secure.")] = None,
    repeats: Annotated[int | None, Option(help="Episodes for each case and arm.")] = None,
    limit: Annotated[int | None, Option(help="Run only the first N cases.")] = None,
    as_json: Json = False,
) -> None:
    """Run or resume a campaign. Options override its file."""
    with progress_bar("Episodes") as update:
        result = gridwright.run(
            campaign,
            out=out,
            data=data,
            models=model,
            graphs=graph,
            tools=tools,
            goal=goal,
            repeats=repeats,
            limit=limit,
            on_progress=lambda now: update(
                now.finished,
                now.planned,
                f"spent {dollars(now.spent_usd)}{' + unpriced' * bool(now.unpriced_calls)}",
            ),
        )
    if as_json:
        print_json(result)
    else:
        run_views.print_summary(result.arms)
        say(f"Stored in {result.folder}. List its episodes with: gridwright show {result.folder}")
    if result.stopped:
        raise StoppedEarlyError(f"Stopped early: {result.stopped}\n{RESUME}")
