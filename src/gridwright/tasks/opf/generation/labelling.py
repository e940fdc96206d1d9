"""Solves a drawn specification to get its label, and drops the changes that do not move the optimum."""

from collections.abc import Iterator
from typing import NamedTuple

from gridwright.opf.catalogue import Problem
from gridwright.opf.results import OpfResult
from gridwright.opf.solvers.standard_form import Status
from gridwright.opf.solving import solve
from gridwright.opf.specification import Requirements, Specification, Structure
from gridwright.tasks.opf.corpus import TOLERANCE
from gridwright.tasks.opf.generation.compatibility import INTEGER_PROBLEMS
from gridwright.tasks.opf.generation.systems import PLAIN_PROBLEMS, System, plain_structure

_CLEAR_MOVE = 2 * TOLERANCE  # so that another solver's last digits cannot bring a wrong answer within the tolerance
_STALLED_S = 15.0  # our searches over integers end within a second, or else never


class Omission(NamedTuple):
    what: str  # an entry's name, a patch's placeholder, or words for several
    specification: Specification


def each_left_out(specification: Specification) -> Iterator[Omission]:
    """The specification without one of its changes, for each removable entry and then for each patch."""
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


class Labelled(NamedTuple):
    specification: Specification
    objectives: tuple[float, ...]


class Labeller:
    """Labels one drawn specification, and caches the solves that this takes."""

    def __init__(self, system: System) -> None:
        self._system = system
        self._results: dict[str, OpfResult] = {}

    def solved(self, specification: Specification, near: OpfResult | None = None) -> OpfResult:
        """A cached solve at the default tolerance, warm-started from `near`."""
        structure = specification.structural_modification
        if not specification.parameter_modifications and structure == plain_structure(structure.problem.physics):
            return self._system.unpatched(structure)
        bound = specification.with_strategy(1).model_copy(update={"solving_requirements": Requirements()})
        if (key := bound.model_dump_json()) not in self._results:
            self._results[key] = self._solve(bound, near)
        return self._results[key]

    def label(self, specification: Specification, focus: str, keeps_idle: bool = False) -> Labelled | None:
        """Drops the changes that do not matter. None if that takes the focus or every patch, or if a solve fails.

        With `keeps_idle` none is dropped, and only the patches together must matter.
        Labels come from cold solves of the specification as it is stored, just as a verdict's do.
        """
        while True:
            first = self._solve(specification.with_strategy(1))
            if not first.solved:
                return None
            omissions = [] if keeps_idle else sorted(each_left_out(specification), key=lambda each: each.what != focus)
            if not (idle := next((each for each in omissions if not self._differs(each, first)), None)):
                break
            specification = idle.specification
            if idle.what == focus or not specification.parameter_modifications:
                return None
        results = [first]
        if any(patch.direction for patch in specification.parameter_modifications):
            results.append(self._solve(specification.with_strategy(2)))
        omissions = list(nothing_changed(specification))
        if not all(result.solved and self._differs(each, result) for result in results for each in omissions):
            return None
        return Labelled(specification, tuple(float(f"{result.objective:.10g}") for result in results))

    def _solve(self, bound: Specification, near: OpfResult | None = None) -> OpfResult:
        if bound.structural_modification.problem.name in INTEGER_PROBLEMS:
            settings = bound.solving_requirements.model_copy(update={"time_limit_s": _STALLED_S})
            bound = bound.model_copy(update={"solving_requirements": settings})
        return solve(bound, self._system.case, warm_start=near)

    def _differs(self, omission: Omission, right: OpfResult) -> bool:
        wrong = self.solved(omission.specification, right)
        assert right.objective is not None
        if wrong.objective is None:
            return wrong.status in (Status.INFEASIBLE, Status.UNBOUNDED)  # a solver's failure shows nothing
        return abs(wrong.objective - right.objective) > _CLEAR_MOVE * abs(right.objective)
