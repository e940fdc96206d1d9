"""Compares the case that code gave to its solver with the reference's."""

from collections.abc import Mapping
from dataclasses import replace

from gridwright.opf.cases.tables import Case
from gridwright.opf.patches import Patch
from gridwright.opf.specification import Specification
from gridwright.tasks.opf.binding import directions, held_values, patched
from gridwright.tasks.opf.judgement import Difference
from gridwright.tasks.opf.reference import Trial
from gridwright.tasks.opf.structure_differences import extensions
from gridwright.tasks.opf.table_differences import COST_COLUMNS, Model, table_differences

_STARTING_POINT = {"VM", "VA", "PG", "QG", "VG"}
_NETWORK_LIMITS = ("RATE_A", "ANGMIN", "ANGMAX", "GS")
_MARGINS = ("PMAX", "PMIN", "RATE_A")
# The columns in which a form may fairly be written. The objective alone then says whether they are right.
_REWRITTEN = {
    "generation_cost": COST_COLUMNS,
    "environmental_emission_cost": COST_COLUMNS,
    "active_power_loss_cost": COST_COLUMNS,
    "real_power_redispatch_cost": COST_COLUMNS,
    "line_overload_penalty": ("RATE_A",),
    "transmission_switching": ("RATE_A", "BR_STATUS"),
    "unit_commitment": ("PMIN", "GEN_STATUS", "PD", "QD"),
    "multi_period": ("PD", "QD", "RAMP_30"),
    "negative_social_welfare_cost": ("PD", "QD"),
    "load_shedding": ("PD", "QD"),
    "chance_constraint": _MARGINS,
    "robust_constraint": _MARGINS,
    "reserve_limit_constraint": ("PMAX", "PMIN", "QMAX", "QMIN"),
}


def case_differences(trial: Trial, solved: Case, placeholders: Mapping[str, Patch]) -> list[Difference]:
    """An argument must be one that the request implies. A number that is set to zero needs none."""
    base, asked = trial.base, directions(trial.instance, trial.base)
    varied = {cell: direction for cell, direction in asked.items() if direction != "Set zero"}
    taken = {
        cell: varied.get(cell, "an argument")
        for patch in placeholders.values()
        for cell in held_values(patch, base)
        if asked.get(cell) != "Set zero"
    }
    absent = [patch.target for patch in placeholders.values() if not len(patch.rows(base))]
    if extensions(trial.instance.structural_modification):  # extra generators may stand for purchases or shed load
        solved = replace(solved, gen=solved.gen[: len(base.gen)])
    wanted = Model(trial.case, varied)
    return table_differences(base, wanted, Model(solved, taken, absent), _free_columns(trial.instance))


def signature_differences(trial: Trial, placeholders: Mapping[str, Patch]) -> list[Difference]:
    """For code that does not run: its arguments show what it meant to change."""
    taken = {cell for patch in placeholders.values() for cell in held_values(patch, trial.base)}
    varied = (patch for patch in trial.instance.parameter_modifications if patch.direction in ("Increase", "Decrease"))
    held = (each for patch in varied for each in held_values(patch, trial.base).items())
    meant = patched(trial.case, (cell.set_to(old) for cell, old in held if cell not in taken))
    return case_differences(trial, meant, placeholders)


def _free_columns(specification: Specification) -> set[str]:
    structure = specification.structural_modification
    free = _STARTING_POINT - {patch.target_parameter for patch in specification.parameter_modifications}
    free.update(*(_REWRITTEN.get(entry.name, ()) for entry in extensions(structure)))
    if structure.problem.physics == "none":
        free.update(_NETWORK_LIMITS)
    if any(term.op == "replace" for term in structure.objective_modification):
        free.update(COST_COLUMNS)
    return free
