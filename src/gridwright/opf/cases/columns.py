"""The columns of MATPOWER's tables, counted from 0, and its codes."""

from enum import IntEnum

PQ, PV, REF, ISOLATED = 1, 2, 3, 4
PIECEWISE_LINEAR, POLYNOMIAL = 1, 2


class Bus(IntEnum):
    BUS_I, BUS_TYPE, PD, QD, GS, BS, BUS_AREA, VM, VA, BASE_KV, ZONE, VMAX, VMIN = range(13)


class Gen(IntEnum):
    GEN_BUS, PG, QG, QMAX, QMIN, VG, MBASE, GEN_STATUS, PMAX, PMIN = range(10)
    PC1, PC2, QC1MIN, QC1MAX, QC2MIN, QC2MAX, RAMP_AGC, RAMP_10, RAMP_30, RAMP_Q, APF = range(10, 21)


class Branch(IntEnum):
    F_BUS, T_BUS, BR_R, BR_X, BR_B, RATE_A, RATE_B, RATE_C, TAP, SHIFT, BR_STATUS, ANGMIN, ANGMAX = range(13)


class Cost(IntEnum):
    MODEL, STARTUP, SHUTDOWN, NCOST, COST = range(5)


def _from_one(columns: type[IntEnum]) -> list[tuple[str, int]]:
    return [(column.name, column + 1) for column in columns]


def _numbered(names: str, first: int) -> list[tuple[str, int]]:
    return [(name, number) for number, name in enumerate(names.split(), first)]


# What each of MATPOWER's index functions returns, in its order, which is not always that of the columns.
INDEX_FUNCTIONS = {
    "idx_bus": _numbered("PQ PV REF NONE", 1) + _from_one(Bus) + _numbered("LAM_P LAM_Q MU_VMAX MU_VMIN", 14),
    "idx_gen": _from_one(Gen)[:10] + _numbered("MU_PMAX MU_PMIN MU_QMAX MU_QMIN", 22) + _from_one(Gen)[10:],
    "idx_brch": _from_one(Branch)[:11]
    + _numbered("PF QF PT QT MU_SF MU_ST", 14)
    + _from_one(Branch)[11:]
    + _numbered("MU_ANGMIN MU_ANGMAX", 20),
    "idx_cost": _numbered("PW_LINEAR POLYNOMIAL", 1) + _from_one(Cost),
}
