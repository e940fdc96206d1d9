"""Loads pandapower JSON without letting the file import, run or read anything.

pandapower's loader imports whichever module a file names, and hands a table's other keys to pandas.
So every tagged object is checked against a list first, and pandapower sees only our rewrite of the
file: nothing can hide in a difference between two JSON parsers.
"""

import copy
import json
import re
from functools import cache
from typing import Any

from gridwright.errors import InputError
from gridwright.files import parse_json
from gridwright.grid.state import Network

_NET = ("pandapower.auxiliary", "pandapowerNet")
_TABLES = {(module, "DataFrame") for module in ("pandas", "pandas.core.frame")} | {
    (module, "Series") for module in ("pandas", "pandas.core.series")
}
_VALUES = {("builtins", name) for name in ("tuple", "set", "frozenset", "complex")} | {
    ("numpy", name) for name in ("array", "bool", "bool_", "int32", "int64", "uint32", "float32", "float64")
}
_KEYS = {"_module", "_class", "_object", "dtype", "orient", "typ", "is_multiindex", "is_multicolumn"} | {
    f"{axis}_{name}" for axis in ("index", "column") for name in ("name", "names")
}
_DTYPE = re.compile(r"(u?int|float|complex)\d*|bool(ean)?|object|str(ing)?|category|datetime64\[ns\]", re.I)


def vetted(network: Network) -> str:
    """The network's JSON, safe to load. Raises InputError for any object that is not plain data."""
    try:
        document = _vet(_document(network), network.source)
    except RecursionError as error:
        raise InputError(f"{network.source}: the JSON is nested too deeply.") from error
    # Empty tables and old results take most of the loading time, and change no power flow.
    document["_object"] = {
        name: value
        for name, value in document["_object"].items()
        if not name.startswith("res_") and not _is_empty_table(value)
    }
    return json.dumps(document)


def load_net(network: Network) -> Any:
    """A fresh pandapower net, with its own solver options cleared so that they cannot override ours."""
    import pandapower

    text = vetted(network)
    try:
        net = pandapower.from_json_string(text, convert=True, empty_dict_like_object=copy.deepcopy(_empty_net()))
    except Exception as error:
        raise InputError(f"{network.source}: pandapower cannot load it: {error!r}") from error
    net.user_pf_options = {}
    return net


def solver_options_in(network: Network) -> list[str]:
    """The names of the `user_pf_options` that the file sets and that loading clears."""
    options = _document(network)["_object"].get("user_pf_options")
    return sorted(options) if isinstance(options, dict) else []


def _document(network: Network) -> dict[str, Any]:
    document = parse_json(network.text, network.source)
    if not (isinstance(document, dict) and _tag(document) == _NET and isinstance(document.get("_object"), dict)):
        raise InputError(f"{network.source}: not a pandapower network. Save it with pandapower.to_json.")
    return document


@cache
def _empty_net() -> Any:
    import pandapower

    return pandapower.create_empty_network()


def _tag(node: dict[str, Any]) -> tuple[str, str]:
    return str(node.get("_module")), str(node.get("_class"))


def _is_empty_table(value: Any) -> bool:
    return isinstance(value, dict) and _tag(value) in _TABLES and value["_object"].endswith('"data": []}')


def _vet(node: Any, source: str) -> Any:
    if isinstance(node, list):
        return [_vet(item, source) if isinstance(item, list | dict) else item for item in node]
    if not isinstance(node, dict):
        return node
    if "_module" in node or "_class" in node:
        _check_tagged(node, source)
        if _tag(node) in _TABLES:
            table = _vet(parse_json(str(node["_object"]), f"{source}, in a table"), source)
            node = {key: _vet(value, source) for key, value in node.items()}
            return node | {"_object": json.dumps(table)}
    return {key: _vet(value, source) for key, value in node.items()}


def _check_tagged(node: dict[str, Any], source: str) -> None:
    tag = _tag(node)
    if tag != _NET and tag not in _TABLES and tag not in _VALUES:
        raise InputError(
            f"{source}: holds an object of class {'.'.join(tag)!r}. Only tables and plain values are "
            "loaded, because loading anything else can run code. Remove it and save the network again."
        )
    if tag == _NET and not isinstance(node.get("_object"), dict):
        raise InputError(f"{source}: holds a network packed as text. Save it again with pandapower.to_json.")
    dtypes = node.get("dtype") or {}
    names = dtypes.values() if isinstance(dtypes, dict) else [dtypes]
    odd = sorted(node.keys() - _KEYS) + [str(name) for name in names if not _DTYPE.fullmatch(str(name))]
    if odd or "_object" not in node:
        fault = f"the setting {odd[0]!r}" if odd else "no content"
        raise InputError(f"{source}: a {tag[1]} has {fault}. Save the network again with pandapower.to_json.")
