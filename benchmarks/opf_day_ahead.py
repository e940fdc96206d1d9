"""A 24-hour DC study with storage and N-1, beside PyPSA with HiGHS, from the loaded tables to the answer.

    uv venv ../pypsa && uv pip install --python ../pypsa pypsa
    PYPSA_PYTHON=../pypsa/bin/python uv run python benchmarks/opf_day_ahead.py [--quick]

PyPSA runs in an environment of its own, so that it cannot move the versions that Gridwright is tested with. Both get
the same numbers: ours as a pandapower network and a CSV file, and PyPSA's from pandapower's own conversion of it. Times
are CPU seconds on one thread, and include building the model and reading the results back, but not imports.

PyPSA writes out every limit for every outage, so the larger network takes only its most loaded branches as outages.
Gridwright's time with all of them is shown as well.
"""

import os

os.environ |= dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")

import argparse
import json
import logging
import subprocess
import sys
import tempfile
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd

OUTAGES = {"case118": 60, "case1354pegase": 4}
HOURS, BATTERIES, EFFICIENCY, LOST_LOAD_USD = 24, 10, 0.92, 1000.0
PROFILE = 0.75 + 0.2 * np.sin(np.linspace(0, 2 * np.pi, HOURS, endpoint=False) - 2)


def network(name: str):
    """The bundled network with linear costs, ratings that bind, batteries, and wind."""
    import pandapower as pp
    import pandapower.networks

    net, rng = getattr(pandapower.networks, name)(), np.random.default_rng(0)
    net.poly_cost[["cp0_eur", "cp2_eur_per_mw2"]] = 0.0
    net.poly_cost["cp1_eur_per_mw"] = rng.uniform(10, 80, len(net.poly_cost)).round(2)
    net.gen["min_p_mw"] = net.ext_grid["min_p_mw"] = net.trafo["shift_degree"] = net.shunt["p_mw"] = 0.0
    net.trafo["tap_step_degree"], net.sgen["controllable"] = 0.0, False
    if name == "case118":  # it comes without ratings
        net.line["max_i_ka"] = 220 / np.sqrt(3) / net.bus.vn_kv[net.line.from_bus].to_numpy()
        net.trafo["max_loading_percent"] = 100 * 400 / net.trafo.sn_mva
    size_mw = net.load.p_mw.sum() / 100
    for bus in net.load.nlargest(BATTERIES, "p_mw").bus:
        limits = {"min_p_mw": -size_mw, "max_p_mw": size_mw, "efficiency_percent": 100 * EFFICIENCY}
        pp.create_storage(net, bus, 0, 4 * size_mw, soc_percent=50, controllable=True, **limits)
    series = {
        f"load.{index}.p_mw": mw * PROFILE * rng.uniform(0.97, 1.03, HOURS) for index, mw in net.load.p_mw.items()
    }
    for index, mw in net.gen.max_p_mw[::7].items():
        series[f"gen.{index}.max_p_mw"] = mw * rng.uniform(0.3, 1, HOURS)
    return net, pd.DataFrame(series).round(4)


def plain_tables(net, series: pd.DataFrame, outages: int) -> dict:
    """What PyPSA needs, by pandapower's own conversion. Nothing here comes from Gridwright."""
    import networkx
    import pandapower as pp

    pp.rundcpp(net)
    row_of, branch = net._pd2ppc_lookups["bus"], net._ppc["branch"].real
    ends = branch[:, :2].astype(int).tolist()
    graph = networkx.MultiGraph(ends)
    bridges = set(map(frozenset, networkx.bridges(graph)))
    single = [
        row for row, pair in enumerate(ends) if frozenset(pair) not in bridges and graph.number_of_edges(*pair) == 1
    ]
    demand = np.zeros((HOURS, len(net.bus)))
    np.add.at(demand.T, row_of[net.load.bus], series[[f"load.{index}.p_mw" for index in net.load.index]].T.to_numpy())
    units = []
    for cost in net.poly_cost[net.poly_cost.et.isin(["gen", "ext_grid"])].itertuples():
        unit = net[cost.et].loc[cost.element]
        most = series.get(f"{cost.et}.{cost.element}.max_p_mw", np.full(HOURS, unit.max_p_mw))
        units.append((int(row_of[unit.bus]), cost.cp1_eur_per_mw, list(most)))
    return {
        "ends": ends,
        "reactance": (branch[:, 3] * branch[:, 8] / net.sn_mva).tolist(),
        "rating": np.where(branch[:, 5] > 0, branch[:, 5], 1e7).tolist(),
        "outages": sorted(single, key=lambda row: -abs(branch[row, 13]))[:outages],
        "demand": demand.tolist(),
        "fixed": np.bincount(row_of[net.sgen.bus], net.sgen.p_mw, len(net.bus)).tolist(),
        "units": units,
        "batteries": [(int(row_of[each.bus]), each.max_p_mw, each.max_e_mwh) for each in net.storage.itertuples()],
    }


