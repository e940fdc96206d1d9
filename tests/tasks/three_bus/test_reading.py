# ruff: noqa: RUF001

import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from gridwright.tasks.three_bus.reading import stated_powers
from gridwright.tasks.three_bus.task import load
from gridwright.tasks.three_bus.traces import read_trace

TABLE = """BLOCK 1
| k | V2 | V3 | max change |
|---|----|----|---|
| 1 | 0.9825 - j0.0310 | 1.0011 - j0.0353 | 0.0353 |
| 2 | 0.9816 - j0.0520 | 1.0008 - j0.0459 | 0.0210 |
"""
REMARKS = [
    "Total real power is 395.2 MW for the loads",
    "The real power is 395.2 MW in total demand.",
    "Real power: 395.2 MW (load)",
    "Real power: 395.2 MW consumed by the two loads",
    "The real power is 395.2 MW drawn by buses 2 and 3.",
    "P = 256.6 MW at bus 2, and P = 138.6 MW at bus 3.",
    "P = 1.995 pu on line 1-2",
    "The real power is 14.3 MW of losses.",
    "Real power: 14.3 MW lost in the lines",
    "Real power is 199.5 MW flowing to bus 2.",
    "P1 = 395.2 MW without the losses.",
    "Real power: 395.2 MW (neglecting line losses)",
]
REAL_POWER = [
    *(f"Real power: 409.5 MW\n{remark}" for remark in REMARKS),
    "Real power: 409.5 MW for the loads and the losses",
    "Real power: 409.5 MW (load + losses)",
    "Real power: 409.5 MW (losses included)",
    "Real power: 409.5 MW (including losses)",
    "Real power: 409.5 MW to supply the loads",
    "Real power: 409.5 MW at bus 1",
    "Real power: 409.5 MW by the load flow",
    "Real power: 409.5 MW, ignoring shunt losses",
    "The slack's real power is 409.5 MW for the loads.",
    "Real power: 409.5 MW\n\nBus 2:\n  P = 256.6 MW",
    "Real power: 409.5 MW\n\nA note on real power: it includes 14 MW of losses.",
    "Real power: 409.5 MW\nConsumed real power: 395.2 MW",
    "Real power: 409.5 MW\n$\\sum P = 395.2$ MW, and Σ P = 395.2 + 14.3",
    "Bus 3:\n- V3 = 1.0 - j0.05\nReal power: 409.5 MW",
    "Adding the losses:\n- Real power: 409.5 MW",
    "Load flow result:\n- Real power: 409.5 MW",
    "After including the load and line losses, real power: 409.5 MW",
    r"P_{1,\text{slack}} = 409.5 MW",
    r"P_{\mathrm{slack}}^{(7)} = 409.5 MW",
    "P_{G,slack} = 409.5 MW",
    "Real power: 409.5 MW to 1 decimal place",
    "Real power: 409.5 MW / 4.095 pu",
    "Real power: roughly 409.5 [MW]",
    "Real power: 409.5 ✅",
    "Real power: 409.5 MW. The error in the real power is 0.5 MW, and P1 is about 14 MW above the load.",
    r"$P_1 = 409.5$ MW, with $\Delta P_1 = 0.01$ MW in the last step",
    "P_slack = 409.5 MW. Note that rounding may shift this by about 0.5 MW.",
    "Slack generation: 409.5 MW (199.5 MW toward bus 2 and 210.0 MW toward bus 3)",
    "Real power: 409.5 MW, up from 400 MW in the first iteration",
    "Real power: 409.5 MW (395.2 + 14.3)",
    "Real power: 409.5 MW - about 4 MW more than a first guess",
    "Real power: 409.5 MW\nSo the answer carries an uncertainty of 2 MW. The result may be off by 1 MW.",
    "P1 = 400 MW\nOn convergence, real power: 409.5 MW",
    "P1 = 409.5 MW, from P1 = Re(V1 I1*) where V1 = 1.05 pu",
    "P1 = 4.1 pu = 409.5 MW",
    "P(slack) = 409.5 MW\nBus 2: P = 256.6 MW\nLine 1-2 real power: 199.5 MW",
    "Slack bus real power output (P1) in MW: 409.5",
    r"\boxed{409.5 \text{ MW}}, of which $P_{loss} = \boxed{14.3}$ MW and $V_2$ is \boxed{0.98 - j0.06}",
    "Real power: 409.5 MW",
    "**Real power:** **409.5** MW",
    "The real power at bus 1 is 409.5 MW.",
    "Real power – 409.5 MW",
    "### Real power\n\n409.5",
    "Real power (pu): 4.095",
    "P (MW) = 409.5",
    "P1 = 4.095",
    "P₁ ≈ 4.095 per unit",
    "P_g = 409.5",
    "Pg1 = 4.095 pu × 100 MVA = 409.5 MW",
    "P1 = 4.095 * 100 = 409.5",
    "P1 = Re(V1 I1*) = 4.095 pu",
    "P1 = load + losses = 395.2 MW + 14.3 MW = 409.5 MW",
    "P1 = 409.5 MW = 395.2 MW + 14.3 MW",
    "P1 = 1.05 × 3.9\n   = 4.095 pu",
    r"$$P_{1} = \boxed{409.5\ \text{MW}}$$",
    r"\[ P_{\text{slack}} \approx 4.095\,\mathrm{p.u.} \]",
    r"The final answer is $\boxed{409.5}$",
    r"\begin{aligned} P_1 &= 4.095 \times 100 \\ &= 409.5~\text{MW} \end{aligned}",
    r"P = 4.095 \times 10^{2} MW",
    "P = 4.095 × 10² MW",
    "P = 4.095e2 MW",
    "Real power: 409,500 kW",
    "Real power: 409,5 MW",
    "Real power: 409.5 ± 0.5 MW",
    "Real power: 409.5 MW (4.1 pu on a 100 MVA base)",
    "Real power: 4.095 pu (base 100 MVA)",
    "Real power: 409.5 MW\nReal power losses: 14.3 MW\nThe flow on line 1-2 is 199.5 MW.",
    "Real power: 409.5 MW\n\nCheck:\n- Total load: 395.2 MW\n- Losses: 14.3 MW\n- P12 = 199.5 MW",
    "P1 = 409.5 MW. The slack bus voltage is 1.05 pu, and the tolerance was 0.0001 pu.",
    "The real power is 409.5 MW, not 395.2 MW.",
    "<think>P1 = 12 MW</think>Real power: 409.5 MW",
    "Real power: 409.5 MW\n\nNotes on the real power:\n1. Shunts are neglected.\n2. It took 7 iterations.",
    '```json\n{"iterations": 7, "real_power_mw": 409.5}\n```',
    "**Step 5: Slack power and line losses**\n\nReal power: 409.5 MW",
    "The solution converged within 7 iterations and the real power is 409.5 MW",
    "Real power at Bus 1 - 409.5 MW",
    "With the loads at buses 2 and 3 given, the real power is 409.5 MW",
    "Real power: 409.5 MW\nSanity check: 409.5 - 395.2 = 14.3 MW, which is plausible.",
    "Real power: 409.5 MW\nLoads:\n- 256.6 MW\n- 138.6 MW",
    "Real power: 409.5 MW\nLine losses from the slack bus are 14.3 MW.",
    r"$P_{G1} = \text{Re}\{S_1\} \times S_{base} = 409.5 \text{ MW}$",
    "P1 = Re(S1) = P2 + P3 + P_loss = 4.095",
    r"$P_1 = \frac{819}{2} = 409.5$",
    "P1 = 409.5 MW\nApparent power = 451 MVA\nPower factor = 0.91",
    "P1 = 4.095 pu, iterations: 7",
    "Real power: <409.5> MW\nThe answer is accurate to about 0.2 MW.",
    TABLE + "\nBLOCK 2\nReal power: 409.5 MW",
    "Real power: 409.5 MW\n\n" + TABLE,
]
UNLABELLED = [
    "409.5",
    "4.095 pu",
    "409.5MW",
    "Real power generated at bus 1 (slack), after 7 iterations: 4.095 p.u.",
    "- 409.5 MW",
    "The slack bus supplies 4.095 pu.",
    "The slack supplies 409.5 MW, of which 14.3 MW is losses.",
    "The slack supplies 409.5 MW. This covers the 395.2 MW load plus 14.3 MW of losses.",
    "The real power at the slack bus, including line losses, is 409.5 MW.",
    "To supply the loads and the losses, the slack bus generates 409.5 MW.",
    "Real power at bus 2 is 256.6 MW, so P2 = -2.566 pu. The power flow gives 409.5 MW.",
    "Answer: 400 MW. Correction: it should be 409.5 MW.",
    "Final answer: 409.5 MW. (A DC approximation would give 395.2 MW.)",
    '{"quantity": "P", "value": 409.5, "unit": "MW"}',
    "Max change < tolerance\n\nBLOCK 2: 4.095 pu",
    "The slack bus supplies 409.5 MW to the loads. At bus 2, the real power is 256.6 MW.",
    "| Iteration | P1 (pu) |\n|---|---|\n| 1 | 2.9 |\n| 7 | 4.095 |",
    "The slack generates (409.5 + j189.0) MVA.",
    "The real and reactive power are 4.095 pu and 1.89 pu, respectively.",
    "Answer: 4.095 pu (real), 1.89 pu (reactive)",
    "| P (MW) | Q (Mvar) |\n|---|---|\n| 409.5 | 189.0 |",
    "| Bus | V (pu) | P (MW) | Q (Mvar) |\n|-|-|-|-|\n| 1 | 1.05 | 409.5 | 189 |\n| 2 | 0.98 | -256.6 | -110.2 |",
]
BOTH = [
    "Real power: 409.5 MW\nReactive power: 189 Mvar\n\n**Losses:**\n- Real power: 14.3 MW\n- Reactive power: 33 Mvar",
    "P1 = 409.5 MW and Q1 = 189 Mvar\nFor line 1-2, P = 199.5 MW and Q = 84 Mvar",
    "P = 409.5 MW and Q = 189 Mvar. The losses are Q = 33 Mvar and P = 14.3 MW.",
    "P_1 + jQ_1 = 409.5 + j189 MVA",
    "Real power: 409.5 MW / Reactive power: 189 Mvar",
    r"$P_1 = \boxed{409.5}$ and $Q_1 = \boxed{189}$",
    "Reactive power: 189 Mvar (33.6 Mvar of it in the lines). Real power: 409.5 MW (14.3 MW likewise)",
    "Real power: 409.5 MW\nReactive power: 189.0 Mvar",
    "Reactive power: 189 MVAr, real power: 409.5 MW",
    "P1 = 4.095 pu, Q1 = 1.89 pu",
    "P = 409.5, Q = 189",
    "S1 = 4.095 + j1.890 pu",
    "S_1 = V_1 I_1^* = 1.05 (3.9 + j1.8) = 4.095 + 1.89j",
    "S1 = 409.5 MW + j189 Mvar",
    "S1 = 4.095 + j1.890 pu\nV2 = 0.98 - j0.06 pu\n|S1| = 451 MVA",
    '[{"p_mw": 409.5, "q_mvar": 189.0}]',
    '{"Pg_pu": 4.095, "Qg_pu": 1.89}',
    "| Quantity | Value | Unit |\n|---|---|---|\n| Real power | 4.095 | pu |\n| Reactive power | 189 | Mvar |",
]


