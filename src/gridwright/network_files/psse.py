"""Reads PSS/E RAW through pypowsybl.

pandapower's own bridge to pypowsybl drops every shunt, so the network is built here from pypowsybl's tables. Buses
keep their PSS/E numbers.
"""

import logging
import re
from collections.abc import Iterator
from logging.handlers import BufferingHandler
from pathlib import Path
from typing import Any

import numpy as np
import pandapower as pp
import pandas as pd

from gridwright.errors import InputError, first_few
from gridwright.extras import require_extra
from gridwright.files import read_bytes
from gridwright.network_files import note_on
from gridwright.network_files.matpower import net_from_tables
from gridwright.opf.cases.columns import PQ

_SECTIONS = (
    "bus,load,fixed shunt,generator,branch,transformer,area,two-terminal DC,VSC DC,impedance correction,"
    "multi-terminal DC,multi-section line,zone,inter-area transfer,owner,FACTS,switched shunt,GNE,induction machine"
)
# How many fields at the start of a record are buses.
_BUS_FIELDS = {"load": 1, "fixed shunt": 1, "generator": 1, "branch": 2, "switching device": 2, "switched shunt": 1}
_QUOTED = r"'(?:[^']|'')*'" + r'|"[^"]*"'
_BEFORE_COMMENT = re.compile(f"({_QUOTED}|[^/])*")
_FIELD = re.compile(rf"\s*({_QUOTED}|[^\s,]*)\s*,?")  # commas and blanks both part fields, even in one line
_VERSIONS = (32, 33, 34, 35)
_WITH_ID = ("load", "fixed shunt", "generator", "branch")  # the field after the buses tells them apart

Records = dict[str, list[list[str]]]
_NOT_CARRIED = ("VSC DC", "impedance correction", "multi-terminal DC", "FACTS", "GNE", "induction machine")


def _read_records(path: Path) -> tuple[str, Records]:
    """The text for pypowsybl, and each section's lines as fields. Refuses what pypowsybl would drop silently."""
    text = read_bytes(path).decode("utf-8-sig", errors="replace")  # only names can hold other than ASCII
    text = re.sub("[\0\x1a\xa0]", " ", text)  # padding, DOS's end of file and no-break spaces
    if control := re.search("[\x01-\x08\x0e-\x1b]", text):
        line_number = text.count("\n", 0, control.start()) + 1
        raise InputError(f"{path}: line {line_number} has the control character {control[0]!r}. Remove it.")
    lines = [line for line in text.splitlines() if not line.startswith("@!")]
    header = _as_typed(lines[0]) if lines else []
    if len(header) < 3 or not re.fullmatch(r"[1-9]\d(\.\d*)?", header[2]):
        raise InputError(f"{path}: its first line gives no PSS/E version. Save it as RAW version 33, in UTF-8.")
    if (version := int(float(header[2]))) not in _VERSIONS:
        raise InputError(f"{path}: PSS/E RAW version {version} cannot be read. Save it as version 33.")
    if header[0] == "1":
        raise InputError(f"{path}: its first field says that it holds changes to another case. Save the whole case.")
    names = _SECTIONS.split(",")
    if version >= 34:
        names = ["system", *names[:5], "switching device", *names[5:]]
    sections: list[list[list[str]]] = [[]]
    kept = lines[:3]  # then each record as we read it, so that pypowsybl cannot read it otherwise
    for line in lines[3:]:
        if not (typed := _as_typed(line)):
            continue
        if len(sections) == names.index("branch") + 1 and typed[1:]:
            typed[1] = typed[1].removeprefix("-")  # the sign only marks the metered end
        kept.append(line if version >= 34 and len(sections) == 1 else ",".join(typed))
        if typed == ["Q"]:
            break
        if typed == ["0"]:
            sections.append([])
        else:
            sections[-1].append(_unquoted(typed))
    else:
        if len(sections) <= names.index("switched shunt") + 1:
            raise InputError(f"{path}: ends in its {names[len(sections) - 1]} data with no Q line. Is it cut short?")
    records: Records = {name: [] for name in names} | dict(zip(names, sections, strict=False))
    buses, seen = {int(row[0]) for row in records["bus"]}, set()
    for name, ends, label in _elements(records):
        if missing := [bus for bus in ends if bus not in buses]:
            raise InputError(f"{path}: a {name} is at bus {missing[0]}, which is not in the bus data.")
        if label is not None and (name, frozenset(ends), label) in seen:
            where = "-".join(map(str, ends))
            raise InputError(
                f"{path}: the {name} at {where} with the id {label!r} is there twice. Give each its own id."
            )
        seen.add((name, frozenset(ends), label))
    return "\n".join([*kept, ""]), records


