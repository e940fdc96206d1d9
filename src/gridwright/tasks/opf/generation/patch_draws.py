"""Draws patches: with a value at levels 1 and 3, and with a direction and test values at levels 2 and 4."""

from collections.abc import Sequence
from random import Random
from typing import Any

import numpy as np

from gridwright.opf.cases.lookup import Component, buses_of, rows_at
from gridwright.opf.model.period import Network
from gridwright.opf.patches import PARAMETERS, Patch, parameter_values
from gridwright.tasks.opf.corpus import TOLERANCE
from gridwright.tasks.opf.generation.compatibility import can_patch
from gridwright.tasks.opf.generation.levers import LEVERS, SIGNS, Lever
from gridwright.tasks.opf.generation.scenario_trees import retrieve
from gridwright.tasks.opf.generation.systems import OperatingPoint, rounded

COMPONENTS: dict[str, Component] = {name: component for component, names in PARAMETERS.items() for name in names}

_COUNTS = {1: 5, 2: 4, 3: 2, 4: 1}  # of the patches that are aimed at the optimum, with their weights
_COMPANIONS = {0: 4, 1: 6, 2: 4, 3: 2, 5: 1}  # of the patches that are added to them, likewise
# Parameters that people change together on one element.
_PAIRS = (("PD", "QD"), ("VMAX", "VMIN"), ("PMAX", "PMIN"), ("QMAX", "QMIN"), ("BR_R", "BR_X"), ("PMAX", "QMAX"))
_EVERYDAY = (*(parameter for pair in _PAIRS for parameter in pair), "PD", "RATE_A", "RATE_A", "BR_B", "BS", "RAMP_AGC")
_ROUND_FACTORS = (0.5, 0.6, 0.7, 0.75, 0.8, 0.85, 0.9, 0.95, 1.05, 1.1, 1.15, 1.2, 1.25, 1.3, 1.4, 1.5, 1.8, 2.0)
_PROMISING = 4 * TOLERANCE  # a guessed effect, as a share of the objective
_STRATEGY_STEP = 0.3  # the second strategy's move is larger by this much of the lever's range
_NEVER_SCALED = ("VMAX", "VMIN", "TAP")  # people give these as values
_SYSTEM_WIDE_SHARE = 0.15  # of the explicit patches on PD


def draw_patches(
    at: OperatingPoint, network: Network, directional: bool, leading: Sequence[Lever], rng: Random
) -> tuple[tuple[Patch, ...], str | None]:
    """The patches, and if they are directional their event. The first is by a `leading` lever, if any is given.

    The first patch retrieves an event, and the others come from that event's tree, so that they tell one story.
    """
    [count] = rng.choices(list(_COUNTS), list(_COUNTS.values()))
    usable = [lever for lever in LEVERS if can_patch(lever.parameter, at.system, network)]
    first = [lever for lever in usable if lever in leading]
    patches: list[Patch] = []
    event = None
    for lever in rng.sample(first, len(first)) + rng.sample(usable, len(usable)):
        if len(patches) == count or (leading and not patches and lever not in leading):
            break
        paths = retrieve(lever, event) if directional else []
        if (paths or not directional) and (patch := _draw_patch(lever, at, directional, patches, rng)):
            patches.append(patch)
            event = rng.choice(paths).event if directional else None
    for _ in range(rng.choices(list(_COMPANIONS), list(_COMPANIONS.values()))[0] if patches else 0):
        after = rng.randrange(len(patches))
        if (patch := _companion(patches[after], at, patches, rng)) and not any(_clash(patch, each) for each in patches):
            patches.insert(after + 1, patch)
    return tuple(patches), event


def _clash(patch: Patch, other: Patch) -> bool:
    is_same_element = patch.component == other.component and (other.all or set(patch.buses) == set(other.buses))
    return is_same_element and (other.target_parameter == patch.target_parameter or "STATUS" in other.target_parameter)


def _companion(patch: Patch, at: OperatingPoint, others: Sequence[Patch], rng: Random) -> Patch | None:
    """A change as people list it beside another: the same elsewhere, a related one there, or any everyday one."""
    parameter = patch.target_parameter
    if patch.direction:
        return _draw_patch(Lever(parameter, patch.direction), at, True, others, rng) if rng.random() < 0.3 else None
    related = [name for pair in _PAIRS if parameter in pair for name in pair if name != parameter]
    kind = rng.choice(("elsewhere", "related", "related", "any", "any"))
    if kind == "related" and related and not patch.all:
        return _everyday_patch(rng.choice(related), int(patch.rows(at.case)[0]), patch, at, rng)
    is_repeated = kind == "elsewhere" and parameter in _EVERYDAY
    parameter = parameter if is_repeated else rng.choice(_EVERYDAY)
    row = rng.randrange(len(getattr(at.case, COMPONENTS[parameter])))
    return _everyday_patch(parameter, row, patch if is_repeated else None, at, rng)


