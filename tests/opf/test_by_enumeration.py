"""Entries checked by trying everything: each schedule, topology, outage or vertex, or many samples."""

import tracemalloc
from itertools import combinations, groupby, product

import numpy as np
import pytest
from pandapower.pypower.makePTDF import makePTDF
from pytest import approx
from scipy.optimize import linprog

from gridwright.opf.cases.reading import load_case
from support.opf_cases import dispatch, named, patch, run, small_case

PJM = load_case("case5")  # buses 1 to 5, and linear costs
AT_BUS = np.eye(5)[PJM.gen[:, 0].astype(int) - 1].T
LOAD = PJM.bus[:, 2]


def ptdf(without=()):
    incidence = np.eye(5)[PJM.branch[:, 0].astype(int) - 1] - np.eye(5)[PJM.branch[:, 1].astype(int) - 1]
    flow = incidence / PJM.branch[:, [3]] * ~np.isin(np.arange(6), without)[:, None]
    laplacian = incidence.T @ flow
    return flow @ np.linalg.pinv(laplacian) if np.linalg.matrix_rank(laplacian) == 4 else None


def cheapest(states, ratings):
    """The least cost of a dispatch that holds in each state: (PTDF, change in load, change in generation)."""
    rows, limits = [], []
    for factors, error, response in states:
        base = factors @ (AT_BUS @ response - LOAD - error)
        rows += [factors @ AT_BUS, -factors @ AT_BUS, np.eye(5), -np.eye(5)]
        limits += [ratings - base, ratings + base, PJM.gen[:, 8] - response, response - PJM.gen[:, 9]]
    found = linprog(PJM.gencost[:, 4], np.vstack(rows), np.concatenate(limits), np.ones((1, 5)), [LOAD.sum()])
    return found.fun if found.success else np.inf


def rated(ratings):
    return [
        patch("branch", (int(a), int(b)), "RATE_A", x) for (a, b), x in zip(PJM.branch[:, :2], ratings, strict=True)
    ]


RATINGS = np.array([400.0, 500, 500, 500, 500, 240])
CALM = np.zeros(5), np.zeros(5)


def test_dc_security_holds_after_every_outage():
    expected = cheapest([(ptdf(out), *CALM) for out in ([], *range(6))], RATINGS)
    result = run(PJM, "DCSCOPF", patches=rated(RATINGS))
    assert result.objective == approx(expected)
    assert expected > run(PJM, "DCOPF", patches=rated(RATINGS)).objective + 100
    assert any(" without branch " in limit.element for limit in result.binding)


@pytest.mark.slow
def test_dc_security_on_a_large_network_stays_small():
    case = load_case("case1354pegase")
    tracemalloc.start()
    result = run(case, named("load_shedding", network="dc"), (), "N-1")
    peak_mb = tracemalloc.get_traced_memory()[1] / 2**20
    tracemalloc.stop()
    assert (result.status, peak_mb < 200) == ("optimal", True)

    bus, branch = case.bus.copy(), case.branch.copy()
    bus[:, 0], branch[:, :2] = np.arange(len(bus)), case.bus_rows(branch[:, :2])
    factors, (start, end) = makePTDF(case.base_mva, bus, branch), branch[:, :2].astype(int).T
    moved = factors[:, start] - factors[:, end]
    outages, rated = np.flatnonzero(abs(1 - moved.diagonal()) > 1e-6), branch[:, 5] > 0
    shares = moved[:, outages] / (1 - moved.diagonal()[outages])
    shares[outages, np.arange(len(outages))] = -1

    def worst_loading(solved):
        flows = np.array(solved.periods[0].branches.p_from_mw)
        return (abs(flows[:, None] + shares * flows[outages])[rated] / branch[rated, 5:6]).max()

    assert worst_loading(result) == approx(1)
    assert worst_loading(run(case, "DCOPF")) > 1.1


def test_outages_that_split_the_network_are_reported():
    case = small_case([0, 10, 10], [(1, 0, 99, 0, 10, 0)], [(1, 2, 0.1, 20), (2, 1, 0.1, 20), (2, 3, 0.1, 20)])
    result = run(case, "DCSCOPF")
    assert result.solved
    assert result.warnings[0].endswith("split the network (1): branch 3 (2-3).")
    assert run(case, "DCSCOPF", patches=[patch("bus", 2, "PD", 11)]).status == "infeasible"


@pytest.mark.parametrize("max_open", [1, 2])
def test_switching_finds_the_best_topology(max_open):
    topologies = [out for count in range(max_open + 1) for out in combinations(range(6), count)]
    costs = {out: cheapest([(ptdf(out), *CALM)], RATINGS) for out in topologies if ptdf(out) is not None}
    result = run(PJM, named("OTS", max_open=max_open), patches=rated(RATINGS))
    assert result.status == "optimal"
    assert result.objective == approx(min(costs.values()))
    assert costs[tuple(np.flatnonzero(~np.array(result.periods[0].branches.closed)))] == approx(result.objective)
    assert result.objective < costs[()] - 100


def test_switching_with_security_and_quadratic_costs():
    lines = [(1, 2, 0.1, 200), (1, 3, 0.05, 60), (2, 3, 0.1, 200), (1, 3, 0.2, 200), (2, 3, 0.1, 200), (1, 2, 0.1, 200)]
    case = small_case([0, 0, 150], [(1, 0, 200, 0.01, 10, 0), (2, 0, 200, 0.01, 30, 0)], lines)
    opened = [{"component": "branch", "row": row, "target_parameter": "BR_STATUS"} for row in range(1, 7)]
    options = [[], *([each | {"operation": "Set", "value": 0}] for each in opened)]
    costs = [run(case, "DCSCOPF", patches=patches).objective or np.inf for patches in options]
    assert run(case, named("OTS", max_open=1), (), "N-1").objective == approx(min(costs))
    assert min(costs) < costs[0] - 100


