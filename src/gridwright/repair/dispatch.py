"""The last stages of a plan, by the OPF engine: redispatch, storage and DC lines, and then the least shedding."""

import copy
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from gridwright.grid.controls import SECURE_BAND_PU, find_controls
from gridwright.grid.injectors import CONSUMERS, PRODUCERS, power_mva
from gridwright.repair.report import BRANCHES, loading_limits
from gridwright.repair.starts import SOUND_VM_PU
from gridwright.repair.steps import Action, Locks, RepairStep

TIME_LIMIT_S = 60.0
_INSIDE = 1e-3  # of each limit, so that rounding leaves the result within it
_DECIMALS = 5


class Aim(NamedTuple):
    """The limits that a dispatch keeps."""

    voltages: bool
    ratings: bool  # of branches, and the slack's reactive power
    margin: float = 0.0  # it must solve with this share more power, to stay off the point of collapse
    may_sink: bool = False  # a generator at its reactive limit may fall below the range of its setpoint


SECURE, VOLTAGES = Aim(True, True), Aim(True, False)
# pandapower may miss a solution so near collapse, and then the safer aims are tried.
SOLUTION = Aim(False, False, 0.004, may_sink=True)
SAFER_SOLUTIONS = Aim(False, False, 0.004), Aim(False, False, 0.04, may_sink=True)


def dispatch(net: Any, locks: Locks, aim: Aim, hasty: bool = False) -> list[RepairStep] | None:
    """The least change of power that meets the aim, or None if the engine finds none.

    `net` is left as it is. With `hasty`, the engine makes only one attempt.
    """
    from gridwright.opf.redispatch import redispatch

    model, ranges_pu = copy.deepcopy(net), _setpoint_ranges_pu(net, locks)
    _set_limits(model, aim, ranges_pu)
    held = _hold(model, locks)
    _replace_devices(model)
    for table in (*CONSUMERS, "sgen"):
        model[table]["scaling"] *= 1 + aim.margin
    # Generators grow too. Otherwise the slack would have to absorb the whole margin once it is taken away again.
    for column in model.gen.columns.intersection(["scaling", "min_p_mw", "max_p_mw"]):
        model.gen[column] *= 1 + aim.margin
    found = redispatch(model, locked=held, shed=True, time_limit_s=TIME_LIMIT_S, hasty=hasty)
    if not found.solved:
        return None
    setpoints = {key: new for key, new in found.setpoints.items() if key[1] in net[key[0]].index}
    return [*_setpoint_steps(net, setpoints, ranges_pu), *_power_steps(net, setpoints, locks)]


def even_cut(net: Any, locks: Locks, factor: float) -> list[RepairStep]:
    """One factor on all load and generation that is free."""
    factors = {
        (table, index): float(np.floor(factor * 1e4) / 1e4)
        for table in (*CONSUMERS, *PRODUCERS)
        for index in net[table].index[net[table].in_service & (power_mva(table, net[table]) != 0)].tolist()
        if not locks.hold(table, [index])
    }
    return _cuts(net, factors)


def dropped_mw(net: Any, steps: list[RepairStep]) -> tuple[float, float]:
    """The load that the steps shed, and the generation that they curtail. They must not have been made yet."""
    totals: dict[str, float] = defaultdict(float)
    for step in (each for each in steps if each.column == "scaling" and each.factor is not None):
        size_mw = np.abs(np.real(power_mva(step.table, net[step.table].loc[list(step.ids)]))).sum()
        totals[step.action] += float(size_mw) * (1 - (step.factor or 0))
    return totals["shed_load"], totals["curtail_generation"]


def _setpoint_ranges_pu(net: Any, locks: Locks) -> dict[int, tuple[float, float]]:
    """For each generator whose voltage a plan may move."""
    return {
        index: (each.positions[0], each.positions[-1])
        for each in find_controls(net).values()
        if each.quantity == "gen.vm_pu" and not locks.hold("gen", each.element_ids)
        for index in each.element_ids
    }


def _set_limits(model: Any, aim: Aim, ranges_pu: dict[int, tuple[float, float]]) -> None:
    (low, high), inside = (SECURE_BAND_PU, _INSIDE / 2) if aim.voltages else (SOUND_VM_PU, 0.02)
    model.bus["min_vm_pu"], model.bus["max_vm_pu"] = low + inside, high - inside
    gens = model.gen = model.gen.drop(columns=["min_vm_pu", "max_vm_pu"], errors="ignore")
    running = gens[["bus", "vm_pu"]][gens.in_service].itertuples(name=None)
    if by_bus := {bus: ranges_pu.get(index, (now, now)) for index, bus, now in running}:
        least, most = zip(*by_bus.values(), strict=True)
        model.bus.loc[list(by_bus), "min_vm_pu"] = low + inside if aim.may_sink else least
        model.bus.loc[list(by_bus), "max_vm_pu"] = most
    slacks = model.ext_grid[model.ext_grid.in_service]
    for column in ("min_vm_pu", "max_vm_pu"):
        model.bus.loc[slacks.bus.to_numpy(), column] = slacks.vm_pu.to_numpy()
    model.ext_grid["controllable"] = False
    for table in BRANCHES:
        model[table]["max_loading_percent"] = loading_limits(model, table) * (1 - _INSIDE) if aim.ratings else np.nan
    for table, rows in (("ext_grid", model.ext_grid.index), ("gen", gens.index[gens.slack.astype(bool)])):
        for column, is_kept in (("p_mw", aim.voltages), ("q_mvar", aim.ratings)):
            limits = model[table].reindex(rows, columns=[f"min_{column}", f"max_{column}"]).astype(float)
            room = _INSIDE * limits.diff(axis=1).iloc[:, 1].fillna(10).clip(0, 100)
            for name, sign in zip(limits, (1, -1), strict=True) if len(rows) else ():
                model[table].loc[rows, name] = limits[name] + sign * room if is_kept else np.nan


