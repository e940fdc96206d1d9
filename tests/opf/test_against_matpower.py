"""Each problem is stated twice: as a specification, and in MATPOWER's own terms. One Octave process solves them all."""

import numpy as np
import pytest
from pytest import approx

from gridwright.opf.cases.reading import find_case, matpower_folder
from support.octave import run_matpower
from support.opf_cases import named, patch, run

pytestmark = pytest.mark.slow  # Octave solves every problem

# Capability curves, angle limits, piecewise-linear costs and a gap in the bus numbers.
AWKWARD = str(matpower_folder() / "lib/t/t_case9_opfv2.m")
HELPERS = """
options = mpoption('verbose', 0, 'out.all', 0, 'opf.violation', 1e-8, 'mips.comptol', 1e-9);
function r = converged(r), assert(r.success); end
ac = @(m) converged(runopf(m, options));
dc = @(m) converged(rundcopf(m, mpoption('verbose', 0, 'out.all', 0, 'opf.dc.solver', 'MIPS')));
unit = @(bus, pmin, pmax, qmin, qmax) [bus 0 0 qmax qmin 1 100 1 pmax pmin zeros(1, 11)];
"""
ALTERED = """
m = loadcase('case30'); m.branch(11, [TAP SHIFT]) = [0.97 4]; m.branch(3, BR_STATUS) = 0; m.gen(3, GEN_STATUS) = 0;
m.bus(7, GS) = 3; m.bus(1, VA) = 10; m.branch(:, RATE_A) *= 1.5; m.branch(1, [ANGMIN ANGMAX]) = [-5 0.3];
"""
ALTERATIONS = [
    patch("branch", (6, 9), "TAP", 0.97),
    patch("branch", (9, 6), "SHIFT", 4),
    patch("branch", (2, 4), "BR_STATUS", 0),
    patch("gen", 22, "GEN_STATUS", 0),
    patch("bus", 7, "GS", 3),
    patch("bus", 1, "VA", 10),
    patch("branch", "all", "RATE_A", 1.5, "Scale"),
    patch("branch", (1, 2), "ANGMIN", -5),
    patch("branch", (1, 2), "ANGMAX", 0.3),
]
INTO_A_LOAD = {"PMIN": -30, "PMAX": 0, "QMIN": -10, "QMAX": 0, "GENCOST_C1": 40}
PLAIN = {
    "ac": ("r = ac('case30');", ("case30",), {}),
    "dc": ("r = dc('case5');", ("case5", "DCOPF"), {}),
    "ac_altered": (ALTERED + "r = ac(m);", ("case30",), {"patches": ALTERATIONS}),
    "dc_altered": (ALTERED + "r = dc(m);", ("case30", "DCOPF"), {"patches": ALTERATIONS}),
    "ac_awkward": (f"r = ac('{AWKWARD}');", (AWKWARD,), {}),
    "dc_awkward": (
        f"m = loadcase('{AWKWARD}'); m.gen(1, PMIN) = 10; r = dc(m);",
        (AWKWARD, "DCOPF"),
        {"patches": [patch("gen", 1, "PMIN", 10)]},
    ),
    "dispatchable_load": (
        "m = loadcase('case9'); m.gen(3, [PG QG PMIN PMAX QMIN QMAX]) = [0 0 -30 0 -10 0];"
        "m.gencost(3, COST + 1) = 40; r = ac(m);",
        ("case9",),
        {"patches": [patch("gen", 3, *change) for change in INTO_A_LOAD.items()]},
    ),
    "reactive_costs": ("r = ac('case30Q');", ("case30Q",), {}),
    "piecewise": ("r = ac('case30pwl');", ("case30pwl",), {}),
    "feeder": ("r = ac('case33bw');", ("case33bw",), {}),
}


def squares(rows, weights, targets="0"):
    """MATPOWER's user cost: the weighted squares of rows over [Va; Vm], for case9."""
    return f"""N = {rows}; n = rows(N); m.N = sparse([N zeros(n, 6)]); m.H = sparse(diag(2 * {weights} .* ones(n, 1)));
        m.Cw = zeros(n, 1); m.fparm = [ones(n, 1), {targets} * ones(n, 1), zeros(n, 1), ones(n, 1)]; f = ac(m).f;"""


def sheddable(price):
    """case9's loads as MATPOWER's dispatchable ones."""
    return f"m = load2disp(m, '', [], {price});"


