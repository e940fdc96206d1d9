"""The command that makes an OPF corpus."""

from pathlib import Path
from typing import Annotated

from typer import Option

import gridwright
from gridwright.cli.printing.terminal import Json, dollars, print_json, progress_bar, say
from gridwright.cli.run import Scheduler


def generate_opf(
    out: Annotated[Path, Option(help="A new folder for the corpus.")],
    count: Annotated[int, Option(help="How many samples, shared evenly among the levels.")] = 120,
    seed: Annotated[int, Option(help="The same seed gives the same corpus.")] = 0,
    level: Annotated[list[int] | None, Option(help="1 to 4. Repeat for several. Default: all.")] = None,
    system: Annotated[
        list[str] | None, Option(help="A MATPOWER case. Repeat for several. Default: ProOPF's, up to --max-buses.")
    ] = None,
    max_buses: Annotated[int, Option(help="The size of the largest default system.")] = 300,
    wordings: Annotated[int, Option(help="How many samples share each specification, in different words.")] = 1,
    entry: Annotated[
        list[str] | None, Option(help="A catalogue entry for levels 3 and 4. Repeat for several. Default: all.")
    ] = None,
    idle_changes: Annotated[bool, Option("--idle-changes", help="Keep changes that do not move the optimum.")] = False,
    held_out_wordings: Annotated[
        bool, Option("--held-out-wordings", help="Use the templates that are kept for testing a tuned model.")
    ] = False,
    model: Annotated[str | None, Option(help="provider:model, to write the requests. Default: templates.")] = None,
    max_cost: Annotated[float | None, Option(metavar="USD", help="The most that this start may pay the model.")] = None,
    scheduler: Scheduler = None,
    as_json: Json = False,
) -> None:
    """Make OPF requests, each with its specification, a solved label and code. The same command resumes."""
    with progress_bar("Specifications") as update:
        made = gridwright.generate_opf(
            out,
            count=count,
            seed=seed,
            levels=level or (1, 2, 3, 4),
            systems=system or (),
            max_buses=max_buses,
            wordings=wordings,
            entries=entry or (),
            idle_changes=idle_changes,
            held_out_wordings=held_out_wordings,
            model=model,
            max_cost_usd=max_cost,
            scheduler=scheduler,
            on_progress=update,
        )
    if as_json:
        print_json(made)
        return
    say(f"{made.folder}: " + ", ".join(f"{n} at level {level}" for level, n in made.by_level.items()))
    say(f"Systems: {len(made.by_system)}. Catalogue entries: {len(made.by_entry)}.")
    say(f"Samples with MATPOWER code: {made.with_matpower_code}.")
    if model:
        written = ", ".join(f"{n} by {writer}" for writer, n in made.by_writer.items())
        say(f"Requests: {written}. Cost: {dollars(made.cost_usd)}.")
