"""What goes into a confined run and what comes out. All of it is plain, hashable data."""

from dataclasses import dataclass
from typing import Literal, NamedTuple

Language = Literal["python", "octave"]
Cap = Literal["time", "threads", "disk", "output"]

SCRATCH = "/scratch"
DATA = "/data"


class Caps(NamedTuple):
    """Limits on confined code. It is always a single process, so the memory cap covers all of it.

    Attributes:
        time_s: Seconds on the wall clock.
        memory_mb: Address space.
        threads: For Octave, which cannot start without a second one. Python gets one.
        disk_mb: The size of the scratch folder.
        files: The number of files in it.
        output_kb: Standard output and standard error together.
    """

    time_s: float = 20.0
    memory_mb: int = 2048
    threads: int = 8
    disk_mb: int = 64
    files: int = 4096
    output_kb: int = 64


@dataclass(frozen=True)
class Job:
    """Code to run in the sandbox, with all that it may read.

    Attributes:
        language: `python` or `octave`.
        code: The program's text.
        files: Pairs of a file name and its text. They are put in the scratch folder, which is the working folder.
        folders: Pairs of a name and a folder on this machine, which the code can read at `/data/<name>`.
        results: The names of files to bring back from the scratch folder.
        caps: Its limits.
    """

    language: Language
    code: str
    files: tuple[tuple[str, str], ...] = ()
    folders: tuple[tuple[str, str], ...] = ()
    results: tuple[str, ...] = ()
    caps: Caps = Caps()  # noqa: RUF009 (a tuple)

    def __post_init__(self) -> None:
        for name in (*dict(self.files), *dict(self.folders), *self.results):
            if "/" in name or name in ("", ".", ".."):
                raise ValueError(f"{name!r} is not a plain file name")


@dataclass(frozen=True)
class Finished:
    """How a job ended. A refused allocation or fork is an error inside the code, and shows in `stderr`.

    Attributes:
        exit_code: The interpreter's exit code.
        stdout: What the code printed.
        stderr: Its error output.
        stopped_by: The cap that stopped it, if any: `time`, `threads`, `disk` or `output`.
        results: The contents of those of the job's `results` that the code wrote.
    """

    exit_code: int
    stdout: str
    stderr: str
    stopped_by: Cap | None
    results: dict[str, bytes]

    @property
    def ok(self) -> bool:
        """Whether the code ran to its end with no error."""
        return self.exit_code == 0 and self.stopped_by is None
