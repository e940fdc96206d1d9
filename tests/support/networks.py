"""pandapower's bundled networks, ways to damage them, and plain pandapower's word on the result."""

import copy
import warnings
from functools import cache

import pandapower as pp
import pandapower.networks as pn

_MAKERS = {
    "cigre_hv": pn.create_cigre_network_hv,
    "cigre_mv": lambda: pn.create_cigre_network_mv(with_der="all"),
    "cigre_lv": pn.create_cigre_network_lv,
}


@cache
def _bundled(name):
    with warnings.catch_warnings(action="ignore"):
        return (_MAKERS.get(name) or getattr(pn, name))()


def bundled(name):
    return copy.deepcopy(_bundled(name))


def solves(net, **options):
    """numba is off only to spare each test process its compiler."""
    try:
        with warnings.catch_warnings(action="ignore"):
            pp.runpp(net, **{"enforce_q_lims": True, "numba": False} | options)
    except (pp.LoadflowNotConverged, UserWarning, FloatingPointError):
        return False
    return True


def scale(net, factor, tables=("load", "gen", "sgen", "storage")):
    for table in tables:
        columns = net[table].columns.intersection(["p_mw", "q_mvar"])
        net[table][columns] *= factor
    return net


def saved(net, folder, name="grid.json"):
    pp.to_json(net, str(folder / name))
    return folder / name
