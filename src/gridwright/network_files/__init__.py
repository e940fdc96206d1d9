"""The one reader of users' network files, behind `restore`, `opf` and `generate`. It never loads a pickle."""

import logging
import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from gridwright.errors import InputError, first_few
from gridwright.files import read_text

# By suffix: the format's name, and the module of this package whose `read(path)` gives a network and its notes.
_CONVERTERS = {
    ".m": ("MATPOWER", "matpower"),
    ".mat": ("MATPOWER", "matpower"),
    ".xlsx": ("pandapower Excel", "excel"),
    ".zip": ("CGMES", "cgmes"),
    ".xml": ("CGMES", "cgmes"),
    ".uct": ("UCTE", "ucte"),
    ".ucte": ("UCTE", "ucte"),
    ".raw": ("PSS/E RAW", "psse"),
}
_FORMATS = "pandapower .json and .xlsx, MATPOWER .m and .mat, CGMES as a .zip or a folder, UCTE .uct and PSS/E .raw"
_PICKLES = (".p", ".pkl", ".pickle")


class Read(NamedTuple):
    net: Any  # a pandapower network
    notes: list[str]  # what the file holds and the network does not


def is_matpower(path: Path) -> bool:
    return path.suffix.lower() in (".m", ".mat")


def read_network(path: Path) -> Read:
    """The network in a file of any format that we read. The format is told by the suffix."""
    suffix = ".zip" if path.is_dir() else path.suffix.lower()
    if suffix in _PICKLES:
        raise InputError(f"{path}: a pickle can run code, so it is never loaded. Save it with pandapower.to_json.")
    if suffix not in _CONVERTERS:
        return Read(_read_json(path), [])
    format_name, module = _CONVERTERS[suffix]
    read = import_module(f"{__name__}.{module}").read
    try:
        with _quiet():
            net, notes = read(path)
    except InputError:
        raise
    except Exception as error:  # converters raise whatever their first bad field happens to cause
        raise InputError(f"{path}: cannot be read as {format_name} ({type(error).__name__}: {error}).") from error
    if net.bus.empty:
        raise InputError(f"{path}: no bus was found in it, when read as {format_name}.")
    return Read(net, notes)


def note_on(what: str, elements: Iterable[object]) -> list[str]:
    """For a converter: one note that names the first few of the elements, or no note if there is none."""
    return [f"{what}: {names}."] if (names := first_few(elements)) else []


def _read_json(path: Path) -> Any:
    from gridwright.grid.network_file import load_whole_net
    from gridwright.grid.state import Network

    try:
        return load_whole_net(Network.from_text(read_text(path), str(path)))
    except InputError as error:
        if path.suffix.lower() == ".json" or not path.exists():
            raise
        raise InputError(f"{error} The suffix tells the format, and these are read: {_FORMATS}.") from error


@contextmanager
def _quiet() -> Iterator[None]:
    """Converters log their every step. What a user needs to know is in the notes."""
    before = logging.root.manager.disable
    logging.disable(logging.CRITICAL)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(before)