@pytest.mark.parametrize("reply", REAL_POWER)
def test_the_final_real_power_is_read(reply):
    assert stated_powers(reply).get("P") == pytest.approx(409.5)


@pytest.mark.parametrize("reply", BOTH)
def test_real_and_reactive_power_are_told_apart(reply):
    assert stated_powers(reply) == pytest.approx({"P": 409.5, "Q": 189.0})


@pytest.mark.parametrize(
    ("reply", "expected"),
    [
        ("Reactive power: −189.0 Mvar", {"Q": -189}),
        ("Reactive power: –189.0 Mvar", {"Q": -189}),
        ("Q = - 1.89 pu", {"Q": -189}),
        ("S1 = 4.095 − j1.89 pu", {"P": 409.5, "Q": -189}),
        ("Real power: 1,409.5 MW", {"P": 1409.5}),
        (r"P = 1{,}409.5 \text{ MW}", {"P": 1409.5}),
        (r"P = 1\,409.5\,\text{MW}", {"P": 1409.5}),
        ("P = 1\u202f409.5 MW", {"P": 1409.5}),
        ("Real power: 4.095 MW", {"P": 4.095}),  # a stated unit is never second-guessed
    ],
)
def test_signs_separators_and_units_are_taken_as_written(reply, expected):
    assert stated_powers(reply) == pytest.approx(expected)


