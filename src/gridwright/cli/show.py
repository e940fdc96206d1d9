"""The `show` command."""

import sys
from typing import Annotated

from typer import Argument, Option

import gridwright
from gridwright.analysis.text import counted, left_out
from gridwright.cli.printing import run_views, trace_view
from gridwright.cli.printing.terminal import Json, print_json, print_table, say
from gridwright.errors import InputError

_EXCERPTS = 200  # each needs its episode's whole trace

Run = Annotated[str, Argument(metavar="RUN", help="A run's folder, or its campaign's name.")]
Replaced = Annotated[bool, Option("--replaced", help="Include the episodes that an edit has replaced.")]


def show(
    run: Run,
    episode: Annotated[str | None, Argument(help="An episode's id, or the start of it.")] = None,
    full: Annotated[bool, Option("--full", help="Print every message whole, prompts included.")] = False,
    search: Annotated[
        str | None, Option(metavar="TEXT", help="List only the episodes whose messages or tool calls hold this.")
    ] = None,
    replaced: Replaced = False,
    as_json: Json = False,
) -> None:
    """List a run's episodes, or print one episode's trace."""
    if episode is None and not replaced:
        _mention_replaced(run)
    if search is not None:
        if episode is not None:
            raise InputError("--search lists episodes. Leave it out, or leave out the episode's id.")
        _print_matches(run, search, replaced, as_json)
    elif episode is None and as_json:
        print_json(list(gridwright.export(run, replaced=replaced)))
    elif episode is None:
        run_views.print_episodes(*gridwright.list_episodes(run, replaced=replaced))
    elif as_json:
        trace = gridwright.show(run, episode)
        print_json(trace.episode.flat() | {"spans": trace.spans})
    else:
        trace_view.print_trace(gridwright.show(run, episode), full=full)


def _print_matches(run: str, text: str, replaced: bool, as_json: bool) -> None:
    from gridwright.analysis.labels import labels_in, marked_case
    from gridwright.api.show import open_run

    found = gridwright.search(run, text, replaced=replaced)
    with open_run(run) as store:
        if as_json:
            matches = {each.id: store.first_match(each.id, text) for each in found}
            names = store.result_names()
            print_json(
                [store.episode(cell).flat(names) | {"match": at and at._asdict()} for cell, at in matches.items()]
            )
            return
        labels, rows = labels_in(store), []
        for number, each in enumerate(found):
            match = store.first_match(each.id, text) if number < _EXCERPTS else None
            place = [match.slot or "-", match.excerpt] if match else ["", ""]
            status = run_views.listed_status(each)
            rows.append([each.id, marked_case(each), labels[each.arm_key], each.repeat, status, *place])
    if rows:
        print_table(["episode", "case", "arm", "repeat", "status", "slot", "first match"], rows)
    say(f"{counted(len(rows), 'episode')} found")


def _mention_replaced(run: str) -> None:
    from gridwright.analysis.success import count_replaced

    if count := count_replaced(gridwright.list_episodes(run, replaced=True)[0]):
        print(left_out(count), file=sys.stderr)
