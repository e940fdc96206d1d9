"""Where a stressed network gives way, and why."""

import numpy as np

from gridwright.grid.flow import LIMIT_TOLERANCE_MVA
from gridwright.grid.loadability import WEAK_BUSES, gens_above
from gridwright.grid.sensitivity import Linearised
from gridwright.repair.report import Element, NetworkFault
from gridwright.repair.scaled_network import OperatingPoint, ScaledNetwork
from gridwright.repair.steps import name_of

BALANCED_WITHIN = 0.1


def is_reached_by_stages(network: ScaledNetwork, nose: OperatingPoint) -> bool:
    """Whether the full load solves when each stage starts from the last, so that only the start was at fault."""
    point = nose
    for share in (0.25, 0.5, 0.75, 1.0):
        factors = nose.factors + share * (network.full - nose.factors)
        if not (solution := network.sound_solver({}, near=point.solution)(factors)):
            return False
        point = OperatingPoint(factors, solution)
    return True


def explain(network: ScaledNetwork, nose: OperatingPoint | None) -> NetworkFault:
    """The cause, for a network whose data and start are not to blame."""
    starts = (network.solve_as_given(q_limits=False, flat_start=flat) for flat in (False, True))
    if unlimited := next(filter(None, starts), None):
        grid = network.grid
        q_pu = unlimited.generation_pu.imag[grid.is_pv]
        beyond_mvar = (q_pu - q_pu.clip(grid.min_q_pu[grid.is_pv], grid.max_q_pu[grid.is_pv])) * grid.base_mva
        over_mvar, under_mvar = beyond_mvar.clip(min=0).sum(), -beyond_mvar.clip(max=0).sum()
        detail = f"It solves without Q limits, with generators {over_mvar:.4g} Mvar above their upper ones"
        return NetworkFault(
            "reactive_deficit", detail + (f" and {under_mvar:.4g} below the lower." if under_mvar else ".")
        )
    is_load, demand_pu = network.injectors.is_load, network.injectors.demand_pu
    load_mw, generation_mw = (abs(demand_pu[side].real.sum()) * network.grid.base_mva for side in (is_load, ~is_load))
    by_generation = generation_mw > load_mw
    if nose:
        prices = Linearised(network.power_flow, nose.solution).nose_prices(network.demand_pu(network.full))
        shares_of_collapse = (prices[network.injectors.nodes].conj() * demand_pu).real  # they add up to 1
        by_generation = shares_of_collapse[~is_load].sum() > 0.5
    if nose and by_generation and abs(generation_mw - load_mw) <= BALANCED_WITHIN * load_mw:
        # In a balanced network that split turns on where the slack is, so curtailing alone must bear it out.
        by_generation = network.solver({}, q_limits=False)(np.where(is_load, 1, 0.9 * nose.factors)) is not None
    detail = f"Even without Q limits it collapses. Load is {load_mw:.6g} MW and generation {generation_mw:.6g} MW"
    return NetworkFault(
        "too_much_generation" if by_generation else "too_much_load", detail + ", not counting the slack."
    )


def weak_buses(network: ScaledNetwork, nose: OperatingPoint) -> list[Element]:
    """The buses whose voltage moves fastest at the nose."""
    motion = Linearised(network.power_flow, nose.solution).motion(network.demand_pu(nose.factors))
    fall = motion[network.grid.n_nodes :]
    bus_at = {node: bus for bus, node in reversed(network.grid.node_of_bus.items())}
    nodes = [node for node in np.argsort(-np.abs(fall), kind="stable").tolist() if node in bus_at and fall[node]]
    return [_element(network, "bus", bus_at[node], node, nose) for node in nodes[:WEAK_BUSES]]


def saturated_gens(network: ScaledNetwork, nose: OperatingPoint) -> list[Element]:
    ids = gens_above(network.power_flow, nose.solution, -LIMIT_TOLERANCE_MVA)
    return [_element(network, "gen", index, network.grid.gens[index].node, nose) for index in ids]


def _element(network: ScaledNetwork, table: str, index: int, node: int, at: OperatingPoint) -> Element:
    return Element(
        index, name_of(network.grid.net[table].at[index, "name"]), round(float(abs(at.solution.v_pu[node])), 4)
    )