def _as_typed(line: str) -> list[str]:
    """The fields, with text in single quotes where it can be."""
    fields = _FIELD.findall(next(_BEFORE_COMMENT.finditer(line))[0])
    while fields and not fields[-1]:
        fields.pop()
    return [each if "'" in each else each.replace('"', "'") for each in fields]


def _unquoted(fields: list[str]) -> list[str]:
    return [each.strip("'\" ") for each in fields]


def _elements(records: Records) -> Iterator[tuple[str, tuple[int, ...], str | None]]:
    """Each element's kind, its buses, and its id if it has one."""
    for name, count in _BUS_FIELDS.items():
        for row in records.get(name, []):
            label = "".join(row[count : count + 1]) or "1"
            yield name, tuple(map(int, row[:count])), label if name in _WITH_ID else None
    rows, place = records["transformer"], 0
    while place < len(rows):
        buses = tuple(bus for field in rows[place][:3] if (bus := int(field or 0)))
        yield "transformer", buses, "".join(rows[place][3:4]) or "1"
        place += 2 + len(buses)  # a line of impedances, and one for each winding


def _load(text: str, path: Path) -> Any:
    """pypowsybl says only in its log why a case is not valid."""
    import pypowsybl

    log, heard, disabled = logging.getLogger("powsybl"), BufferingHandler(10_000), logging.root.manager.disable
    level, propagates = log.level, log.propagate
    log.addHandler(heard)
    log.setLevel(logging.WARNING)
    log.propagate = False
    logging.disable(logging.NOTSET)
    try:
        return pypowsybl.network.load_from_string(
            "grid.raw", text, {"psse.import.ignore-node-breaker-topology": "true"}
        )
    except pypowsybl.PyPowsyblError as error:
        said = "\n".join(record.getMessage() for record in heard.buffer)
        if faults := re.search(r"Validation errors \.\.\.\n(.+)\nPSS/E Validation errors end", said, re.DOTALL):
            causes = first_few(faults[1].splitlines(), separator="; ")
            raise InputError(f"{path}: not a valid PSS/E case. {causes}.") from error
        raise
    finally:
        logging.disable(disabled)
        log.removeHandler(heard)
        log.setLevel(level)
        log.propagate = propagates


def read(path: Path) -> tuple[Any, list[str]]:
    require_extra("psse", "pypowsybl")
    text, records = _read_records(path)
    source = _load(text, path)
    source.per_unit = True
    base_mva = source.nominal_apparent_power

    def table(name: str) -> Any:
        return getattr(source, f"get_{name}")(all_attributes=True)

    gens = table("generators")
    buses, branches = _buses(table, records["bus"]), _branches(table)
    stars = branches[~branches.end.isin(buses.index)].drop_duplicates("end")
    star_buses = pd.DataFrame({"name": stars.element, "kv": stars.start.map(buses.kv), "kind": PQ, "vm": 1.0})
    buses = pd.concat([buses, star_buses.set_index(stars.end).assign(va=0.0)])
    rows = _bus_rows(buses), _gen_rows(gens, base_mva), _branch_rows(branches, base_mva)
    net = net_from_tables(path.stem, base_mva, *rows, None, branches.index.isin(table("lines").index))
    net.bus["name"] = buses.name
    for names, named in ((("line", "trafo"), branches), (("ext_grid", "gen", "sgen"), gens)):
        for name in names:
            net[name]["name"] = named.index[net[name].index - 1]
    _add_injections(net, table, branches)
    for switch in table("switches").itertuples():
        ends = _number(switch.bus_breaker_bus1_id), _number(switch.bus_breaker_bus2_id)
        pp.create_switch(net, *ends, "b", closed=not switch.open, name=switch.Index)

    remote = gens[gens.connected & gens.voltage_regulator_on & (gens.regulated_bus_id != gens.bus_id)]
    varying = [row[0] for row in records["load"] if any(float(field or 0) for field in row[7:11])]
    return net, [
        *_add_tap_ranges(net, table, branches),
        *_add_shunts(net, table),
        *_add_dc_lines(net, table),
        *note_on("Generators that control another bus hold that voltage at their own", remote.index),
        *note_on("Constant-current and constant-admittance loads became constant power, at buses", varying),
        *note_on("These kinds of data were left out", [name for name in _NOT_CARRIED if records.get(name)]),
    ]


