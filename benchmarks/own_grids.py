"""`restore` on damaged copies of pandapower's networks, and the making of a corpus.

    uv run python benchmarks/own_grids.py [--quick]

`restore` is timed after imports, from the file to the checked and written repair.
"""

import argparse
import resource
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import pandapower
import pandapower.networks

from gridwright import generate_restore, restore

N_SCENARIOS = 6


def stress(net, factor: float) -> None:
    for table in ("load", "gen", "sgen"):
        net[table]["scaling"] *= factor


def loads_in_kw(net) -> None:
    net.load[["p_mw", "q_mvar"]] *= 1000


def zero_reactance(net) -> None:
    net.line.loc[net.line.index[5], "x_ohm_per_km"] = 0.0


def slack_off(net) -> None:
    net.ext_grid["in_service"] = False


def damages(*factors: float) -> dict:
    stressed = {f"power x{factor}": partial(stress, factor=factor) for factor in factors}
    planted = {each.__name__.replace("_", " "): each for each in (loads_in_kw, zero_reactance, slack_off)}
    return {"as it is": lambda net: None, **stressed, **planted}


CASES = {
    "case14": damages(1.9, 5),
    "case118": damages(2.2, 4),
    "mv_oberrhein": damages(3.5),
    "case300": damages(1.1, 1.6),
    "case9241pegase": damages(1.1, 1.5),
}


def time_restore(name: str, folder: Path) -> None:
    with warnings.catch_warnings(action="ignore"):
        text = pandapower.to_json(getattr(pandapower.networks, name)())
    for what, damage in CASES[name].items():
        damage(net := pandapower.from_json_string(text))
        pandapower.to_json(net, str(folder / "grid.json"))
        started_s = time.perf_counter()
        report = restore(folder / "grid.json", out=folder / "repaired.json")
        took_s = time.perf_counter() - started_s
        outcome = f"{report.cause or 'solves'}, {len(report.plan)} steps, {report.shed_mw:.4g} MW shed"
        outcome += ", secure" * report.secure + ", NOT RESTORED" * (not report.restored)
        print(f"{name:15}{what:15}{took_s:6.1f} s  {outcome}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one small network and two scenarios")
    quick = parser.parse_args().quick
    with tempfile.TemporaryDirectory() as scratch:
        pandapower.to_json(pandapower.networks.case9(), f"{scratch}/warm.json")
        restore(f"{scratch}/warm.json")  # loads the libraries and the compiled code
        print("`restore` once on each, after imports, from the file to the checked and written repair")
        for name in list(CASES)[: 1 if quick else None]:
            time_restore(name, Path(scratch))
        peak_gb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        print(f"Peak memory over all of these: {peak_gb:.2f} GB")
        count, started_s = 2 if quick else N_SCENARIOS, time.perf_counter()
        generate_restore("case118", Path(scratch) / "corpus", count=count)
        print(f"Making {count} IEEE 118 scenarios, half of them deep: {time.perf_counter() - started_s:.0f} s")


if __name__ == "__main__":
    main()
