"""Models that differ from a reference's structure in one way."""

import math
from collections.abc import Iterator
from typing import Any

from gridwright.opf.catalogue import Entry, Objective
from gridwright.opf.specification import Specification
from gridwright.tasks.opf.samples import unchanged
from gridwright.tasks.opf.structure_differences import extensions

NUDGE = 0.9


def omissions(specification: Specification) -> Iterator[tuple[str, Specification]]:
    """Each extension left out, by its name."""
    structure = specification.structural_modification
    for entry in extensions(structure):
        plain = unchanged(specification).structural_modification.problem if entry is structure.problem else None
        yield entry.name, _swapped(specification, entry, plain)


def nudges(specification: Specification) -> Iterator[tuple[str, Specification]]:
    """Each real-valued parameter that was asked for, a tenth too low."""
    for entry in extensions(specification.structural_modification):
        for name, value in entry.model_dump(exclude_defaults=True).items():
            if (lower := _nudged(value)) != value:
                yield f"{entry.name}.{name}", _swapped(specification, entry, entry.model_copy(update={name: lower}))


def unit_slips(specification: Specification, base_mva: float) -> Iterator[tuple[str, Specification]]:
    """Each objective term as it comes out in MW for p.u., or in degrees for radians, or the other way round."""
    for entry in extensions(specification.structural_modification):
        for factor in (base_mva**2, base_mva, 1 / base_mva, base_mva**-2, (180 / math.pi) ** 2):
            if isinstance(entry, Objective):
                scaled = entry.model_copy(update={"weight": entry.weight * factor})
                yield f"{entry.name} is {factor:.5g} times what it should be", _swapped(specification, entry, scaled)


def _nudged(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _nudged(each) for key, each in value.items()}
    if isinstance(value, tuple):
        return tuple(map(_nudged, value))
    return value * NUDGE if isinstance(value, float) else value


def _swapped(specification: Specification, old: Entry, new: Entry | None) -> Specification:
    structure = specification.structural_modification
    update: dict[str, Any] = {"problem": new} if old is structure.problem else {}
    for key in ("objective_modification", "constraint_modification"):
        entries = (new if entry is old else entry for entry in getattr(structure, key))
        update[key] = tuple(entry for entry in entries if entry is not None)
    return specification.model_copy(update={"structural_modification": structure.model_copy(update=update)})
