"""Runs a job under bubblewrap: what the code can see, its scratch folder, and the watch that enforces the caps."""

import errno
import functools
import json
import os
import selectors
import shutil
import signal
import site
import stat
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile

from gridwright.errors import InputError
from gridwright.isolation.interpreters import SHELL, Interpreter, find_interpreter
from gridwright.isolation.job import DATA, SCRATCH, Cap, Caps, Finished, Job, Language
from gridwright.isolation.syscalls import seccomp_program

_CURE = (
    "It needs Linux, bubblewrap 0.8 or later (apt install bubblewrap), and the right to make user namespaces, "
    "which a container or AppArmor may withhold: see docs/isolation.md. Code is never run unconfined."
)
_TRIALS = {"python": "import numpy", "octave": "1;"}
_OPEN_FILES = 128
_CHECK_EVERY_S = 0.02
# The shell sets the limits, says that the walls are up, and waits for its input to close before it becomes the code.
_LAUNCHER = 'ulimit -v {memory_kb} && ulimit -n {open_files} && ulimit -c 0 && echo && {{ read go; exec "$@"; }}'
_NOBODY = "65534"
_NAMESPACES = (
    *("--unshare-all", "--unshare-user", "--uid", _NOBODY, "--gid", _NOBODY, "--cap-drop", "ALL"),
    *("--hostname", "confined", "--new-session", "--die-with-parent"),
    "--as-pid-1",  # so that bubblewrap outlives the code, and waiting for it leaves nothing behind
)
# A numerical library that cannot start its threads gives up.
_ENVIRONMENT = {"HOME": SCRATCH, "TMPDIR": SCRATCH, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


class Scratch:
    """A run's only writable folder: a private tmpfs, which we hold open so as to read it after the run ends."""

    def __init__(self, pid: int, caps: Caps) -> None:
        self._folder = os.open(f"/proc/{pid}/root{SCRATCH}", os.O_RDONLY | os.O_DIRECTORY)
        self._caps = caps

    def close(self) -> None:
        os.close(self._folder)

    def is_full(self) -> bool:
        """Whether the space or the file count is used up. Empty files count, as they take kernel memory."""
        usage = os.fstatvfs(self._folder)
        return usage.f_bavail == 0 or usage.f_files - usage.f_ffree > self._caps.files

    def write(self, name: str, text: str) -> None:
        with open(name, "wb", opener=self._open) as file:
            file.write(text.encode(errors="replace"))

    def read(self, name: str) -> bytes | None:
        """A regular file's bytes. None for a link, a pipe or a huge sparse file that the code left under this name."""
        with suppress(OSError), open(name, "rb", opener=self._open) as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode) and status.st_size <= self._caps.disk_mb * 2**20:
                return file.read()
        return None

    def _open(self, name: str, flags: int) -> int:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, 0o600, dir_fd=self._folder)


def run_confined(job: Job) -> Finished:
    """Run code in the sandbox, and wait for it to end. An error in the code is reported in the result.

    Args:
        job: The code, its files and its limits.

    Raises:
        InputError: This machine cannot confine it.
    """
    interpreter = find_interpreter(job.language)
    with _sandbox(job, interpreter) as (process, pid), closing(Scratch(pid, job.caps)) as scratch:
        try:
            for name, text in (*job.files, (interpreter.script, job.code)):
                scratch.write(name, text)
        except OSError as error:
            if error.errno != errno.ENOSPC:
                raise
            return Finished(1, "", "", "disk", {})
        stdout, stderr, stopped_by = _watch(process, pid, scratch, job.caps)
        if stopped_by:
            _end(process, pid)
        exit_code = process.wait()
        results = {name: content for name in job.results if (content := scratch.read(name)) is not None}
    return Finished(exit_code, stdout, stderr, stopped_by, results)


@functools.cache
def require_confinement(language: Language) -> None:
    """Check that this machine can run confined code. Call it in a tool set's `make`, before anything is spent.

    Args:
        language: `python` or `octave`.

    Raises:
        InputError: A trial run failed. The message says what to install or allow.
    """
    _bubblewrap()
    trial = run_confined(Job(language, _TRIALS[language]))
    if not trial.ok:
        cause = trial.stderr.strip() or f"exit code {trial.exit_code}"
        raise InputError(f"{find_interpreter(language).program} does not work when confined: {cause}")


def _bubblewrap() -> str:
    if not (found := shutil.which("bwrap")):
        raise InputError(f"Models' code cannot be confined, as bwrap is not on the PATH. {_CURE}")
    return found


