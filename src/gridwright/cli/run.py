"""The command that runs a campaign."""

import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

import gridwright
from gridwright.cli.printing import run_views
from gridwright.cli.printing.terminal import Json, dollars, print_json, print_table, progress_bar, require_finished, say
from gridwright.cli.printing.watch import Watcher
from gridwright.sweep.gc_tuning import collecting_rarely

if TYPE_CHECKING:
    from gridwright.api.run import DryRun
    from gridwright.sweep.scheduler import Progress

Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Send solver work to this Dask scheduler.")]


def run(
    campaign: Annotated[str, Argument(help="A campaign's name, or the path of its TOML file.")],
    out: Annotated[Path | None, Option(help="The run's folder. Default: runs/results/<campaign>.")] = None,
    data: Annotated[str | None, Option(help="A corpus folder, or a shipped corpus's name.")] = None,
    model: Annotated[list[str] | None, Option(help="provider:model. Repeat to compare.")] = None,
    graph: Annotated[list[str] | None, Option(help="A graph. Repeat to compare.")] = None,
    tools: Annotated[
        list[str] | None, Option(help="Tool sets, joined by + to hold several. Repeat to compare.")
    ] = None,
    prompt: Annotated[
        list[str] | None, Option(help="A prompt variant, or a sentence to add to the instructions. Repeat to compare.")
    ] = None,
    case: Annotated[list[str] | None, Option(metavar="ID", help="Run only this case. Repeat for more.")] = None,
    goal: Annotated[str | None, Option(help="restorebench, stable or secure.")] = None,
    repeats: Annotated[int | None, Option(help="Episodes for each case and arm.")] = None,
    limit: Annotated[int | None, Option(help="Run only the first N cases.")] = None,
    concurrency: Annotated[int | None, Option(help="Episodes in flight.")] = None,
    max_cost: Annotated[
        float | None,
        Option(metavar="USD", help="The most that the run may cost over all its starts. It is stored; inf lifts it."),
    ] = None,
    rerun_old: Annotated[
        bool,
        Option("--rerun-old", help="Pay to rerun episodes that Gridwright 0.1.0 stored without replies."),
    ] = False,
    scheduler: Scheduler = None,
    dry_run: Annotated[
        bool, Option("--dry-run", help="Print the queue and an estimate. Needs no key and spends nothing.")
    ] = False,
    watch: Annotated[
        bool, Option("--watch", help="Print each episode's trace as it happens, one episode at a time.")
    ] = False,
    as_json: Json = False,
) -> None:
    """Run or resume a campaign. Options override its file."""
    chosen: dict[str, Any] = {"out": out, "data": data, "models": model, "graphs": graph, "tools": tools, "goal": goal}
    chosen |= {"repeats": repeats, "limit": limit, "concurrency": concurrency, "max_cost_usd": max_cost}
    chosen |= {"prompts": prompt, "cases": case, "rerun_old": rerun_old}
    if case and limit is None:
        chosen["limit"] = len(case)  # the file's own could drop a case that was asked for
    if dry_run:
        with collecting_rarely(), redirect_stdout(sys.stderr):  # a plug-in may print
            queue = gridwright.dry_run(campaign, **chosen)
        (print_json if as_json else _print_queue)(queue)
        return
    watcher = Watcher(sys.stderr if as_json else sys.stdout) if watch else None
    if watcher:
        chosen["concurrency"] = 1  # or traces would be mixed
    with collecting_rarely(), progress_bar("Episodes") as update:  # the imports gain from it too

        def on_progress(now: "Progress") -> None:
            spent = f"spent {dollars(now.spent_usd)}{' + unpriced' * bool(now.unpriced_calls)}"
            if not watcher:  # the bar would be drawn over the trace
                update(now.finished, now.planned, spent)

        result = gridwright.run(campaign, scheduler=scheduler, on_progress=on_progress, on_trace=watcher, **chosen)
    if watcher:
        watcher.conclude(result.folder)
    if as_json:
        print_json(result)
    else:
        run_views.print_summary(result.arms)
        say(f"Stored in {result.folder}. List its episodes with: gridwright show {result.folder}")
    require_finished(result.stopped, sum(each.unscored for each in result.arms))


def _print_queue(queue: "DryRun") -> None:
    rows = (
        [
            " ".join([each.arm.graph, *each.arm.axis_labels]),
            *(name or "-" for name in (each.arm.model, each.arm.tools, each.arm.prompt)),
            *(each.planned, each.pending, _span(each.cost_usd), each.basis),
        ]
        for each in queue.arms
    )
    print_table(["graph", "model", "tools", "prompt", "episodes", "to run", "estimate", "from"], rows)
    shown = " ".join(queue.cases[:100]) + " ..." * (len(queue.cases) > 100)
    say(f"\nCases, in order: {shown}")
    say(f"{len(queue.cases)} cases x {len(queue.arms)} arms x {queue.repeats} repeats = {queue.planned} episodes.")
    say(f"To run: {queue.pending}. Estimated cost: {_span(queue.cost_usd)}. Spent: {dollars(queue.spent_usd)}.")
    if replayable := sum(each.replayable for each in queue.arms):
        say(f"{replayable} of those have stored replies, which the low figure takes to cover them.")
    if queue.cap_usd is not None:
        say(f"The run's cap is {dollars(queue.cap_usd)}.")
    say("An estimate from prompts runs from one call a role to every slot and tool call used, with nothing cached.")


def _span(range_usd: tuple[float, float] | None) -> str:
    return " to ".join(dict.fromkeys(map(dollars, range_usd or [None])))
