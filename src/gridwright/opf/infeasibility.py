"""Why a problem has no solution: the fewest limits that we can find whose relaxation gives it one.

Every limit first gets a slack, and the sum of the slacks, each as a share of its limit, is minimised. The limits that
give way are then thinned out. Each set that is kept was solved with all the other limits in force.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from decimal import ROUND_CEILING, Context
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse import csc_matrix, csr_matrix, eye, hstack, vstack

from gridwright.opf.cases.columns import Bus, Gen
from gridwright.opf.cases.equipment import CONSUMERS
from gridwright.opf.cases.tables import Floats, Ints
from gridwright.opf.model.grid import Elements, Grid
from gridwright.opf.model.scope import Label, describe_outage
from gridwright.opf.results import Relaxation
from gridwright.opf.solvers.fallback import solve_program
from gridwright.opf.solvers.program import Bounded, Program
from gridwright.opf.solvers.standard_form import StandardForm

_SANE_VM_PU = 0.7, 1.5  # a collapsed voltage explains nothing
_SINGLES = 8
_SHOWN = 8
_BALANCES = {
    ("active balance", 1): "unserved load",
    ("active balance", -1): "surplus power",
    ("reactive balance", 1): "reactive shortage",
    ("reactive balance", -1): "reactive surplus",
}
# By limit: its lower and upper column in a MATPOWER case, and then in a pandapower network.
_COLUMNS = {
    "voltage": ("VMIN", "VMAX", "min_vm_pu", "max_vm_pu"),
    "active output": ("PMIN", "PMAX", "min_p_mw", "max_p_mw"),
    "reactive output": ("QMIN", "QMAX", "min_q_mvar", "max_q_mvar"),
    "flow": ("", "RATE_A", "", "max_loading_percent"),
    "angle difference": ("ANGMIN", "ANGMAX", "min_angle_degree", "max_angle_degree"),
    "stored energy": ("", "", "min_e_mwh", "max_e_mwh"),
    "transfer": ("", "", "min_p_mw", "max_p_mw"),
}


class _Sides(NamedTuple):
    """One side of each row that may give way. The rows of one limit, over all periods and outages, share a key."""

    key: Ints
    source: Ints  # among the variables, and then the rows
    sign: Floats  # 1 for an upper limit, -1 for a lower one
    scale: Floats  # what counts as a large relaxation
    most: Floats
    block: Ints
    place: Ints  # within the block


@dataclass
class _Found:
    keys: Ints  # of the limits that gave way, the least first
    shares: Floats  # by how much, over their scales
    pressed: Ints  # all the limits that hold the solution back, the hardest first
    relaxations: list[Relaxation]


def relaxations(program: Program[Label], grid: Grid) -> list[Relaxation] | None:
    """The limits to relax. None if the search finds none; an empty list if the problem has a solution after all."""
    search = _Search(program, grid)
    if (best := search.solve()) is None:
        search.with_balances = True
        if (best := search.solve()) is None:
            return None
    if not len(best.keys):
        return []
    first = best
    while len(best.keys) > 1 and (found := search.solve(favoured=best)) and len(found.keys) < len(best.keys):
        best = found
    for key in first.pressed[:_SINGLES]:  # a limit that is enough alone must be among these
        if len(best.keys) > 1 and search.tries > 4 and (found := search.solve(only=np.array([key]))):
            best = found
    for key in best.keys:
        if len(best.keys) > 1 and key in best.keys:
            best = search.solve(only=best.keys[best.keys != key]) or best
    search.tries = 1
    return (search.solve(only=best.keys) or best).relaxations


def explanation(found: list[Relaxation]) -> str:
    """The relaxations as a sentence. Amounts are rounded up, so that they are enough."""
    parts = []
    for each in found[:_SHOWN]:
        amount = f"{float(Context(4, ROUND_CEILING).create_decimal(each.by)):g} {each.unit}"
        if each.constraint in _BALANCES.values():
            parts.append(f"{amount} of {each.constraint} at {each.element}")
        else:
            limit = each.constraint + " limit" * (each.constraint in _COLUMNS) + f" ({each.column})" * bool(each.column)
            parts.append(f"the {limit} of {each.element} {'raised' if each.side == 'upper' else 'lowered'} by {amount}")
        parts[-1] += f", for the loss of {each.outage}" if each.outage else ""
    more = f"; and {len(found) - _SHOWN} more" * (len(found) > _SHOWN)
    return f"It solves with {'; '.join(parts)}{more}".removesuffix(".") + "."


class _Search:
    def __init__(self, program: Program[Label], grid: Grid) -> None:
        self.program, self.grid = program, grid
        self.with_balances = False
        # A count of solves, not a time, so that one problem always gets one answer.
        self.tries = 30 if program.width < 2_000 else 14 if program.width < 50_000 else 4
        self._kinds: dict[tuple[str, str, int], int] = {}
        self._typical_pu = max(0.05 * abs(grid.bus[:, Bus.PD]).sum() / grid.base_mva, 1e-3)

    def solve(self, only: Ints | None = None, favoured: _Found | None = None) -> _Found | None:
        """The least relaxation of the limits in `only`, or of all. Those relaxed most in `favoured` cost less."""
        if self.tries <= 0:
            return None
        self.tries -= 1
        made: list[tuple[_Sides, Ints, Ints, Ints]] = []

        def loosened(form: StandardForm) -> StandardForm:
            sides = _Sides(*map(np.concatenate, zip(*self._sides(), strict=True)))
            if only is not None:
                sides = _Sides._make(each[np.isin(sides.key, only)] for each in sides)
            keys, firsts, slack = np.unique(sides.key, return_index=True, return_inverse=True)
            prices = (1 + 1e-3 * np.cos(np.arange(len(keys)))) / sides.scale[firsts]  # ties would share the slack
            if favoured:
                shares = np.zeros(len(keys))
                shares[np.searchsorted(keys, favoured.keys)] = favoured.shares / favoured.shares.max()
                prices /= shares + 0.02
            made[:] = [(sides, keys, firsts, slack)]
            return _with_slacks(form, sides, slack, prices, sides.most[firsts])

        form, outcome = solve_program(self.program, reshape=loosened, hasty=only is not None or favoured is not None)
        if outcome.point is None:
            return None
        sides, keys, firsts, slack = made[0]
        amounts, scales = outcome.point.x[form.size - len(keys) :], sides.scale[firsts]
        forces = abs(outcome.point.row_multipliers[len(form.row_lower) - len(slack) :])
        given = np.flatnonzero((amounts > self.program.limits.violation) & (amounts > 1e-6 * scales))
        given = given[np.argsort((amounts / scales)[given])]
        pressure = np.bincount(slack, forces, len(keys)) * scales
        pressed = np.argsort(-pressure)[: (pressure > 1e-4).sum()]
        deciding = [int(np.where(slack == each, forces, -1).argmax()) for each in given]
        worded = [self._worded(sides, side, amounts[each]) for each, side in zip(given, deciding, strict=True)]
        return _Found(keys[given], (amounts / scales)[given], keys[pressed], worded[::-1])

    @property
    def _blocks(self) -> list[Bounded[Label]]:
        return [*self.program.variables, *self.program.constraints]

    def _sides(self) -> Iterator[_Sides]:
        """Each side of each limit that may be relaxed."""
        start = 0
        for number, block in enumerate(self._blocks):
            label, count, name = block.label, len(block.lower), _limit_name(block.label)
            for sign, bounds in ((-1, block.lower), (1, block.upper)):
                if (name, sign) in _BALANCES:  # a bus that nothing reaches is the first thing to name
                    may_give = self.with_balances | (np.bincount(block.expr.rows, minlength=count) == 0)
                elif label.unit:
                    may_give = np.ones(count, dtype=bool) if label.firm is None else ~label.firm
                else:
                    continue
                scale, most = self._room(block, name, sign)
                some = np.flatnonzero(may_give & np.isfinite(bounds) & (most > 0))
                kind = name, label.at.component if label.at else "", 1 if name == "flow" else sign
                rows = label.at.rows[some] if label.at else some
                keys = (self._kinds.setdefault(kind, len(self._kinds)) << 32) + rows
                signs, numbers = np.full(len(some), float(sign)), np.full(len(some), number)
                yield _Sides(keys, start + some, signs, scale[some], most[some], numbers, some)
            start += count

    def _room(self, block: Bounded[Label], name: str, sign: int) -> tuple[Floats, Floats]:
        """What counts as a large relaxation of each row, and the most that still makes sense."""
        label, equipment, bounds = block.label, self.grid.case.equipment, block.upper if sign > 0 else block.lower
        size = abs(bounds) if label.squared is None else label.squared
        scale = np.maximum(size, self._typical_pu if label.unit.startswith("M") else 0.1)
        most = np.full(len(size), np.inf)
        if name == "flow":
            scale = np.where(size > 0, size, scale)
        elif name == "voltage":  # a setpoint is a choice, so it gives way long before a band does
            scale = np.where(block.lower == block.upper, 1.0, 0.1)
            most = sign * (_SANE_VM_PU[sign > 0] - bounds)
        elif name == "stored energy" and sign < 0:
            most = bounds
        elif name == "active output" and label.name == name and label.at is not None and label.firm is None:
            # A generator does not become a load, nor a load a generator.
            two_way = (equipment.is_slack | equipment.units.among("storage"))[label.at.rows] if equipment else False
            most = np.where((sign * bounds <= 0) & ~np.asarray(two_way), abs(bounds), np.inf)
        elif (name, sign) in _BALANCES:
            scale = np.full(len(size), self._typical_pu / 10)
        return scale, most

    def _worded(self, sides: _Sides, side: int, slack: float) -> Relaxation:
        block, place, sign = self._blocks[sides.block[side]], int(sides.place[side]), int(sides.sign[side])
        label, case, equipment = block.label, self.grid.case, self.grid.case.equipment
        name, at = _limit_name(label), label.at[np.array([place])] if label.at else None
        if label.squared is not None:
            slack = np.sqrt(label.squared[place] * (label.squared[place] + 2 * slack)) - label.squared[place]
        by, unit = (slack + self.program.limits.violation) * label.scale(case), label.unit
        is_upper = sign > 0 or name == "flow"
        if (name, sign) in _BALANCES:
            by, unit, name = by * case.base_mva, "MVAr" if name.startswith("reactive") else "MW", _BALANCES[name, sign]
        elif equipment and at and name.endswith("active output") and equipment.units.table[at.rows[0]] in CONSUMERS:
            is_upper = not is_upper  # its own limits count the power that it draws
        column = _COLUMNS[name][2 * bool(equipment) + is_upper] if name in _COLUMNS else ""
        if equipment and at:
            row = at.rows[0]
            holding = equipment.holds_voltage & (case.gen[:, Gen.GEN_STATUS] > 0)
            if name == "flow" and np.isfinite(equipment.nominal_mva[row]):
                by, unit = by / equipment.nominal_mva[row] * 100, "points"
            elif name == "active output" and not equipment.is_dispatched[row]:
                name, column = "active setpoint", "p_mw"
            elif name == "reactive output" and (end := equipment.units.part[row]):
                column = column.replace("_q_", f"_q_{end}_")
            elif name == "voltage" and case.bus[row, Bus.VMIN] == case.bus[row, Bus.VMAX]:
                holders = np.flatnonzero(holding & (case.gen[:, Gen.GEN_BUS] == case.bus[row, Bus.BUS_I]))
                if len(holders):
                    name, column, at = "fixed voltage", "vm_pu", Elements("gen", holders[:1])
        way: Literal["lower", "upper"] = "upper" if is_upper else "lower"
        return Relaxation(
            constraint=name,
            element=at.describe(case, 0) if at else "the system",
            **(at.identity(case, 0) if at else {}),
            column=column,
            side=way,
            by=by,
            unit=unit,
            period=label.period + 1,
            outage=None if label.outages is None else describe_outage(case, label.outages[place]),
        )


def _limit_name(label: Label) -> str:
    """Several kinds of row can stand for one limit of the network."""
    if "flow" in label.name.split() and label.unit:
        return "flow"
    return "active output" if label.name == "headroom" else label.name


def _with_slacks(form: StandardForm, sides: _Sides, slack: Ints, prices: Floats, most: Floats) -> StandardForm:
    """The program with its objective replaced by the priced slacks of these limits.

    `slack` numbers each side's slack variable; sides may share one. The slacks follow the form's own variables, and
    each side becomes one of the last rows.
    """
    size, count, n_sides = form.size, len(prices), len(sides.source)
    if form.matrix.indptr[size] == form.matrix.nnz:  # only the old objective was nonlinear
        places = np.where(form.places < size, form.places, 0)
        linear = {"inputs": form.inputs[:0], "input_constants": np.empty(0), "matrix": form.matrix[:, :size]}
        form = replace(form, kernels={}, places=places, **linear)
    width = form.matrix.shape[1]
    lower, upper = np.concatenate([form.lower, form.row_lower]), np.concatenate([form.upper, form.row_upper])
    up = sides.sign > 0
    bounds = np.where(up, upper[sides.source], -lower[sides.source])
    room = np.where(sides.source < size, most[slack], np.inf)
    upper[sides.source[up]] += room[up]
    lower[sides.source[~up]] -= room[~up]

    picking = csr_matrix((sides.sign, (np.arange(n_sides), sides.source)), (n_sides, len(lower)))
    kept = np.flatnonzero(np.isfinite(lower[size:]) | np.isfinite(upper[size:]))
    rows = vstack([form.matrix.tocsr()[kept], picking @ vstack([eye(size, width), form.matrix]).tocsr()]).tocsc()
    slacks = csc_matrix((-np.ones(n_sides), (len(kept) + np.arange(n_sides), slack)), (rows.shape[0], count))
    matrix = hstack([rows[:, :size], slacks, rows[:, size:]], format="csc")
    matrix.sort_indices()
    return replace(
        form,
        lower=np.concatenate([lower[:size], np.zeros(count)]),
        upper=np.concatenate([upper[:size], most]),
        starts=tuple(np.concatenate([start, np.zeros(count)]) for start in form.starts),
        integer=np.concatenate([form.integer, np.zeros(count, dtype=bool)]),
        inputs=hstack([form.inputs, csc_matrix((form.inputs.shape[0], count))], format="csc"),
        cost=np.concatenate([np.zeros(size), prices, np.zeros(width - size)]),
        cost_constant=0.0,
        matrix=matrix,
        row_lower=np.concatenate([lower[size:][kept], np.full(n_sides, -np.inf)]),
        row_upper=np.concatenate([upper[size:][kept], bounds]),
        places=form.places + count * (form.places >= size),
    )
