"""The wrong answers that a sample must tell from the right one: its specification with changes left out."""

from collections.abc import Iterator
from typing import NamedTuple

from gridwright.opf.catalogue import Problem
from gridwright.opf.specification import Specification, Structure
from gridwright.tasks.opf.generation.systems import PLAIN_PROBLEMS, plain_structure


class Omission(NamedTuple):
    what: str  # an entry's name, a patch's placeholder, or words for several
    specification: Specification


def each_left_out(specification: Specification) -> Iterator[Omission]:
    """One for each entry that can be left out alone, and then one for each patch."""
    structure, patches = specification.structural_modification, specification.parameter_modifications
    if structure.problem.name not in PLAIN_PROBLEMS.values():
        simpler = structure.model_copy(update={"problem": _simpler(structure.problem)})
        yield Omission(structure.problem.name, specification.model_copy(update={"structural_modification": simpler}))
    for field in ("objective_modification", "constraint_modification"):
        for entry in (given := getattr(structure, field)):
            rest = structure.model_copy(update={field: tuple(other for other in given if other is not entry)})
            names = [other.name for other in rest.entries]
            if not any(other.objection(rest.problem.physics, names) for other in rest.entries[1:]):
                yield Omission(entry.name, specification.model_copy(update={"structural_modification": rest}))
    for patch in patches:
        others = tuple(other for other in patches if other is not patch)
        yield Omission(patch.placeholder, specification.model_copy(update={"parameter_modifications": others}))


def nothing_changed(specification: Specification) -> Iterator[Omission]:
    """The base case: under the whole structure, under the problem alone, and as plain problems."""
    structure = specification.structural_modification
    structures = {
        "every patch": structure,
        "all but the problem": Structure(problem=structure.problem),
        "all but the network": plain_structure(structure.problem.physics),
        "every change": plain_structure("ac"),
    }
    for what, kept in structures.items():
        bare = specification.model_copy(update={"parameter_modifications": (), "structural_modification": kept})
        if bare != specification:
            yield Omission(what, bare)


def _simpler(problem: Problem) -> Problem:
    """The problem without the decisions that it adds."""
    if problem.name != "unit_commitment":
        return plain_structure(problem.physics).problem
    horizon = problem.model_dump(include={"load_profile", "period_hours", "network"})
    return Structure.model_validate({"problem": {"name": "multi_period"} | horizon}).problem
