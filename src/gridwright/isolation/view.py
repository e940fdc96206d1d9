"""What confined code can see, as bubblewrap's arguments."""

import os
import site
import sys
from pathlib import Path

from gridwright.errors import InputError
from gridwright.isolation.interpreters import Interpreter
from gridwright.isolation.job import DATA, SCRATCH, Job

_NOBODY = "65534"
_NAMESPACES = (
    *("--unshare-all", "--unshare-user", "--uid", _NOBODY, "--gid", _NOBODY, "--cap-drop", "ALL"),
    *("--hostname", "confined", "--new-session", "--die-with-parent"),
    "--as-pid-1",  # so that bubblewrap outlives the code, and waiting for it leaves nothing behind
)
# A numerical library that cannot start its threads gives up.
_ENVIRONMENT = {"HOME": SCRATCH, "TMPDIR": SCRATCH, "OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}


def view_arguments(job: Job, interpreter: Interpreter) -> list[str]:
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
