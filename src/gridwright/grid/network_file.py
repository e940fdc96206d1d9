"""Loads and saves pandapower JSON, of any version, without letting the file import, run or read anything."""

import copy
import json
import threading
import warnings
from functools import cache
from importlib import import_module
from typing import Any
from unittest.mock import patch

from gridwright.errors import InputError
from gridwright.files import parse_json
from gridwright.grid.state import Network
from gridwright.grid.vetting import TABLES, tag_of, vet

_NET = ("pandapower.auxiliary", "pandapowerNet")
_CONVERTING = threading.Lock()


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
    if lean:  # empty tables and old results take most of the loading time, and change no power flow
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
