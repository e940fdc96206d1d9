"""Entries whose answers can be derived on paper."""

import numpy as np
import pytest
from pandapower.pypower.makeYbus import makeYbus
from pytest import approx
from scipy.integrate import solve_ivp
from scipy.optimize import brentq

from gridwright.opf.solving import patched_case
from support.opf_cases import dispatch, named, patch, run, small_case, specify, triangle


def test_economic_dispatch_ignores_the_network():
    # Equal marginal costs: 0.2 P1 + 10 = 0.4 P2 + 4, with P1 + P2 = 150.
    case = small_case([0, 150], [(1, 0, 200, 0.1, 10, 7), (2, 0, 200, 0.2, 4, 0)], [(1, 2, 0.1, 50)])
    result = run(case, "ED")
    assert dispatch(result) == approx([90, 60])
    assert result.objective == approx(810 + 900 + 7 + 720 + 240)
    assert result.periods[0].buses.price_usd_per_mwh == approx([28, 28])
    assert dispatch(run(case, "DCOPF")) == approx([50, 100])


def test_prices_and_the_binding_limit():
    result = run(triangle(80), "DCOPF")
    assert dispatch(result) == approx([90, 60])
    assert result.periods[0].buses.price_usd_per_mwh == approx([10, 30, 50])
    [limit] = result.binding
    assert (limit.constraint, limit.element, limit.side) == ("flow", "branch 2 (1-3)", "upper")
    assert limit.shadow_price == approx(60)


@pytest.mark.parametrize(("price", "cheap_mw", "overload_mw"), [(59, 150, 20), (61, 90, 0)])
def test_an_overload_is_bought_only_below_the_shadow_price(price, cheap_mw, overload_mw):
    result = run(triangle(80), "DCOPF", named("line_overload_penalty", price=price))
    assert dispatch(result)[0] == approx(cheap_mw, abs=1e-4)
    assert result.objective_terms["line_overload_penalty"] == approx(price * overload_mw, abs=1e-3)


@pytest.mark.parametrize("problem", ["DCOPF", "ACOPF"])
def test_congestion_cost(problem):
    # 0.2 P1 + 800 / 100 = 0.2 P2, with P1 + P2 = 100. The short line needs no reactive power to speak of.
    case = small_case([0, 100], [(1, 0, 200, 0.1, 0, 0), (2, 0, 200, 0.1, 0, 0)], [(2, 1, 0.001, 100)])
    result = run(case, problem, named("system_congestion_cost", price=800))
    assert dispatch(result) == approx([30, 70], abs=1e-3)
    assert result.objective_terms["system_congestion_cost"] == approx(240, abs=1e-2)


def test_emission_cost():
    term = named("emission_cost", price=2, quadratic={1: 0.01}, linear=[1, 0.5], constant=4)
    result = run(triangle(), "DCOPF", term | {"exp_scale": {1: 3}, "exp_rate": 0.05})
    p1 = brentq(lambda p: 10 + 2 * (0.02 * p + 1 + 0.15 * np.exp(0.05 * p)) - 31, 0, 150)
    emitted = 0.01 * p1**2 + p1 + 0.5 * (150 - p1) + 8 + 3 * np.exp(0.05 * p1)
    assert result.status == "optimal"
    assert dispatch(result)[0] == approx(p1)
    assert result.objective_terms["environmental_emission_cost"] == approx(2 * emitted)


def test_regulation_and_spinning_reserve_share_headroom():
    # The dear unit can hold 20 MW of each, so the cheap one backs off from its 150 MW for the rest.
    tight = [patch("gen", 1, "PMAX", 150)]
    regulation = named("regulation_up_requirement", R_RU_MW=35, RUmax_MW=20)
    spinning = named("spinning_reserve_requirement", R_SP_MW=30, SPmax_MW=20)
    for constraints, cheap_mw in (([], 150), ([regulation], 135), ([spinning], 140), ([spinning, regulation], 125)):
        assert dispatch(run(triangle(), "DCOPF", (), constraints, tight))[0] == approx(cheap_mw)
    zonal = named("regulation_up_requirement", R_RU_MW=18, buses=[1])
    assert dispatch(run(triangle(), "ED", (), [regulation, zonal], tight))[0] == approx(132)
    assert run(triangle(), "ED", (), regulation | {"R_RU_MW": 41}).status == "infeasible"


def three_units():
    return small_case([150], [(1, 0, 200, 0, cost, 0) for cost in (10, 20, 30)], [])


def test_rate_of_change_of_frequency():
    # Each loss leaves 2 x 5 s x 200 MW, so a unit may make 2 x 2000 x 1.2 / 60 = 80 MW.
    result = run(three_units(), "ED", (), named("frequency_stability", max_rocof_Hz_per_s=1.2))
    assert dispatch(result) == approx([80, 70, 0], abs=1e-4)


