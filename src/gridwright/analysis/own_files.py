"""Writes reports and exports into a folder without overwriting or deleting any of the user's files."""

import errno
import hashlib
import json
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from itertools import count
from pathlib import Path
from typing import TypeVar

from gridwright.errors import InputError
from gridwright.files import drafted, read_json, write_whole

T = TypeVar("T")

_RECORD = ".gridwright-files.json"
_NOT_WRITABLE = (errno.EACCES, errno.EPERM, errno.EROFS)


class OwnFiles:
    """A folder, with a record of what Gridwright wrote there. A file that has been edited since is the user's."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self.folder, self.notices = folder, list[str]()
        try:
            self._hashes = read_json(folder / _RECORD, dict[str, list[str]])
        except InputError:  # with no record, every file counts as the user's
            self._hashes = {}
        self._save()  # so that a folder which cannot be written is found before any work is done

    def adopt(self, paths: Iterable[Path]) -> None:
        """Records files from before the folder had a record as ours. A name already on record is left as it is."""
        for path in paths:
            if path.is_file():
                self._hashes.setdefault(self._name(path), [_hash(path)])

    def place_for(self, path: Path, *, is_folder: bool = False) -> Path:
        """The path itself or, if the user has something there, the first free one of `name-2`, `name-3` and so on."""
        for number in count(1):
            place = path.with_stem(f"{path.stem}-{number}") if number > 1 else path
            if not (place.exists() or place.is_symlink()) or (place.is_dir() if is_folder else self._owns(place)):
                break
        if place != path:
            self.notices.append(f"{path} is yours, or was edited, so it is left alone. Wrote {place.name} beside it.")
        return place

    def write(self, contents: Mapping[Path, Callable[[Path], object]]) -> None:
        """Each function writes one file, to the path that it is given. The keys must come from `place_for`."""
        with ExitStack() as drafts:
            for path, write in contents.items():
                write(draft := drafts.enter_context(drafted(path)))
                # The old hash stays on record with the new, in case we are killed before the file is replaced.
                self._hashes[self._name(path)] = [*([_hash(path)] if self._owns(path) else []), _hash(draft)]
            self._save()

    def remove(self, paths: Iterable[Path]) -> None:
        """Deletes those of these files that Gridwright wrote and nobody has edited."""
        for path in filter(self._owns, paths):
            path.unlink()

    def _owns(self, path: Path) -> bool:
        known = self._hashes.get(self._name(path), [])
        return bool(known) and path.is_file() and not path.is_symlink() and _hash(path) in known

    def _name(self, path: Path) -> str:
        return path.relative_to(self.folder).as_posix()

    def _save(self) -> None:
        write_whole(self.folder / _RECORD, json.dumps(self._hashes))


def beside_run(run: Path, write: Callable[[OwnFiles], T]) -> T:
    """Calls `write` on the run's folder or, if that is read-only, on `<run>-report` in the working folder."""
    try:
        return write(OwnFiles(run))
    except OSError as error:
        if error.errno not in _NOT_WRITABLE:
            raise
    files = OwnFiles(Path(f"{run.resolve().name}-report"))
    files.notices.append(f"{run} is read-only, so {files.folder} is used. --out names another place.")
    return write(files)


def _hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()
