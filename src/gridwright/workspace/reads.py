"""Notes the files that plug-ins read, by a Python audit hook, so that an edit to one is noticed like any other.

The notes last as long as the process, because so does a module that read a file when it was imported.
A file that a plug-in writes is its own state and no input, so it is left out.
"""

import importlib.util
import os
import stat
import sys
import sysconfig
import time
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from types import FrameType
from typing import Any, NamedTuple

from gridwright.workspace.finder import PACKAGE
from gridwright.workspace.sources import Sources, file_digest, is_installed

_EVENTS = {"open", "os.listdir", "os.scandir", "os.remove", "os.rename", "sqlite3.connect", "subprocess.Popen"}
_FEW_FILES = 100
_WRITING = os.O_WRONLY | os.O_CREAT | os.O_TRUNC  # "r+" alone may only read, as numpy.memmap does by default
_NO_INPUTS = ("/proc/", "/sys/", sysconfig.get_path("stdlib") + os.sep, f"{PACKAGE}{os.sep}")
# What the engine opens, even when a plug-in's call led there, is stamped in other ways.
_ENGINE = tuple(f"{PACKAGE / layer}{os.sep}" for layer in ("sweep", "workspace", "episode", "llm", "store"))

_Stat = tuple[int, int] | None  # a file's time of change and its size; None if it is absent
_Log = list[tuple[Path | None, Path]]  # a reader and its file, or None and an output


class _Seen(NamedTuple):
    stat: _Stat
    digest: str


class ReadTracker:
    """Reports the files that one arm's plug-ins read."""

    def __init__(self, log: _Log, seen: Mapping[Path, _Seen], code: set[Path], reached: set[Path]) -> None:
        self._log, self._seen, self._code, self._reached = log, seen, code, reached
        self._waiting, self._position = set(reached), len(log)

    def news(self) -> dict[Path, str | None]:
        """Since the last call: the hash of each file that was read, and None for each that has proved to be output."""
        events, paths, self._waiting = self._log[self._position :], self._waiting, set()
        self._position += len(events)
        for reader, path in events:
            if reader is None or reader in self._reached:
                paths.add(path)
                self._reached.update([path] if reader else [])
        return {path: seen.digest if (seen := self._seen.get(path)) else None for path in paths - self._code}


