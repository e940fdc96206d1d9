"""Reads CGMES 2.4.15 and 3.0 through pandapower's converter, from a zip file or a folder."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import pandapower as pp
import pandas as pd
from pandapower.converter.cim.cim2pp.from_cim import from_cim_dict
from pandapower.converter.cim.cim_classes import CimParser

from gridwright.errors import InputError, first_few
from gridwright.files import check_expanded_size, read_bytes
from gridwright.network_files import note_on
from gridwright.network_files.archives import is_hidden, unpacked

_NEEDED = {"eq": "equipment (EQ)", "ssh": "steady-state hypothesis (SSH)"}
_SUFFIXES = (".xml", ".rdf")
# By profile, a class and its column. The parts of a merged model share none of these ids, and two versions do.
_GIVEN_ONCE = {
    "eq": ("Terminal", "rdfId"),
    "ssh": ("Terminal", "rdfId"),
    "tp": ("Terminal", "rdfId"),
    "sv": ("SvPowerFlow", "Terminal"),
    "eq_bd": ("ConnectivityNode", "rdfId"),
    "tp_bd": ("TopologicalNode", "rdfId"),
}
# The converter drops these signs, though equivalents and compensated lines have negative values.
_SIGNED = {"r": "r_ohm_per_km", "x": "x_ohm_per_km", "bch": "c_nf_per_km", "gch": "g_us_per_km"}
_ONLY_JOIN = ("BusbarSection", "Junction")  # they are part of a bus, and lose nothing


def read(path: Path) -> tuple[Any, list[str]]:
    parser = _parse(_profiles(path), path)
    _check_complete(parser, path)
    equipment = _equipment(parser.cim["eq"])  # before the parser discards the classes that it does not know
    with_status = [rows for rows in parser.cim["ssh"].values() if "inService" in rows]
    switched_off = [each for rows in with_status for each in rows.rdfId[rows.inService == "false"]]
    references = parser.cim.get("sv", {}).get("TopologicalIsland", {}).get("AngleRefTopologicalNode", [])
    classes = parser.prepare_cim_net().set_cim_data_types().cim
    # The converter fails on, or misreads, version 3.0's optional `inService`. So it is applied afterwards.
    flagged = [rows for rows in classes["ssh"].values() if "inService" in rows]
    for rows in (*flagged, classes["eq"]["ACLineSegment"], classes["eq"]["DCLineSegment"]):
        rows["inService"] = True
    negative = {column: classes["eq"]["ACLineSegment"].query(f"{name} < 0").rdfId for name, column in _SIGNED.items()}
    net = from_cim_dict(parser, cim_version=parser.cgmes_version, create_tap_controller=False)
    for column, ids in negative.items():
        net.line.loc[net.line.origin_id.isin(ids), column] *= -1
    tables = [table for table in net.values() if isinstance(table, pd.DataFrame) and "origin_id" in table]
    for table in tables:
        table.loc[table.origin_id.isin(switched_off), table.columns.intersection(["in_service", "closed"])] = False
    if not (net.gen.slack.any() or len(net.ext_grid)):  # the solved state may name the reference instead
        at_reference = net.gen[net.gen.in_service & net.gen.bus.map(net.bus.cim_topnode).isin(references)]
        net.gen.loc[at_reference.drop_duplicates("bus").index, "slack"] = True
    reports = net.pop("report_container").get_logs()
    del net["CGMES"]  # the files' headers
    for table in ("line", "trafo", "trafo3w"):
        net[table]["max_loading_percent"] = 100.0  # the file's ratings are limits

    kept = {each for table in tables for each in table.origin_id}
    notes = _recast_lines_between_levels(net)
    for kind, rows in equipment.items():
        notes += note_on(f"Elements of class {kind} were left out", rows.name[~rows.rdfId.isin(kept)])
    said = dict.fromkeys(report.message for report in reports if report.level.value in ("WARNING", "ERROR"))
    notes += [f"The CGMES converter says: {message}" for message in said]
    if net.trafo.tap_pos.notna().any() or net.trafo3w.tap_pos.notna().any():
        notes.append("Taps keep their positions: their voltage and flow targets are not followed.")
    return net, notes


def _profiles(path: Path) -> dict[bytes, str]:
    """The content and name of each CGMES file. Exact copies count once, as when a zip file is beside its contents."""
    files = [path]
    if path.is_dir():
        found = (each for each in path.rglob("*") if each.suffix.lower() in (*_SUFFIXES, ".zip") and each.is_file())
        files = sorted(each for each in found if not is_hidden(each.relative_to(path)))
    profiles, n_bytes = dict[bytes, str](), 0
    for file in files:
        for name, content in unpacked(str(file.relative_to(path.parent)), read_bytes(file), path):
            check_expanded_size(n_bytes := n_bytes + len(content), path)
            if name.lower().endswith(_SUFFIXES):
                profiles.setdefault(content, name)
    return profiles


def _parse(profiles: dict[bytes, str], path: Path) -> Any:
    """The parser adds up whatever it is given, so two hours of one model would double each load."""
    version = "3.0" if any(b"iec.ch/TC57/CIM100#" in content for content in profiles) else "2.4.15"
    parser = CimParser(cgmes_version=version)
    given_by: dict[tuple[str, str], int] = {}
    with tempfile.TemporaryDirectory() as folder:
        for number, (content, name) in enumerate(profiles.items()):
            (copy := Path(folder) / f"{number}.xml").write_bytes(content)
            n_before = {profile: len(_ids(parser, profile, *place)) for profile, place in _GIVEN_ONCE.items()}
            try:
                parser.parse_files([str(copy)])
            except Exception as error:  # the parser raises plain Exception
                cause = getattr(error, "msg", str(error)).rstrip(".")
                raise InputError(f"{path}: {name} is not a CGMES profile ({cause}). Mend or remove it.") from error
            for profile, place in _GIVEN_ONCE.items():
                for each in set(_ids(parser, profile, *place)[n_before[profile] :]):
                    if (other := given_by.setdefault((profile, each), number)) != number:
                        both = f"{list(profiles.values())[other]} and {name}"
                        problem = f"{both} both give the {profile.upper()} profile of the same elements"
                        raise InputError(f"{path}: {problem}. Keep the files of one time and one version.")
    return parser


def _ids(parser: Any, profile: str, kind: str, column: str = "rdfId") -> list[str]:
    rows = parser.cim.get(profile, {}).get(kind, ())
    return list(rows[column].dropna()) if column in rows else []


def _check_complete(parser: Any, path: Path) -> None:
    """Without what a profile refers to, the converter fails obscurely, or gives buses no voltage."""
    cure = "Name a zip file or a folder that holds all of the model's profiles"
    for profile, name in _NEEDED.items():
        if profile not in parser.file_names:
            raise InputError(f"{path}: no CGMES {name} profile was found. {cure}.")

    def ids(kind: str, column: str = "rdfId") -> set[str]:
        return {each for profile in ("eq", "eq_bd", "tp", "tp_bd") for each in _ids(parser, profile, kind, column)}

    if not (ids("TopologicalNode") or ids("ConnectivityNode")):
        raise InputError(f"{path}: no CGMES topology (TP) profile was found. {cure}.")
    if (states := _ids(parser, "ssh", "Terminal")) and ids("Terminal").isdisjoint(states):
        raise InputError(f"{path}: its SSH profile is of another model than its EQ profile. {cure}.")
    for kind, user in (("TopologicalNode", "Terminal"), ("BaseVoltage", "TopologicalNode")):
        if missing := sorted(ids(user, kind) - ids(kind)):
            raise InputError(f"{path}: no profile defines the {kind} {first_few(missing)}. {cure}, with its boundary.")


def _equipment(classes: dict[str, Any]) -> dict[str, Any]:
    """Everything that has a terminal, by class."""
    terminals = classes.get("Terminal", pd.DataFrame())
    wired = set(terminals.get("ConductingEquipment", ()))
    return {
        kind: rows[rows.rdfId.isin(wired)].assign(name=lambda some: some.get("name", some.rdfId))
        for kind, rows in classes.items()
        if kind not in _ONLY_JOIN and "rdfId" in rows
    }


def _recast_lines_between_levels(net: Any) -> list[str]:
    """In pandapower, a line from a 380 kV bus to a 400 kV bus steps the voltage up. A 1:1 transformer does not."""
    lines = net.line[net.line.from_bus.map(net.bus.vn_kv) != net.line.to_bus.map(net.bus.vn_kv)]
    added = pp.create_empty_network(add_stdtypes=False)  # pandapower cannot create rows in the converter's tables
    added.bus = net.bus
    for line in lines.itertuples():
        ends = [line.from_bus, line.to_bus]
        kv, is_rated = net.bus.vn_kv[ends].to_numpy(), line.max_i_ka > 0
        sn_mva = np.sqrt(3) * kv[0] * line.max_i_ka if is_rated else net.sn_mva
        percent = 100 * complex(line.r_ohm_per_km, line.x_ohm_per_km) * line.length_km * sn_mva / kv[0] ** 2
        rest = {"name": line.name, "in_service": line.in_service}
        size = {"vkr_percent": percent.real, "vk_percent": np.copysign(abs(percent), percent.imag)}
        size |= {"pfe_kw": 0.0, "i0_percent": 0.0, "max_loading_percent": 100.0 if is_rated else np.nan}
        pp.create_transformer_from_parameters(added, *ends, sn_mva, kv[0], kv[0], **size, **rest)
        siemens = complex(line.g_us_per_km * 1e-6, 2e-9 * np.pi * net.f_hz * line.c_nf_per_km) * line.length_km
        for bus, mva in zip(ends, siemens / 2 * kv**2, strict=True) if siemens else ():
            pp.create_ward(added, bus, 0.0, 0.0, mva.real, -mva.imag, **rest)
    for table in ("trafo", "ward"):
        net[table] = pd.concat([net[table], added[table]], ignore_index=True) if len(added[table]) else net[table]
    net.line = net.line.drop(lines.index)
    return note_on("Lines between buses of different nominal voltage became 1:1 transformers", lines.name)
