"""What a solve returns. Each list follows the rows of the case's table; an element out of service has zeros."""

from typing import Any, Literal

from pydantic import BaseModel, PrivateAttr

from gridwright.opf.solvers.standard_form import Point, Status


class Generators(BaseModel):
    bus: list[int]
    on: list[bool]
    p_mw: list[float]
    q_mvar: list[float] | None = None


class Buses(BaseModel):
    bus: list[int]
    demand_mw: list[float]  # as served, less what is bought there
    price_usd_per_mwh: list[float]
    va_degrees: list[float] | None = None
    vm_pu: list[float] | None = None
    demand_mvar: list[float] | None = None
    price_usd_per_mvarh: list[float] | None = None


class Branches(BaseModel):
    """Power is counted into the branch at each end."""

    from_bus: list[int]
    to_bus: list[int]
    closed: list[bool]
    p_from_mw: list[float]
    p_to_mw: list[float]
    q_from_mvar: list[float] | None = None
    q_to_mvar: list[float] | None = None


class PeriodResult(BaseModel):
    """The solution in one period. Each list follows the rows of the case's table.

    Attributes:
        generators: The lists `bus`, `on`, `p_mw` and `q_mvar`.
        buses: The lists `bus`, `vm_pu`, `va_degrees`, `demand_mw`, `demand_mvar`, `price_usd_per_mwh` and
            `price_usd_per_mvarh`. One that the problem does not model is None.
        branches: The lists `from_bus`, `to_bus`, `closed`, `p_from_mw`, `p_to_mw`, `q_from_mvar` and `q_to_mvar`. Power
            is counted into the branch at each end.
        details: What the problem's terms and constraints add, such as `shed_mw` or `spinning_reserve_mw`.
        time: The period's time, as the time series has it.
        tables: The same results under your own tables' names. Each can be passed to `pandas.DataFrame`.
    """

    generators: Generators
    buses: Buses
    branches: Branches | None
    details: dict[str, float | list[float]]
    time: str | None = None
    tables: dict[str, dict[str, list[Any]]] = {}


class _Limit(BaseModel):
    constraint: str
    element: str  # in words
    table: str | None = None  # with index and name: the element, unless it is the whole system
    index: int | None = None
    name: str | None = None


class Binding(_Limit):
    period: int  # from 1
    side: Literal["lower", "upper"]
    shadow_price: float  # what the objective would fall by, for one more `unit` of room
    unit: str


class Relaxation(_Limit):
    """One of the limits that an infeasible problem must relax together."""

    column: str  # that holds the limit, or ""
    side: Literal["lower", "upper"]
    by: float
    unit: str
    period: int  # with the outage: where it needs the most
    outage: str | None


class AbsentLimit(BaseModel):
    table: str
    column: str
    indices: list[int]
    taken_as: str


class OpfResult(BaseModel):
    """The answer to an optimal power flow.

    Attributes:
        status: How the solve ended, such as `optimal` or `infeasible`.
        objective: The least cost, or None if there is no solution.
        objective_unit: `$/h`, or `$` over several periods.
        objective_terms: The cost, term by term.
        message: An explanation of the status.
        case: The network's name.
        problem: The type of problem.
        solver: The solver that ran.
        requested_solver: The solver that the specification asked for.
        max_violation_pu: The worst breach of a constraint, by Gridwright's own check.
        gap: For a problem with on/off decisions, how far the cost may be above the best, as a share of it.
        seconds: How long it took.
        warnings: Anything that was ignored or assumed.
        binding: The limits that the solution has reached, each with its `shadow_price`.
        absent_limits: The limits that the network does not state.
        relaxations: For an infeasible problem, the limits that must give way, and `by` how much.
        periods: The solution in each period.
    """

    status: Status
    objective: float | None = None
    objective_unit: str = "$/h"
    objective_terms: dict[str, float] = {}
    message: str = ""
    case: str
    problem: str
    solver: str = ""
    requested_solver: str | None = None
    max_violation_pu: float | None = None
    gap: float | None = None
    seconds: float = 0.0
    warnings: list[str] = []
    binding: list[Binding] = []
    absent_limits: list[AbsentLimit] = []
    relaxations: list[Relaxation] = []
    periods: list[PeriodResult] = []

    _point: Point | None = PrivateAttr(default=None)  # for a warm start

    @property
    def solved(self) -> bool:
        """Whether an optimum was found, be it proven or local."""
        return self.status in (Status.OPTIMAL, Status.LOCALLY_OPTIMAL)
