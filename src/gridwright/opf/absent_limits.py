"""The limits that a network does not state, so that nobody takes a result for safer than it is."""

from collections import defaultdict
from collections.abc import Iterator

import numpy as np

from gridwright.errors import first_few
from gridwright.opf.cases.columns import Bus, Cost, Gen
from gridwright.opf.cases.equipment import Names
from gridwright.opf.model.grid import Grid
from gridwright.opf.model.period import Network
from gridwright.opf.results import AbsentLimit, OpfResult

_Absent = tuple[Names, str, str]  # the elements, the column, and what it is taken as


def absent_limits(grid: Grid, network: Network, over_time: bool) -> list[AbsentLimit]:
    """The missing limits of elements in service that matter to this network model (AC, DC or none)."""
    found = _of_pandapower(grid, network, over_time) if grid.case.equipment else _of_matpower(grid, network)
    indices: dict[tuple[str, str, str], list[int]] = defaultdict(list)
    for names, column, taken_as in found:
        for table in np.unique(names.table).tolist():
            indices[table, column, taken_as] += np.unique(names.index[names.table == table]).tolist()
    return [
        AbsentLimit(table=table, column=column, indices=some, taken_as=taken_as)
        for (table, column, taken_as), some in indices.items()
    ]


def in_words(result: OpfResult) -> Iterator[str]:
    """A sentence for each group of elements, with how far the solution takes them."""
    columns: dict[tuple[str, tuple[int, ...], str], list[str]] = defaultdict(list)
    for each in result.absent_limits:
        columns[each.table, tuple(each.indices), each.taken_as].append(each.column)
    for (table, indices, taken_as), lacking in columns.items():
        text = f"There is no {' or '.join(lacking)} for {table} {first_few(indices)}: taken as {taken_as}."
        column = lacking[0].removeprefix("min_").removeprefix("max_")
        if column == "vm_pu" and (reached := _reached(result, table, indices, column)):
            text += f" The voltage there is {min(reached):.3f} to {max(reached):.3f} p.u."
        elif column == "loading_percent" and (reached := _reached(result, table, indices, column)):
            text += f" The loading there reaches {max(reached):.0f}%."
        yield text


def _reached(result: OpfResult, table: str, indices: tuple[int, ...], column: str) -> list[float]:
    wanted = set(indices)
    return [
        value
        for period in result.periods
        if column in (columns := period.tables.get(table, {}))
        for index, value in zip(columns["index"], columns[column], strict=True)
        if index in wanted and value is not None
    ]


def _of_matpower(grid: Grid, network: Network) -> Iterator[_Absent]:
    if network != "none":
        yield grid.case.names("branch")[grid.branches.rows[np.isinf(grid.rating)]], "RATE_A", "no limit"
    for column in (Gen.PMIN, Gen.PMAX, Gen.QMIN, Gen.QMAX)[: 4 if network == "ac" else 2]:
        yield grid.case.names("gen")[grid.generators.rows[np.isinf(grid.gen[:, column])]], column.name, "no limit"


def _of_pandapower(grid: Grid, network: Network, over_time: bool) -> Iterator[_Absent]:
    case, equipment, series = grid.case, grid.case.equipment, grid.case.series
    assert equipment is not None
    if network == "ac":
        bus, live = case.bus[equipment.bus_rows], equipment.supplied[equipment.bus_rows]
        yield equipment.buses[live & (bus[:, Bus.VMIN] <= 0)], "min_vm_pu", "no limit"
        yield equipment.buses[live & (bus[:, Bus.VMAX] >= 2)], "max_vm_pu", "no limit"
    if network != "none":
        rows = grid.branches.rows[np.isinf(grid.rating)]
        names, unrated = equipment.branches[rows], np.isinf(equipment.nominal_mva[rows])
        yield names[names.among("line", "trafo", "trafo3w", "impedance") & ~unrated], "max_loading_percent", "no limit"
        yield names[names.among("line") & unrated], "max_i_ka", "no limit"
    running = case.gen[:, Gen.GEN_STATUS] > 0
    for column, taken_as, rows, case_column, values in equipment.assumed:
        still = running[rows] & (case.gen[rows, case_column] == values)  # unless a patch or a series has set it
        if series and case_column in (Gen.PMIN, Gen.PMAX):
            still &= np.isnan((series.p_min_mw if case_column == Gen.PMIN else series.p_max_mw)[0, rows])
        if network == "ac" or "_q_" not in column:
            yield equipment.units[rows[still]], column, taken_as
    if case.gencost is not None:
        free = (case.gencost[: len(case.gen), Cost.NCOST] == 0) & (np.isnan(series.price[0]) if series else True)
        sources = running & equipment.is_dispatched & equipment.units.among("ext_grid", "gen")
        yield equipment.units[free & sources], "cost", "0"
    if over_time:
        storage, fixed = equipment.storage, equipment.fixed
        working = Names.joined([equipment.units[running], fixed.names[fixed.in_service]])
        live = np.isin(storage.names.index, working.index[working.among("storage")])
        yield storage.names[live & np.isinf(storage.max_mwh)], "max_e_mwh", "no limit"
        yield storage.names[live & np.isnan(storage.start_mwh)], "soc_percent", "whatever suits the dispatch"
