"""The `gridwright` command: its subcommands, and how errors become exit codes."""

import atexit
import gc
import io
import sys
from collections.abc import Mapping
from importlib.metadata import EntryPoint, version
from typing import Annotated

import typer

from gridwright.cli import (
    export,
    export_chats,
    finetune,
    fork,
    init,
    mcp,
    opf,
    report,
    rescore,
    run,
    score,
    show,
    verify,
    view,
)
from gridwright.cli.list import list_names
from gridwright.cli.printing.terminal import printable
from gridwright.errors import InputError, StoppedEarlyError
from gridwright.tasks.declaration import Function, all_tasks, declared_by, resolve

_COMMANDS: dict[str, Function] = {
    "run": run.run,
    "report": report.report,
    "show": show.show,
    "view": view.view,
    "export": export.export,
    "score": score.score,
    "rescore": rescore.rescore,
    "fork": fork.fork,
    "verify": verify.verify,
    "opf": opf.opf,
    "export-chats": export_chats.export_chats,
    "finetune": finetune.finetune,
    "mcp": mcp.mcp,
    "init": init.init,
    "list": list_names,
}


def make_app(tasks: Mapping[str, EntryPoint]) -> typer.Typer:
    """The commands that serve every task, and those that `tasks` declare. A built-in command keeps its name."""
    app = typer.Typer(
        help="Run LLM agents on power-grid tasks, let a solver own the verdict, and see why they fail.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
        # Typer imports pydantic to check an unset --help, which would take `list` past its 0.3 s.
        context_settings={"default_map": {"help": False, "list": {"help": False}}},
    )
    app.callback()(_common_options)
    generate = typer.Typer(help="Make a corpus.", no_args_is_help=True)
    app.add_typer(generate, name="generate")
    commands = dict(_COMMANDS)
    for task in sorted(tasks, key=lambda task: tasks[task].dist is not None):
        declared = declared_by(tasks[task])
        if declared.generate:
            generate.command(task.replace("_", "-"))(resolve(declared.generate))
        for name, part in declared.commands.items():
            commands.setdefault(name, resolve(part))
    for name, command in commands.items():
        # Its whole first sentence, where Typer would cut the list of commands at the terminal's width.
        app.command(name, short_help=(command.__doc__ or "").split(". ")[0].split("\n")[0].rstrip("."))(command)
    return app


def _print_version(is_asked: bool) -> None:
    if is_asked:
        print(f"gridwright {version('gridwright')}")
        raise typer.Exit


def _common_options(
    _: Annotated[bool, typer.Option("--version", help="Show the version and exit.", callback=_print_version)] = False,
) -> None:
    pass


def main() -> None:
    atexit.register(gc.freeze)  # or Python would scan every library's objects again, only to exit
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a model may write what the terminal cannot encode
    try:
        # The common commands need no task's commands, so they import no package that they do not use.
        make_app({} if sys.argv[1:] and sys.argv[1] in _COMMANDS else all_tasks())()
    except (InputError, StoppedEarlyError) as error:
        print(printable(str(error)), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
