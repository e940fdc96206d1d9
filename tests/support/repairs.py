"""Runs `restore`, and has plain pandapower judge the file that it writes."""

import json

import pandapower as pp
import pytest
from pandapower.topology import unsupplied_buses

import gridwright
from support.networks import saved, solves


def is_secure(net):
    """From plain pandapower's results."""
    for table in ("line", "trafo", "trafo3w"):
        limits = net[table].reindex(columns=["max_loading_percent"]).max_loading_percent.fillna(100)
        if ((net[f"res_{table}"].loading_percent > limits + 1e-6) & (limits > 0)).any():
            return False
    for table, slacks in (("ext_grid", net.ext_grid), ("gen", net.gen[net.gen.slack])):
        for index, row in slacks[slacks.in_service].iterrows():
            for column in ("p_mw", "q_mvar"):
                output = net[f"res_{table}"].at[index, column]
                if output < row.get(f"min_{column}", -1e9) - 1e-3 or output > row.get(f"max_{column}", 1e9) + 1e-3:
                    return False
    return bool(net.res_bus.vm_pu.dropna().round(8).between(0.9, 1.1).all())


def loaded(path):
    """By plain pandapower, less the empty tables, which take most of its time."""
    document = json.loads(path.read_text())
    tables = document["_object"]
    document["_object"] = {
        name: each for name, each in tables.items() if '"data":[]}' not in str(each).replace(" ", "")
    }
    return pp.from_json_string(json.dumps(document), convert=True)


def repaired(grid, folder, **options):
    """The report, and the written network as plain pandapower solves it. `grid` is a network or a path."""
    path = saved(grid, folder) if isinstance(grid, pp.pandapowerNet) else grid
    report = gridwright.restore(path, out=folder / "repaired.json", **options)
    assert report.restored
    mended = loaded(folder / "repaired.json")
    assert solves(mended)
    assert not set(mended.load.bus[mended.load.in_service]) & unsupplied_buses(mended)
    assert report.min_vm_pu == pytest.approx(mended.res_bus.vm_pu.min(), abs=1e-6)
    assert report.secure == is_secure(mended)
    return report, mended


def edits(report):
    """The (table, column) pairs that the plan changes."""
    return {(step.table, step.column) for step in report.plan}


def line_to_a_load(p_mw):
    """0.1 pu of reactance on 100 MVA carries 500 MW at most, and 392.3 MW at 0.90 pu."""
    net = pp.create_empty_network(sn_mva=100)
    source, end = pp.create_buses(net, 2, vn_kv=100, name=["Source", "Town"])
    pp.create_ext_grid(net, source)
    pp.create_line_from_parameters(net, source, end, 1, 0, 10, 0, 9)
    pp.create_load(net, end, p_mw)
    return net
