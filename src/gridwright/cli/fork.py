"""The `fork` command."""

from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import gridwright
from gridwright.cli.printing import run_views
from gridwright.cli.printing.terminal import Json, dollars, print_json, progress_bar, require_finished, say
from gridwright.cli.rescore import MovedData, Run
from gridwright.cli.run import Scheduler


def fork(
    run: Run,
    episode: Annotated[str, Argument(help="An episode's id, or any start of it that is unique.")],
    at: Annotated[int, Option(metavar="SLOT", help="The first slot to play again. Slots count from 1.")],
    out: Annotated[Path, Option(help="The fork's folder. It may hold other forks.")],
    model: Annotated[str | None, Option(help="Go on with this provider:model, or a campaign entry's label.")] = None,
    prompt: Annotated[str | None, Option(help="Go on with this prompt variant.")] = None,
    graph: Annotated[str | None, Option(help="Go on with this graph.")] = None,
    tools: Annotated[str | None, Option(help="Go on with these tool sets, joined by +.")] = None,
    propose: Annotated[str | None, Option(metavar="JSON", help="Submit this at the slot, then go on.")] = None,
    repeats: Annotated[int, Option(help="Independent draws from the slot.")] = 1,
    max_cost: Annotated[
        float | None, Option(metavar="USD", help="The most that the fork's folder may cost; inf lifts it.")
    ] = None,
    campaign: Annotated[
        str | None, Option(help="The campaign with the servers' addresses. Default: the one of the run's name.")
    ] = None,
    data: MovedData = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Play a stored episode again from one slot, as a new run. The earlier slots stay the same and are free."""
    chosen: dict[str, Any] = {"model": model, "prompt": prompt, "graph": graph, "tools": tools, "propose": propose}
    chosen |= {"repeats": repeats, "max_cost_usd": max_cost, "campaign": campaign, "data": data, "scheduler": scheduler}
    with progress_bar("Episodes") as update:
        result = gridwright.fork(
            run, episode, at=at, out=out, on_progress=lambda now: update(now.finished, now.planned), **chosen
        )
    if as_json:
        print_json(result)
    else:
        run_views.print_summary(result.arms)
        if result.origin["graph_restarted"]:
            say(f"The graph started afresh at slot {at}, with the steps so far and none of the earlier conversation.")
        say(f"Stored in {result.folder}, which has spent {dollars(result.spent_usd)} on models with a known price.")
        say(f"Read it with: gridwright show {result.folder} {result.episodes[0]}")
    require_finished(result.stopped, sum(each.unscored for each in result.arms))
