import numpy as np
import pytest

from gridwright.tasks.three_bus.corpus import corpus_file, read_corpus
from gridwright.tasks.three_bus.gauss_seidel import solve
from gridwright.tasks.three_bus.network import TEXTBOOK
from gridwright.tasks.three_bus.slips import answer_slip, trace_slip
from gridwright.tasks.three_bus.traces import read_trace

NETWORKS = [case.network for case in read_corpus(corpus_file("three-bus-50")).cases]


def by_hand(network, slip=None, start=1, iterations=12):
    """The paper's equation 1 on the full admittance matrix, to four decimals, with a slip from some iteration on."""
    y, s, v = np.zeros((3, 3), complex), np.zeros(3, complex), np.array([network.slack_vm_pu, 1, 1], complex)
    for line in network.lines:
        ends = [line.from_bus - 1, line.to_bus - 1]
        y[np.ix_(ends, ends)] += np.array([[1, -1], [-1, 1]]) / complex(line.r_pu, line.x_pu)
    for load in network.loads:
        s[load.bus - 1] = -complex(load.p_mw, load.q_mvar) / 100
    rows = []
    for k in range(1, iterations + 1):
        now, old = slip if k >= start else None, v.copy()
        for i in 1, 2:
            power = {"in MW": 100 * s[i].conj(), "as generation": -s[i].conj(), "plain S": s[i]}.get(now, s[i].conj())
            others = sum(y[i, j] * (old if now == "Jacobi" else v)[j] for j in range(3) if j != i)
            others *= -1 if now == "plus sum" else 1
            updated = (power / (v[i] if now == "plain V" else v[i].conj()) - others) / y[i, i]
            v[i] = np.round(updated + 0.013 * (now == "miscount"), 4)
        rows.append(f"{k} | {v[1]:.4f} | {v[2]:.4f}")
    return read_trace("\n".join(rows))


@pytest.mark.parametrize(
    ("slip", "start", "mode", "iteration"),
    [
        ("in MW", 1, "units", 1),
        ("as generation", 1, "sign", 1),
        ("plus sum", 3, "sign", 3),
        ("plain S", 1, "conjugate", 1),
        ("plain V", 1, "conjugate", 2),  # the flat start is its own conjugate
        ("Jacobi", 1, "stale_voltage", 1),
        ("Jacobi", 3, "stale_voltage", 3),
        ("miscount", 4, "arithmetic", 4),
    ],
)
def test_a_slip_is_named_at_its_first_iteration(slip, start, mode, iteration):
    found = [trace_slip(network, solve(network), by_hand(network, slip, start)) for network in NETWORKS]
    assert {(each.mode, each.iteration) for each in found} == {(mode, iteration)}


def test_a_right_trace_has_no_slip_though_it_is_rounded_or_skips_rows():
    for network in NETWORKS:
        trace = by_hand(network)
        assert len(trace) == 12
        assert trace_slip(network, solve(network), trace) is None
        assert trace_slip(network, solve(network), {k: trace[k] for k in (1, 2, 12)}) is None


def test_stopping_early():
    slip = answer_slip(TEXTBOOK, solve(TEXTBOOK), by_hand(TEXTBOOK, iterations=2), "P", 368.0)
    assert (slip.mode, slip.iteration) == ("stopping_early", 3)


@pytest.mark.parametrize(
    ("quantity", "answer", "mode"),
    [
        ("P", 4.095, "units"),
        ("P", -409.5, "sign"),
        ("Q", -189, "conjugate"),
        ("Q", 409.5, "wrong_quantity"),
        ("Q", 155.4, "losses_left_out"),
        ("P", 300, "wrong_value"),
    ],
)
def test_an_answer_alone_can_show_its_slip(quantity, answer, mode):
    assert answer_slip(TEXTBOOK, solve(TEXTBOOK), {}, quantity, answer).mode == mode


def test_a_slip_that_only_slowed_the_iteration_is_not_blamed_for_the_answer():
    trace = by_hand(TEXTBOOK, "Jacobi", iterations=25)
    assert answer_slip(TEXTBOOK, solve(TEXTBOOK), trace, "P", 300).mode == "slack_power"
