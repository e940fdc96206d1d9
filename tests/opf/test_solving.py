"""How a solve ends, and that we do not take a solver's word."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pyscipopt
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from gridwright.files import to_json
from gridwright.opf.cases.reading import load_case
from gridwright.opf.model.grid import Grid
from gridwright.opf.notes import Notes
from gridwright.opf.recheck import physical_violation
from gridwright.opf.solvers import derivatives, nonlinear
from gridwright.opf.solvers import fallback as ladder
from gridwright.opf.solvers.expressions import Expr
from gridwright.opf.solvers.program import Program, SolveLimits
from gridwright.opf.solvers.standard_form import standard_form
from gridwright.opf.solving import build, solve
from support.opf_cases import dispatch, named, patch, run, small_case, specify, triangle

HEAVY = [patch("bus", "all", "PD", 5, "Scale")]


@pytest.mark.parametrize("problem", ["ACOPF", "DCOPF", "ED", "UC", "OTS", named("UC", network="ac")])
def test_too_much_load_is_infeasible(problem, capfd):
    result = run("case9", problem, patches=HEAVY)
    assert (result.status, result.objective, result.periods) == ("infeasible", None, [])
    assert ("not proof" in result.message) == (result.solver == "Ipopt")
    assert capfd.readouterr().out == ""


def test_crossed_limits_are_named():
    result = run("case9", patches=[patch("gen", 2, "PMAX", 5)])
    assert result.status == "infeasible"
    assert "active output leave no room at generator 2 (bus 2)" in result.message


def test_an_objective_without_a_floor_is_unbounded():
    assert run(triangle(), "DCOPF", [named("RPC", price={1: 5}), named("NTC", price=6)]).status == "unbounded"


def test_optimal_is_claimed_only_for_convex_models():
    assert run("case9", "DCOPF").status == "optimal"
    assert run("case9").status == "locally_optimal"
    assert run("case9", "DCOPF", patches=[patch("gen", 1, "GENCOST_C2", -0.01)]).status == "locally_optimal"


def test_the_result_says_which_solver_ran():
    asked_mips, asked_ipopt = run("case9", "DCOPF", solver="MIPS"), run("case9", "DCOPF", solver="IPOPT")
    assert (asked_mips.requested_solver, asked_mips.solver, asked_ipopt.solver) == ("MIPS", "Clarabel", "Ipopt")
    assert asked_ipopt.objective == approx(asked_mips.objective)


@pytest.mark.parametrize("problem", ["ACOPF", "DCOPF", "UC", "OTS", named("UC", network="ac")])
def test_each_solver_obeys_the_time_limit(problem, monkeypatch):
    assert run("case30", problem, time_limit_s=1e-9).status == "time_limit"
    monkeypatch.setattr(SolveLimits, "seconds_left", lambda self: 1e-9)
    result = run("case5" if problem == "OTS" else "case30", problem)
    assert (result.status, bool(result.solver)) == ("time_limit", True)


def test_not_converging_is_not_infeasible(monkeypatch):
    for tuning in (nonlinear.FAST, nonlinear.CAREFUL):
        monkeypatch.setitem(tuning, "max_iter", 2)
    assert run("case9").objective == approx(5296.69, abs=0.01)  # by the last rung
    monkeypatch.setitem(nonlinear.ADAPTIVE, "max_iter", 2)
    result = run("case9")
    assert (result.status, result.objective) == ("solver_failure", None)
    assert "Maximum_Iterations_Exceeded" in result.message


def test_a_solver_that_lies_is_passed_over(monkeypatch):
    honest = ladder.solve_clarabel

    def lying(form, limits):
        outcome = honest(form, limits)
        return replace(outcome, point=outcome.point._replace(x=outcome.point.x * 0.99))

    monkeypatch.setattr(ladder, "solve_clarabel", lying)
    result = run(triangle(80), "DCOPF")
    assert (result.solver, dispatch(result)) == ("HiGHS", approx([90, 60]))
    assert result.periods[0].buses.price_usd_per_mwh == approx([10, 30, 50])


def test_a_search_that_breaks_down_is_passed_over(monkeypatch):
    class Broken(pyscipopt.Model):
        def optimize(self):
            raise Exception("SCIP: error in LP solver!")

    light = named("UC", load_profile=[0.4])
    expected = run("case9", light)
    monkeypatch.setattr(pyscipopt, "Model", Broken)
    result = run("case9", light)
    assert (expected.solver, result.solver, result.objective) == ("SCIP", "Ipopt", approx(expected.objective))


def test_a_wrong_model_fails_the_check_of_the_physics(monkeypatch):
    monkeypatch.setattr(Grid, "susceptance", np.array([10.0, 11.0, 10.0]))
    assert run(triangle(), "DCOPF").status == "solver_failure"


@pytest.mark.parametrize(("table", "column"), [("generators", "q_mvar"), ("buses", "vm_pu"), ("branches", "p_to_mw")])
def test_the_check_notices_a_changed_result(table, column):
    [period] = run("case14", opf_violation=1e-8).periods
    assert physical_violation(load_case("case14"), period) < 1e-8
    getattr(getattr(period, table), column)[2] -= 0.01
    assert physical_violation(load_case("case14"), period) > 9e-5


def test_a_second_solve_reuses_the_model_and_may_start_warm():
    first = pickle.loads(pickle.dumps(run("case57")))
    built = derivatives._functions.cache_info().misses
    changed = specify("case57", patches=[patch("bus", 12, "PD", 1.05, "Scale"), patch("branch", (1, 2), "BR_X", 0.03)])
    cold, warm = solve(changed), solve(changed, warm_start=first)
    assert derivatives._functions.cache_info().misses == built
    assert warm.objective == approx(cold.objective, rel=1e-8) != first.objective
    assert solve(specify("case9"), warm_start=first).objective == approx(5296.69, abs=0.01)


def test_a_cubic_cost():
    case = small_case([100], [(1, 0, 200, 0, 0, 0)] * 2, [])
    case = replace(case, gencost=np.array([[2, 0, 0, 4, 0.01, 0, 0, 0], [2, 0, 0, 2, 27, 0, 0, 0]]))
    for problem in ("ED", "ACOPF"):
        assert dispatch(run(case, problem)) == approx([30, 70])  # 0.03 P1² = 27


def test_an_isolated_bus_takes_its_elements_out():
    bus = triangle().bus.copy()
    bus[1, 1:3] = 4, 999
    result = json.loads(to_json(run(replace(triangle(), bus=bus))))
    assert result["objective"] == approx(1500)
    assert result["periods"][0]["branches"]["closed"] == [False, True, False]


def test_assembled_derivatives_match_finite_differences():
    terms = [named("VSC", price=50), named("SCC", price=50), named("EEC", linear=1, exp_scale=1, exp_rate=0.01)]
    program = Program(SolveLimits(np.inf, 1e-6, 0))
    build(specify("case9", "ACOPF", terms).structural_modification, program, Grid(load_case("case9"), Notes()))
    form, random = standard_form(program), np.random.default_rng(0)
    x, step = form.starts[0] + random.normal(0, 0.05, form.size), random.normal(0, 1e-6, form.size)
    multipliers = random.normal(size=len(form.row_lower))
    given_by, p = derivatives.functions(form).derivatives, derivatives.parameters(form)

    def gradient(at):
        return 2 * given_by["grad_f"](at, p)[1].full().ravel() + multipliers @ given_by["jac_g"](at, p)[1].full()

    def lagrangian(at):
        return 2 * form.objective(at) + multipliers @ (form.matrix @ form.z(at))

    upper = given_by["hess_lag"](x, p, 2, multipliers).full()
    assert gradient(x) @ step == approx((lagrangian(x + step) - lagrangian(x - step)) / 2, rel=1e-6)
    assert (upper + np.triu(upper, 1).T) @ step == approx((gradient(x + step) - gradient(x - step)) / 2, abs=1e-9)


@given(st.lists(st.integers(0, 3), max_size=9), st.integers(0, 99))
def test_expressions_behave_like_their_values(index, seed):
    random, index = np.random.default_rng(seed), np.array(index, dtype=np.int64)
    x, factors, groups = random.normal(size=4), random.normal(size=len(index)), random.integers(0, 4, len(index))
    columns = Expr.of_columns(np.arange(4))
    expr = (factors * (1 - columns)[index]).sum_by(groups, 4) - columns * 2.0
    values = np.bincount(groups, factors * (1 - x)[index], 4) - 2 * x
    assert Expr.stack([expr[index], expr.sum()]).at(x) == approx([*values[index], values.sum()])