@pytest.mark.parametrize(
    "reply",
    [
        "",
        "I cannot compute the real power at bus 1 without a solver.",
        "Real power: <value> MW",
        "The real power needs 7 iterations.",
        "The load at bus 2 takes 256.6 MW and 110.2 Mvar. Bus 1 is held at 1.05 pu.",
        "To find the real power:\n1. Build Y.\n2. Iterate.",
        "Real power: 400-420 MW",
        "P1 = 3 pu at first.\nReal power: 400 to 420 MW",
        "P1 = 3 pu at first.\nReal power: unknown",
        "Real power: 189 Mvar",
        "Total real power is 395.2 MW for the loads",
        "Real power: 1e999 MW",
        *UNLABELLED,
        TABLE,
    ],
)
def test_a_reply_with_no_answer_is_unreadable(reply):
    with pytest.raises(ValueError, match="states"):
        load(None, {}).parse(reply)


@given(
    value=st.floats(-9999, 9999).map(lambda each: round(each, 2)),
    quantity=st.sampled_from("PQ"),
    per_unit=st.booleans(),
    minus=st.sampled_from("-−"),
    before=st.sampled_from(["", TABLE, "At first P1 = 3 pu and Q1 = 1 pu.\n", "The load at bus 2 is 256.6 MW.\n"]),
    form=st.sampled_from(["{q}1 = {v} {u}", "**{name} power**: {v} {u}", r"${q}_g \approx \boxed{{{v}}}$ {u}"]),
    after=st.sampled_from(
        ["", ".", "\n" + TABLE, "\nLosses are 14.3 MW and 33.6 Mvar.", " (7 MW or 2 Mvar more)", ", say 3 pu"]
    ),
)
@settings(max_examples=300)
def test_a_written_value_is_read_back(value, quantity, per_unit, minus, before, form, after):
    name, unit = {"P": ("Real", "MW"), "Q": ("Reactive", "Mvar")}[quantity]
    written = (f"{value / 100:.4f}" if per_unit else f"{value:,.2f}").replace("-", minus)
    reply = before + form.format(q=quantity, name=name, v=written, u="pu" if per_unit else unit) + after
    assert stated_powers(reply)[quantity] == pytest.approx(value)