@contextmanager
def _sandbox(job: Job, interpreter: Interpreter) -> Iterator[tuple[subprocess.Popen[bytes], int]]:
    """Bubblewrap, and the id of the one process inside it, which has not yet started the code."""
    launcher = _LAUNCHER.format(memory_kb=job.caps.memory_mb * 1024, open_files=_OPEN_FILES)
    with TemporaryFile(buffering=0) as seccomp:
        seccomp.write(seccomp_program(threads=interpreter.needs_threads))
        seccomp.seek(0)
        command = [_bubblewrap(), *view_arguments(job, interpreter), "--seccomp", str(seccomp.fileno())]
        info_in, info_out = os.pipe()
        command += ["--info-fd", str(info_out), str(SHELL), "-c", launcher, "sh"]
        command += [str(interpreter.program), *interpreter.options, interpreter.script]
        with os.fdopen(info_in, "rb") as info:
            with os.fdopen(info_out, "wb"):
                pipe, passed = subprocess.PIPE, (seccomp.fileno(), info_out)
                process = subprocess.Popen(command, 0, stdin=pipe, stdout=pipe, stderr=pipe, env={}, pass_fds=passed)
            description = info.read()
    with process:
        assert process.stdout and process.stderr
        if not process.stdout.read(1):
            cause = process.stderr.read().decode(errors="replace").strip()
            raise InputError(f"Models' code cannot be confined, as bubblewrap did not start ({cause}). {_CURE}")
        pid = json.loads(description)["child-pid"]
        try:
            yield process, pid
        finally:
            _end(process, pid)


def _end(process: subprocess.Popen[bytes], pid: int) -> None:
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        process.wait()


def _watch(process: subprocess.Popen[bytes], pid: int, scratch: Scratch, caps: Caps) -> tuple[str, str, Cap | None]:
    """Lets the code start, and gathers its output. Bubblewrap holds both pipes, so the code cannot end them early."""
    assert process.stdin and process.stdout and process.stderr
    process.stdin.close()
    deadline_s, room_bytes = time.monotonic() + caps.time_s, caps.output_kb * 1024
    stdout, stderr = bytearray(), bytearray()
    stopped_by: Cap | None = None
    with selectors.DefaultSelector() as pipes:
        pipes.register(process.stdout, selectors.EVENT_READ, stdout)
        pipes.register(process.stderr, selectors.EVENT_READ, stderr)
        while pipes.get_map() and not stopped_by:
            for pipe, _ in pipes.select(_CHECK_EVERY_S):
                if not (chunk := os.read(pipe.fd, 65536)):
                    pipes.unregister(pipe.fileobj)
                pipe.data.extend(chunk[: max(room_bytes, 0)])
                room_bytes -= len(chunk)
            if room_bytes < 0:
                stopped_by = "output"
            elif scratch.is_full():
                stopped_by = "disk"
            elif _count_threads(pid) > caps.threads:
                stopped_by = "threads"
            elif time.monotonic() > deadline_s:
                stopped_by = "time"
    return stdout.decode(errors="replace"), stderr.decode(errors="replace"), stopped_by


def _count_threads(pid: int) -> int:
    with suppress(FileNotFoundError, ProcessLookupError):
        return len(list(Path(f"/proc/{pid}/task").iterdir()))
    return 0


def view_arguments(job: Job, interpreter: Interpreter) -> list[str]:
    """Bubblewrap's arguments that set which files and variables the code can see."""
    shown = {path: path for path in interpreter.paths}
    for name, folder in job.folders:
        if not Path(folder).is_dir():
            raise InputError(f"{folder}: not a folder, so confined code cannot be given it. Check the path.")
        shown[Path(DATA, name)] = Path(folder)
    covered = _private_places_in(shown)

    arguments = [*_NAMESPACES, "--size", str(job.caps.disk_mb * 2**20), "--tmpfs", SCRATCH, "--chdir", SCRATCH]
    for place in sorted({*shown, *covered}):  # a folder sorts before what is in it
        arguments += ["--ro-bind", str(shown[place]), str(place)] if place in shown else ["--tmpfs", str(place)]
    # There is no /proc, but the loader reads this link to find libraries that lie beside the program.
    arguments += ["--symlink", str(interpreter.program), "/proc/self/exe"]
    for place in (*covered, Path("/")):
        arguments += ["--remount-ro", str(place)]
    for variable in (_ENVIRONMENT | dict(interpreter.environment)).items():
        arguments += ["--setenv", *variable]
    return arguments


def _private_places_in(shown: dict[Path, Path]) -> set[Path]:
    """Where a shown folder holds something private, as a standard library holds its site-packages."""
    package = Path(__file__).parents[1]
    private = [Path.home(), Path.cwd(), package, Path(sys.prefix)]
    private += map(Path, site.getsitepackages([sys.prefix, sys.base_prefix]))
    existing = {folder.resolve() for folder in private if os.access(folder, os.X_OK)}
    sources = {place: source.resolve() for place, source in shown.items()}
    return {
        place / folder.relative_to(source)
        for folder in existing
        for place, source in sources.items()
        if folder != source and folder.is_relative_to(source)
    }
