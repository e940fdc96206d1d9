"""Looks names up in the built-in workspace, then in the user's. A file is loaded only when it is named."""

import ast
import importlib
import sys
import traceback
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from types import ModuleType
from typing import Any, Generic, Literal, TypeVar

from gridwright.errors import InputError, suggest
from gridwright.files import digest, read_text
from gridwright.tasks.protocol import Task

T = TypeVar("T")
Kind = Literal["role", "graph", "tool set", "campaign"]

_PACKAGE = Path(__file__).parents[1]
# The wheel carries the built-in workspace; a checkout uses its own root.
BUILT_IN = _PACKAGE.parents[1] if (_PACKAGE.parents[1] / "src/gridwright").is_dir() else _PACKAGE / "builtin"
_PLACES: dict[Kind, tuple[str, str]] = {
    "role": ("agents", ".py"),
    "graph": ("graphs", ".py"),
    "tool set": ("tools", ".py"),
    "campaign": ("runs/campaigns", ".toml"),
}
FOLLOWER = "builtin:follower"
ORACLE = "oracle"  # named like a graph, but the engine's: no workspace file is handed a reference answer


@dataclass(frozen=True)
class Loaded(Generic[T]):
    name: str
    part: T
    path: Path
    digest: str  # of its code, whatever the comments and layout

    @property
    def built_in(self) -> bool:
        return self.path.parents[1] == BUILT_IN


class Workspace:
    def __init__(self, root: Path) -> None:
        self.root = root.resolve()
        self._loaded: dict[Path, Loaded[Any]] = {}

    def paths(self, kind: Kind) -> dict[str, Path]:
        """Every name of a kind. A built-in name always means the built-in."""
        folder, suffix = _PLACES[kind]
        return {
            path.stem: path
            for root in (self.root, BUILT_IN)
            for path in sorted((root / folder).glob(f"[!_.]*{suffix}"))
        }

    def path(self, kind: Kind, name: str) -> Path:
        paths = self.paths(kind)
        if name not in paths:
            raise InputError(f"unknown {kind} {name!r}. {suggest(name, [*paths, *[ORACLE] * (kind == 'graph')])}")
        return paths[name]

    def load(self, kind: Kind, name: str, part_type: type[T]) -> Loaded[T]:
        """The one Role, Graph or ToolSet that the named file defines."""
        path = self.path(kind, name)
        if path not in self._loaded:
            module, code_digest = _execute(path)
            parts = [value for value in vars(module).values() if isinstance(value, part_type)]
            if len(parts) != 1:
                raise InputError(
                    f"{path}: defines {len(parts)} of gridwright.{part_type.__name__}. Define exactly one."
                )
            self._loaded[path] = Loaded(name, parts[0], path, code_digest)
        return self._loaded[path]


def task_names() -> list[str]:
    return sorted(path.parent.name for path in (_PACKAGE / "tasks").glob("*/task.py"))


def corpus_names() -> list[str]:
    return sorted(path.name for path in (_PACKAGE / "tasks").glob("*/corpora/*"))


def load_task(name: str, data: str | None, options: Mapping[str, Any]) -> Task:
    if name not in task_names():
        raise InputError(f"task: unknown task {name!r}. {suggest(name, task_names())}")
    task: Task = importlib.import_module(f"gridwright.tasks.{name}.task").load(data, options)
    return task


def broken(path: Path, error: Exception) -> InputError:
    """A workspace file's exception, as a message that names the file and the line."""
    lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
    line = error.lineno if isinstance(error, SyntaxError) else lines[-1] if lines else None
    return InputError(f"{path}{f', line {line}' if line else ''}: {type(error).__name__}: {error}")


def _execute(path: Path) -> tuple[ModuleType, str]:
    source = read_text(path)
    module = ModuleType(f"gridwright_workspace_{digest(str(path))}")
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # pydantic and LangGraph resolve annotations through it
    try:
        tree = ast.parse(source, str(path))
        exec(compile(tree, str(path), "exec"), vars(module))
    except Exception as error:
        raise broken(path, error) from error
    return module, digest(ast.unparse(tree))
