"""Loads and saves pandapower JSON, of any version, without letting the file import, run or read anything.

pandapower's loader imports whichever module a file names, and hands a table's other keys to pandas. So every tagged
object is checked against a list of plain data classes, and the loader sees only our rewrite of the file: nothing can
hide in a difference between two JSON parsers.
"""

import copy
import json
import re
import threading
import warnings
from collections.abc import Iterator
from enum import Enum
from functools import cache
from importlib import import_module
from typing import Any
from unittest.mock import patch

from gridwright.errors import InputError
from gridwright.files import parse_json
from gridwright.grid.state import Network

_NET = ("pandapower.auxiliary", "pandapowerNet")
_CONVERTING = threading.Lock()
Tag = tuple[str, str]

TABLES = {(module, "DataFrame") for module in ("pandas", "pandas.core.frame")} | {
    (module, "Series") for module in ("pandas", "pandas.core.series")
}
_NUMPY_NUMBERS = [f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)] + ["float32", "float64"]
_VALUES = {
    *(("builtins", name) for name in ("tuple", "set", "frozenset", "complex")),
    *(("numpy", name) for name in ("array", "bool", "bool_", *_NUMPY_NUMBERS)),
    *(("shapely", name) for name in ("Point", "LineString", "Polygon")),
    ("pandas", "Index"),
}
# What pandapower 2 and pandas 1 wrote for a list of ids, which today's versions cannot read back.
_LISTS_OF_IDS = {("pandas", name) for name in ("Int64Index", "UInt64Index", "RangeIndex")}
_KEYS = {"_module", "_class", "_object", "dtype", "orient", "typ", "is_multiindex", "is_multicolumn"} | {
    f"{axis}_{name}" for axis in ("index", "column") for name in ("name", "names")
}
_TIMES = r"(datetime|timedelta)64\[[mun]?s(, [\w/+:-]{1,40})?\]"
_DTYPE = re.compile(rf"(u?int|float|complex|<U)\d{{0,4}}|bool(ean)?|object|str(ing)?|category|{_TIMES}", re.I)
_PACKAGES_WITH_DATA = (
    "control",
    "timeseries",
    "protection.protection_devices.fuse",
    "protection.protection_devices.ocrelay",
)


def load_net(network: Network) -> Any:
    """A fresh pandapower net, with its own solver options cleared so that they cannot override ours."""
    net = _load(network, lean=True)
    net.user_pf_options = {}
    return net


def load_whole_net(network: Network) -> Any:
    """A fresh pandapower net with all that the file holds, results and solver options too."""
    return _load(network, lean=False)


def as_network(net: Any, source: str) -> Network:
    """The net as a compact file. Its results are cleared first."""
    import pandapower

    pandapower.reset_results(net)
    return Network.from_text(json.dumps(json.loads(pandapower.to_json(net))), source)


def solver_options_in(network: Network) -> list[str]:
    """The names of the `user_pf_options` that the file sets and that loading clears."""
    options = _entries(network)[0].get("user_pf_options")
    return sorted(options) if isinstance(options, dict) else []


def standard_columns(table: str) -> list[str]:
    """The columns that pandapower gives a new table."""
    return list(_model_net()[table].columns)


def _load(network: Network, *, lean: bool) -> Any:
    import pandapower

    entries, is_tagged = _entries(network)
    try:
        entries = vet(entries, network.source)
    except RecursionError as error:
        raise InputError(f"{network.source}: the JSON is nested too deeply.") from error
    # Empty tables take most of the loading time. The net that is filled in already has the standard ones.
    entries = {name: value for name, value in entries.items() if not _is_as_new(name, value)}
    if lean:  # other empty tables and old results change no power flow
        entries = {name: value for name, value in entries.items() if not (name[:4] == "res_" or _is_empty(value))}
    document = {"_module": _NET[0], "_class": _NET[1], "_object": entries} if is_tagged else entries
    # Converting an older format builds several empty networks, which costs more than all the rest.
    converter = import_module("pandapower.convert_format")
    try:
        with (
            _CONVERTING,
            patch.object(converter, "create_empty_network", _empty_net),
            warnings.catch_warnings(action="ignore"),
        ):
            net = pandapower.from_json_string(json.dumps(document), True, empty_dict_like_object=_empty_net())
        if net.bus.empty:
            raise InputError(f"{network.source}: the network has no bus.")
    except InputError:
        raise
    except Exception as error:
        raise InputError(f"{network.source}: pandapower cannot load it: {error!r}") from error
    return net


