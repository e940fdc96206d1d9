"""Looks names up: built in, in the user's workspace, and among installed packages' entry points.

`gridwright list` needs only this file, so it imports nothing heavy, and finding a name runs no plug-in's code.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Mapping
from importlib.metadata import EntryPoint, entry_points
from pathlib import Path
from typing import Literal

from gridwright.errors import InputError, suggest
from gridwright.tasks.declaration import GROUP, built_in_tasks

Kind = Literal["role", "graph", "tool set", "campaign", "task"]
Source = Path | EntryPoint

PACKAGE = Path(__file__).parents[1]
# The wheel carries the built-in workspace; a checkout uses its own root.
BUILT_IN = PACKAGE.parents[1] if (PACKAGE.parents[1] / "src/gridwright").is_dir() else PACKAGE / "builtin"
FOLLOWER = "builtin:follower"
ORACLE = "oracle"  # named like a graph, but the engine's: no workspace file is handed a reference answer
NO_TOOLS = "none"

_FILES: dict[Kind, str] = {
    "role": "agents/[!_.]*.py",
    "graph": "graphs/[!_.]*.py",
    "tool set": "tools/[!_.]*.py",
    "task": "tasks/[!_.]*.py",
    "campaign": "runs/campaigns/[!_.]*.[tT][oO][mM][lL]",
}
_GROUPS: dict[Kind, str] = {
    "role": "gridwright.roles",
    "graph": "gridwright.graphs",
    "tool set": "gridwright.tools",
    "task": GROUP,
}
# Users give their own graphs these names too. No built-in campaign names one, so none runs a stranger's file.
_COMMON_GRAPH_NAMES = ("beam", "cascade", "reflexion", "vote")
_RESERVED: dict[Kind, list[str]] = {"graph": [ORACLE], "tool set": [NO_TOOLS]}


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._entry_points = entry_points()

    def names(self, kind: Kind) -> list[str]:
        return sorted({*_built_in(kind), *self.added(kind), *_RESERVED.get(kind, ())})

    def added(self, kind: Kind) -> dict[str, list[Source]]:
        """What this folder and the installed packages offer, by name."""
        found = defaultdict[str, list[Source]](list)
        for path in sorted(self.root.glob(_FILES[kind])) if kind in _FILES and self.root != BUILT_IN else ():
            found[path.stem].append(path)
        for entry in self._entry_points.select(group=_GROUPS[kind]) if kind in _GROUPS else ():
            if kind != "task" or entry.name not in built_in_tasks():
                found[entry.name].append(entry)
        return dict(found)

    def source(self, kind: Kind, name: str, also_known: Collection[str] = ()) -> Source:
        """A built-in name means the built-in, unless it is a common name that the user also uses."""
        built_in = _built_in(kind).get(name)
        if built_in and not (kind == "graph" and name in _COMMON_GRAPH_NAMES and name in self.added(kind)):
            return built_in
        if not (sources := self.added(kind).get(name)):
            place = f"Your own go in {self.root / Path(_FILES[kind]).parent}."
            raise InputError(f"unknown {kind} {name!r}. {suggest(name, [*self.names(kind), *also_known])} {place}")
        if len(sources) > 1:
            raise InputError(f"{kind} {name!r} is both {label(sources[0])} and {label(sources[1])}. Rename one.")
        return sources[0]

    def run_folder(self, name: str) -> Path:
        """`runs/results/<name>` in the working folder, unless this workspace's is meant: a second run pays again."""
        here = Path("runs/results") / name
        is_meant = (self.root / here).is_dir() or self.root in Path.cwd().resolve().parents
        return self.root / here if is_meant and not here.is_dir() else here

    def warn_if_hidden(self, kind: Kind, name: str) -> None:
        """Call this when the built-in of that name is used, as the user may have meant their own."""
        for unused in self.added(kind).get(name, ()):
            logging.getLogger("gridwright").warning("%s is not used: %s is a built-in name.", label(unused), name)


def task_file(root: Path, task: str) -> Path | None:
    """The file in a workspace that defines this task, if there is one."""
    path = root / "tasks" / f"{task}.py"
    return path if task not in built_in_tasks() and path in root.glob(_FILES["task"]) else None


def workspace_around(run: Path) -> Path:
    """The workspace whose `runs/results/` holds a run, or else the working folder."""
    run = run.resolve()
    return run.parents[2] if run.parent.parts[-2:] == ("runs", "results") else Path.cwd()


def workspace_of_run(run: Path, task: str) -> Path:
    """Where to find a stored run's task: in the workspace around the run, or else in the working folder."""
    return root if task_file(root := workspace_around(run), task) else Path.cwd()


def label(source: Source) -> str:
    if isinstance(source, Path):
        return str(source)
    return f"entry point {source.value} of package {source.dist and source.dist.name}"


def corpus_names() -> list[str]:
    return sorted(path.name for path in (PACKAGE / "tasks").glob("*/corpora/*"))


def is_shipped(data: str | None) -> bool:
    """Whether a campaign's data is a corpus that ships with Gridwright, and so changes only with an upgrade."""
    return data is None or data in corpus_names()


def _built_in(kind: Kind) -> Mapping[str, Source]:
    return built_in_tasks() if kind == "task" else {path.stem: path for path in BUILT_IN.glob(_FILES[kind])}
