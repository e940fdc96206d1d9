"""Loads a task, and holds one from another package to the Task protocol."""

import importlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from gridwright.errors import InputError
from gridwright.tasks.protocol import Case, Task
from gridwright.workspace.finder import Source, label
from gridwright.workspace.loading import blaming, import_entry, origin_of

_MEMBERS = [*Task.__annotations__, *(name for name in vars(Task) if not name.startswith("_"))]
_STAMPS = {"data", "solver", "actions"}


def task_from(source: Source, data: str | None, options: Mapping[str, Any]) -> Task:
    if isinstance(source, Path):
        task: Task = importlib.import_module(f"gridwright.tasks.{source.parent.name}.task").load(data, options)
        return task
    with blaming(origin_of(source)):
        added: Task = getattr(import_entry(source), source.attr or "load")(data, options)
        if problem := _problem(added, source.name):
            raise InputError(f"{label(source)}: {problem}")
    return added


def _problem(task: Task, name: str) -> str | None:
    if missing := [member for member in _MEMBERS if not hasattr(task, member)]:
        return f"its task lacks {', '.join(missing)}. See gridwright.Task."
    if task.name != name:
        return f"its task is named {task.name!r}, and its entry point {name!r}. Make them the same."
    if not task.cases or not all(isinstance(case, Case) for case in task.cases):
        return "its task's cases must be one or more of gridwright.Case."
    if len({case.id for case in task.cases}) < len(task.cases):
        return "two of its task's cases have the same id."
    if not task.stamps.keys() >= _STAMPS:
        return f"its task's stamps must include {', '.join(sorted(_STAMPS))}."
    return None
