"""How DC flows respond to injections and outages, and the flow limits after an outage.

Dense results come in blocks, so that memory stays bounded.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

import numpy as np
from scipy.sparse import diags
from scipy.sparse.linalg import splu

from gridwright.errors import InputError
from gridwright.opf.cases.tables import Flags, Floats, Ints
from gridwright.opf.model.grid import Grid
from gridwright.opf.model.period import Period

_BLOCK_CELLS = 2_000_000
_KEPT_CELLS = 8_000_000  # up to this many outage factors are worked out once, for all periods and rounds

# Outages; for each, a second branch that goes with it; and the factors of the first and of the second.
_Block = tuple[Ints, Ints, Floats, Floats | None]


class Sensitivity:
    def __init__(self, grid: Grid, held: Ints | None = None) -> None:
        """The `held` buses keep their angles. By default they are the first of each island."""
        self.grid = grid
        held = np.unique(grid.island, return_index=True)[1] if held is None else held
        self._free = np.setdiff1d(np.arange(len(grid.buses)), held)
        self._flow = (diags(grid.susceptance) @ grid.incidence)[:, self._free]
        try:
            self._factors = splu((grid.incidence[:, self._free].T @ self._flow).tocsc())
        except RuntimeError as error:
            raise InputError(f"{grid.case.name}: its reactances cancel, so its DC flows are not unique.") from error

    def flows(self, injections: Floats) -> Floats:
        """The flow on each branch, for each column of injections that sums to zero in each island."""
        return np.asarray(self._flow @ self._factors.solve(injections[self._free]))

    def transfer_factors(self, branches: Ints) -> Floats:
        """PTDF: a row for each of these branches and a column for each bus, from the first bus of its island."""
        factors = np.zeros((len(branches), len(self.grid.buses)))
        factors[:, self._free] = self._factors.solve(self._flow[branches].T.toarray()).T
        return factors

    def outage_factors(self, outages: Ints) -> Floats:
        """LODF: the share of each outage's flow (a column) that moves to each branch (a row).

        Where one circuit of several is lost, the branch's own row is the rise in the loading of the others.
        """
        moved, own = self.flows(self.grid.incidence[outages].T.toarray()), (outages, np.arange(len(outages)))
        circuits = self.grid.circuits[outages]
        moved /= circuits - moved[own]
        moved[own] = np.where(circuits == 1, -1, moved[own])
        return moved

    def joint_outage_factors(self, branches: Ints) -> Floats:
        """As `outage_factors`, for branches that are all lost at once."""
        moved = self.flows(self.grid.incidence[branches].T.toarray())
        moved = moved @ np.linalg.inv(np.eye(len(branches)) - moved[branches])
        moved[branches] = -np.eye(len(branches))
        return np.asarray(moved)

    def blocks(self, branches: Ints) -> Iterator[Ints]:
        step = max(_BLOCK_CELLS // max(len(self.grid.branches), len(self.grid.buses)), 1)
        return (branches[start : start + step] for start in range(0, len(branches), step))


@lru_cache(maxsize=1)  # each period asks
def islanding(grid: Grid) -> Flags:
    """The branches whose loss splits the network."""
    import networkx

    ends = list(zip(grid.from_bus.tolist(), grid.to_bus.tolist(), strict=True))
    bridges = set(map(frozenset, networkx.bridges(networkx.MultiGraph(ends))))
    is_bridge: Flags = np.array([frozenset(pair) in bridges for pair in ends], dtype=bool)
    is_bridge[grid.circuits > 1] = False
    return is_bridge


class _Factors:
    def __init__(self, grid: Grid, outages: Ints) -> None:
        # A pandapower network's slacks hold their angles after an outage too, as in rundcpp.
        self._sensitivity = Sensitivity(grid, np.flatnonzero(grid.is_reference) if grid.case.equipment else None)
        self._partners, self._outages = grid.partners, outages
        self._kept = list(self._blocks()) if len(outages) * len(grid.branches) <= _KEPT_CELLS else None

    def __iter__(self) -> Iterator[_Block]:
        return self._blocks() if self._kept is None else iter(self._kept)

    def _blocks(self) -> Iterator[_Block]:
        paired = np.isin(self._outages, list(self._partners))
        for block in self._sensitivity.blocks(self._outages[~paired]):
            yield block, block, self._sensitivity.outage_factors(block), None
        for first in self._outages[paired].tolist():
            pair = np.array([first, self._partners[first]])
            factors = self._sensitivity.joint_outage_factors(pair)
            yield pair[:1], pair[1:], factors[:, :1], factors[:, 1:]


@lru_cache(maxsize=1)
def _shared_factors(grid: Grid, outages: bytes) -> _Factors:
    return _Factors(grid, np.frombuffer(outages, dtype=np.int64))


def add_when_broken(period: Period, outages: Ints, limits: Floats) -> None:
    """Limits DC flows after each outage. Few such limits matter, so each is added once a solution breaks it."""
    grid, program, flow = period.grid, period.program, period.dc.p_from
    blocks, every = _shared_factors(grid, outages.tobytes()), np.arange(len(limits))
    added = np.empty((2, 0), dtype=np.int64)  # branches, and their outages

    def separate(values: Floats) -> None:
        """Adds a limit for each overloaded branch, under its worst outage that has none yet."""
        nonlocal added
        before, worst = flow.at(values), np.zeros(len(limits))
        lost, factor = np.zeros((2, len(limits)), dtype=np.int64), np.zeros((2, len(limits)))
        for first, second, factors, more in blocks:
            program.limits.seconds_left()
            after = factors * before[first]
            after += before[:, None] if more is None else before[:, None] + more * before[second]
            np.abs(after, out=after)
            known = np.isin(added[1], first)
            after[added[0, known], np.searchsorted(first, added[1, known])] = 0
            column = after.argmax(axis=1)
            worse = np.flatnonzero(after[every, column] > worst)
            column = column[worse]
            worst[worse], lost[:, worse] = after[worse, column], (first[column], second[column])
            factor[0, worse], factor[1, worse] = factors[worse, column], 0 if more is None else more[worse, column]
        if len(broken := np.flatnonzero(worst > limits + 1.01 * program.limits.violation)):
            added = np.hstack([added, [broken, lost[0, broken]]])
            label = period.label("flow", grid.branches[broken], "MW", len(broken))
            label = replace(label, outages=grid.branches.rows[lost[0, broken]])
            moved = flow[lost[0, broken]] * factor[0, broken] + flow[lost[1, broken]] * factor[1, broken]
            program.add_constraints(label, flow[broken] + moved, -limits[broken], limits[broken])

    program.separators.append(separate)
