"""Finds an interpreter and the files that it needs in order to run."""

import functools
import os
import re
import shutil
import subprocess
import sys
import sysconfig
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from gridwright.errors import InputError
from gridwright.isolation.job import Language

SHELL = Path("/bin/sh")
PYTHON_PACKAGES = ("numpy", "scipy")


@dataclass(frozen=True)
class Interpreter:
    program: Path
    options: tuple[str, ...]
    script: str  # the name under which the code is saved
    environment: Mapping[str, str]
    paths: tuple[Path, ...]  # files and folders, shown where they are on the host
    needs_threads: bool = False


@functools.cache
def find_interpreter(language: Language) -> Interpreter:
    return _python() if language == "python" else _octave()


def _python() -> Interpreter:
    """The Python that this one's virtual environment was made from, with NumPy and SciPy as its only packages."""
    program = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
    standard_library = Path(sysconfig.get_path("stdlib")).resolve()
    packages = [Path(spec.origin).parent for name in PYTHON_PACKAGES if (spec := find_spec(name)) and spec.origin]
    bundled_libraries = [package.with_suffix(".libs") for package in packages]
    # NumPy's _core and linalg load every library that the two packages need.
    extensions = [*standard_library.glob("lib-dynload/*.so"), *packages[0].glob("[_l]*/*.so")]
    return Interpreter(
        program,
        ("-u", "-X", "utf8"),  # unbuffered, so that what was printed survives a stop
        "main.py",
        {"PYTHONPATH": os.pathsep.join({str(package.parent): None for package in packages}), "PYTHONHASHSEED": "0"},
        _with_libraries(program, extensions, [standard_library, *packages, *bundled_libraries]),
    )


def _octave() -> Interpreter:
    if not (found := shutil.which("octave-cli")):
        raise InputError("GNU Octave is needed, and octave-cli is not on the PATH. Install it: apt install octave")
    program = Path(found).resolve()
    home = program.parents[1]
    folders = [home / level / "octave" for level in ("share", "lib", "lib64", "libexec")]
    options = ("--norc", "--no-history", "--quiet")
    paths = _with_libraries(program, [], folders)
    return Interpreter(program, options, "main__.m", {"OCTAVE_HOME": str(home)}, paths, needs_threads=True)


def _with_libraries(program: Path, extensions: Iterable[Path], own_folders: Iterable[Path]) -> tuple[Path, ...]:
    """The C library's folder is shown whole, as a mount for each library in it would slow every start.

    Any other library is shown alone, because its folder may hold anything.
    """
    listing = subprocess.run(["ldd", SHELL, program, *extensions], capture_output=True, text=True, check=False).stdout
    libraries = {Path(os.path.normpath(path)) for path in re.findall(r"^\t(?:.* => )?(/.*) \(0x", listing, re.M)}
    system = {library.parent for library in libraries if library.name.startswith("libc.so")}
    folders = {*system, *(folder.resolve() for folder in system), *filter(Path.is_dir, own_folders)}

    def outside_the_folders(path: Path) -> Path | None:
        """Where a file must be mounted, if anywhere. A link may lead out of a folder, as Debian's BLAS does."""
        if folders.isdisjoint(path.parents):
            return path
        return outside_the_folders(Path(os.path.normpath(path.parent / path.readlink()))) if path.is_symlink() else None

    # ldd lists a file once, though it may be loaded under several names, as conda's BLAS is.
    real_files = {library.resolve() for library in libraries}
    links = (link for folder in {each.parent for each in libraries} - folders for link in folder.glob("*.so.*"))
    aliases = (link for link in links if link.is_symlink() and link.resolve() in real_files)
    files = filter(Path.exists, {SHELL, program, Path("/etc/ld.so.cache"), *libraries, *aliases})
    return tuple(sorted({*folders, *filter(None, map(outside_the_folders, files))}))