def _number(bus_id: str) -> int:
    return int(bus_id.removeprefix("B"))


def _buses(table: Any, records: list[list[str]]) -> Any:
    given = table("bus_breaker_view_buses").rename(index=_number)
    buses = pd.DataFrame({"name": given.name, "kv": given.voltage_level_id.map(table("voltage_levels").nominal_v)})
    buses["vm"], buses["va"] = given.v_mag.fillna(1.0), np.degrees(given.v_angle.fillna(0.0))
    buses["kind"] = pd.Series({int(row[0]): int((row[3:] and row[3]) or PQ) for row in records})
    for column, place in (("vmax", 9), ("vmin", 10)):
        buses[column] = pd.Series({int(row[0]): float(row[place]) for row in records if row[place:] and row[place]})
    return buses


def _branches(table: Any) -> Any:
    """Lines, transformers and each winding of a three-winding one, as a ratio, then admittances and an impedance."""
    limits = table("operational_limits").reset_index()
    limits = limits[(limits.acceptable_duration == -1) & limits.selected & (limits.value < 1e9)]
    by_element, by_side = limits.groupby("element_id").value.min(), limits.groupby(["element_id", "side"]).value.min()

    def two_ended(rows: Any) -> Any:
        ends = {"start": rows.bus_breaker_bus1_id.map(_number), "end": rows.bus_breaker_bus2_id.map(_number)}
        on, rate = rows.connected1 & rows.connected2, by_element.reindex(rows.index)
        return rows.assign(**ends, on=on, rate=rate, element=rows.index, side="")

    def at_tap(rows: Any, leg: str = "") -> Any:
        series = {name: rows[f"{name}{leg}_at_current_tap"] for name in "rx"}
        shunt = {f"{name}1": rows[f"{name}{leg}_at_current_tap"] for name in "gb"}
        return rows.assign(**series, **shunt, g2=0.0, b2=0.0, rho=rows[f"rho{leg}"], alpha=rows[f"alpha{leg}"])

    parts = [two_ended(table("lines")).assign(rho=1.0, alpha=0.0), at_tap(two_ended(table("2_windings_transformers")))]
    three = table("3_windings_transformers")
    stars = table("bus_breaker_view_buses").index.map(_number).max() + 1 + np.arange(len(three))
    for leg, side in (("1", "ONE"), ("2", "TWO"), ("3", "THREE")):
        rows = at_tap(three, leg).assign(start=three[f"bus_breaker_bus{leg}_id"].map(_number), end=stars, side=side)
        rates = [by_side.get((name, side), np.nan) for name in three.index]
        rows = rows.assign(on=three[f"connected{leg}"], rate=rates, element=three.index)
        parts.append(rows.set_index(rows.index + f" winding {leg}"))
    columns = ["element", "side", "start", "end", "on", "rate", "r", "x", "g1", "b1", "g2", "b2", "rho", "alpha"]
    branches = pd.concat([part[columns] for part in parts if len(part)])
    # What the two ends of a line share is its charging. The rest is a shunt at one end.
    branches["b"] = 2 * np.maximum(branches.b1, branches.b2).where(branches.index.isin(parts[0].index), 0.0)
    return branches


def _matrix(*columns: Any) -> Any:
    return np.column_stack(np.broadcast_arrays(*columns)).astype(float)


def _bus_rows(buses: Any) -> Any:
    return _matrix(buses.index, buses.kind, 0, 0, 0, 0, 1, buses.vm, buses.va, buses.kv, 1, buses.vmax, buses.vmin)


def _gen_rows(gens: Any, base_mva: float) -> Any:
    powers = gens[["target_p", "target_q", "max_q", "min_q", "max_p", "min_p"]].fillna(0.0) * base_mva
    p, q, max_q, min_q, max_p, min_p = powers.to_numpy().T
    buses = gens.bus_breaker_bus_id.map(_number)
    return _matrix(buses, p, q, max_q, min_q, gens.target_v.fillna(1.0), base_mva, gens.connected, max_p, min_p)


def _branch_rows(rows: Any, base_mva: float) -> Any:
    rate_mva = rows.rate.fillna(0.0) * base_mva
    tap, shift_degree = 1 / rows.rho, -np.degrees(rows.alpha)
    return _matrix(rows.start, rows.end, rows.r, rows.x, rows.b, rate_mva, 0, 0, tap, shift_degree, rows.on)