def ours(net, file: Path, contingencies: list | None) -> tuple[float, float]:
    import gridwright

    problem = {"name": "load_shedding", "network": "dc", "value_of_lost_load": LOST_LOAD_USD}
    structure = {"problem": problem, "constraint_modification": {"name": "N-1", "contingencies": contingencies}}
    started = time.process_time()
    result = gridwright.solve_opf(
        {"base_system": "day", "time_series": file, "structural_modification": structure}, net=net
    )
    assert result.solved, result.message
    return result.objective, time.process_time() - started


def theirs(tables: dict) -> tuple[float, float]:
    """Runs under PyPSA's Python."""
    import pypsa

    started, n = time.process_time(), pypsa.Network()
    n.set_snapshots(range(HOURS))
    demand = np.array(tables["demand"])

    def add(kind, prefix, count, **columns):
        names = [f"{prefix}{number}" for number in range(count)]
        for key, value in columns.items():
            if key.startswith("bus"):
                columns[key] = [f"b{bus}" for bus in value]
            elif np.ndim(value) == 2:
                columns[key] = pd.DataFrame(value, n.snapshots, names)
        n.add(kind, names, **columns)

    add("Bus", "b", demand.shape[1])
    start, end = zip(*tables["ends"], strict=True)
    add("Line", "l", len(start), bus0=start, bus1=end, x=tables["reactance"], s_nom=tables["rating"])
    add("Load", "d", demand.shape[1], bus=range(demand.shape[1]), p_set=demand - tables["fixed"])
    loaded = np.flatnonzero(demand.max(axis=0) > 0)
    add("Generator", "shed", len(loaded), bus=loaded, p_nom=1, p_max_pu=demand[:, loaded], marginal_cost=LOST_LOAD_USD)
    at, prices, most = zip(*tables["units"], strict=True)
    add("Generator", "g", len(at), bus=at, p_nom=1, p_max_pu=np.array(most).T, marginal_cost=list(prices))
    at, power, energy = map(np.array, zip(*tables["batteries"], strict=True))
    final = np.full((HOURS, len(at)), np.nan)
    final[-1] = energy / 2
    efficiencies = {"efficiency_store": EFFICIENCY, "efficiency_dispatch": EFFICIENCY}
    states = {"state_of_charge_initial": energy / 2, "state_of_charge_set": final}
    add("StorageUnit", "s", len(at), bus=at, p_nom=power, max_hours=energy / power, **efficiencies, **states)
    _, ending = n.optimize.optimize_security_constrained(
        branch_outages=pd.Index([f"l{row}" for row in tables["outages"]]),
        solver_name="highs",
        io_api="direct",  # its fastest way to the solver
        solver_options={"threads": 1, "output_flag": False},
    )
    assert ending == "optimal", ending
    return n.objective, time.process_time() - started


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="stop at 118 buses")
    parser.add_argument("--peer", type=Path, help=argparse.SUPPRESS)
    options = parser.parse_args()
    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    if options.peer:
        print("\n" + json.dumps(theirs(json.loads(options.peer.read_text()))))
        return

    from gridwright.cli.printing.terminal import print_table

    print(__doc__)
    rows, pypsa_python = [], os.environ.get("PYPSA_PYTHON", sys.executable)
    with tempfile.TemporaryDirectory() as scratch:
        day, given = Path(scratch, "day.csv"), Path(scratch, "tables.json")
        for name, count in list(OUTAGES.items())[: 1 if options.quick else None]:
            net, series = network(name)
            series.to_csv(day, index=False)
            given.write_text(json.dumps(tables := plain_tables(net, series, count)))
            pairs = [net.bus.index[tables["ends"][row]].tolist() for row in tables["outages"]]
            if not rows:
                ours(net, day, pairs[:1])  # the imports
            objective, seconds = ours(net, day, pairs)
            peer = subprocess.run(
                [pypsa_python, __file__, "--peer", given], stdout=subprocess.PIPE, text=True, check=True
            )
            their_objective, their_seconds = json.loads(peer.stdout.splitlines()[-1])
            ratio, off = their_seconds / seconds, objective / their_objective - 1
            speed = f"{seconds:.2f} ({ratio:.1f}x)"
            agreement = f"{off:.0e}{', DIFFERENT' * (abs(off) > 1e-6)}"
            rows.append(
                [
                    name,
                    count,
                    f"{their_seconds:.2f}",
                    speed,
                    f"{objective:.2f}",
                    agreement,
                    f"{ours(net, day, None)[1]:.2f}",
                ]
            )
    print_table(["Case", "Outages", "PyPSA", "Ours", "Objective $", "Off by", "Ours, all outages"], rows)


if __name__ == "__main__":
    main()
