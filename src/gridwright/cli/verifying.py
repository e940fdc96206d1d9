"""The command that re-derives claims."""

from typing import Annotated

from typer import Argument, Exit, Option

import gridwright
from gridwright.cli.terminal import Json, print_json, progress_bar, say


def verify(
    target: Annotated[str, Argument(help="A corpus folder, or a shipped corpus's name.")],
    quick: Annotated[bool, Option("--quick", help="Skip the search that shows that no two moves suffice.")] = False,
    as_json: Json = False,
) -> None:
    """Re-derive a corpus's claims. Exits with 2 if one does not hold."""
    with progress_bar("Checked") as update:
        result = gridwright.verify(target, quick=quick, on_progress=update)
    if as_json:
        print_json(result)
    else:
        for name, problems in result.problems.items():
            say(f"{name}: {'; '.join(problems)}")
        say(f"{result.name}: {result.checked - len(result.problems)} of {result.checked} verified")
    raise Exit(0 if result.ok else 2)
