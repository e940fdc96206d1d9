"""The report of `restore`, and the checks of a solved network against its limits."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from gridwright.grid import reference_power_flow
from gridwright.grid.controls import SECURE_BAND_PU
from gridwright.grid.flow import LIMIT_TOLERANCE_MVA, violations
from gridwright.grid.inventory import take_inventory
from gridwright.repair.steps import RepairStep, label, name_of

Cause = Literal[
    "no_slack",
    "island",
    "bad_data",
    "bad_start",
    "reactive_deficit",
    "too_much_load",
    "too_much_generation",
    "unknown",
]

BRANCHES = ("line", "trafo", "trafo3w")
_ROUNDING = 1e-6


@dataclass(frozen=True)
class NetworkFault:
    cause: Cause
    detail: str


@dataclass(frozen=True)
class Element:
    id: int
    name: str | None
    vm_pu: float  # at its bus, at the point of collapse


@dataclass(frozen=True)
class Breach:
    """A limit that a solved network breaks."""

    code: str
    detail: str


@dataclass(frozen=True)
class CandidateFix:
    """A correction of the data that is plausible. One with no steps takes the data as it is."""

    steps: list[RepairStep]
    evidence: list[str]
    min_vm_pu: float | None = None  # with the steps made, if it then solves
    max_vm_pu: float | None = None


@dataclass(frozen=True, kw_only=True)
class Repair:
    """What `restore` found, and its plan.

    Attributes:
        solves: Whether the network solves as given, with Q limits on, every load supplied and no voltage collapsed.
        cause: Why it does not, or None.
        findings: The cause, and then whatever else stood in the way.
        loadability: The largest factor on load and generation together at which it solves, once its connections and
            data are mended.
        weak_buses: The buses whose voltage falls fastest at the point of collapse.
        saturated_gens: The generators that are then at their upper Q limit.
        plan: The changes to make, in order.
        restored: Whether pandapower solves the network with the plan made.
        secure: Whether every bus is then within 0.90-1.10 pu, with no branch or slack beyond its limits.
        min_vm_pu: The lowest voltage with the plan made.
        max_vm_pu: The highest.
        shed_mw: The load that the plan drops.
        curtailed_mw: The generation that it drops.
        secure_shed_mw: The load and generation to drop in all for a secure network, if that was found.
        violations: The limits that are still broken with the plan made.
        notes: Anything else that you should know.
        out: The file that was written, if any.
        run: Where the agents' episode is stored, if there was one.
        candidates: The plausible corrections of the data.
        load_only_loadability: The loadability with generation fixed, as the restoration task measures it.
        needs_pick: Whether you must `pick` a correction, because there are several or the only one is a guess.
    """

    solves: bool = False
    cause: Cause | None
    findings: list[NetworkFault]
    loadability: float | None = None
    weak_buses: list[Element] = field(default_factory=list)
    saturated_gens: list[Element] = field(default_factory=list)
    plan: list[RepairStep] = field(default_factory=list)
    restored: bool = False
    secure: bool = False
    min_vm_pu: float | None = None
    max_vm_pu: float | None = None
    shed_mw: float = 0.0
    curtailed_mw: float = 0.0
    secure_shed_mw: float | None = None
    violations: list[Breach] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    out: Path | None = None
    run: Path | None = None
    candidates: list[CandidateFix] = field(default_factory=list)
    load_only_loadability: float | None = None
    needs_pick: bool = False


class RepairOptions(NamedTuple):
    plan: bool = False  # even for a network that solves
    shed_to_secure: bool = False


def find_breaches(net: Any) -> list[Breach]:
    """From the results in `net`: the worst voltages first, then the worst overloads, then the sources."""
    others = violations(reference_power_flow.last_flow(net), take_inventory(net))
    return [*_voltages(net), *_overloads(net), *(Breach(each.code, each.detail) for each in others)]


def is_secure(net: Any) -> bool:
    """From the results in `net`: every bus is in the secure band, and no branch or slack is beyond its limits."""
    return is_in_band(net) and not any(_overloads(net)) and not _is_slack_overloaded(net)


def is_in_band(net: Any) -> bool:
    vm_pu = net.res_bus.vm_pu.dropna()
    return bool(np.all(np.abs(vm_pu - vm_pu.clip(*SECURE_BAND_PU)) <= 1e-9))


def shortfall(net: Any) -> float:
    """How far the voltages and branches in `net`'s results are from secure, as a sum of shares of their limits."""
    vm_pu = net.res_bus.vm_pu
    loadings = (net[f"res_{table}"].loading_percent / loading_limits(net, table) for table in BRANCHES)
    overload = sum((each[np.isfinite(each)] - 1).clip(lower=0).sum() for each in loadings)
    return float((vm_pu - vm_pu.clip(*SECURE_BAND_PU)).abs().sum() + overload)


def loading_limits(net: Any, table: str) -> Any:
    """In percent: 100 where the table gives none, and NaN where it gives 0, which means no limit."""
    limits = net[table].reindex(columns=["max_loading_percent"]).max_loading_percent.astype(float).fillna(100)
    return limits.where(limits > 0)


def _is_slack_overloaded(net: Any) -> bool:
    for table, rows in (("ext_grid", net.ext_grid), ("gen", net.gen[net.gen.slack.astype(bool)])):
        for column in ("p_mw", "q_mvar"):
            low, high = rows[rows.in_service].reindex(columns=[f"min_{column}", f"max_{column}"]).astype(float).T.values
            output = net[f"res_{table}"][column][rows.index[rows.in_service]]
            if ((output < low - LIMIT_TOLERANCE_MVA) | (output > high + LIMIT_TOLERANCE_MVA)).any():
                return True
    return False


def _named(net: Any, table: str, index: int) -> str:
    return f"{table} {label(index, name_of(net[table].at[index, 'name']))}"


def _voltages(net: Any) -> Iterator[Breach]:
    """Against the secure band, or the bus's own limits where those are tighter."""
    own = net.bus.reindex(columns=["min_vm_pu", "max_vm_pu"]).astype(float)
    low, high = np.fmax(own.min_vm_pu, SECURE_BAND_PU[0]), np.fmin(own.max_vm_pu, SECURE_BAND_PU[1])
    vm_pu = net.res_bus.vm_pu
    beyond_pu = np.maximum(low - vm_pu, vm_pu - high).sort_values(ascending=False, kind="stable")
    for bus in beyond_pu.index[beyond_pu > _ROUNDING]:
        detail = f"{_named(net, 'bus', bus)} is at {vm_pu[bus]:.4f} pu, outside {low[bus]:g}..{high[bus]:g}"
        yield Breach("V_LOW" if vm_pu[bus] < low[bus] else "V_HIGH", detail)


def _overloads(net: Any) -> Iterator[Breach]:
    for table in BRANCHES:
        loading = net[f"res_{table}"].loading_percent.sort_values(ascending=False, kind="stable")
        limit = loading_limits(net, table)[loading.index]
        for index in loading.index[(loading > limit + _ROUNDING) & np.isfinite(loading)]:
            detail = f"{_named(net, table, index)} is loaded to {loading[index]:.1f}%, above {limit[index]:g}%"
            yield Breach("OVERLOAD", detail)
