"""The `export-chats` command."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

import gridwright
from gridwright.analysis.text import counted
from gridwright.cli.printing.terminal import Json, print_json, say
from gridwright.errors import InputError


def export_chats(
    source: Annotated[
        str, Argument(metavar="RUN_OR_CORPUS", help="A run's folder or campaign name, or a folder from `generate`.")
    ],
    out: Annotated[Path, Option(help="A new folder for the chats.")],
    held_out: Annotated[float, Option(help="The share of the cases to hold out.")] = 0.1,
    seed: Annotated[int, Option(help="The same seed gives the same split.")] = 0,
    graph: Annotated[list[str] | None, Option(help="Of a run: only this graph's episodes. Repeat for several.")] = None,
    model: Annotated[list[str] | None, Option(help="Of a run: only this model's episodes. Repeat for several.")] = None,
    role: Annotated[list[str] | None, Option(help="Of a run: only this role's chats. Repeat for several.")] = None,
    where: Annotated[
        list[str] | None,
        Option(
            metavar="KEY=VALUE", help="Of a run: select by tools, prompt, case, an axis or a tag. Repeat for several."
        ),
    ] = None,
    track: Annotated[
        str | None, Option(help="Of a corpus: what the answers are, specification (the default) or matpower.")
    ] = None,
    prompts: Annotated[
        str | None,
        Option(help="Of a corpus: zero_shot (the default), or request_only, which has no brief and trains faster."),
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a run's successful episodes, or a corpus, as chats to tune a model on, split by case."""
    selected: dict[str, list[str]] = {}
    for key, has_value, value in (each.partition("=") for each in where or ()):
        if not has_value:
            raise InputError(f"--where: {key!r} has no value. Write it as KEY=VALUE, such as level=1.")
        selected.setdefault(key.strip(), []).append(value.strip())
    made = gridwright.export_chats(
        source,
        out,
        held_out=held_out,
        seed=seed,
        graphs=graph or (),
        models=model or (),
        roles=role or (),
        where=selected,
        track=track,
        prompts=prompts,
    )
    if as_json:
        print_json(made)
        return
    say(f"{made.folder}: {made.train} chats to train on, {made.held_out} held out")
    if made.held_out_cases:
        say(f"Kept out of training: {counted(len(made.held_out_cases), 'case')}, which chats.json lists.")
    if made.without_code:
        say(f"Left out for want of MATPOWER code: {made.without_code}")
    if made.in_benchmark:
        say(f"Left out because the shipped corpus has their specification: {made.in_benchmark}")
