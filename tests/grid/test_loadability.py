import math

import pandapower as pp
import pytest

from gridwright.grid import solvers
from gridwright.grid.loadability import RESOLUTION, collapse_point, find_nose, loadability_at, rank_by_loadability
from gridwright.grid.sensitivity import loadability_gains
from gridwright.grid.state import Change, GridState, Network
from gridwright.tasks.restore.corpus import open_corpus
from gridwright.tasks.restore.maneuvers import legal_changes
from support import published


def two_buses(p_mw, q_mvar):
    """A 1 pu source behind 0.1 pu of reactance."""
    net = pp.create_empty_network(sn_mva=100)
    source, end = pp.create_buses(net, 2, vn_kv=100)
    pp.create_ext_grid(net, source)
    pp.create_line_from_parameters(net, source, end, 1, 0, 10, 0, 1)
    pp.create_load(net, end, p_mw, q_mvar)
    return solvers.fast_power_flow_of(GridState(Network.from_text(pp.to_json(net), "two buses")))


@pytest.mark.parametrize(("p_mw", "q_mvar"), [(600, 0), (400, 300), (100, 50)])
def test_loadability_of_a_line_is_the_textbook_limit(p_mw, q_mvar):
    angle = math.atan2(q_mvar, p_mw)
    limit_mw = 100 * math.cos(angle) / (2 * 0.1 * (1 + math.sin(angle)))
    power_flow = two_buses(p_mw, q_mvar)
    diagnosis = collapse_point(power_flow, find_nose(power_flow))
    assert diagnosis.loadability == pytest.approx(limit_mw / p_mw, abs=3 * RESOLUTION)
    assert next(iter(diagnosis.weak_buses.items())) == (1, pytest.approx((2 + 2 * math.sin(angle)) ** -0.5, abs=0.01))


def test_a_state_that_solves_at_no_load_level_has_no_overstress():
    power_flow = two_buses(1e6, 0)
    diagnosis = collapse_point(power_flow, find_nose(power_flow))
    assert (diagnosis.loadability, diagnosis.overstress, diagnosis.weak_buses) == (0, None, {})


@pytest.mark.parametrize("grid", ["ieee118", "pegase89"])
def test_sensitivities_match_the_movement_of_the_nose_under_small_changes(grid):
    state = next(iter(open_corpus(grid).scenarios.values())).grid
    power_flow, inventory = solvers.fast_power_flow_of(state), solvers.inventory_of(state)
    nose = find_nose(power_flow)
    nudges = [
        [Change("gen.vm_pu", i, gen.vm_pu + 0.002) for i, gen in inventory.gens.items()],
        [Change("shunt.step", i, shunt.step + 0.04) for i, shunt in inventory.shunts.items()],
        [Change("trafo.tap_pos", i, tap.tap_pos + 0.03125) for i, tap in inventory.taps.items()],
    ]
    for changes in nudges:
        gains = loadability_gains(power_flow, nose, changes)
        gain, change = max(zip(gains, changes, strict=True), key=lambda pair: abs(pair[0]))
        moved = find_nose(power_flow.changed([change])).load_scale - nose.load_scale
        assert gain == pytest.approx(moved, rel=0.15, abs=2 * RESOLUTION)


def test_saturated_generators_are_those_over_their_limit_in_plain_pandapower():
    scenario = published.corpus("ieee118").scenarios["S0008"]
    net = pp.from_json_string(scenario.grid.network.text)
    pp.runpp(net, init="dc", lightsim2grid=False)
    power_flow = solvers.fast_power_flow_of(scenario.grid)
    over = net.gen.index[net.res_gen.q_mvar > net.gen.max_q_mvar + 1e-3]
    assert collapse_point(power_flow, find_nose(power_flow)).gens_at_q_limit == tuple(over) != ()


@pytest.mark.slow
@pytest.mark.parametrize("grid", ["ieee118", "pegase89"])
def test_the_shortlist_finds_what_trying_every_move_finds(grid):
    for scenario in list(open_corpus(grid).scenarios.values())[:2]:
        power_flow = solvers.fast_power_flow_of(scenario.grid)
        changes = list(legal_changes(solvers.inventory_of(scenario.grid), ()))
        ranked = rank_by_loadability(power_flow, find_nose(power_flow), changes)
        assert sorted(each.change for each in ranked) == sorted(changes)
        assert ranked[0].loadability == max(loadability_at(find_nose(power_flow.changed([each]))) for each in changes)