def test_the_nadir_is_that_of_the_swing_equation():
    limit = named("frequency_stability", max_deviation_Hz=0.6, max_response_MW=60, nominal_Hz=50, delivery_s=2)
    result = run(three_units(), "ED", (), limit)
    lost_mw, response_mw = dispatch(result)[0], sum(result.periods[0].details["primary_reserve_mw"][1:])
    assert lost_mw == approx(np.sqrt(0.6 * 4 * 2000 * 120 / (50 * 2)), abs=1e-3)
    swing = solve_ivp(lambda t, f: [50 * (response_mw * t / 2 - lost_mw) / 4000], (0, 2), [0], max_step=0.01)
    assert swing.y.min() == approx(-0.6, abs=1e-4)


def test_inertia_keeps_a_unit_running():
    case = small_case([100], [(1, 10, 200, 0, 10, 0), (1, 10, 200, 0, 20, 50)], [])
    limit = named("frequency_stability", max_rocof_Hz_per_s=1, loss_MW=50)  # needs 1500 MWs, and a unit has 1000
    assert run(case, "UC").objective == approx(1000)
    assert run(case, "UC", (), limit).objective == approx(900 + 250)


def voltage_case():
    """Power bought at bus 2 relieves a line of x = 0.4. With V1 = 1 and no reactive load, L = tan δ = x P / V2²."""
    case = small_case([0, 80], [(1, 0, 200, 0, 10, 0)], [(1, 2, 0.4, 0)], vm_pu=(0.5, 1.0))
    return case, named("RPC", price={2: 30})


def sent_mw(index):
    return 100 * index / (0.4 * (1 + index**2))


def test_voltage_stability_constraint():
    case, purchase = voltage_case()
    assert dispatch(run(case, "ACOPF", purchase)) == approx([80])
    assert dispatch(run(case, "ACOPF", purchase, named("voltage_stability", L_max=0.2))) == approx([sent_mw(0.2)])


def test_voltage_stability_margin_cost():
    case, purchase = voltage_case()
    index = brentq(lambda x: 20 * 250 * (1 - x**2) / (1 + x**2) ** 2 - 4200, 0, 1)  # the saving's slope meets the price
    result = run(case, "ACOPF", [purchase, named("voltage_stability_margin_cost", price=4200)])
    assert result.periods[0].details["largest_l_index"] == approx(index, abs=1e-5)
    assert dispatch(result) == approx([sent_mw(index)], abs=1e-3)


def test_the_l_index_is_that_of_the_dense_formula():
    patches = [patch("branch", (4, 7), "SHIFT", 5)]
    result = run("case14", "ACOPF", named("VSC", price=1000), patches=patches)
    case, buses = patched_case(specify("case14", patches=patches)), result.periods[0].buses
    bus, branch = case.bus.copy(), np.pad(case.branch, ((0, 0), (0, 13)))
    bus[:, 0], branch[:, :2] = bus[:, 0] - 1, branch[:, :2] - 1
    y, v = makeYbus(100, bus, branch)[0].toarray(), buses.vm_pu * np.exp(1j * np.radians(buses.va_degrees))
    source = np.isin(bus[:, 0] + 1, case.gen[:, 0])
    f = -np.linalg.solve(y[~source][:, ~source], y[~source][:, source])
    assert result.periods[0].details["largest_l_index"] == approx(abs(1 - f @ v[source] / v[~source]).max(), abs=1e-6)


def test_ramps_look_ahead_and_follow_availability():
    # The dear unit must reach 110 MW in the last period, at 40 MW a period.
    problem = named("multi_period", network="dc", load_profile=[1, 1, 1], availability={1: [1, 1, 0.2]})
    result = run(triangle(), problem | {"ramp_up_MW": {2: 40}})
    assert [dispatch(result, period)[1] for period in range(3)] == approx([30, 70, 110])
    assert result.objective_unit == "$"
    own = [patch("gen", 2, "RAMP_30", 20)]
    assert run(triangle(), problem, patches=own).objective == approx(result.objective)
    assert run(triangle(), problem | {"initial_MW": {2: 150}}, patches=own).objective == approx(4500 + 20 * 290)


def test_shedding_takes_the_cheapest_load_first():
    case = small_case([60, 60], [(1, 0, 80, 0, 10, 0)], [(1, 2, 0.1, 0)])
    result = run(case, named("load_shedding", network="dc", value_of_lost_load={2: 100}, max_fraction=0.5))
    assert result.periods[0].details["shed_mw"] == approx([10, 30])
    assert result.objective_terms == approx({"generation_cost": 800, "load_shedding_cost": 103_000})


def test_each_island_has_its_own_balance_and_price():
    generators = [(1, 0, 99, 0, 10, 0), (3, 0, 99, 0, 30, 0)]
    case = small_case([0, 50, 0, 20, 0], generators, [(1, 2, 0.1, 0), (3, 4, 0.1, 0)])
    for problem in ("DCOPF", "ACOPF"):
        assert run(case, problem).periods[0].buses.price_usd_per_mwh[:4] == approx([10, 10, 30, 30], abs=1e-4)
        stranded = run(case, problem, patches=[patch("branch", (3, 4), "BR_STATUS", 0)])
        assert (stranded.status, stranded.message) == (
            "infeasible",
            "No decision can meet the active balance at bus 4.",
        )