SHARES = np.array([0, 0, 0.5, 0, 0.5])


@pytest.mark.parametrize("budget", [None, 2])
def test_robust_limits_hold_at_every_vertex(budget):
    signs = [np.array([0, *s, 0]) for s in product((-1, 0, 1), repeat=3) if np.abs(s).sum() == (budget or 3)]
    errors = [0.1 * LOAD * sign for sign in signs]
    expected = cheapest([(ptdf(), error, SHARES * error.sum()) for error in errors], RATINGS)
    limit = named("robust", deviation_fraction=0.1, participation=list(SHARES), budget=budget)
    assert run(PJM, "DCOPF", (), limit, rated(RATINGS)).objective == approx(expected)
    assert expected > cheapest([(ptdf(), *CALM)], RATINGS) + 100


def test_chance_limits_break_as_often_as_allowed():
    limit = named("chance", epsilon=0.03, sigma_fraction=0.05, sigma_MW={5: 20})
    errors = np.random.default_rng(0).normal(size=(200_000, 5)) * (0.05 * LOAD + [0, 0, 0, 0, 20])

    def breach_rates(constraints):
        outputs = dispatch(run(PJM, "DCOPF", (), constraints, rated(RATINGS)))
        outputs = outputs + errors.sum(axis=1, keepdims=True) * PJM.gen[:, 8] / PJM.gen[:, 8].sum()
        flows = (outputs @ AT_BUS.T - LOAD - errors) @ ptdf().T
        return [each.mean(axis=0).max() for each in (abs(flows) > RATINGS, outputs > PJM.gen[:, 8], outputs < 0)]

    assert breach_rates(limit) == approx([0.03] * 3, abs=0.002)
    assert min(breach_rates(())) > 0.45


def schedule_cost(on, units, demand, plan):
    """Infinite if the schedule breaks a rule. `on` has a row for each unit."""
    periods, fixed, rows, limits = len(demand), 0.0, [], []
    for unit, (states, (_, least, _, _, _, no_load)) in enumerate(zip(on, units, strict=True)):
        history, ramp = plan["initial_periods_on"][unit], plan["ramp_up_MW"][unit]
        whole = [int(history > 0)] * abs(history) + list(states)
        spells = [(state, len(list(spell))) for state, spell in groupby(whole)]
        if any(length < plan["min_up_periods" if state else "min_down_periods"][unit] for state, length in spells[:-1]):
            return np.inf
        fixed += no_load * sum(states) + sum(plan["startup_cost" if s else "shutdown_cost"] for s, _ in spells[1:])
        for t in range(0 if history < 0 else 1, periods):
            change = np.zeros((len(units), periods))
            change[unit, t] = 1
            change[unit, t - 1] -= t > 0
            rows += [change.ravel(), -change.ravel()]
            limits += [ramp if t and states[t - 1] and states[t] else max(ramp, least)] * 2
    bounds = [(unit[1] * state, unit[2] * state) for unit, states in zip(units, on, strict=True) for state in states]
    prices = np.repeat([unit[4] for unit in units], periods)
    if any(sum(high for _, high in bounds[t::periods]) < demand[t] for t in range(periods)):
        return np.inf
    found = linprog(prices, rows, limits, np.tile(np.eye(periods), len(units)), demand, bounds)
    return fixed + found.fun if found.success else np.inf


@pytest.mark.parametrize("seed", range(5))
def test_unit_commitment_finds_the_best_schedule(seed):
    random = np.random.default_rng(seed)
    units = [
        (1, least, 100, 0, price, int(random.integers(50, 400))) for least, price in ((30, 10), (20, 20), (10, 30))
    ]
    demand = random.permutation([60, 110, 150, 190]).tolist()
    plan = {
        "min_up_periods": random.integers(1, 4, 3).tolist(),
        "min_down_periods": random.integers(1, 3, 3).tolist(),
        "initial_periods_on": [1, -1, 2],
        "ramp_up_MW": [40, 60, 100],
        "startup_cost": 150,
        "shutdown_cost": 40,
    }
    schedules = np.array(list(product((0, 1), repeat=12))).reshape(-1, 3, 4)
    expected = min(schedule_cost(on, units, demand, plan) for on in schedules)
    problem = named("UC", load_profile=[mw / 100 for mw in demand], **plan)
    result = run(small_case([100], units, []), problem)
    assert result.objective == approx(expected)
    chosen = np.array([period.generators.on for period in result.periods], dtype=int).T
    assert schedule_cost(chosen, units, demand, plan) == approx(expected)
    assert not chosen.all()


@pytest.mark.parametrize("case", ["case9", "case30pwl"])
def test_unit_commitment_with_curved_costs(case):
    buses, light = load_case(case).gen[:, 0].tolist(), [patch("bus", "all", "PD", 0.4, "Scale")]
    light += [patch("gen", "all", "PMIN", 20)]
    options = [off for count in range(len(buses)) for off in combinations(buses, count)]
    results = [run(case, "DCOPF", patches=light + [patch("gen", b, "GEN_STATUS", 0) for b in off]) for off in options]
    result = run(case, "UC", patches=light)
    assert result.objective == approx(min(each.objective or np.inf for each in results))
    assert not all(result.periods[0].generators.on)
