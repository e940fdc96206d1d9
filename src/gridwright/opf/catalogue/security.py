"""Security against the loss of a branch, and against voltage collapse."""

from typing import Annotated, Literal

import numpy as np

from gridwright.errors import InputError
from gridwright.opf.cases.columns import Branch, Gen
from gridwright.opf.cases.tables import Floats, Ints
from gridwright.opf.catalogue.entry import Constraint, register
from gridwright.opf.catalogue.penalties import FIXED_GENERATOR_BUSES
from gridwright.opf.fields import Amount, Branches, Each, Positive, Real, about, one_of
from gridwright.opf.model.flows import AcFlows, DcFlows
from gridwright.opf.model.generators import output_variables
from gridwright.opf.model.grid import Grid
from gridwright.opf.model.period import Period
from gridwright.opf.model.scope import Scope
from gridwright.opf.model.sensitivity import add_when_broken, islanding

MAX_COPIED_BUSES = 60_000  # buses times outages, where each outage needs a network of its own

_RATINGS = ("RATE_A", "RATE_B", "RATE_C")


class _Contingencies(Constraint):
    contingencies: Branches | None = about(
        "pairs of buses", "The branches to lose, one circuit at a time. By default all", default=None
    )
    rating: Annotated[Literal["RATE_A", "RATE_B", "RATE_C"], one_of(*_RATINGS)] = about(
        "", "The limit after an outage: RATE_A, RATE_B or RATE_C. Where it is 0, RATE_A", default="RATE_A"
    )
    rating_factor: Positive = about("factor", "Multiplies that limit", default=1.0)

    def outages(self, grid: Grid) -> Ints:
        chosen = grid.chosen(grid.branches, self.contingencies, f"{self.key}.contingencies")
        if grid.partners:  # naming any winding names its transformer
            names, firsts = grid.case.names("branch")[grid.branches.rows], list(grid.partners)
            chosen[firsts] = np.isin(names.index[firsts], names.index[chosen & names.among("trafo3w")])
        chosen, splitting = chosen & grid.can_fail, islanding(grid)
        if count := len(skipped := grid.branches[chosen & splitting]):
            shown = ", ".join(skipped.describe(grid.case, n) for n in range(min(count, 5))) + ", ..." * (count > 5)
            grid.notes.warn(f"{self.key} leaves out the outages that split the network ({len(skipped)}): {shown}.")
        return np.flatnonzero(chosen & ~splitting)

    def limits(self, grid: Grid) -> Floats:
        given = grid.ratings(Branch[self.rating])
        return np.where(given < np.inf, given, grid.rating) * self.rating_factor

    def scopes(self, period: Period) -> list[Scope]:
        outages = self.outages(period.grid)
        if len(outages) * len(period.grid.buses) > MAX_COPIED_BUSES:
            raise InputError(f"{self.key} takes at most {MAX_COPIED_BUSES:,} buses times outages. List contingencies.")
        return [Scope(period.program, period.grid, period.number, int(outage)) for outage in outages]


@register("N1_contingency_constraints", 7, "N-1_security", "N1_security_DC", "N-1")
class DcSecurity(_Contingencies):
    """Preventive: with the dispatch unchanged, no branch overloads after any one outage. Outages that split the network
    are left out, with a warning. Only limits that a solution breaks are added, round by round. Under
    transmission_switching each outage gets its own copy of the network instead."""

    formula = "|F_l + LODF_lk · F_k| ≤ rating_l for each outage k and rated branch l"
    networks, needs = ("dc",), "DC flows (on an AC network, use N1_security_AC)"

    def constrain(self, period: Period) -> None:
        grid, limits = period.grid, self.limits(period.grid)
        if np.isinf(limits).all():
            period.rated_branches(self.key)
        elif period.switches is None:
            add_when_broken(period, self.outages(grid), limits)
        else:
            for scope in self.scopes(period):
                flows = DcFlows(scope, period.switches, limits)
                period.balance(flows, period.pg)
                flows.limit_flows(limits)


@register("N1_security_AC", 8, "N1_contingency_constraints_AC", "AC_N1_security")
class AcSecurity(_Contingencies):
    """Each outage gets its own AC network, which must keep its voltage, flow and generator limits. Running generators
    hold their voltage. Those at a reference bus take up the change in losses, and the others keep their output unless
    corrective_MW lets them move. Outages that split the network are left out, with a warning."""

    formula = (
        "for each outage k: the AC equations and limits, with Vm,k = Vm at generators and |Pg,k - Pg| ≤ corrective_MW"
    )
    networks, needs = ("ac",), "AC flows (on a DC network, use N1_contingency_constraints)"

    corrective_MW: Each[Amount] = about("MW", "Per generator: how far it may move after an outage", default=0.0)
    extra_voltage_pu: Amount = about("p.u.", "Widens each voltage band after an outage", default=0.0)

    def constrain(self, period: Period) -> None:
        grid, limits = period.grid, self.limits(period.grid)
        reach = np.where(grid.is_reference[grid.gen_bus], np.inf, self.per_generator(grid, "corrective_MW"))
        moving = np.flatnonzero((reach > 0) & (period.p_max > period.p_min) & ~grid.is_link)
        at, reach = grid.generators[moving], reach[moving] / grid.base_mva
        low, high = period.p_min[moving], period.p_max[moving]
        holding = np.flatnonzero((grid.q_max > grid.q_min) & ((grid.p_max > 0) | (grid.p_min >= 0) | grid.is_link))
        if period.on.is_fixed:  # one row a bus, as a second would make the equations singular
            holding = holding[np.unique(grid.gen_bus[holding], return_index=True)[1]]
        held, running = grid.gen_bus[holding], period.on[holding]
        for scope in self.scopes(period):
            flows = AcFlows(scope, self.extra_voltage_pu)
            move = scope.variables("corrective move", at, -reach, reach, "MW")
            pg = period.pg + move.sum_by(moving, len(period.pg))
            scope.limit("active output", at, pg[moving], low, high, period.on[moving], "MW")
            qg = output_variables(scope, "reactive output", grid.q_min, grid.q_max, period.on, Gen.QG)
            drift = flows.vm[held] - period.ac.vm[held]
            if running.is_fixed:
                scope.require("voltage setpoint", grid.buses[held], drift, 0, 0)
            else:
                scope.limit("voltage setpoint", grid.buses[held], drift, -1.0, 1.0, 1 - running, "")
            period.balance(flows, pg, qg)
            flows.limit_flows(limits)


@register("voltage_stability_constraint", 9, "voltage_stability")
class VoltageStability(Constraint):
    """Caps the L-index of every bus without a generator. See voltage_stability_margin_cost for the index."""

    formula = "L_j ≤ L_max"
    networks, needs, conflicts = ("ac",), "voltage magnitudes", FIXED_GENERATOR_BUSES

    L_max: Real = about("", "The largest index allowed", ge=1e-6, le=1)

    def constrain(self, period: Period) -> None:
        at, squared = period.l_index
        scaled, limits = squared * (0.5 / self.L_max), np.full(len(at), self.L_max)
        period.require("L-index", at, scaled, upper=self.L_max / 2, unit="p.u.", squared=limits)
