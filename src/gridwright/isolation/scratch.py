"""A confined run's only writable folder, seen from outside."""

import os
import stat
from contextlib import suppress

from gridwright.isolation.job import SCRATCH, Caps


class Scratch:
    """The folder is a tmpfs that only the run has mounted. Holding it open keeps it after the run has ended."""

    def __init__(self, pid: int, caps: Caps) -> None:
        self._folder = os.open(f"/proc/{pid}/root{SCRATCH}", os.O_RDONLY | os.O_DIRECTORY)
        self._caps = caps

    def close(self) -> None:
        os.close(self._folder)

    def is_full(self) -> bool:
        """Files are counted too: an empty one takes no space, but it does take the kernel's memory."""
        usage = os.fstatvfs(self._folder)
        return usage.f_bavail == 0 or usage.f_files - usage.f_ffree > self._caps.files

    def write(self, name: str, text: str) -> None:
        with open(name, "wb", opener=self._open) as file:
            file.write(text.encode(errors="replace"))

    def read(self, name: str) -> bytes | None:
        """The code chose what has this name, so a link, a pipe or a vast sparse file counts as no file."""
        with suppress(OSError), open(name, "rb", opener=self._open) as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_size <= self._caps.disk_mb * 2**20:
                return file.read()
        return None

    def _open(self, name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=self._folder)
