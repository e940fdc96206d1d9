"""The reference that answers are checked against, and the record of that check."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import lru_cache
from itertools import product
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel

from gridwright.opf.cases.tables import MatpowerCase
from gridwright.opf.fields import plain
from gridwright.opf.patches import Patch
from gridwright.opf.results import OpfResult
from gridwright.opf.solving import solve
from gridwright.opf.specification import Specification
from gridwright.tasks.opf.binding import TableCell, base_case, bound, given_values, held_values, patched
from gridwright.tasks.opf.corpus import Sample, matches
from gridwright.tasks.tables import grouped

ModeName = Literal[
    "invented_objective",
    "wrong_system",
    "wrong_element",
    "wrong_parameter",
    "wrong_direction",
    "wrong_unit",
    "wrong_value",
    "missing_patch",
    "extra_patch",
    "missing_structure",
    "wrong_structure",
    "code_does_not_run",
    "does_not_fit",
    "wrong_solver_settings",
    "not_converged",
    "wrong_objective",
]


class Difference(NamedTuple):
    mode: ModeName
    evidence: str


class Judgement(BaseModel):
    """`strict`: the model is right, and converged. `published`: its objective is within ProOPF's tolerance."""

    strict: bool = False
    published: bool = False
    runs: bool = False  # it got as far as a result
    converged: bool = False
    objectives: list[float | None] = []  # one for each label, as far as it got
    structure_attempted: bool = False
    settings_right: bool = False
    differences: list[Difference] = []
    untested: list[str] = []  # the wrong models that no variant shows. Only a flagged case can have any


def unit_factors(base_mva: float) -> list[float]:
    """Per unit for MW, a percentage, kW or degrees, either way round, or their squares."""
    return [factor**power for factor in {base_mva, 100.0, 1000.0, 180 / math.pi} for power in (-2, -1, 1, 2)]


def is_unit_slip(got: float, wanted: float, base_mva: float) -> bool:
    return wanted != 0 and any(math.isclose(got, wanted * factor, rel_tol=1e-3) for factor in unit_factors(base_mva))


@dataclass(frozen=True, eq=False)
class ReferenceSolve:
    """A trial: one case and set of test values on which an answer is solved, with the optima that pass."""

    name: str
    base: MatpowerCase
    instance: Specification  # the reference, with its values bound
    optima: tuple[float, ...]  # any of them passes

    @property
    def values(self) -> dict[TableCell, float]:
        """Test values for an answer's directional patches. Where the reference has none, the case's value is used."""
        own = {cell: old for patch in self.instance.unbound for cell, old in held_values(patch, self.base).items()}
        return own | given_values(self.instance, self.base)

    @property
    def complete(self) -> Specification:
        """The reference, ready to solve. A directional patch with no test value leaves the case unchanged."""
        return bound(self.instance, self.base, {})

    @property
    def case(self) -> MatpowerCase:
        return patched(self.base, self.complete.parameter_modifications)

    def passes(self, objective: float | None) -> bool:
        return any(matches(objective, optimum) for optimum in self.optima)

    def missed_by(self, objective: float | None) -> str:
        found = "none" if objective is None else f"{objective:.8g}"
        return f"{self.name}, the optimum is {self.optima[0]:.8g} and its objective is {found}"


@dataclass(frozen=True, eq=False)
class Reference:
    sample: Sample
    trials: tuple[ReferenceSolve, ...]  # one for each label

    def settings_differences(self, violation: float | None, solver: str | None) -> Iterator[Difference]:
        """Mistakes in the solver settings. Only settings that the request asks for are checked."""
        asked = self.sample.specification.solving_requirements
        mode: ModeName = "wrong_solver_settings"
        if "opf_violation" in asked.model_fields_set and violation != asked.opf_violation:
            found = "not set" if violation is None else f"{violation:g}"
            yield Difference(mode, f"the tolerance should be {asked.opf_violation:g}, and is {found}")
        if asked.solver and plain(solver) != plain(asked.solver):
            yield Difference(mode, f"the solver should be {asked.solver}, and is {solver or 'not set'}")


@lru_cache(maxsize=256)
def reference_of(sample_line: str, cases: Path | None) -> Reference:
    sample = Sample.model_validate_json(sample_line)
    return reference_for(sample, base_case(sample.specification.base_system, cases))


def reference_for(sample: Sample, base: MatpowerCase) -> Reference:
    names = ["under strategy 1", "under strategy 2"] if sample.is_directional else ["as requested"]
    parts = zip(names, sample.instances, sample.objectives, strict=True)
    trials = (ReferenceSolve(name, base, instance, (label, *sample.other_optima)) for name, instance, label in parts)
    return Reference(sample, tuple(trials))


def solve_within(
    specification: Specification, case: MatpowerCase, limit_s: float, *, explain: bool = False
) -> OpfResult:
    """Solves with the specification's own time limit or `limit_s`, whichever is shorter."""
    asked = specification.solving_requirements
    limited = asked.model_copy(update={"time_limit_s": min(asked.time_limit_s, limit_s)})
    specification = specification.model_copy(update={"solving_requirements": limited})
    return solve(specification, case, lenient=True, explain=explain)


def readings_taken(reference: Reference, is_made: Callable[[Patch], bool]) -> Iterator[Reference]:
    """The reference as an answer read the request, given which of the sample's choices the answer makes.

    There are several only if `is_made` holds for rival patches of one number, as when code shows no direction.
    """
    sample = reference.sample
    patches, slots = list(sample.specification.parameter_modifications), list[list[Patch]]()
    own = {_kind(patch): patch for patch in patches}  # these have the test values
    for choice in sample.choices:
        options = [own.get(_kind(option), option) for option in choice.patches]
        if (made := [option for option in options if is_made(option)]) or not choice.required:
            patches = [patch for patch in patches if patch not in options]
            slots += grouped(made, lambda patch: patch.target).values()
    for chosen in product(*slots):
        taken = (*patches, *dict.fromkeys(chosen))
        is_labelled = set(taken) == set(sample.specification.parameter_modifications)
        yield reference if is_labelled else _with_patches(reference, taken)


def _kind(patch: Patch) -> object:
    return patch.target, patch.direction or patch.operation


def _with_patches(reference: Reference, patches: tuple[Patch, ...]) -> Reference:
    """The reference for another reading of the request. The label does not apply, so its optimum is solved for."""
    specification = reference.sample.specification.model_copy(update={"parameter_modifications": patches})
    read = reference_for(reference.sample.model_copy(update={"specification": specification}), reference.trials[0].base)
    return replace(read, trials=tuple(map(_solved, read.trials)))


def _solved(trial: ReferenceSolve) -> ReferenceSolve:
    objective = solve_within(trial.complete, trial.base, trial.instance.solving_requirements.time_limit_s).objective
    return trial if objective is None or trial.passes(objective) else replace(trial, optima=(objective,))
