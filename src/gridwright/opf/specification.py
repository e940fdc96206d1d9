"""The typed specification of an OPF, in ProOPF's layout."""

from collections.abc import Mapping
from functools import partial
from pathlib import PurePath
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, SerializeAsAny, model_validator

from gridwright.errors import InputError, suggest
from gridwright.files import validated
from gridwright.opf.catalogue import CATALOGUE, Constraint, Entry, Objective, Problem, entries
from gridwright.opf.catalogue.entry import Kind
from gridwright.opf.fields import Real, Record, about, look_up, plain, spelled
from gridwright.opf.patches import Patch, Target

MAX_PATCHES = 10_000
MAX_ENTRIES = 200


def _entry(kind: Kind, given: Any) -> Any:
    """The catalogue's entry for a name, or for a table with a name and parameters."""
    if isinstance(given, Entry):
        return given
    table = {"name": given} if isinstance(given, str) else given
    key, given_name = look_up(table, "name")
    if given_name is None:
        raise ValueError(f"give the {kind} as a name, or as a table with a name and its parameters")
    for other in CATALOGUE.values():
        if other.kind != kind and plain(other.key) == plain(given_name):
            raise ValueError(f"{other.key} is in the catalogue as {other.kind}, not as {kind}")
    aliases = {alias: entry.key for entry in entries(kind) for alias in entry.aliases}
    name = spelled(given_name, [entry.key for entry in entries(kind)], kind, aliases)
    return CATALOGUE[name].model_validate(table | {key: name})


def _listed(given: Any) -> Any:
    """One item may stand for a list of one, and an empty table for none."""
    return ([given] if given else []) if isinstance(given, dict | str | Record) else given


_Problem = Annotated[SerializeAsAny[Problem], BeforeValidator(partial(_entry, "problem"))]
_Objective = Annotated[SerializeAsAny[Objective], BeforeValidator(partial(_entry, "objective"))]
_Constraint = Annotated[SerializeAsAny[Constraint], BeforeValidator(partial(_entry, "constraint"))]


class Structure(Record):
    problem: _Problem = about(
        "", "A problem's name, or a table with its name and parameters", default="ACOPF", validate_default=True
    )
    objective_modification: Annotated[tuple[_Objective, ...], BeforeValidator(_listed)] = about(
        "", "One objective term, or a list", default=(), max_length=MAX_ENTRIES
    )
    constraint_modification: Annotated[tuple[_Constraint, ...], BeforeValidator(_listed)] = about(
        "", "One constraint, or a list", default=(), max_length=MAX_ENTRIES
    )

    @model_validator(mode="wrap")
    @classmethod
    def _makes_sense(cls, data: Any, validate: Any) -> Any:
        self: Self = validate(data)
        security = CATALOGUE["N1_contingency_constraints"]
        if _says_secure(data) and not any(isinstance(each, security) for each in self.constraint_modification):
            added = (*self.constraint_modification, security(name=security.key))
            self = self.model_copy(update={"constraint_modification": added})
        names = [entry.name for entry in self.entries]
        for entry in self.entries[1:]:
            if objection := entry.objection(self.problem.physics, names):
                raise ValueError(objection)
            if entry.uses_reactive_power and self.problem.physics != "ac":
                raise ValueError(f"{entry.name} is given limits in MVAr, which need an AC network")
        for term in self.objective_modification:
            if names.count(term.name) > 1:
                raise ValueError(f"{term.name} is given twice")
            if term.op == "modify" and term.name != "generation_cost":
                raise ValueError(f"{term.name} is not in the objective yet, so its op is add or replace, not modify")
        return self

    @property
    def entries(self) -> tuple[Entry, ...]:
        return self.problem, *self.objective_modification, *self.constraint_modification

    @property
    def objective(self) -> tuple[Objective, ...]:
        """Every term, with the generation cost unless one replaces it."""
        terms = self.objective_modification
        if any(term.op == "replace" or term.name == "generation_cost" for term in terms):
            return terms
        return _entry("objective", "generation_cost"), *terms


