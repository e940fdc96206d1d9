import numpy as np
import pandapower as pp
import pandapower.networks as pn
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridwright.grid import newton, solvers
from gridwright.grid.flow import violations
from gridwright.grid.state import Change, GridState, Network
from gridwright.tasks.restore.corpus import open_corpus
from gridwright.tasks.restore.maneuvers import legal_changes

CORPORA = {name: list(open_corpus(name).scenarios.values()) for name in ("ieee118", "pegase89")}


def state_of(net):
    return GridState(Network.from_text(pp.to_json(net), "test"))


def screened(state):
    power_flow = solvers.fast_power_flow_of(state)
    solution = power_flow.solve()
    return solution and power_flow.flow(solution, solvers.inventory_of(state))


def assert_same(advice, verdict):
    assert advice.vm_pu == pytest.approx(verdict.vm_pu, abs=1e-7, nan_ok=True)
    assert advice.gen_mva == pytest.approx(verdict.gen_mva, abs=1e-3)
    assert advice.slack_mva == pytest.approx(verdict.slack_mva, abs=1e-3)


@given(st.sampled_from(sorted(CORPORA)), st.randoms(use_true_random=True), st.floats(0.93, 1.0))
@settings(max_examples=25)
def test_fast_and_reference_power_flows_agree_on_random_states(name, rng, load_scale):
    state = rng.choice(CORPORA[name]).grid
    for _ in range(rng.randrange(11)):
        state = state.changed([rng.choice(list(legal_changes(solvers.inventory_of(state), ())))])
    loads = solvers.inventory_of(state).loads
    state = state.changed(
        Change(f"load.{column}", index, getattr(load, column) * load_scale)
        for index, load in loads.items()
        for column in ("p_mw", "q_mvar")
    )
    advice, verdict = screened(state), solvers.probe(state)
    if advice:
        assert_same(advice, verdict)
        inventory = solvers.inventory_of(state)
        assert [v.code for v in violations(advice, inventory)] == [v.code for v in violations(verdict, inventory)]
    elif verdict:
        assert some_newton_pass_fails(state)


def some_newton_pass_fails(state):
    """Watches pandapower's own Q-limit loop: the only way it may solve what the fast power flow does not."""
    from pandapower.pf import run_newton_raphson_pf as loop

    passes, original = [], loop._run_ac_pf_without_qlims_enforced
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(loop, original.__name__, lambda *args: passes.append(original(*args)) or passes[-1])
        solvers.probe(state)
    return not all(converged for _, converged, _ in passes)


def test_awkward_elements_are_modelled_as_pandapower_models_them():
    net = pn.case30()
    pp.create_gen(net, net.gen.bus[0], p_mw=5, vm_pu=net.gen.vm_pu[0], min_q_mvar=-1, max_q_mvar=3, index=40)
    pp.create_gen(net, 17, p_mw=2, vm_pu=1.0, scaling=0.5, index=77)  # no Q limits
    pp.create_sgen(net, 9, p_mw=3, q_mvar=1)
    pp.create_ward(net, 11, ps_mw=1, qs_mvar=1, pz_mw=1, qz_mvar=2)
    pp.create_shunt(net, 20, q_mvar=-4, vn_kv=120, index=9)
    fused = pp.create_bus(net, 135, index=500)
    pp.create_switch(net, 6, fused, "b")
    pp.create_load(net, fused, p_mw=4, q_mvar=2, scaling=1.5, index=90)
    island = pp.create_bus(net, 135, index=600)
    pp.create_load(net, island, p_mw=1)
    state = state_of(net).changed([Change("shunt.step", 9, 0), Change("load.q_mvar", 90, 9), Change("gen.p_mw", 77, 8)])
    advice = screened(state)
    assert_same(advice, solvers.probe(state))
    assert {"DISCONNECTED", "LOAD_UNENERGIZED"} <= {v.code for v in violations(advice, solvers.inventory_of(state))}


@pytest.mark.parametrize("reactances_ohm", [(10, -10), (4, 6, -10), (10, -9.999999), (1e-4, 20)])
def test_reactances_that_cancel_or_vanish_do_not_stop_the_elimination(reactances_ohm):
    net = pn.case9()
    path = [4, *pp.create_buses(net, len(reactances_ohm) - 1, 345), 8]
    for start, end, x_ohm in zip(path, path[1:], reactances_ohm, strict=False):
        pp.create_line_from_parameters(net, start, end, 1, 0, x_ohm, 0, 1)
    assert_same(screened(state := state_of(net)), solvers.probe(state))


@given(st.integers(2, 30), st.randoms(use_true_random=True))
@settings(max_examples=25, deadline=None)
def test_newton_finds_the_voltages_from_which_the_powers_were_computed(n_nodes, rng):
    edges = [(node, rng.randrange(node)) for node in range(1, n_nodes)]
    edges += [rng.sample(range(n_nodes), 2) for _ in range(rng.randrange(2 * n_nodes))]
    ybus = np.zeros((n_nodes, n_nodes), complex)
    for ends in edges:
        ybus[np.ix_(ends, ends)] += np.array([[1, -1], [-1, 1]]) / complex(rng.uniform(0, 0.02), rng.uniform(0.05, 0.2))
    true_pu = np.array([rng.uniform(0.98, 1.02) * np.exp(1j * rng.uniform(-0.02, 0.02)) for _ in range(n_nodes)])
    kinds = np.array(["slack", *rng.choices(["slack", "pv", "pq"], [1, 3, 6], k=n_nodes - 1)])
    v_pu = np.select([kinds == "slack", kinds == "pv"], [true_pu, abs(true_pu)], 1)
    rows, columns = ybus.nonzero()
    nodes = v_pu, true_pu * (ybus @ true_pu).conj(), kinds == "slack", kinds == "pv"
    no_limit = np.full(n_nodes, np.inf)
    pattern = newton.analyse(rows, columns, n_nodes)
    iterations, _ = newton.solve(pattern, ybus[rows, columns], *nodes, -no_limit, no_limit, 30, 1e-11)
    assert 0 <= iterations <= 6  # a wrong Jacobian would converge too, but not quadratically
    assert v_pu == pytest.approx(true_pu, abs=1e-9)


def test_a_networks_own_options_do_not_override_the_lock():
    net = pn.case14()
    plain = solvers.probe(state_of(net))
    pp.set_user_pf_options(net, trafo_model="pi", calculate_voltage_angles=False, max_iteration=1, algorithm="gs")
    assert solvers.probe(state_of(net)).vm_pu == plain.vm_pu


def test_a_probe_leaves_the_shared_network_as_it_was():
    state = GridState(CORPORA["ieee118"][0].grid.network)
    before = solvers.probe(state)
    assert solvers.probe(state.changed([Change("trafo.tap_pos", 0, 1), Change("shunt.step", 2, 0)])) != before
    assert solvers.probe(state) == before
