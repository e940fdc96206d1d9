"""The controls that a plan may move. Parallel transformers move as one, so that no current circulates between them."""

from collections import defaultdict
from typing import Any, NamedTuple

from gridwright.grid.branches import closed_branches
from gridwright.grid.controls import Control, ControlKey, coupled_buses, find_controls
from gridwright.grid.state import Change
from gridwright.repair.steps import Locks


class ControlGroup(NamedTuple):
    """Controls that move together. A position is that of the first."""

    element_ids: tuple[int, ...]
    setting: float  # in the file
    positions: tuple[float, ...]  # ascending, and holding the setting
    changes: dict[float, list[Change]]  # by position

    def moved_to(self, position: float) -> list[Change]:
        if position in self.changes:
            return self.changes[position]
        return [each._replace(value=position) for each in self.changes[self.setting]]

    def position_for(self, change: Change) -> float | None:
        """The position nearest to a change of one member, or None if the change is of no member."""
        gaps = {
            position: abs(each.value - change.value)
            for position, changes in self.changes.items()
            for each in changes
            if each[:2] == change[:2]
        }
        return min(gaps, key=gaps.__getitem__, default=None)


def find_control_groups(net: Any, locks: Locks) -> dict[ControlKey, ControlGroup]:
    """A transformer that is locked or has no usable tap holds those in parallel with it."""
    free = {
        key: each
        for key, each in find_controls(net).items()
        if len(each.positions) > 1 and not locks.hold(key[0].split(".")[0], each.element_ids)
    }
    groups = {}
    for keys in _parallel_taps(net) if any(key[0].endswith("tap_pos") for key in free) else ():
        members = [free.pop(key) for key in keys if key in free]
        if len(members) == len(keys) and len((group := _taps_together(net, members)).positions) > 1:
            groups[keys[0]] = group
    for key, each in free.items():
        groups[key] = ControlGroup(*each[1:], {position: each.moved_to(position) for position in each.positions})
    return dict(sorted(groups.items()))


def _parallel_taps(net: Any) -> list[list[ControlKey]]:
    """The groups of transformers that feed one busbar from one voltage, with nothing open."""
    from scipy.cluster.hierarchy import DisjointSet

    label, feeding = coupled_buses(net), defaultdict(list)
    for kind, index, start, end, *_ in closed_branches(net):
        if kind in ("trafo", "trafo3w"):
            feeding[frozenset((label[start], label[end]))].append((f"{kind}.tap_pos", index))
    groups = DisjointSet(key for keys in feeding.values() for key in keys)
    for first, *others in feeding.values():
        for other in others:
            groups.merge(first, other)
    return [sorted(each) for each in groups.subsets() if len(each) > 1]


def _taps_together(net: Any, members: list[Control]) -> ControlGroup:
    """At each position of the first, the others take the tap of the nearest ratio, if they have one within a step."""
    first, *others = members
    changes = {first.setting: [change for each in members for change in each.moved_to(each.setting)]}
    ratios = [_ratios(net, each) for each in others]
    for position, wanted in _ratios(net, first).items():
        nearest = [min((abs(ratio - wanted), at) for at, ratio in each.items()) for each in ratios]
        steps = [(max(each.values()) - min(each.values())) / (len(each) - 1) for each in ratios]
        if position != first.setting and all(
            gap <= 0.51 * step + 1e-9 for (gap, _), step in zip(nearest, steps, strict=True)
        ):
            followers = (each.moved_to(at)[0] for each, (_, at) in zip(others, nearest, strict=True))
            changes[position] = [*first.moved_to(position), *followers]
    return ControlGroup(tuple(each.element_ids[0] for each in members), first.setting, tuple(sorted(changes)), changes)


def _ratios(net: Any, tap: Control) -> dict[float, float]:
    """The ratio of high to low voltage at each position. Positions of a tap that follows a table count alike."""
    row = net[tap.quantity.split(".")[0]].loc[tap.element_ids[0]]
    neutral, step = row[["tap_neutral", "tap_step_percent"]].astype(float).fillna({"tap_neutral": 0}).fillna(1)
    sign = 1 if row.tap_side == "hv" else -1
    return {at: row.vn_hv_kv / row.vn_lv_kv * (1 + (at - neutral) * step / 100) ** sign for at in tap.positions}
