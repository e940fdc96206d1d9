"""How a task offers its parts, and how they are found. Built-in tasks and installed packages do this in the same way.

The command line reads this file on every start, so it imports nothing heavy.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from gridwright.errors import InputError

if TYPE_CHECKING:
    from gridwright.tasks.protocol import Task
    from gridwright.tasks.scoring import Scoring

DEFAULT_TASK = "restore"
GROUP = "gridwright.tasks"

Function = Callable[..., Any]
Proposals = list[dict[str, Any]]


class Baseline(NamedTuple):
    """The rule that `builtin:follower` plays on a task. It sees only the prompt's text and the tools' names.

    Attributes:
        propose: `propose(prompt)` returns proposals as dicts, the best first.
        consult: Optional. `consult(prompt, tool_names)` returns the name and arguments of one tool to call first, or
            None.
        read_result: Optional. `read_result(result)` returns the proposals in that tool's JSON result.
    """

    propose: Callable[[str], Proposals]
    # The name and arguments of one tool to call first, if any, and how to read proposals from its result.
    consult: Callable[[str, Collection[str]], tuple[str, dict[str, Any]] | None] = lambda prompt, tools: None
    read_result: Callable[[Any], Proposals] = lambda result: []


@dataclass(frozen=True)
class TaskDeclaration:
    """Everything that a task in a package offers. Only `load` is required.

    Each part is the object itself, or a string "module:name" that is imported when the part is first needed.

    Attributes:
        load: `load(data, options)` returns the `Task`.
        analysis: A `TaskAnalysis`, with the task's own failure modes, rates and tables.
        baseline: The rule that `builtin:follower` plays.
        scoring: The task's own forms of attempt and report, for `score`.
        find_corpus: `find_corpus(name_or_path)` is true for a corpus of this task.
        verify: `async verify(corpus, quick, compute, on_progress)` returns the corpus's name, its size, and a list of
            problems for each case.
        chats: A function that does the work of `export-chats` for a corpus.
        generate: A Typer command, which becomes `gridwright generate TASK`.
        commands: More Typer commands, by name.
    """

    load: Callable[[str | None, Mapping[str, Any]], Task] | str
    analysis: object = None
    baseline: Baseline | str | None = None
    scoring: Scoring | str | None = None
    find_corpus: Callable[[str], object] | str | None = None
    verify: Function | str | None = None
    chats: Function | str | None = None
    generate: Function | str | None = None
    commands: Mapping[str, Function | str] = field(default_factory=dict)


def resolve(part: Any) -> Any:
    """A part of a declaration, imported if it is given as a string."""
    try:
        return pkgutil.resolve_name(part) if isinstance(part, str) else part
    except (ImportError, AttributeError, SyntaxError, ValueError) as error:
        raise InputError(f"{part}, which a task declares, cannot be imported: {error}") from error


def built_in_tasks() -> dict[str, EntryPoint]:
    names = sorted(path.parent.name for path in Path(__file__).parent.glob("*/task.py"))
    return {name: EntryPoint(name, f"{__package__}.{name}:TASK", GROUP) for name in names}


def all_tasks() -> dict[str, EntryPoint]:
    """A built-in name always means the built-in task."""
    return {entry.name: entry for entry in entry_points(group=GROUP)} | built_in_tasks()


def package_task(name: str) -> EntryPoint | None:
    """The entry point of a task that an installed package adds."""
    return None if name in built_in_tasks() else all_tasks().get(name)


def declared_by(entry: EntryPoint) -> TaskDeclaration:
    """An entry point names either a declaration called TASK, or a bare `load` function, which is not imported here."""
    if entry.attr != "TASK":
        return TaskDeclaration(f"{entry.module}:{entry.attr or 'load'}")
    if not isinstance(declared := resolve(f"{entry.module}:TASK"), TaskDeclaration):
        raise InputError(f"entry point {entry.value}: TASK is not a gridwright.TaskDeclaration.")
    return declared


def part_of(task: str, part: str) -> Any:
    """One part of a task's declaration. None if it has no such part, or if the task is not installed."""
    entry = built_in_tasks().get(task) or package_task(task)
    return resolve(getattr(declared_by(entry), part)) if entry else None


def task_of_corpus(corpus: str) -> str | None:
    """The task that recognises a corpus as its own. Built-in tasks are asked first."""
    names = dict.fromkeys([*built_in_tasks(), *all_tasks()])
    return next((name for name in names if (find := part_of(name, "find_corpus")) and find(corpus)), None)
