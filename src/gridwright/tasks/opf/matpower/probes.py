"""Hidden trials for code: variants of the base case on which the right model and the wrong ones disagree.

Their optima come from our engine and never enter the sandbox, so code can report them only by solving the right
model. Printing a remembered label, or replacing `runopf`, gains nothing.
"""

from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from gridwright.errors import InputError
from gridwright.files import digest
from gridwright.opf.cases.tables import MatpowerCase
from gridwright.opf.results import OpfResult
from gridwright.opf.specification import Specification
from gridwright.tasks.opf.binding import bound, held_values, patched, stepped
from gridwright.tasks.opf.built_model import BuiltModel
from gridwright.tasks.opf.corpus import TOLERANCE, unchanged
from gridwright.tasks.opf.differences import extensions, structure_differences
from gridwright.tasks.opf.matpower import misreadings, variants
from gridwright.tasks.opf.matpower.solved_case import rewritten_columns
from gridwright.tasks.opf.reference import Reference, ReferenceSolve, solve_within

MARGIN = 3 * TOLERANCE  # by which a wrong model must miss, so that rounding cannot save it
LIMIT_S = 60.0


class Probes(NamedTuple):
    trials: tuple[ReferenceSolve, ...]
    untested: tuple[str, ...]  # the wrong models that no trial shows; "objective" if there is none


@lru_cache(maxsize=256)
def probes_of(reference: Reference, draw: int = 0) -> Probes:
    """Picks variants until every wrong model fails on one. At least one has an optimum that is not a label."""
    nominal = reference.trials[-1]
    base, instance = nominal.base, _with_every_value_given(nominal)
    complete = bound(instance, base, {})
    wrong, as_labelled = _wrong_models(instance, base), _wrong_models(nominal.instance, base)
    seen = {name for name in wrong if name in as_labelled and _misses(as_labelled[name], base, nominal.optima[0])}
    unseen = [name for name in wrong if name not in seen]
    trials: list[ReferenceSolve] = []
    rng = np.random.default_rng([int(digest(reference.sample.request), 16), draw])
    for variant in _variants(base, complete, rng):
        if (optimum := objective_of(complete, variant)) is None:
            continue
        shown = [name for name in unseen if _misses(wrong[name], variant, optimum)]
        is_new = all(_far(optimum, label) for label in reference.sample.objectives)
        if is_new and (shown or not trials):
            trials.append(ReferenceSolve("on a variant of the case", variant, instance, (optimum,)))
            unseen = [name for name in unseen if name not in shown]
        if trials and not unseen:
            break
    return Probes(tuple(trials), tuple(unseen if trials else ["objective", *unseen]))


def objective_of(specification: Specification, case: MatpowerCase) -> float | None:
    result = _solved(specification, case)
    return result.objective if result else None


def _wrong_models(instance: Specification, base: MatpowerCase) -> dict[str, Specification]:
    """Near misses of the reference that only the optimum can reveal, because their solved tables look right."""
    complete, right = bound(instance, base, {}), instance.structural_modification
    case = patched(base, complete.parameter_modifications)
    near = (*misreadings.omissions(complete), *misreadings.nudges(complete))
    wrong = {name: model for name, model in near if structure_differences(right, model.structural_modification, case)}
    for name, slip in misreadings.patch_slips(instance, rewritten_columns(instance)):
        model = bound(slip, base, {})
        if not BuiltModel(right, case).is_same_on(patched(base, model.parameter_modifications)):
            wrong[name] = model
    return wrong


def _solved(specification: Specification, case: MatpowerCase) -> OpfResult | None:
    try:
        result = solve_within(specification, case, LIMIT_S)
    except InputError:  # a wrong model or a variant may make no sense
        return None
    return result if result.solved else None


def _misses(model: Specification, case: MatpowerCase, optimum: float) -> bool:
    objective = objective_of(model, case)
    return objective is None or _far(objective, optimum)


def _far(objective: float, optimum: float) -> bool:
    return abs(objective - optimum) > MARGIN * abs(optimum)


def _variants(base: MatpowerCase, complete: Specification, rng: np.random.Generator) -> Iterator[MatpowerCase]:
    """Variants of the base case. Each keeps the numbers that the request patches, as code may check or quote them."""
    patches = complete.parameter_modifications
    kept = {cell: value for patch in patches for cell, value in held_values(patch, base).items()}

    def restored(variant: MatpowerCase) -> MatpowerCase:
        return patched(variant, (cell.set_to(value) for cell, value in kept.items() if np.isfinite(value)))

    repriced = list(map(restored, variants.repriced(base, rng)))
    yield from repriced
    if extensions(complete.structural_modification):
        yield from map(restored, variants.rescheduled(repriced[0], rng))
        yield from map(restored, variants.reordered(repriced[0], rng))
        yield from map(restored, variants.must_run(repriced[-1], rng))
    # Squeezing an AC case could leave MATPOWER's solver unable to converge on the right model.
    if complete.structural_modification.problem.physics != "ac":
        start = repriced[0]  # so that even a wrong model's objective moves
        yield from map(restored, variants.short_of_headroom(start, patched(start, patches), rng))
        if plain := _solved(unchanged(complete), patched(start, patches)):
            yield from map(restored, variants.congested(start, plain, rng))


def _with_every_value_given(trial: ReferenceSolve) -> Specification:
    """Gives a small step to each patch with no test value, so that code which misuses that argument fails."""
    patches = list(trial.instance.parameter_modifications)
    for at, patch in enumerate(patches):
        if patch in trial.instance.unbound and (cell := next(iter(held_values(patch, trial.base)), None)):
            patches[at] = patch.model_copy(update={"value": stepped(cell, trial.base, patch.direction or "").value})
    return trial.instance.model_copy(update={"parameter_modifications": tuple(patches)})
