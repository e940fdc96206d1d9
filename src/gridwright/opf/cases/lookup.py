"""Finds elements by their bus numbers, and names the nearest when there is none."""

from typing import Literal

import numpy as np

from gridwright.opf.cases.columns import Branch, Bus, Gen
from gridwright.opf.cases.tables import Ints, MatpowerCase

Component = Literal["bus", "gen", "branch"]

_BUS_COLUMNS: dict[Component, list[int]] = {
    "bus": [Bus.BUS_I],
    "gen": [Gen.GEN_BUS],
    "branch": [Branch.F_BUS, Branch.T_BUS],
}


def buses_of(case: MatpowerCase, component: Component) -> Ints:
    """For each row of the table, its bus number, or its two."""
    return np.asarray(getattr(case, component)[:, _BUS_COLUMNS[component]], dtype=np.int64)


def rows_at(case: MatpowerCase, component: Component, buses: tuple[int, ...]) -> Ints:
    """The bus, every generator at the bus, or every branch between the two buses in either direction."""
    table, columns = getattr(case, component), _BUS_COLUMNS[component]
    start, end = table[:, columns[0]], table[:, columns[-1]]
    return np.flatnonzero(((start == buses[0]) & (end == buses[-1])) | ((start == buses[-1]) & (end == buses[0])))


def absence(case: MatpowerCase, component: Component, buses: tuple[int, ...]) -> str:
    """The error text for an element that does not exist, with the nearest one that does."""
    wording = {"bus": "bus {}", "gen": "generator at bus {}", "branch": "branch {}-{}"}[component]
    known = np.sort(buses_of(case, component), axis=1)
    if not len(known):
        return f"{case.name} has no {wording.format(*buses)}."
    distance = np.abs(known - np.sort(buses)).sum(axis=1)
    nearest = np.lexsort((*known.T[::-1], distance, ~np.isin(known, buses).any(axis=1)))[0]
    return f"{case.name} has no {wording.format(*buses)}. Did you mean the {wording.format(*known[nearest])}?"


def describe(case: MatpowerCase, component: Component | Literal["storage"], row: int) -> str:
    """The element in a row of a table, in the user's own terms."""
    if case.equipment:
        return case.names(component).describe(row)
    table = getattr(case, component)
    if component == "branch":
        return f"branch {row + 1} ({table[row, Branch.F_BUS]:.0f}-{table[row, Branch.T_BUS]:.0f})"
    return f"bus {table[row, 0]:.0f}" if component == "bus" else f"generator {row + 1} (bus {table[row, 0]:.0f})"
