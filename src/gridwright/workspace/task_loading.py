"""Loads a task, and checks that it has all that the Task protocol asks for."""

from collections.abc import Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any

from gridwright.errors import InputError
from gridwright.files import digest
from gridwright.tasks.declaration import declared_by, package_task, resolve
from gridwright.tasks.protocol import Case, Task
from gridwright.tasks.simple import SimpleTask
from gridwright.toolsets.origin import Origin
from gridwright.workspace.file_task import FileTask
from gridwright.workspace.finder import Workspace, label
from gridwright.workspace.loading import blaming, import_entry, load_part, origin_of, watched_sources

_MEMBERS = [*Task.__annotations__, *(name for name in vars(Task) if not name.startswith("_"))]
_STAMPS = {"data", "solver", "actions"}


def load_task(name: str, data: str | None, options: Mapping[str, Any], root: Path | None = None) -> Task:
    """`root` is the workspace whose `tasks/` is looked in. By default it is the working folder."""
    workspace = Workspace(root or Path.cwd())
    entry = workspace.source("task", name)
    if isinstance(entry, Path):
        loaded = load_part(workspace, "task", name, SimpleTask)
        with blaming(loaded.origin):
            return FileTask(loaded, data, options)
    if not entry.dist:
        workspace.warn_if_hidden("task", name)
    # A package's code is watched for edits, and its errors are reported with their file and line.
    with blaming(origin_of(entry)) if entry.dist else nullcontext():
        if entry.dist:
            import_entry(entry)
        task: Task = resolve(declared_by(entry).load)(data, options)
        if entry.dist and (problem := _problem(task, name)):
            raise InputError(f"{label(entry)}: {problem}")
    return task


def origin_of_task(task: Task) -> Origin | None:
    """Where a user's or a package's task is defined. None for a built-in task."""
    if isinstance(task, FileTask):
        return task.loaded.origin
    return origin_of(entry) if (entry := package_task(task.name)) else None


def code_of(task: Task) -> dict[str, str]:
    """The hash of each file and library behind a user's or a package's task, by name. A built-in task has none."""
    if isinstance(task, FileTask):
        return task.loaded.digests
    return watched_sources(entry).digests() if (entry := package_task(task.name)) else {}


def stamps_of(task: Task, code: Mapping[str, str]) -> dict[str, str]:
    """An arm's stamps for its task. The `task` stamp also covers the data, which may hold more than the cases do."""
    return {**task.stamps, **({"task": digest([code, task.stamps["data"]])} if code else {})}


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
