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
from gridwright.opf.cases.tables import Case
from gridwright.opf.results import OpfResult
from gridwright.opf.specification import Specification
from gridwright.tasks.opf.binding import bound, held_values, patched
from gridwright.tasks.opf.matpower import misreadings, variants
from gridwright.tasks.opf.reference import Reference, Trial, solve_within
from gridwright.tasks.opf.samples import TOLERANCE, unchanged

MARGIN = 3 * TOLERANCE  # by which a wrong model must miss, so that rounding cannot save it
LIMIT_S = 60.0
_STEP = 0.02  # of a value that the published strategies leave where it was
_NONZERO = {"RATE": 9000.0, "BR": 0.01}  # by the first word of the parameter; 1 for any other


class Probes(NamedTuple):
    trials: tuple[Trial, ...]
    untested: tuple[str, ...]  # the parts of the structure that matter in no trial; "objective" if there is none


@lru_cache(maxsize=256)
def probes_of(reference: Reference, draw: int = 0) -> Probes:
    """As few as show every wrong model, and at least one whose optimum is not a label."""
    nominal = reference.trials[-1]
    base, instance = _with_every_value_moving(nominal)
    complete = bound(instance, base, {})
    wrong, as_labelled = _wrong_models(complete), _wrong_models(nominal.complete)
    unseen = [name for name in wrong if not _misses(as_labelled[name], nominal.base, nominal.optima[0])]
    trials: list[Trial] = []
    rng = np.random.default_rng([int(digest(reference.sample.request), 16), draw])
    for variant in _variants(base, complete, rng):
        if (optimum := objective_of(complete, variant)) is None:
            continue
        shown = [name for name in unseen if _misses(wrong[name], variant, optimum)]
        is_new = all(_far(optimum, label) for label in reference.sample.objectives)
        if is_new and (shown or not trials):
            trials.append(Trial("on a variant of the case", variant, instance, (optimum,)))
            unseen = [name for name in unseen if name not in shown]
        if trials and not unseen:
            break
    return Probes(tuple(trials), tuple(unseen if trials else ["objective", *unseen]))


def objective_of(specification: Specification, case: Case) -> float | None:
    result = _solved(specification, case)
    return result.objective if result else None


def _wrong_models(specification: Specification) -> dict[str, Specification]:
    return dict((*misreadings.omissions(specification), *misreadings.nudges(specification)))


def _solved(specification: Specification, case: Case) -> OpfResult | None:
    try:
        result = solve_within(specification, case, LIMIT_S)
    except InputError:  # a wrong model or a variant may make no sense
        return None
    return result if result.solved else None


def _misses(model: Specification, case: Case, optimum: float) -> bool:
    objective = objective_of(model, case)
    return objective is None or _far(objective, optimum)


def _far(objective: float, optimum: float) -> bool:
    return abs(objective - optimum) > MARGIN * abs(optimum)


def _variants(base: Case, complete: Specification, rng: np.random.Generator) -> Iterator[Case]:
    """Each keeps the numbers that the request patches, as code may rightly check or quote them."""
    patches = complete.parameter_modifications
    kept = {cell: value for patch in patches for cell, value in held_values(patch, base).items()}

    def restored(variant: Case) -> Case:
        return patched(variant, (cell.set_to(value) for cell, value in kept.items() if np.isfinite(value)))

    repriced = list(map(restored, variants.repriced(base, rng)))
    yield from repriced
    # Squeezing an AC case could leave MATPOWER's solver unable to converge on the right model.
    if complete.structural_modification.problem.physics != "ac":
        start = repriced[0]  # so that even a wrong model's objective moves
        yield from map(restored, variants.short_of_headroom(start, patched(start, patches), rng))
        if plain := _solved(unchanged(complete), patched(start, patches)):
            yield from map(restored, variants.congested(start, plain, rng))


def _with_every_value_moving(trial: Trial) -> tuple[Case, Specification]:
    """A published value is a share of the case's own, so where that is 0, a patch and its absence look alike."""
    base, patches = trial.base, []
    for patch in trial.instance.parameter_modifications:
        held = held_values(patch, base)
        value = 0.0 if patch.direction == "Set zero" else patch.value
        stays = value is None or all(value == old for old in held.values())
        if patch.direction and held and stays and not patch.target_parameter.endswith("STATUS"):
            old = next(iter(held.values())) or _NONZERO.get(patch.target_parameter.split("_")[0], 1.0)
            base = patched(base, (cell.set_to(old) for cell in held))
            steps = {"Increase": old + _STEP * abs(old), "Decrease": old - _STEP * abs(old), "Set zero": 0.0}
            patch = patch.model_copy(update={"value": steps[patch.direction]})
        patches.append(patch)
    return base, trial.instance.model_copy(update={"parameter_modifications": tuple(patches)})