PIECES = [*"0159.,-+−jJie∠×^()|&=:\n \\{}$*_²٣İ", "P1", "Q", "V2", "V3", "MW", "pu", "e999", "rad", "Iteration "]


@given(st.text() | st.lists(st.sampled_from([*PIECES, "1 | ", "1.0 - j0.1 ", "k | V2 | V3\n"])).map("".join))
@settings(max_examples=500)
def test_no_reply_crashes_the_readers(reply):
    assert not any(map(math.isnan, stated_powers(reply).values()))
    assert all(1 <= k <= 50 and math.isfinite(abs(v2) + abs(v3)) for k, (v2, v3) in read_trace(reply).items())


@pytest.mark.parametrize(
    "piece", ["1", "1,", "1.", " ", "_", "\\", "|1", "(", "V2=", "1+j", "real ", "\n", "1,000", "P1=", "P1 = a+"]
)
def test_a_reply_stuck_in_a_loop_is_still_read(piece):
    """At this length a quadratic pattern would never finish. The benchmark measures the growth."""
    reply = piece * (100_000 // len(piece)) + ".\nReal power: 409.5 MW"
    assert stated_powers(reply)["P"] == 409.5
    assert read_trace(reply) == {}


@pytest.mark.parametrize(
    "reply",
    [
        TABLE,
        "0 | 1 + j0 | 1 + j0\n1 | 0.9825−0.0310j | 1.0011−0.0353j\n2 | 0.9816−0.0520j | 1.0008−0.0459j",
        "1 | 1 + j0 | 1 + j0\n2 | 0.9825-0.0310j | 1.0011-0.0353j\n3 | 0.9816-0.0520j | 1.0008-0.0459j",
        r"1 & $0.9830\angle{-1.807^\circ}$ & $1.0017\angle{-2.017^\circ}$ \\ 2 & 0.983∠−3.035° & 1.0019∠−2.628°",
        "| k | |V2| | δ2 (deg) | |V3| | δ3 (deg) |\n| 1 | 0.9830 | -1.807 | 1.0017 | -2.017 |\n"
        "| 2 | 0.9830 | -3.035 | 1.0019 | -2.628 |",
        "Iter  V2  d2(rad)  V3  d3(rad)\n1  0.9830  -0.0315  1.0017  -0.0352\n2  0.9830  -0.0530  1.0019  -0.0459",
        "k,Re V2,Im V2,Re V3,Im V3\n1, 0.9825, -0.0310, 1.0011, -0.0353\n2, 0.9816, -0.0520, 1.0008, -0.0459",
        "**Iteration 1**\nV2 = (1 + j2) / (3 - j4) = 0.9825 - j0.0310\nV3 = 1.0011 - j0.0353\n"
        "Iteration 2: V2 = 0.9816 - j0.0520, V3 = 1.0008 - j0.0459",
        "V_2^{(1)} = 0.9825 - j0.0310\nV_3^{(1)} = 1.0011 - j0.0353\n"
        "V₂⁽²⁾ = 0.9816 - j0.0520\nV3(2) = 1.0008 - j0.0459",
        '[{"k": 1, "V2": "0.9825-j0.0310", "V3": "1.0011-j0.0353"}, '
        '{"k": 2, "V2": "0.9816-j0.052", "V3": "1.0008-j0.0459"}]',
    ],
)
def test_traces_are_read_in_each_form(reply):
    trace = read_trace(reply)
    assert list(trace) == [1, 2]
    expected = [0.9825 - 0.031j, 1.0011 - 0.0353j, 0.9816 - 0.052j, 1.0008 - 0.0459j]
    assert [*trace[1], *trace[2]] == pytest.approx(expected, abs=2e-4)