def _entries(network: Network) -> tuple[dict[str, Any], bool]:
    """The network's tables and values, and whether they were tagged as a network, as they are since pandapower 2."""
    document = parse_json(network.text, network.source)
    is_tagged = isinstance(document, dict) and tag_of(document) == _NET
    entries = document.get("_object") if is_tagged else document
    if is_tagged and isinstance(entries, str):
        entries = parse_json(entries, network.source)
    if not (isinstance(entries, dict) and "bus" in entries):
        raise InputError(f"{network.source}: not a pandapower network. Save it with pandapower.to_json.")
    return entries, is_tagged


def _empty_net() -> Any:
    return copy.deepcopy(_model_net())


@cache
def _model_net() -> Any:
    import pandapower

    return pandapower.create_empty_network()


def _is_empty(value: Any) -> bool:
    return isinstance(value, dict) and tag_of(value) in TABLES and value["_object"].endswith('"data": []}')


def _is_as_new(name: str, value: Any) -> bool:
    """Whether a table is empty, with just the columns and types that pandapower gives it in a new network."""
    if not (_is_empty(value) and (types := _standard_types().get(name))):
        return False
    is_plain = not any(setting for key, setting in value.items() if key.startswith(("index_", "column_", "is_multi")))
    return is_plain and value.get("dtype") == types and json.loads(value["_object"])["columns"] == list(types)


@cache
def _standard_types() -> dict[str, dict[str, str]]:
    tables = {name: table for name, table in _model_net().items() if hasattr(table, "columns")}
    return {name: {column: str(kind) for column, kind in table.dtypes.items()} for name, table in tables.items()}


def tag_of(node: dict[str, Any]) -> Tag:
    return str(node.get("_module")), str(node.get("_class"))


def vet(node: Any, source: str) -> Any:
    """A copy of a JSON value that is safe to load. Raises InputError for any object that is not plain data."""
    if isinstance(node, list):
        return [vet(item, source) if isinstance(item, list | dict) else item for item in node]
    if not isinstance(node, dict):
        return node
    if "_module" not in node and "_class" not in node:
        return {key: vet(value, source) for key, value in node.items()}
    if tag_of(node) in _LISTS_OF_IDS:
        node = node | {"_class": "Index"}
    tag = tag_of(node)
    is_packed = tag in TABLES or (tag not in _VALUES and _is_record(tag, source))
    if is_packed and "_state" in node and "_object" not in node:  # pandapower 2.1 wrote a controller's fields so
        return vet(node["_state"], source)
    _check_settings(node, source)
    settings = {key: vet(value, source) for key, value in node.items() if key != "_object"}
    content = node["_object"]
    if not (is_packed and (tag in TABLES or isinstance(content, str))):
        return settings | {"_object": vet(content, source)}
    content = parse_json(str(content), f"{source}, in a {tag[1]}")
    if tag not in TABLES and isinstance(content, dict):
        content.pop("net", None)  # old controllers held their network, and pandapower drops it too
    return settings | {"_object": json.dumps(vet(content, source))}


def _is_record(tag: Tag, source: str) -> bool:
    """True for a controller or the like, whose fields are packed as text; False for an enumeration."""
    if not tag[0].startswith("pandapower.") or tag not in _pandapower_classes():
        raise InputError(
            f"{source}: holds an object of class {'.'.join(tag)!r}. Only tables, plain values and pandapower's own "
            "data classes are loaded, because anything else can run code. Remove it and save the network again."
        )
    return not issubclass(_pandapower_classes()[tag], Enum)


@cache
def _pandapower_classes() -> dict[Tag, type]:
    """Loading one of these fills in its fields, and calls none of its methods."""
    from pandapower.io_utils import JSONSerializableClass

    for name in _PACKAGES_WITH_DATA:
        import_module(f"pandapower.{name}")
    found = (each for base in (JSONSerializableClass, Enum) for each in _descendants(base))
    return {(each.__module__, each.__name__): each for each in found if each.__module__.startswith("pandapower.")}


def _descendants(base: type) -> Iterator[type]:
    children: list[type] = base.__subclasses__()
    for child in children:
        yield child
        yield from _descendants(child)


def _check_settings(node: dict[str, Any], source: str) -> None:
    dtypes = node.get("dtype") or {}
    names = dtypes.values() if isinstance(dtypes, dict) else [dtypes]
    odd = sorted(node.keys() - _KEYS) + [str(name) for name in names if not _DTYPE.fullmatch(str(name))]
    if odd or "_object" not in node:
        fault = f"the setting {odd[0]!r}" if odd else "no content"
        raise InputError(f"{source}: a {node['_class']} has {fault}. Save the network again with pandapower.to_json.")