WEAK = [patch("gen", "all", "PMAX", 95)]
# Each has MATPOWER code that turns case9, `m`, into the objective `f`, and the same as a specification.
ENTRIES = {
    "load_shedding": (
        "m.gen(:, PMAX) = 95;" + sheddable(500) + "f = ac(m).f + 500 * 315;",
        {"problem": named("load_shedding", value_of_lost_load=500), "patches": WEAK},
    ),
    "real_power_redispatch_cost": (
        "m.gencost = [repmat([1 0 0 3], 3, 1), [0 400 100 0 400 1500; 0 400 100 0 400 2100; 0 400 100 0 400 2700]];"
        "f = ac(m).f;",
        {"objective": named("RPR", op="replace", up_cost=[5, 7, 9], down_cost=4, reference_MW=100)},
    ),
    "reactive_power_generation_cost": (
        "m.gencost(4:6, :) = [repmat([2 0 0 3], 3, 1), [0.2; 0; 0.05], [1; 1; 1], [3; 3; 3]]; f = ac(m).f;",
        {"objective": named("RGC", c_Q={1: 0.2, 3: 0.05}, linear=1, constant=3, q_unit="MVAr")},
    ),
    "real_power_procurement_cost": (
        "m.gen(4:5, :) = [unit(5, 0, 40, 0, 0); unit(9, 0, 40, 0, 0)];"
        "m.gencost(4:5, :) = [2 0 0 3 0 15 0; 2 0 0 3 0 20.5 0]; f = ac(m).f;",
        {"objective": named("RPC", price={5: 15, 9: 20.5}, max_MW=40)},
    ),
    "reactive_power_procurement_cost": (
        "b = accumarray(m.branch(:, 1:2)(:), [m.branch(:, BR_B); m.branch(:, BR_B)] / 2);"
        + squares("[zeros(9) eye(9)]", "2 * 100 * b"),
        {"objective": named("QPC", price=2)},
    ),
    "reactive_reserve_insufficiency_cost": (
        "m.gencost(4:6, :) = [repmat([2 0 0 3 0], 3, 1), [1; 2; 3], -300 * [1; 2; 3]]; f = ac(m).f;",
        {"objective": named("RRI", price=[1, 2, 3])},
    ),
    "active_power_loss_cost": (
        "m.gencost(:, COST + 1) += 200; f = ac(m).f - 200 * 315;",
        {"objective": named("PLC", price=200)},
    ),
    "negative_transfer_capability_cost": (
        "m.gen(4, :) = unit(7, -1000, 0, -350, 0); m.gencost = [repmat([2 0 0 2 0 0], 3, 1); 2 0 0 2 1 0];f = ac(m).f;",
        {"objective": named("NTC", op="replace", sinks={7: 1})},
    ),
    "negative_social_welfare_cost": (
        sheddable(30) + "m.gencost(4:6, NCOST:7) = repmat([3 0.06 30 0], 3, 1); f = ac(m).f;",
        {"objective": named("NSW", benefit=30, saturation=0.06)},
    ),
    "voltage_deviation_penalty": (
        squares("[zeros(9) eye(9)]", "5000", "1.02"),
        {"objective": named("VDP", beta=5000, Vref=1.02)},
    ),
    "angle_difference_penalty": (
        squares("[(m.branch(:, F_BUS) == 1:9) - (m.branch(:, T_BUS) == 1:9), zeros(9)]", "20000"),
        {"objective": named("ADP", beta=20000)},
    ),
    "line_overload_penalty": (
        "m.branch(:, RATE_A) *= 0.3; m.softlims.RATE_A = struct('hl_mod', 'remove', 'cost', 3);"
        "f = runopf(toggle_softlims(m, 'on'), mpoption(options, 'opf.softlims.default', 0)).f;",
        {"objective": named("LOP", price=3), "patches": [patch("branch", "all", "RATE_A", 0.3, "Scale")]},
    ),
    "real_power_reserve_cost": (
        "m.gen(:, PMAX) = 150;"
        "m.reserves = struct('zones', [1 1 1], 'req', 110, 'cost', [5; 1; 3], 'qty', [60 60 60]');"
        "f = ac(toggle_reserves(m, 'on')).f;",
        {
            "objective": named("RRC", spinning_price=[5, 1, 3]),
            "constraints": named("spinning_reserve", R_SP_MW=110, SPmax_MW=60),
            "patches": [patch("gen", "all", "PMAX", 150)],
        },
    ),
    "reserve_limit_constraint": (
        "m.gen(:, [PMIN PMAX QMIN QMAX]) = m.gen(:, [PG PG QG QG]) + [-15 10 -5 8]; f = ac(m).f;",
        {"constraints": named("reserve_limit", up_MW=10, down_MW=15, up_MVAr=8, down_MVAr=5)},
    ),
    # The network twice over, the copy without branch 9-4, tied by its generators' voltages and two of their outputs.
    "N1_security_AC": (
        """c = m; c.bus(:, BUS_I) += 9; c.gen(:, GEN_BUS) += 9; c.branch(:, 1:2) += 9; c.branch(9, :) = [];
        c.gencost(:, COST:end) = 0; c.bus(:, [VMIN VMAX]) += [-0.08 0.08]; c.branch(:, RATE_A) *= 0.62;
        for table = {'bus', 'gen', 'branch', 'gencost'}, m.(table{1}) = [m.(table{1}); c.(table{1})]; end
        m.A = sparse([1:5 1:5], [19 20 21 38 39 28 29 30 41 42], [ones(1, 5) -ones(1, 5)], 5, 48);
        m.l = m.u = zeros(5, 1); f = ac(m).f;""",
        {"constraints": named("N1_security_AC", contingencies=[(4, 9)], extra_voltage_pu=0.08, rating_factor=0.62)},
    ),
    # Two copies again, at two loads, with the ramp between them.
    "multi_period": (
        """c = m; c.bus(:, BUS_I) += 9; c.gen(:, GEN_BUS) += 9; c.branch(:, 1:2) += 9; c.bus(:, [PD QD]) *= 1.3;
        for table = {'bus', 'gen', 'branch', 'gencost'}, m.(table{1}) = [m.(table{1}); c.(table{1})]; end
        m.A = sparse([zeros(3, 36) -eye(3) eye(3) zeros(3, 6)]); m.u = [0.1; 0.2; 0.9]; m.l = -m.u; f = ac(m).f / 2;""",
        {"problem": named("multi_period", load_profile=[1, 1.3], period_hours=0.5, ramp_up_MW=[10, 20, 90])},
    ),
    "unit_commitment": (
        """m.bus(:, [PD QD]) *= 0.5; m.gencost(:, COST + 2) += 200; f = Inf;
        for on = (dec2bin(1:7) - '0')'
          m.gen(:, GEN_STATUS) = on; r = runopf(m, options); if r.success, f = min(f, r.f); end
        end;""",
        {
            "problem": named("UC", network="ac", load_profile=[0.5]),
            "patches": [patch("gen", bus, "GENCOST_C0", c0) for bus, c0 in ((1, 350), (2, 800), (3, 535))],
        },
    ),
}


