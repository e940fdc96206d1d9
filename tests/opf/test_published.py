"""The published answers of ProOPF-B and PGLib-OPF."""

import json

import pytest

from gridwright.api.opf import solve_opf
from gridwright.errors import InputError
from support.needs import shared

pytestmark = pytest.mark.slow

# The labels that the right mathematics cannot reach from the specification.
MISSES = {
    "L2-12": "the label puts the linear cost in the quadratic column",
    "L2-21": "the label puts the linear cost in the quadratic column",
    "L2-18": "the record has no values",
    "L3-27": "the label compares flows in p.u. with limits in MW",
    "L3-28": "the label compares flows in p.u. with limits in MW",
    "L4-3": "the specification omits the buses that c_Q belongs to",
    "L4-8": "the specification omits the buses that c_Q belongs to",
    "L4-12": "the specification omits the buses that c_Q belongs to",
}


def records():
    for level in (1, 2, 3, 4):
        lines = shared(f"data/proopf/ProOPF_B/level{level}_with_labels.jsonl").read_text().splitlines()
        yield from ((f"L{level}-{number}", json.loads(line)) for number, line in enumerate(lines, 1))


def matches(record, **options):
    labels = {None: "results"} if "results" in record else {1: "results_strategy1", 2: "results_strategy2"}
    return all(
        solve_opf(record, strategy=strategy, lenient=True, **options).objective
        == pytest.approx(record[key]["objective_value"], rel=1e-6)
        for strategy, key in labels.items()
    )


def test_proopf_labels():
    every = dict(records())
    assert len(every) == 124
    with pytest.raises(InputError, match="branch_BR_X_10_17 has a direction but no value"):
        matches(every.pop("L2-18"))
    assert {"L2-18"} | {name for name, record in every.items() if not matches(record)} == set(MISSES)


def test_the_misses_are_met_once_the_record_is_complete():
    every = dict(records())
    values = {"branch_BR_X_10_17": 0.088, "branch_RATE_A_10_17": 30.4}
    found = solve_opf(every["L2-18"], values=values).objective
    assert found == pytest.approx(every["L2-18"]["results_strategy1"]["objective_value"], rel=1e-6)
    for name, buses in {"L4-3": (1, 2, 13), "L4-8": (1, 2, 13, 22), "L4-12": (54, 59, 80, 100, 103)}.items():
        term = every[name]["model_specification"]["structural_modification"]["objective_modification"]
        term["c_Q"] = dict(zip(buses, term["c_Q"], strict=True))
        assert matches(every[name]), name


def test_pglib_objectives():
    published = json.loads(shared("data/pglib/ac_objective.json").read_text())
    assert len(published) == 12
    for name, objective in published.items():
        result = solve_opf({"base_system": name}, data=shared("data/pglib"))
        assert float(f"{result.objective:.5g}") == objective, name
