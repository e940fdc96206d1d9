"""The command that serves a task to an outside agent."""

import signal
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

import gridwright
from gridwright.cli.printing import run_views
from gridwright.cli.printing.terminal import require_finished, say


def mcp(
    target: Annotated[str, Argument(help="A task, or a campaign's name or path.")] = "quickstart",
    agent: Annotated[str | None, Option(help="What the run calls the agent. Default: its client's name.")] = None,
    out: Annotated[Path | None, Option(help="The run's folder. Default: runs/results/<target>-mcp.")] = None,
    data: Annotated[str | None, Option(help="A corpus folder, or a shipped corpus's name.")] = None,
    tools: Annotated[str | None, Option(help="Tool sets, joined by + to hold several.")] = None,
    prompt: Annotated[str | None, Option(help="A prompt variant.")] = None,
    goal: Annotated[str | None, Option(help="restorebench, stable or secure.")] = None,
    repeats: Annotated[int | None, Option(help="Episodes for each case.")] = None,
    limit: Annotated[int | None, Option(help="Serve only the first N cases.")] = None,
) -> None:
    """Serve a task's brief, tools and submission to an outside agent, over MCP on stdio, and store its run."""
    from gridwright.sweep.workers import retire_workers

    chosen: dict[str, Any] = {"data": data, "tools": tools, "prompts": prompt, "goal": goal}
    # Every call is journalled, so Ctrl-C may simply kill.
    handler = signal.signal(signal.SIGINT, signal.SIG_DFL)
    try:
        result = gridwright.serve_mcp(target, agent=agent, out=out, repeats=repeats, limit=limit, **chosen)
    finally:
        signal.signal(signal.SIGINT, handler)
    retire_workers(kill=True)  # a client waits only a moment for its server to exit
    with redirect_stdout(sys.stderr):  # standard output is the protocol's
        run_views.print_summary(result.arms)
        say(f"Stored in {result.folder}.")
    require_finished(result.stopped)