@pytest.fixture(scope="module")
def matpower(tmp_path_factory):
    code = [HELPERS, "warning('off', 'all');"]
    for name, (solving, *_) in PLAIN.items():
        code.append(solving)
        code.append(f"out.{name} = struct('f', r.f, 'bus', r.bus, 'gen', r.gen, 'branch', r.branch);")
    code += [
        f"m = loadcase('{find_case('case9')}'); {solving} out.{name} = f;" for name, (solving, _) in ENTRIES.items()
    ]
    return run_matpower("\n".join(code), tmp_path_factory.mktemp("octave"))


@pytest.mark.parametrize("name", PLAIN)
def test_solutions_agree(matpower, name):
    _, arguments, options = PLAIN[name]
    result, theirs = run(*arguments, **options), matpower[name]
    [period], gen = result.periods, np.atleast_2d(theirs["gen"])
    assert result.objective == approx(theirs["f"], rel=1e-7)
    assert period.generators.p_mw == approx(gen[:, 1], abs=2e-3)
    assert period.buses.va_degrees == approx(theirs["bus"][:, 8], abs=2e-3)
    assert period.buses.price_usd_per_mwh == approx(theirs["bus"][:, 13], rel=1e-3)
    assert period.branches.p_to_mw == approx(theirs["branch"][:, 15], abs=2e-3)
    flow_prices = sum(limit.shadow_price for limit in result.binding if limit.constraint.startswith("flow"))
    assert flow_prices == approx(theirs["branch"][:, 17:19].sum(), rel=1e-3, abs=1e-4)
    angle_prices = sum(limit.shadow_price for limit in result.binding if limit.constraint == "angle difference")
    assert angle_prices == approx(theirs["branch"][:, 19:21].sum(), rel=1e-3, abs=1e-4)
    if period.buses.vm_pu:
        assert period.buses.vm_pu == approx(theirs["bus"][:, 7], abs=1e-4)
        assert period.buses.price_usd_per_mvarh == approx(theirs["bus"][:, 14], rel=1e-3, abs=1e-3)
        assert period.branches.q_from_mvar == approx(theirs["branch"][:, 14], abs=0.05)


@pytest.mark.parametrize("name", ENTRIES)
def test_entries_agree_and_bind(matpower, name):
    options = ENTRIES[name][1]
    result = run("case9", **options)
    assert result.objective == approx(matpower[name], rel=1e-6)
    if name == "multi_period":
        without = run("case9", options["problem"] | {"ramp_up_MW": None})
    elif name == "unit_commitment":
        without = run("case9", options["problem"] | {"must_run": [1, 2, 3]}, patches=options["patches"])
    else:
        kept = options.get("constraints", ()) if "objective" in options else ()
        without = run("case9", constraints=kept, patches=options.get("patches", ()))
    assert without.status == "infeasible" or operating_point(without) != approx(operating_point(result), abs=0.5)


def operating_point(result):
    return [*result.periods[0].generators.p_mw, *result.periods[0].generators.q_mvar]
