"""The judge: pandapower's `runpp` under locked options. Every restoration success is one of its results."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

from gridwright.grid.flow import MAX_ITERATIONS, TOLERANCES_MVA, Flow
from gridwright.grid.state import Change

LOCKED_OPTIONS: dict[str, Any] = {
    "algorithm": "nr",
    "enforce_q_lims": True,
    "init": "dc",
    "max_iteration": MAX_ITERATIONS,
    "check_connectivity": True,
    "numba": True,
    # Left alone, pandapower switches back end whenever that package is installed.
    "lightsim2grid": False,
}


def probe(net: Any, changes: Iterable[Change] = (), **overrides: Any) -> Flow | None:
    """The power flow of `net` with the changes made, or None if it diverges. `net` keeps its values."""
    import pandapower

    with applied(net, changes), warnings.catch_warnings(action="ignore"):  # diverging iterates overflow
        for tolerance_mva in TOLERANCES_MVA:
            try:
                pandapower.runpp(net, tolerance_mva=tolerance_mva, **(LOCKED_OPTIONS | overrides))
            except pandapower.LoadflowNotConverged:
                continue
            return Flow(
                vm_pu=net.res_bus.vm_pu[net.bus.in_service].to_dict(),
                gen_mva=_power_mva(net.res_gen[net.res_gen.vm_pu > 0]),
                slack_mva=_power_mva(net.res_ext_grid),
                iterations=int(net._ppc["iterations"]),
                tolerance_mva=tolerance_mva,
            )
    return None


@contextmanager
def applied(net: Any, changes: Iterable[Change]) -> Iterator[None]:
    """Makes changes to `net` for the length of a block. Far cheaper than copying the network."""
    originals: dict[tuple[str, str], Any] = {}
    try:
        for quantity, index, value in changes:
            table, column = quantity.split(".")
            if (table, column) not in originals:
                originals[table, column] = net[table][column].copy()
            net[table].at[index, column] = value
        yield
    finally:
        for (table, column), values in originals.items():
            net[table][column] = values


def _power_mva(results: Any) -> dict[int, complex]:
    return dict(zip(results.index.tolist(), (results.p_mw + 1j * results.q_mvar).tolist(), strict=True))
