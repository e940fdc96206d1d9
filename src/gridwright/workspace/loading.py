"""Runs the file or the entry point that defines a part. Whatever goes wrong names a file and a line."""

import ast
import builtins
import importlib
import importlib.util
import symtable
import sys
from collections.abc import Collection, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass
from functools import cached_property
from importlib.metadata import EntryPoint
from pathlib import Path
from types import ModuleType
from typing import Generic, TypeVar

from gridwright.errors import InputError
from gridwright.files import digest, read_text
from gridwright.redaction import redacted
from gridwright.toolsets.origin import Origin
from gridwright.workspace.finder import BUILT_IN, Kind, Source, Workspace, label
from gridwright.workspace.reads import READS
from gridwright.workspace.sources import BUILT_IN_PREFIX, Sources, sources_of

T = TypeVar("T")


@dataclass(frozen=True)
class Loaded(Generic[T]):
    """A Role, Graph or ToolSet, with where it came from."""

    name: str
    part: T
    path: Path
    tree: ast.Module
    origin: Origin
    version: str | None  # of its package, if it came by entry point
    sources: Sources

    @property
    def built_in(self) -> bool:
        return self.path.parents[1] == BUILT_IN

    @cached_property
    def digests(self) -> dict[str, str]:
        """The hash of each file and the version of each library that it depends on, by name."""
        return self.sources.digests()


def load_part(
    workspace: Workspace, kind: Kind, name: str, part_type: type[T], also_known: Collection[str] = ()
) -> Loaded[T]:
    """The Role, Graph or ToolSet that an entry point names, or the only one that a file or a module defines."""
    source = workspace.source(kind, name, also_known)
    if isinstance(source, Path):
        if source.parents[1] != BUILT_IN:
            READS.watch(source)
        module, home, version, attribute = _execute(source), source, None, None
    else:
        module, home = import_entry(source), origin_of(source).home
        version, attribute = source.dist.version if source.dist else None, source.attr
    path = Path(str(module.__file__))
    found = {
        id(value): (key, value)
        for key, value in vars(module).items()
        if isinstance(value, part_type) and attribute in (None, key)
    }
    if len(found) != 1:
        maker = "Graph.of" if kind == "graph" else part_type.__name__
        cure = f"Define exactly one, with a line such as `{path.stem} = {maker}(...)`."
        problem = f"{attribute} is not a" if attribute else f"defines {len(found)} of"
        raise InputError(f"{label(source)}: {problem} gridwright.{part_type.__name__}. {cure}")
    ((variable, part),) = found.values()
    with blaming(Origin(home, str(path))):
        tree = ast.parse(read_text(path))
    origin = Origin(home, f"{path}, line {_defining_line(tree, variable)}")
    loaded = Loaded(name, part, path, tree, origin, version, watched_sources(source))
    if loaded.built_in:
        workspace.warn_if_hidden(kind, name)
    else:
        _check_names(path, tree, vars(module))
    return loaded


def _defining_line(tree: ast.Module, variable: str) -> int:
    """The line of the last top-level statement that assigns the variable."""
    assigning = (
        statement.lineno
        for statement in tree.body
        for node in ast.walk(statement)
        if isinstance(node, ast.Name) and node.id == variable and isinstance(node.ctx, ast.Store)
    )
    return max(assigning, default=1)


def _check_names(path: Path, tree: ast.Module, defined: Collection[str]) -> None:
    """Refuses a function that uses an undefined name. The trial episode calls no tool, so it would miss this."""
    scopes = symtable.symtable(read_text(path), str(path), "exec").get_children()
    for scope in scopes:
        scopes += scope.get_children()
    used = [symbol for scope in scopes for symbol in scope.get_symbols() if symbol.is_global()]
    known = {*defined, *vars(builtins), *(each.get_name() for each in used if each.is_declared_global())}
    known |= {node.asname or node.name for node in ast.walk(tree) if isinstance(node, ast.alias)}  # for type hints
    missing = {symbol.get_name() for symbol in used} - known
    for node in ast.walk(tree):
        if isinstance(node, ast.Name) and node.id in missing:
            raise InputError(f"{path}, line {node.lineno}: NameError: name {node.id!r} is not defined")


def watched_sources(source: Source) -> Sources:
    """Finds the code of a loaded part or task, and starts to record the files that this code reads."""
    if isinstance(source, Path) and source.parents[1] == BUILT_IN:
        return Sources({BUILT_IN_PREFIX + source.relative_to(BUILT_IN).as_posix(): source})
    home = source if isinstance(source, Path) else origin_of(source).home
    sources = sources_of(home)
    if isinstance(source, EntryPoint) and source.dist:
        sources.versions[source.dist.name] = source.dist.version
    READS.watch(home, sources)
    return sources


def import_entry(entry: EntryPoint) -> ModuleType:
    READS.watch(origin_of(entry).home)
    with blaming(origin_of(entry)):
        return importlib.import_module(entry.module)


def origin_of(entry: EntryPoint) -> Origin:
    if not (spec := importlib.util.find_spec(entry.module.partition(".")[0])):
        raise InputError(f"{label(entry)}: there is no module {entry.module}. Install the package again.")
    return Origin(Path(next(iter(spec.submodule_search_locations or [str(spec.origin)]))), label(entry))


@contextmanager
def blaming(origin: Origin) -> Iterator[None]:
    """Turns an error in a plug-in's code into an InputError that names its file and line."""
    try:
        with redirect_stdout(sys.stderr):  # standard output is for results
            yield
    except InputError:
        raise
    except (Exception, SystemExit) as error:
        raise InputError(redacted(origin.blame(error))) from error


def module_name(path: Path) -> str:
    return f"gridwright_workspace_{digest(str(path))}"


def _execute(path: Path) -> ModuleType:
    module = ModuleType(module_name(path))
    module.__file__ = str(path)
    sys.modules[module.__name__] = module  # pydantic and LangGraph resolve annotations through it
    with blaming(Origin(path, str(path))):
        exec(compile(read_text(path), str(path), "exec"), vars(module))
    return module