class Reads:
    """The process's record of which plug-in read which file, and of what the file held then."""

    def __init__(self) -> None:
        self.edited: Path | None = None  # a file that was read again during this start, and had changed
        self._log: _Log = []
        self._hooked, self._since_ns = False, 0
        self._code: dict[Path, set[Path]] = {}  # by a plug-in's home
        self._watched: set[str] = set()  # all of that code, as frames name it
        self._own_folders: set[Path] = set()  # installed packages that are the user's
        self._read_by = defaultdict[Path, set[Path]](set)  # by the file whose code read them
        self._seen: dict[Path, _Seen] = {}
        self._written: set[Path] = set()
        self._unsure: set[Path] = set()  # another process, or compiled code, may read or write these

    def begin(self) -> bool:
        """Starts a run. Forgets the modules of plug-ins that have been edited, and says whether there were any."""
        touched = {path: seen for path, seen in list(self._seen.items()) if _stat(path) != seen.stat}
        changed = {path for path, seen in touched.items() if file_digest(path) != seen.digest}
        self._seen.update({path: seen._replace(stat=_stat(path)) for path, seen in touched.items()})
        # An edit to a part's own file leaves the modules that it imports as they are.
        homes = self._code if changed else ()
        stale = changed.union(*(files for home in homes if ((files := self._reach(home)) - {home}) & changed))
        forgotten = False
        for name, module in list(sys.modules.items()) if stale else ():
            file = getattr(module, "__dict__", {}).get("__file__")
            if file and name != "__main__" and Path(file).absolute() in stale and getattr(module, "__spec__", None):
                forgotten = bool(sys.modules.pop(name))
        for path in changed:
            del self._seen[path]
            if path.suffix == ".py":
                with suppress(OSError):  # Python's own check misses an edit within the same second
                    Path(importlib.util.cache_from_source(str(path))).unlink()
        for path in stale:
            self._read_by.pop(path, None)
        importlib.invalidate_caches()
        self.edited, self._since_ns, self._written = None, time.time_ns(), set()
        return forgotten

    def watch(self, home: Path, sources: Sources | None = None) -> None:
        """Starts to record a plug-in's reads. Call it before its code runs, and again once its sources are known."""
        code = {*sources.files.values()} if sources else {*home.rglob("*.py")} if home.is_dir() else {home}
        self._code[home] = code if sources else code | self._code.get(home, set())
        self._watched.update(map(str, code))
        self._own_folders.update(path.parent for path in code if path.name == "__init__.py")
        for path in code - self._seen.keys():
            self._seen[path] = _Seen(_stat(path), file_digest(path))
        for path in sources.data if sources else ():
            self._note(path, [home], unsure=True)
        if not self._hooked:
            self._hooked = True
            sys.addaudithook(self._audit)
            self._follow_into_threads()

    def follow(self, homes: Collection[Path]) -> "ReadTracker":
        """A tracker of the files that these plug-ins have read or will read, other than their own code."""
        code = {path for home in homes for path in (home, *self._code.get(home, ()))}
        reached = {path for home in homes for path in self._reach(home)}
        return ReadTracker(self._log, self._seen, code, reached)

    def find_outputs(self, *, thoroughly: bool) -> None:
        """Counts a changed file as output if the hook cannot see who writes it.

        With many such files the check is slow, and is made only if `thoroughly` is set.
        """
        for path in list(self._unsure) if thoroughly or len(self._unsure) < _FEW_FILES else ():
            if (seen := self._seen.get(path)) and _stat(path) != seen.stat:
                self._note_written(path)

    def _reach(self, home: Path) -> set[Path]:
        """A plug-in's code, and all that it has read, through modules imported by a computed name too."""
        reached, waiting = set[Path](), {home, *self._code.get(home, ())}
        while waiting:
            reached.add(path := waiting.pop())
            waiting |= set(self._read_by.get(path, ())) - reached
        return reached

    def _follow_into_threads(self) -> None:
        """Credits a read in a pool's thread, as in `asyncio.to_thread(path.read_text)`, to the plug-in that asked."""
        submit = ThreadPoolExecutor.submit

        def submit_for_caller(pool: ThreadPoolExecutor, function: Any, /, *args: Any, **options: Any) -> Any:
            if readers := self._readers(sys._getframe(1), "open"):
                return submit(pool, _on_behalf_of, readers, function, *args, **options)
            return submit(pool, function, *args, **options)

        ThreadPoolExecutor.submit = submit_for_caller  # type: ignore[method-assign,assignment]

    def _audit(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event not in _EVENTS or not (readers := self._readers(sys._getframe(1), event)):
            return
        with suppress(OSError, ValueError, TypeError):  # the plug-in's own call will say what is wrong
            if event == "subprocess.Popen":
                _, words, folder, _ = arguments
                for word in [words] if isinstance(words, str | bytes) else words:
                    if os.path.isfile(path := Path(os.fsdecode(folder or ""), os.fsdecode(word))):  # noqa: PTH113
                        self._note(_absolute(path), readers, unsure=True)
            elif event in ("os.remove", "os.rename") or (event == "open" and arguments[2] & _WRITING):
                if event != "open" and arguments[-1] not in (None, -1):  # named within some other folder
                    return
                for name in arguments[: 2 if event == "os.rename" else 1]:
                    self._note_written(_absolute(name))
            elif event == "sqlite3.connect":
                self._note(_absolute(os.fsdecode(arguments[0]).removeprefix("file:").partition("?")[0]), readers, True)
            elif (path := _absolute(arguments[0] or ".")).suffix == ".pyc":
                self._note(Path(importlib.util.source_from_cache(str(path))), readers)
            else:
                self._note(path, readers, unsure=event != "open" or bool(arguments[2] & os.O_RDWR))

    def _readers(self, frame: FrameType | None, event: str) -> list[Path]:
        """The user's files on the stack, if a plug-in's is among them."""
        names: list[str] = []
        if frame and event != "open" and frame.f_code.co_filename.startswith("<frozen importlib"):
            return []
        while frame and not (name := frame.f_code.co_filename).startswith(_ENGINE):
            if name in self._watched or not (name.startswith(("<", *_NO_INPUTS)) or "-packages" in name):
                names.append(name)
            elif frame.f_code.co_name == "<module>" and not names:  # a library is setting itself up
                return []
            frame = frame.f_back
        if frame and frame.f_code is _on_behalf_of.__code__:
            names += map(str, frame.f_locals["readers"])
        return [] if self._watched.isdisjoint(names) else [_absolute(name) for name in names]

    def _note(self, path: Path, readers: Iterable[Path], unsure: bool = False) -> None:
        is_own = not self._own_folders.isdisjoint(path.parents) or str(path) in self._watched
        if path in self._written or (not is_own and (is_installed(path) or str(path).startswith(_NO_INPUTS))):
            return None
        if (now := _stat(path)) is None and path.exists():  # a pipe or a socket, which reading would drain
            return None
        if (seen := self._seen.get(path)) is None:
            if now and self._since_ns <= now[0] <= time.time_ns() and path.suffix != ".py":
                return self._note_written(path)  # by a program that the plug-in started
            self._seen[path] = _Seen(now, file_digest(path))
        elif now != seen.stat and file_digest(path) != seen.digest:
            if seen.stat is None or unsure or path in self._unsure:
                return self._note_written(path)
            self.edited = path
        (self._unsure.add if unsure else self._unsure.discard)(path)
        for reader in readers:
            if seen is None or path not in self._read_by[reader]:
                self._read_by[reader].add(path)
                self._log.append((reader, path))
        return None

    def _note_written(self, path: Path) -> None:
        if path not in self._written:
            self._written.add(path)
            self._seen.pop(path, None)
            self._unsure.discard(path)
            self._log.append((None, path))


def _on_behalf_of(readers: list[Path], function: Callable[..., Any], /, *args: Any, **options: Any) -> Any:
    """Keeps `readers` on a worker thread's stack."""
    return function(*args, **options)


def _absolute(name: Any) -> Path:
    return Path(os.path.abspath(os.fsdecode(name)))  # noqa: PTH100  a link is kept, as it can be pointed elsewhere


def _stat(path: Path) -> _Stat:
    try:
        facts = path.stat()
    except OSError:
        return None
    return (facts.st_mtime_ns, facts.st_size) if stat.S_ISREG(facts.st_mode) or stat.S_ISDIR(facts.st_mode) else None


READS = Reads()  # one for the process, as an audit hook cannot be removed