def _hold(model: Any, locks: Locks) -> set[tuple[str, int]]:
    """What the engine must not move. A generator is held by its limits, so that it can still reach its Q limit."""
    gens = [index for table, index in locks.elements if table == "gen" and not model.gen.slack[index]]
    for index in gens:
        p_mw = model.gen.p_mw[index] * model.gen.scaling[index]
        model.gen.loc[index, ["p_mw", "min_p_mw", "max_p_mw", "scaling", "controllable"]] = p_mw, p_mw, p_mw, 1.0, True
    # A unit that is beyond its own limits is reported, and no load is shed to bring it back.
    for table in ("gen", "sgen", "storage"):
        rows = model[table]
        now_mw = (rows.p_mw * rows.scaling).mask(rows.slack.astype(bool) if table == "gen" else rows.p_mw.isna())
        for column, sign in (("min_p_mw", -1), ("max_p_mw", 1)):
            if column in rows:
                rows[column] = rows[column].mask(sign * (now_mw - rows[column].astype(float)) > 0, now_mw)
    if "controllable" in model.load:
        model.load["controllable"] = False  # a customer is cut last, whatever a study may have marked
    return {each for each in locks.elements if each[0] != "gen"}


def _replace_devices(model: Any) -> None:
    """Puts plain elements in place of what the engine does not model. pandapower checks the plan with the real ones."""
    import pandapower

    for table in ("svc", "ssc"):
        for row in model[table][model[table].in_service & model[table].controllable].itertuples():
            pandapower.create_gen(model, row.bus, 0, row.set_vm_pu, min_p_mw=0, max_p_mw=0, controllable=True)
            model.bus.loc[row.bus, ["min_vm_pu", "max_vm_pu"]] = row.set_vm_pu
        model[table]["in_service"] = False


def _setpoint_steps(
    net: Any, setpoints: dict[Any, Any], ranges_pu: dict[int, tuple[float, float]]
) -> Iterator[RepairStep]:
    by_value: dict[float, list[int]] = defaultdict(list)
    for (table, index), new in setpoints.items():
        if table == "gen" and "vm_pu" in new and index in ranges_pu:
            vm_pu = round(float(np.clip(new["vm_pu"], *ranges_pu[index])), _DECIMALS + 1)
            if abs(vm_pu - net.gen.vm_pu[index]) > 1e-6:
                by_value[vm_pu].append(index)
    for vm_pu, ids in by_value.items():
        yield RepairStep.on(net, "move_control", "gen", ids, "vm_pu", new=vm_pu, reason="it suits the new dispatch")


def _power_steps(net: Any, setpoints: dict[Any, Any], locks: Locks) -> list[RepairStep]:
    steps, factors = [], {}
    for (table, index), new in setpoints.items():
        row = net[table].loc[index]
        if table == "ext_grid" or locks.hold(table, [index]):
            continue
        is_cut = table == "load" or (table in PRODUCERS and not _is_dispatchable(table, row))
        old = next(((column, row[column]) for column in new if column != "vm_pu" and row[column]), None)
        if is_cut and old and 0 <= (factor := round(float(new[old[0]] / old[1]), _DECIMALS)) <= 1:
            factors[table, index] = abs(factor)
            continue
        for column, value in new.items():
            rounded = round(float(f"{value:.6g}"), _DECIMALS + 1) + 0.0
            if column != "vm_pu" and abs(rounded - row[column]) > _INSIDE / 100 * abs(row[column]):
                action: Action = "move_control" if column.startswith("vm_") else "redispatch"
                steps.append(RepairStep.on(net, action, table, [index], column, new=rounded))
    return steps + _cuts(net, {key: factor for key, factor in factors.items() if factor < 1})


def _is_dispatchable(table: str, row: Any) -> bool:
    flag = row.get("controllable")
    is_free = flag not in (False,) if table == "gen" else flag in (True,)
    return is_free and bool(np.isfinite(float(row.get("max_p_mw") or np.nan)))


def _cuts(net: Any, factors: dict[tuple[str, int], float]) -> list[RepairStep]:
    """Curtailment before shedding, with the rows that share a factor in one step."""
    draws = {table: np.real(power_mva(table, net[table])) for table in {table for table, _ in factors}}
    groups = defaultdict(list)
    for (table, index), factor in factors.items():
        is_load = (draws[table][net[table].index.get_loc(index)] >= 0) == (table in CONSUMERS)
        groups[bool(is_load), table, factor].append(index)
    steps = []
    for (is_load, table, factor), ids in sorted(groups.items()):
        action: Action = "shed_load" if is_load else "curtail_generation"
        size_mw = np.abs(draws[table][net[table].index.get_indexer(ids)]).sum() * (1 - factor)
        reason = f"{'sheds' if is_load else 'curtails'} {size_mw:.4g} MW"
        steps.append(RepairStep.on(net, action, table, ids, "scaling", factor=factor, reason=reason))
    return steps