def _everyday_patch(parameter: str, row: int, like: Patch | None, at: OperatingPoint, rng: Random) -> Patch | None:
    """A round value, drawn with no regard to the optimum. It may take the operation, and the factor, of `like`."""
    component = COMPONENTS[parameter]
    buses = buses_of(at.case, component)[row].tolist()
    head = {"component": component, "target_parameter": parameter} | _element(component, buses)
    old, factor = float(parameter_values(at.case, component, parameter, np.array([row]))[0]), rng.choice(_ROUND_FACTORS)
    scales = like.operation == "Scale" if like and rng.random() < 0.85 else rng.random() < 0.4
    if scales and old and parameter not in _NEVER_SCALED:
        is_shared = like and like.operation == "Scale" and rng.random() < 0.6
        return Patch(**head, operation="Scale", value=like.value if like and is_shared else factor)
    match parameter:
        case "VMAX":
            value = rng.randint(103, 112) / 100
        case "VMIN":
            value = rng.randint(90, 98) / 100
        case "RATE_A":
            value = rounded(max(at.flow_mva[row], 10) * rng.uniform(1.1, 3))
        case _ if old:
            value = rounded(old * factor, rng.choice((1, 2, 2, 3)))
        case _ if component == "branch":
            return None
        case _:
            value = (-1 if parameter == "QMIN" else 1) * rng.choice((2, 5, 8, 10, 12.5, 15, 20, 25))
    return None if value == old else Patch(**head, operation="Set", value=value)


def _element(component: Component, buses: Sequence[int]) -> dict[str, Any]:
    return dict(zip(("fbus", "tbus") if component == "branch" else ("bus_id",), buses, strict=True))


def _draw_patch(
    lever: Lever, at: OperatingPoint, directional: bool, others: Sequence[Patch], rng: Random
) -> Patch | None:
    """Draws one patch. None if the lever has no promising element that the other patches leave free."""
    parameter, sign, case = lever.parameter, SIGNS[lever.direction], at.case
    component = COMPONENTS[parameter]
    head: dict[str, Any] = {"component": component, "target_parameter": parameter}
    alike = [other for other in others if other.target_parameter == parameter]
    if any(other.all for other in alike) or (alike and parameter == "BR_STATUS"):  # two outages could split the network
        return None
    if parameter == "PD" and sign and not (directional or alike) and rng.random() < _SYSTEM_WIDE_SHARE:
        return Patch(**head, all=True, operation="Scale", value=(100 + sign * rng.randint(1, 6)) / 100)

    old = parameter_values(case, component, parameter, np.arange(len(getattr(case, component))))
    size = rng.uniform(0, 1 - _STRATEGY_STEP)
    first, second = (LEVERS[lever](at, old, sign, each) for each in (size, size + _STRATEGY_STEP))
    promising = np.minimum(first.effect_usd_per_h, second.effect_usd_per_h) > _PROMISING * at.cost_usd_per_h
    if directional:
        promising &= old != 0  # nothing moves in a direction from "no limit"
    if not len(candidates := np.flatnonzero(promising)):
        return None
    row = candidates[rng.randrange(len(candidates))]
    buses = tuple(buses_of(case, component)[row].tolist())
    is_taken = any(other.component == component and set(other.buses) == set(buses) for other in others)
    is_uniform = (old[rows_at(case, component, buses)] == old[row]).all()  # one value must suit every unit or circuit
    values = [
        round(each[row], 3) if parameter in _NEVER_SCALED else rounded(each[row], 3) for each, _ in (first, second)
    ]
    is_lost_in_rounding = sign and old[row] and min(sign * (value - old[row]) for value in values) <= 0
    if is_taken or is_lost_in_rounding:
        return None

    head |= _element(component, buses)
    steps = rng.choice((20, 20, 100))  # people mostly scale in steps of 5%
    factor = round(float(values[0] / old[row]) * steps) / steps if old[row] else 0
    can_scale = not directional and factor > 0 and factor != 1 and parameter not in _NEVER_SCALED
    if can_scale and (not is_uniform or rng.random() < 0.5):
        return Patch(**head, operation="Scale", value=factor)
    if not is_uniform:
        return None
    if not directional:
        return Patch(**head, operation="Set", value=values[0])
    return Patch(
        **head,
        direction=lever.direction,
        default_value=old[row],
        parameter_value_strategy1=values[0],
        parameter_value_strategy2=values[1],
    )
