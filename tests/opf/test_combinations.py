"""Every entry builds and solves with every problem that it claims to suit."""

import pytest

from gridwright.errors import InputError
from gridwright.opf.catalogue import CATALOGUE, entries
from support.opf_cases import named, run, specify

PROBLEMS = {"multi_period": {"load_profile": [0.8, 1]}, "transmission_switching": {"max_open": 1}}
EXAMPLES = {
    "generation_cost": {"weight": 2},
    "real_power_redispatch_cost": {"up_cost": 3, "down_cost": 1},
    "reactive_power_generation_cost": {"c_Q": 50},
    "real_power_procurement_cost": {"price": {5: 22}, "max_MW": 30},
    "reactive_power_procurement_cost": {"price": 1},
    "real_power_reserve_cost": {"spinning_price": 2},
    "reactive_reserve_insufficiency_cost": {"price": 0.1},
    "system_congestion_cost": {"price": 500},
    "voltage_stability_margin_cost": {"price": 500},
    "active_power_loss_cost": {"price": 20},
    "environmental_emission_cost": {"linear": 1, "exp_scale": 1, "exp_rate": 0.02},
    "negative_transfer_capability_cost": {"price": 30},
    "negative_social_welfare_cost": {"benefit": 40, "saturation": 0.1},
    "voltage_deviation_penalty": {"beta": 1000},
    "angle_difference_penalty": {"beta": 1000},
    "line_overload_penalty": {"price": 5},
    "chance_constraint": {"sigma_fraction": 0.05},
    "robust_constraint": {"deviation_fraction": 0.05},
    "frequency_stability_constraint": {"max_rocof_Hz_per_s": 1.4, "max_deviation_Hz": 2.5},
    "reserve_limit_constraint": {"up_MW": 20},
    "regulation_up_requirement": {"R_RU_MW": 30},
    "spinning_reserve_requirement": {"R_SP_MW": 30},
    "N1_contingency_constraints": {},
    "N1_security_AC": {"contingencies": [(4, 5)]},
    "voltage_stability_constraint": {"L_max": 0.2},
}


def problem_on(key, network):
    choice = {"network": network} if len(CATALOGUE[key].networks) > 1 else {}
    return named(key, **PROBLEMS.get(key, {}), **choice)


def modifications(keys):
    return [
        [named(k, **EXAMPLES[k]) for k in keys if CATALOGUE[k].kind == kind] for kind in ("objective", "constraint")
    ]


def test_the_catalogue_is_the_papers():
    for kind, count in {"problem": 7, "objective": 15, "constraint": 9}.items():
        assert [entry.number for entry in entries(kind) if entry.number] == list(range(1, count + 1))


def fits(key, problem, network):
    return network in CATALOGUE[key].networks and problem not in CATALOGUE[key].conflicts


@pytest.mark.slow
@pytest.mark.parametrize("key", [entry.key for entry in entries("objective") + entries("constraint")])
def test_an_entry_solves_or_is_refused_with_each_problem(key, capfd):
    entry = CATALOGUE[key]
    added = modifications([key, *entry.requires_one_of[1:2]])
    for problem in entries("problem"):
        for network in problem.networks:
            if fits(key, problem.key, network):
                result = run("case9", problem_on(problem.key, network), *added)
                assert result.solved, (problem.key, network, result.status, result.message)
            else:
                with pytest.raises(InputError, match=f"{key} (needs|cannot be combined)"):
                    specify("case9", problem_on(problem.key, network), *added)
    assert capfd.readouterr().out == ""


@pytest.mark.parametrize(("problem", "network"), [("multi_period", "ac"), ("unit_commitment", "dc"), ("DCOPF", "dc")])
def test_everything_that_fits_solves_at_once(problem, network):
    keys = [key for key in EXAMPLES if fits(key, problem, network)]
    result = run("case9", problem_on(problem, network), *modifications(keys))
    assert result.solved, result.message
    assert {key for key in keys if CATALOGUE[key].kind == "objective"} <= set(result.objective_terms)
