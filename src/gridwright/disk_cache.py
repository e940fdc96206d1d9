"""Keeps between starts what is slow to work out only because it needs a large import, such as pandapower.

An entry is named by a hash of its inputs and of the code that made it, so an edit or an upgrade leaves it unused.
Nothing depends on the cache: an entry that cannot be written, read or trusted is worked out again.
"""

import hashlib
import os
import pickle
import platform
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any, Self, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

_KEPT_S = 30 * 24 * 3600
_SUFFIX = ".entry"
_HASH_BYTES = 32
_STARTED_NS = time.time_ns()


def kept_on_disk(*packages: str) -> Callable[[F], F]:
    """Marks a worker function whose result depends only on its arguments, our code and these packages."""

    def mark(function: F) -> F:
        vars(function)["kept_for_packages"] = packages
        return function

    return mark


class CacheEntry:
    """The place of one value, which was worked out from `inputs` by our code and `packages`."""

    def __init__(self, packages: tuple[str, ...], *inputs: object) -> None:
        code, folder = _code_stamp(packages), _folder()
        self._key = hashlib.sha256(pickle.dumps((code, inputs))).digest()
        self._path = folder / f"{self._key.hex()}{_SUFFIX}" if code and folder else None

    @classmethod
    def of_call(cls, function: Callable[..., Any], args: tuple[Any, ...]) -> Self | None:
        """The entry for a call, if its function is `kept_on_disk`."""
        packages = getattr(function, "kept_for_packages", None)
        return None if packages is None else cls(packages, function, args)

    def read(self) -> Any:
        """The value, or None."""
        if self._path:
            with suppress(OSError), self._path.open("rb") as file:
                # A pickle can run code, so only the user's own is loaded.
                is_own = sys.platform == "win32" or os.fstat(file.fileno()).st_uid == os.geteuid()
                checksum, content = file.read(_HASH_BYTES), file.read()
                if is_own and checksum == self._checksum(content):
                    return pickle.loads(content)
        return None

    def write(self, value: object) -> None:
        """Writes a draft and renames it, so that a run beside this one reads the whole entry or none."""
        if self._path:
            content = pickle.dumps(value)
            with suppress(OSError):
                self._path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
                _remove_old_entries(self._path.parent)
                with tempfile.NamedTemporaryFile(dir=self._path.parent, suffix=_SUFFIX, delete=False) as draft:
                    draft.write(self._checksum(content) + content)
                Path(draft.name).replace(self._path)

    def _checksum(self, content: bytes) -> bytes:
        return hashlib.sha256(self._key + content).digest()


def _folder() -> Path | None:
    if chosen := os.environ.get("GRIDWRIGHT_CACHE_DIR"):
        return Path(os.path.expanduser(chosen), "startup")  # noqa: PTH111  Path.expanduser can raise
    caches = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))  # noqa: PTH111
    return caches / "gridwright" / "startup" if caches.is_absolute() else None  # a user may have no home


@cache
def _remove_old_entries(folder: Path) -> None:
    for path in folder.glob(f"*{_SUFFIX}"):
        with suppress(OSError):  # another run may be first
            if path.stat().st_mtime < time.time() - _KEPT_S:
                path.unlink()


@cache
def _code_stamp(packages: tuple[str, ...]) -> str | None:
    """A hash of Python's version, every installed library's, and the size and time of each file of ours and of
    `packages`, by which Python too notices an edit.

    It is None if a file has changed since this process began, as the code in memory may then be the older.
    """
    specs = filter(None, map(find_spec, ("gridwright", *packages)))
    try:
        files = [file for spec in specs for home in spec.submodule_search_locations or () for file in _files_in(home)]
        installed = [each for place in sys.path if Path(place).is_dir() for each in os.scandir(place or ".")]
        files += [each for each in installed if each.name.endswith((".dist-info", ".egg-info"))]
        states = sorted((file.path, file.stat().st_size, file.stat().st_mtime_ns) for file in files)
    except OSError:
        return None
    if any(changed_ns > _STARTED_NS for _, _, changed_ns in states):
        return None
    return hashlib.sha256(repr((sys.version, platform.machine(), states)).encode()).hexdigest()


def _files_in(folder: str) -> Iterator[os.DirEntry[str]]:
    for each in list(os.scandir(folder)):
        if not each.is_dir():
            yield each
        elif each.name != "__pycache__":
            yield from _files_in(each.path)
