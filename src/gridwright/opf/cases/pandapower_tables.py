"""Reads the cells of a pandapower network's tables, as they are really saved, and refuses what we do not model."""

from typing import Any

import numpy as np
import pandas as pd

from gridwright.opf.cases.equipment import Flags, Floats, Ints, Names

_NOT_MODELLED = ("svc", "tcsc", "ssc", "vsc", "vsc_stacked", "vsc_bipolar", "line_dc", "load_dc", "source_dc")
_UNLIMITED = 1e9  # what pandapower and its converters write for no limit


class NetTable:
    """One table. A column that is missing reads like one that is empty. Faults raise ValueError."""

    def __init__(self, net: Any, key: str, rows: Flags | None = None) -> None:
        self.key, self.frame = key, net[key] if rows is None else net[key][rows]
        if not self.frame.index.is_unique:
            raise ValueError(f"net.{key} has the index {self.frame.index[self.frame.index.duplicated()][0]} twice")
        self._buses = net.bus.index

    def __len__(self) -> int:
        return len(self.frame)

    def names(self, part: str = "") -> Names:
        given = self.frame["name"].tolist() if "name" in self.frame else [None] * len(self)
        return Names.of(self.key, self.frame.index, [None if pd.isna(each) else str(each) for each in given], part)

    def numbers(self, column: str, default: float | Floats = np.nan) -> Floats:
        if column not in self.frame or not len(self):
            return np.full(len(self), default, dtype=float)
        cells = self.frame[column]
        values = pd.to_numeric(cells, errors="coerce").to_numpy(dtype=float, na_value=np.nan)
        self.refuse(np.isnan(values) & cells.notna().to_numpy(), f"has a {column} that is not a number")
        return np.where(np.isnan(values), default, values)

    def limits(self, column: str) -> Floats:
        """A column of limits, with NaN where there is no limit."""
        values = self.numbers(column)
        return np.where(abs(values) < _UNLIMITED, values, np.nan)

    def required(self, column: str) -> Floats:
        """A column of numbers that every element in service must have."""
        values = self.numbers(column)
        self.refuse(~np.isfinite(values) & self.in_service, f"has no {column}")
        return np.where(np.isfinite(values), values, 0.0)

    def flags(self, column: str, default: bool) -> Flags:
        return np.asarray(self.numbers(column, float(default)) != 0)

    @property
    def in_service(self) -> Flags:
        return self.flags("in_service", True)

    def buses(self, column: str = "bus") -> Ints:
        """The place in net.bus of each element's bus."""
        places: Ints = self._buses.get_indexer(self.numbers(column))
        self.refuse(places < 0, f"has a {column} that is not in net.bus")
        return places

    def refuse(self, faulty: Flags, fault: str) -> None:
        if faulty.any():
            raise ValueError(f"{self.names().describe(int(faulty.argmax()))} {fault}")


def refuse_what_we_cannot_model(net: Any) -> None:
    for key in _NOT_MODELLED:
        if key in net:
            table = NetTable(net, key)
            table.refuse(table.in_service, f"is in service, and we do not model net.{key}. Replace it, or take it out")
    if net.user_pf_options.get("tdpf"):
        raise ValueError("user_pf_options asks for tdpf, and we do not model line temperatures that follow the flow")


def voltage_dependent_loads(net: Any) -> list[str]:
    loads = NetTable(net, "load")
    if not net.user_pf_options.get("voltage_depend_loads", True):
        return []
    return [
        f"{loads.names()[some].listed()} has a {column}, and we do not model loads that depend on voltage"
        for column in loads.frame.columns
        if str(column).startswith(("const_z_", "const_i_"))
        and (some := (loads.numbers(column, 0.0) != 0) & loads.in_service).any()
    ]


def left_out(net: Any) -> list[str]:
    """Warnings about parts that we ignore, as plain `runpp` and `runopp` do, but that a user may expect to act."""
    controllers, switches, warnings = NetTable(net, "controller"), NetTable(net, "switch"), []
    if controllers.in_service.any():
        warnings.append("net.controller is not run: taps, shunt steps and setpoints stay as the tables have them.")
    if (rated := switches.flags("closed", True) & (switches.numbers("in_ka") > 0)).any():
        warnings.append(f"The in_ka of a switch is no limit here, as in runopp: {switches.names()[rated].listed()}.")
    return warnings
