"""Picks out episodes by filters, and says which filters stand behind each figure of a report's tables."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from gridwright.analysis.common_tables import blamed
from gridwright.analysis.success import CRASHES, ArmSummary
from gridwright.files import digest, to_json
from gridwright.store.records import Arm
from gridwright.store.store import PENDING, EpisodeSummary
from gridwright.tasks.protocol import FLAGGED
from gridwright.tasks.records import UNSCORED
from gridwright.tasks.tables import Row, RowOf, Table

Filters = Mapping[str, str]  # as they stand in the viewer's address

TAG = "tag."
ARM_PARTS = ("data", "graph", "model", "tools", "prompt")
STATES = ("succeeded", "failed", "crashed", "pending", "removed")  # every episode is in just one

_COUNTS = {"planned": {}, "flagged": {"status": "scored", "flagged": "yes"}} | {
    name: {"status": name} for name in ("scored", "unscored", "pending", "crashed", "removed")
}
_SOUND = {"status": "scored", "flagged": "no"}


def is_scored(episode: EpisodeSummary) -> bool:
    return episode.status != PENDING and episode.status not in UNSCORED


def state_of(episode: EpisodeSummary) -> str:
    """One of STATES."""
    if is_scored(episode):
        return "succeeded" if episode.status == "SUCCESS" else "failed"
    return "removed" if episode.removed else "crashed" if episode.status in CRASHES else "pending"


def arm_values(arm: Arm) -> dict[str, str]:
    """An arm's value on each axis that it has, by the name of the axis's filter."""
    values = {name: getattr(arm, name) for name in ARM_PARTS if getattr(arm, name)} | arm.axes
    return {name: value if isinstance(value, str) else to_json(value) for name, value in values.items()}


def select(episodes: Iterable[EpisodeSummary], arms: Mapping[str, Arm], filters: Filters) -> list[EpisodeSummary]:
    """The episodes that pass every filter. Replaced ones are left out unless `replaced` is "yes" or "only"."""
    keys = _arms_passing(arms, filters)
    found = [each for each in episodes if each.arm_key in keys]
    if replaced := filters.get("replaced"):
        # A replaced episode that was never run never will be, so it is not pending.
        found = [each for each in found if (each.status != PENDING if each.replaced else replaced != "only")]
    else:
        found = [each for each in found if not each.replaced]
    for name, value in filters.items():
        if test := _test(name, value):
            found = list(filter(test, found))
    if role := filters.get("role"):  # with a mode or a cause, that same finding must blame the role
        mode = filters.get("cause") or filters.get("mode")
        findings = slice(1 if "cause" in filters else None)
        found = [
            each
            for each in found
            if any(
                mode in (None, its) and blamed(its, who, arms[each.arm_key]) == role
                for its, who in each.blame[findings]
            )
        ]
    return found


def _arms_passing(arms: Mapping[str, Arm], filters: Filters) -> Collection[str]:
    values = {key: arm_values(arm) for key, arm in arms.items()}
    axes = filters.keys() & {*ARM_PARTS, *(name for its in values.values() for name in its)}
    named = filters["arm"].split(",") if "arm" in filters else arms
    return {key for key in arms if key in named and all(values[key].get(name) == filters[name] for name in axes)}


def _test(name: str, value: str) -> Callable[[EpisodeSummary], bool] | None:
    match name:
        case "status" if value in STATES:
            return lambda episode: state_of(episode) == value
        case "status" if value == "scored":
            return is_scored
        case "status" if value == "unscored":
            return lambda episode: episode.started and not is_scored(episode)
        case "status":
            return lambda episode: episode.status == value
        case "cause":
            return lambda episode: episode.primary_cause == value and FLAGGED not in episode.tags
        case "mode":
            return lambda episode: value in episode.modes
        case "case":
            return lambda episode: episode.case == value
        case "flagged":
            return lambda episode: (FLAGGED in episode.tags) == (value == "yes")
    tag = name.removeprefix(TAG)
    return (lambda episode: episode.tags.get(tag) == value) if tag != name else None


def arm_filters(summary: ArmSummary) -> dict[str, str]:
    key, _, replaced = summary.key.partition("-")
    return {"arm": key, "replaced": "only"} if replaced else {"arm": key}


def row_title(table: Table, row: RowOf, column: str | None) -> str:
    """Names the episodes behind a figure by its row's words, so the name holds while a sweep changes the numbers."""
    placing = {getattr(table.chart, name, None) for name in ("category", "series", "row", "column", "x")}
    words = [str(value) for name, value in row.items() if isinstance(value, str) or name in placing]
    return " · ".join([table.title, *words, *[str(column)] * (column in row.columns)])


class FigureFilters:
    """Gives the filters that select the episodes behind a figure of a table, or None if it rests on none."""

    def __init__(self, summaries: Sequence[ArmSummary]) -> None:
        self._arms = {each.label: arm_filters(each) for each in summaries}

    def __call__(self, table: Table, row: Row, column: str) -> Filters | None:
        arm = self._arms.get(row.get("arm", ""))
        if isinstance(row, RowOf) and column != "unscored":
            return {"row": digest(row_title(table, row, column))}
        if table.name == "failure_modes":
            cause = {"cause": row["mode"]} if column == "primary cause of" else {}
            return {"mode": row["mode"], "role": row["role"], **cause, **_SOUND}
        if table.name in ("comparisons", "efficiency_comparisons"):
            pair = ",".join(self._arms[row[side]]["arm"] for side in ("first", "second"))
            return {"arm": pair, **({"status": "unscored"} if column == "unscored" else _SOUND)}
        if arm is None or table.name == "failed_episodes":
            return None
        if table.name == "primary_causes":
            return arm | {"cause": row["primary cause"]}
        if (tag := table.name.removeprefix("success_by_")) != table.name:
            arm = arm | {TAG + tag: row.get(f"{tag} (tag)", row.get(tag))}
        elif table.name not in ("success", "cost", "reliability", "regret"):  # a task's own
            return arm | {"status": "unscored" if column == "unscored" else "scored"}
        return arm | _COUNTS.get(column, _SOUND)
