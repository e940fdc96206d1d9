"""What an entry of the catalogue is. Its fields are its parameters, and its docstring is its page in the manual."""

from abc import abstractmethod
from collections.abc import Callable, Sequence
from inspect import cleandoc
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, TypeVar

from gridwright.opf.cases.tables import Floats
from gridwright.opf.fields import Amount, Record, about, one_of
from gridwright.opf.model.grid import Elements, Grid
from gridwright.opf.model.period import Network, Period
from gridwright.opf.model.scope import Label
from gridwright.opf.solvers.expressions import Expr, Numbers
from gridwright.opf.solvers.program import Program

Kind = Literal["problem", "objective", "constraint"]

NETWORKS: dict[Network, str] = {"ac": "an AC network", "dc": "a DC network", "none": "no network"}


class Parameter(NamedTuple):
    name: str
    unit: str
    meaning: str
    required: bool
    default: Any


def parameters_of(record: type[Record]) -> list[Parameter]:
    return [
        Parameter(name, str(extra["unit"]), field.description or "", field.is_required(), field.default)
        for name, field in record.model_fields.items()
        if isinstance(extra := field.json_schema_extra, dict)
    ]


class Entry(Record):
    kind: ClassVar[Kind]
    key: ClassVar[str]  # its name in a specification
    number: ClassVar[int | None]  # its row in the ProOPF paper's table 6, 7 or 8
    aliases: ClassVar[tuple[str, ...]]
    formula: ClassVar[str]
    networks: ClassVar[tuple[Network, ...]] = ("ac", "dc", "none")
    needs: ClassVar[str] = ""  # what the other networks lack
    conflicts: ClassVar[dict[str, str]] = {}  # the entries that it cannot be combined with, and why
    requires_one_of: ClassVar[tuple[str, ...]] = ()

    name: str

    @classmethod
    def summary(cls) -> str:
        return " ".join(cleandoc(cls.__doc__ or "").split())

    @classmethod
    def parameters(cls) -> list[Parameter]:
        shared = {"op", "form", "weight"}
        return [parameter for parameter in parameters_of(cls) if parameter.name not in shared]

    @classmethod
    def objection(cls, network: Network, others: Sequence[str]) -> str | None:
        """Why it makes no sense on this network beside these entries, the problem among them."""
        if network not in cls.networks:
            return f"{cls.key} needs {cls.needs}, and this problem has {NETWORKS[network]}"
        if other := next((other for other in others if other in cls.conflicts), None):
            return f"{cls.key} cannot be combined with {other}: {cls.conflicts[other]}"
        if cls.requires_one_of and not set(cls.requires_one_of) & set(others):
            return f"{cls.key} has no effect without one of {', '.join(cls.requires_one_of)}"
        return None

    @property
    def uses_reactive_power(self) -> bool:
        """Whether these parameters need an AC network, although the entry itself does not."""
        return False

    def per(self, grid: Grid, elements: Elements, field: str, default: Numbers = 0.0) -> Floats:
        """One of its parameters, for each of the elements."""
        return grid.spread(elements, getattr(self, field), f"{self.key}.{field}", default)

    def per_generator(self, grid: Grid, field: str, default: Numbers = 0.0) -> Floats:
        return self.per(grid, grid.generators, field, default)


class Problem(Entry):
    kind = "problem"
    objective_unit: ClassVar[str] = "$/h"

    @property
    def physics(self) -> Network:
        network: Network = getattr(self, "network", self.networks[0])
        return network

    def is_over_time(self, grid: Grid) -> bool:
        """Whether its periods last, so that the objective is in dollars and storage fills and empties."""
        return self.objective_unit == "$" or grid.case.series is not None

    def periods(self, program: Program[Label], grid: Grid) -> list[Period]:
        """Makes the periods, with the decisions and the links that are the problem's own."""
        series = grid.case.series
        return [self.period(program, grid, number) for number in range(len(series) if series else 1)]

    def period(self, program: Program[Label], grid: Grid, number: int) -> Period:
        return Period(program, grid, self.physics, number)


class Objective(Entry):
    kind = "objective"
    relaxes_limits: ClassVar[bool] = False  # then it is built before the network is

    op: Annotated[Literal["add", "replace", "modify"], one_of("add", "replace", "modify")] = about(
        "", "add: on top of the generation cost. replace: in its place. modify: for generation_cost only", default="add"
    )
    weight: Amount = about("", "Multiplies the term", default=1.0)
    form: str = about("", "Free text, never evaluated", default="")

    @abstractmethod
    def cost(self, period: Period) -> Expr:
        """Dollars an hour. The elements are summed."""


class Constraint(Entry):
    kind = "constraint"

    op: Annotated[Literal["add"], one_of("add")] = about("", "Always add", default="add")
    form: str = about("", "Free text, never evaluated", default="")

    @abstractmethod
    def constrain(self, period: Period) -> None: ...


E = TypeVar("E", bound=type[Entry])

CATALOGUE: dict[str, type[Entry]] = {}


def register(key: str, number: int | None, *aliases: str) -> Callable[[E], E]:
    def add(entry: E) -> E:
        entry.key, entry.number, entry.aliases = key, number, aliases
        CATALOGUE[key] = entry
        return entry

    return add


def entries(kind: Kind) -> list[type[Entry]]:
    """In the paper's order, and then those that are not in the paper."""
    return sorted((entry for entry in CATALOGUE.values() if entry.kind == kind), key=lambda entry: entry.number or 99)
