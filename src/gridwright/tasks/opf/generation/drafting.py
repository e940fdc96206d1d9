"""Draws specifications until one can be labelled. A draft depends only on the seed and its place in the corpus."""

from collections.abc import Sequence
from contextlib import suppress
from pprint import pformat
from random import Random
from typing import Any, NamedTuple

from gridwright.errors import InputError
from gridwright.files import Settings
from gridwright.opf.model.period import Network
from gridwright.opf.solving import patched_case
from gridwright.opf.specification import Requirements, Specification
from gridwright.tasks.opf.corpus import DIRECTIONAL_LEVELS, STRUCTURAL_LEVELS, Level, arguments_of, as_answer
from gridwright.tasks.opf.generation.compatibility import suits
from gridwright.tasks.opf.generation.labelling import Labeller
from gridwright.tasks.opf.generation.levers import LEVERS, Lever
from gridwright.tasks.opf.generation.matpower_code import matpower_code
from gridwright.tasks.opf.generation.patch_draws import draw_patches
from gridwright.tasks.opf.generation.structure_draws import FOCUSES, draw_network, draw_structure
from gridwright.tasks.opf.generation.systems import OperatingPoint, System, plain_structure, system

_DRAWS_A_FOCUS = 60
_PARAMETERS = tuple(dict.fromkeys(lever.parameter for lever in LEVERS))
_SMALL_SYSTEM = 80  # buses and generators. A system of twice the size is drawn half as often.
_VIOLATIONS_PU = (1e-6, 1e-7, 1e-8)
_TOLERANCE_SHARE = 0.6  # of the requests name one
_MIPS_SHARE = 0.3  # of the AC problems. MIPS takes no integers, and stalls on some linear programs.
# These matter only on a congested network, so their first patch makes one.
_LEADING_LEVERS = dict.fromkeys(("transmission_switching", "line_overload_penalty"), (Lever("RATE_A", "Decrease"),))


class Place(NamedTuple):
    level: Level
    number: int  # within the level, from 1


class Scope(NamedTuple):
    """What may be drawn."""

    systems: Sequence[str]
    entries: Sequence[str]  # of the catalogue; none means all
    idle_changes: bool  # whether to keep changes that do not move the optimum


class Draft(Settings):
    """A labelled sample whose request is not written yet."""

    place: Place
    specification: Specification
    objectives: tuple[float, ...]
    focus: str
    event: str | None
    reaches_several: bool  # some patch meets several generators or circuits
    idle_changes: bool = False  # some change may leave the optimum where it is
    python_code: str
    matpower_code: str | None


def make_drafts(places: Sequence[Place], seed: int, scope: Scope) -> str:
    """The drafts for these places, as the JSON Lines text of their checkpoint."""
    return "".join(make_draft(place, seed, scope).model_dump_json(exclude_unset=True) + "\n" for place in places)


def make_draft(place: Place, seed: int, scope: Scope) -> Draft:
    """Each sample has a focus that must survive in it: a catalogue entry, or at levels 1 and 2 a parameter.

    These take turns, so that those that seldom matter are not crowded out. One that the systems defeat is passed over.
    """
    rng = Random(f"{seed} {place.level} {place.number}")
    focuses = (scope.entries or FOCUSES) if place.level in STRUCTURAL_LEVELS else _PARAMETERS
    turns = Random(f"{seed} {place.level}").sample(focuses, len(focuses))
    start = (place.number - 1) % len(turns)
    for focus in turns[start:] + turns[:start]:
        for _ in range(_DRAWS_A_FOCUS):
            network = draw_network(focus, rng) if focus in FOCUSES else "ac"
            base = _draw_system(scope.systems, focus, network, rng)
            with suppress(InputError):  # the engine's refusal of a draw is one more compatibility rule
                if base and (draft := _try(place, focus, base, network, scope, rng)):
                    return draft
    raise InputError(
        f"--system: no sample of level {place.level} could be made from {', '.join(scope.systems)}. "
        "Give a system whose AC OPF has a solution."
    )


def _draw_system(names: Sequence[str], focus: str, network: Network, rng: Random) -> System | None:
    suited = [each for each in map(system, names) if suits(focus, each, network)]
    while suited:
        [drawn] = rng.choices(
            suited, [min(_SMALL_SYSTEM / (len(each.case.bus) + len(each.case.gen)), 1) for each in suited]
        )
        if drawn.plain(network).solved:
            return drawn
        suited.remove(drawn)
    return None


def _try(place: Place, focus: str, base: System, network: Network, scope: Scope, rng: Random) -> Draft | None:
    is_structural = place.level in STRUCTURAL_LEVELS
    leading = _LEADING_LEVERS.get(focus, ()) if is_structural else [each for each in LEVERS if each.parameter == focus]
    at = OperatingPoint(base, base.plain(network))
    patches, event = draw_patches(at, network, place.level in DIRECTIONAL_LEVELS, leading, rng)
    if not patches:
        return None
    labeller = Labeller(base)
    drawn = Specification(
        base_system=base.name, parameter_modifications=patches, structural_modification=plain_structure(network)
    )
    if is_structural:  # drawn second, to suit the system as the patches leave it
        if not (patched := labeller.solved(drawn, base.plain(network))).solved:
            return None
        at = OperatingPoint(base, patched, patched_case(drawn.with_strategy(1), base.case))
        if not (structure := draw_structure(focus, place.level, at, network, scope.entries or FOCUSES, rng)):
            return None
        drawn = drawn.model_copy(update={"structural_modification": structure})
    settings: dict[str, Any] = {"solver": "MIPS"} if network == "ac" and rng.random() < _MIPS_SHARE else {}
    if rng.random() < _TOLERANCE_SHARE:
        settings["opf_violation"] = rng.choice(_VIOLATIONS_PU)
    drawn = drawn.model_copy(update={"solving_requirements": Requirements(**settings)})
    if not (labelled := labeller.label(drawn, focus if is_structural else patches[0].placeholder, scope.idle_changes)):
        return None
    kept = labelled.specification
    return Draft(
        place=place,
        specification=kept,
        objectives=labelled.objectives,
        focus=focus,
        event=event,
        reaches_several=any(len(patch.rows(base.case)) > 1 for patch in kept.parameter_modifications if not patch.all),
        idle_changes=scope.idle_changes,
        python_code=python_code(kept),
        matpower_code=matpower_code(kept),
    )


def python_code(specification: Specification) -> str:
    """A Python program that solves the specification, with the first strategy's values, and prints the optimum."""
    values = arguments_of(specification.with_strategy(1))
    return (
        "import gridwright\n\n"
        f"specification = {pformat(as_answer(specification), width=200, sort_dicts=False)}\n"
        + (f"values = {values!r}\n" if values else "")
        + f"result = gridwright.solve_opf(specification{', values=values' if values else ''})\n"
        "print(result.objective)\n"
    )
