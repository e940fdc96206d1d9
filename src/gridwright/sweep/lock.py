"""Keeps a second process out of a run. The system frees the lock however its holder ends."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from gridwright.errors import InputError


@contextmanager
def sole_writer(folder: Path) -> Iterator[None]:
    lock = FileLock(folder / "run.lock", blocking=False)
    try:
        folder.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout as error:
        raise InputError(f"{folder}: another process is running it. Wait for that, or choose another --out.") from error
    except OSError as error:
        raise InputError(f"{folder}: cannot be opened as a run ({error.strerror}). Choose another folder.") from error
    try:
        yield
    finally:
        lock.release()
