"""Refuses a network whose tables do not fit together, such as one with a load on a missing bus."""

import re
from typing import Any

import numpy as np

from gridwright.errors import InputError
from gridwright.grid.branches import SWITCHED_TABLES
from gridwright.grid.network_file import standard_columns

MAX_BUSES = 100_000
MAX_INDEX = 100_000_000  # pandapower makes arrays as long as the highest index
_TABLES = "bus line trafo trafo3w impedance switch ext_grid gen sgen load motor storage shunt ward xward dcline"
_BUS_COLUMNS = ("bus", "from_bus", "to_bus", "hv_bus", "mv_bus", "lv_bus")
_ESSENTIAL = re.compile(
    r"(\w+_)?bus|in_service|closed|et|element|p_mw|q_mvar|vm_pu|scaling|length_km|[rxc]_\w+_per_km|vkr?_percent|vn_.*kv"
)
_NUMBERS = r"(_mw|_mvar|_kv|_pu|_km|_percent|_mva|_degree|^scaling|^step|^max_step|^tap_(pos|min|max|neutral))$"
_SWITCHED = SWITCHED_TABLES | {"b": "bus"}


def check_tables(net: Any, source: str) -> None:
    """Raises InputError for such tables. Also restores the types of columns, which editing by hand tends to lose."""
    import pandas as pd

    if len(net.bus) > MAX_BUSES:
        raise InputError(f"{source}: has {len(net.bus)} buses, and the limit is {MAX_BUSES}.")
    for name in ("sn_mva", "f_hz"):
        if not (isinstance(net[name], int | float | np.number) and 0 < net[name] < np.inf):
            raise InputError(f"{source}: the network's {name} is {net[name]!r}. Set it to a number above 0.")
    for name in _TABLES.split():
        if not isinstance(table := net[name], pd.DataFrame):
            raise InputError(f"{source}: its {name} is not a table. Save the network with pandapower.to_json.")
        if len(table):
            if lost := [each for each in standard_columns(name) if _ESSENTIAL.fullmatch(each) and each not in table]:
                raise InputError(f"{source}: its {name} table has no column {lost[0]}. Add it.")
            _check_ids(net, name, source)
            _check_types(table, f"{source}: {name}")
    for kind, switches in net.switch.groupby("et", dropna=False):
        known = net[_SWITCHED[kind]].index if kind in _SWITCHED else []
        if len(lost := switches[~switches.element.isin(known)]):
            fault = f"names element {lost.element.iat[0]} of type {kind!r}, which does not exist"
            raise InputError(f"{source}: switch {lost.index[0]} {fault}. Correct or remove the switch.")


def _check_ids(net: Any, name: str, source: str) -> None:
    table = net[name]
    if table.index.dtype.kind not in "iu" or table.index.min() < 0 or table.index.max() > MAX_INDEX:
        raise InputError(f"{source}: the ids of {name} must be whole numbers from 0 to {MAX_INDEX}. Renumber them.")
    if table.index.has_duplicates:
        raise InputError(f"{source}: {name} {table.index[table.index.duplicated()][0]} is listed twice. Renumber one.")
    for column in table.columns.intersection(_BUS_COLUMNS):
        if len(lost := table[column][~table[column].isin(net.bus.index)]):
            fault = f"has {column} {lost.iat[0]}, which is not in the bus table"
            raise InputError(f"{source}: {name} {lost.index[0]} {fault}. Correct or remove it.")
        if table[column].dtype.kind not in "iu":
            table[column] = table[column].astype("int64")


def _check_types(table: Any, where: str) -> None:
    import pandas as pd

    for column in table.filter(regex=_NUMBERS).select_dtypes(object):
        numbers = pd.to_numeric(table[column], errors="coerce")
        if len(odd := table[column][numbers.isna() & table[column].notna()]):
            raise InputError(f"{where} {odd.index[0]}: {column} is {odd.iat[0]!r}, which is not a number.")
        table[column] = numbers.astype(float)
    for column in table.columns.intersection(["in_service", "closed"]):
        if len(odd := table[column][~table[column].isin([True, False])]):
            raise InputError(f"{where} {odd.index[0]}: {column} is {odd.iat[0]!r}. Set it to True or False.")
        table[column] = table[column].astype(bool)