def _says_secure(data: Any) -> bool:
    """Whether the problem is named DCSCOPF, which is DCOPF plus N-1 security."""
    for key in ("problem", "name"):
        if isinstance(data, dict):
            data = look_up(data, key)[1]
    return isinstance(data, str) and plain(data) == "dcscopf"


class Requirements(Record):
    solver: str | None = about("", "Recorded. Ipopt, if named, also solves a convex model", default=None)
    opf_violation: Real = about("p.u.", "The most that a constraint may be broken by", default=1e-6, ge=1e-10, le=0.1)
    time_limit_s: Real = about("s", "For building and solving the model", default=300.0, gt=0, le=1e7)
    mip_gap: Real = about("share", "Ends a search over integers this near the best possible", default=1e-6, ge=0, le=1)
    output: Any = about("", "Recorded only", default=None)


def path_as_text(given: Any) -> Any:
    given = str(given) if isinstance(given, PurePath) else given
    if isinstance(given, str) and (len(given) > 4000 or max(map(len, PurePath(given).parts), default=0) > 255):
        raise ValueError("too long for a name or a path")
    return given


class Specification(Record):
    """An optimal power flow, described as data. `Specification.model_validate(a_dict)` makes one.

    Attributes:
        base_system: A MATPOWER case's name, or the path of a network file.
        parameter_modifications: Patches to the network's numbers, which are applied in order.
        structural_modification: The type of problem, and the cost terms and constraints that are added to it.
        solving_requirements: The solver's tolerances and time limit.
    """

    base_system: Annotated[str, BeforeValidator(path_as_text)] = about(
        "", "A MATPOWER case's name, or the path of a .m, .mat or pandapower .json file", min_length=1
    )
    parameter_modifications: Annotated[tuple[Patch, ...], BeforeValidator(_listed)] = about(
        "", "Patches, applied in order", default=(), max_length=MAX_PATCHES
    )
    structural_modification: Structure = about("", "The problem and what is added to it", default=Structure())
    solving_requirements: Requirements = about("", "Tolerances and limits", default=Requirements())

    @property
    def unbound(self) -> list[Patch]:
        """The patches that still need a value."""
        patches = self.parameter_modifications
        return [patch for patch in patches if patch.value is None and patch.direction != "Set zero"]

    def bind(self, values: Mapping[str, float] | Mapping[Target, float]) -> Self:
        """Gives values to directional patches, each by its placeholder or by (component, element, parameter)."""
        patches = list(self.parameter_modifications)
        directional = {number: patch for number, patch in enumerate(patches) if patch.direction}
        for key, value in values.items():
            matches = [number for number, patch in directional.items() if _is_named(patch, key)]
            if not matches:
                names = [patch.placeholder for patch in directional.values()]
                raise InputError(f"No patch with a direction is named {key!r}. {suggest(str(key), names)}")
            for number in matches:
                patches[number] = validated(dict(patches[number]) | {"value": value}, Patch, f"the value of {key}")
        return self.model_copy(update={"parameter_modifications": tuple(patches)})

    def with_strategy(self, strategy: Literal[1, 2]) -> Self:
        """Gives each directional patch the value that it records for this strategy, if it records one."""
        if strategy not in (1, 2):
            raise InputError(f"The strategy is 1 or 2, not {strategy!r}.")
        patches = [
            patch.model_copy(update={"value": value})
            if patch.direction and (value := getattr(patch, f"parameter_value_strategy{strategy}")) is not None
            else patch
            for patch in self.parameter_modifications
        ]
        return self.model_copy(update={"parameter_modifications": tuple(patches)})


def _is_named(patch: Patch, key: str | Target) -> bool:
    if isinstance(key, str):
        return key.lower() == patch.placeholder.lower()
    component, element, parameter = key
    buses = (element,) if isinstance(element, int) else tuple(sorted(element))
    return patch.target == (component.lower(), buses, parameter.upper())