def _add_injections(net: Any, table: Any, branches: Any) -> None:
    base_mva, loads = net.sn_mva, table("loads")
    if len(loads):
        buses = loads.bus_breaker_bus_id.map(_number)
        on = (loads.connected & buses.map(net.bus.in_service)).to_numpy()
        p_mw, q_mvar = loads[["p0", "q0"]].to_numpy().T * base_mva
        pp.create_loads(net, buses.to_numpy(), p_mw, q_mvar, name=loads.index.to_numpy(), in_service=on)
    rows = branches[branches.on]
    at_start = (rows.g1 + 1j * (rows.b1 - rows.b / 2)) * rows.rho**2
    admittance = np.r_[at_start, rows.g2 + 1j * (rows.b2 - rows.b / 2)] * base_mva
    if (some := abs(admittance) > 1e-9).any():
        buses, names = np.r_[rows.start, rows.end][some], np.tile("shunt of " + rows.index, 2)[some]
        pp.create_wards(net, buses, 0.0, 0.0, admittance[some].real, -admittance[some].imag, name=names)


def _add_tap_ranges(net: Any, table: Any, branches: Any) -> list[str]:
    """A ratio that moves in even steps becomes a pandapower tap, counted from its present position."""
    changers, fixed = table("ratio_tap_changers"), list(table("phase_tap_changers").index)
    steps = dict(iter(table("ratio_tap_changer_steps").reset_index().groupby(["id", "side"]).rho))
    rows = {key: row for row, key in enumerate(zip(branches.element, branches.side, strict=True), 1)}
    for changer in changers[changers.step_count > 1].itertuples():
        ratios, row = 1 / steps[changer.Index, changer.side].to_numpy(), rows[changer.Index, changer.side]
        rises = np.diff(ratios) / ratios[changer.tap - changer.low_tap]
        if np.allclose(rises, rises[0], rtol=1e-3) and row in net.trafo.index:
            tap = {"tap_side": "hv", "tap_changer_type": "Ratio", "tap_step_percent": 100 * rises[0]}
            tap |= {"tap_pos": changer.tap, "tap_neutral": changer.tap}
            for column, value in (tap | {"tap_min": changer.low_tap, "tap_max": changer.high_tap}).items():
                net.trafo.loc[row, column] = value
        else:
            fixed.append(changer.Index)
    controlled = changers.index[changers.regulating].unique()
    return [
        *note_on("Taps keep their positions, and their voltage targets are not followed", controlled),
        *note_on("Phase shifters and taps with uneven steps cannot be moved", dict.fromkeys(fixed)),
    ]


def _add_shunts(net: Any, table: Any) -> list[str]:
    """A switched shunt keeps its steps if they are even and start at nothing."""
    sections = dict(iter(table("non_linear_shunt_compensator_sections").reset_index().groupby("id").b))
    fixed = []
    for shunt in table("shunt_compensators").itertuples():
        levels = sections[shunt.Index].to_numpy() if shunt.Index in sections else np.array([0, shunt.b])
        if not np.allclose(levels, levels[-1] * np.linspace(0, 1, len(levels))) or len(levels) < 2:
            fixed.append(shunt.Index)
            levels = np.array([0, shunt.b])
        pp.create_shunt(
            net,
            _number(shunt.bus_breaker_bus_id),
            q_mvar=-levels[1] * net.sn_mva,
            p_mw=shunt.g * net.sn_mva,
            step=round(shunt.b / levels[1]) if levels[1] else 1,
            max_step=len(levels) - 1,
            name=shunt.Index,
            in_service=shunt.connected,
        )
    return note_on("Switched shunts with uneven steps can only be on, at their present value, or off", fixed)


def _add_dc_lines(net: Any, table: Any) -> list[str]:
    lines, stations = table("hvdc_lines"), table("lcc_converter_stations")
    lines = lines[lines.converter_station1_id.isin(stations.index) & lines.connected1 & lines.connected2]
    for line in lines.itertuples():
        ends = [line.converter_station1_id, line.converter_station2_id]
        ends = ends if line.converters_mode.startswith("SIDE_1_RECTIFIER") else ends[::-1]
        for end, p_pu in zip(ends, (line.target_p, line.r * line.target_p**2 - line.target_p), strict=True):
            station, p_mw = stations.loc[end], p_pu * net.sn_mva
            q_mvar = abs(p_mw) * np.tan(np.arccos(station.power_factor))
            pp.create_ward(net, _number(station.bus_breaker_bus_id), p_mw, q_mvar, 0.0, 0.0, name=end)
    return note_on("DC lines became fixed powers at their two ends", lines.index)
