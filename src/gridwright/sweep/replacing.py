"""Decides, at the start of a run, which stored arm each planned arm is, or replaces.

Editing a prompt, graph or tool makes a new arm that replaces the old one. A chain of such arms is a lineage, and an arm
may reuse its lineage's stored replies for the same case and repeat. Arms that are being compared (rivals) are in
different lineages, so they never share a reply.
"""

import json
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from gridwright.files import digest, dotted
from gridwright.store.queue import cell_id
from gridwright.store.records import Arm
from gridwright.store.store import Store
from gridwright.sweep import version_1
from gridwright.sweep.plan import Plan, PlannedArm
from gridwright.workspace.finder import is_shipped
from gridwright.workspace.sources import BUILT_IN_PREFIX, LIBRARY_PREFIX, file_digest

RERUN = "the version of Gridwright"  # the change, when a version-1 arm is run again on request

_STAMPS_OF_SOURCES = {"graph", "tools", "prompts", "task", "files"}
_NAMES_LISTED = 5


@dataclass(frozen=True)
class StoredArm:
    key: str
    arm: Arm
    campaign: dict[str, Any]
    lineage: str
    replaced_for: list[str] | None  # the changes, if it has been replaced
    inputs: dict[str, Any]  # as from `PlannedArm.stored_inputs`; empty until a version-1 arm is first resumed
    files_read: dict[str, str]


def match_stored_arms(plan: Plan, store: Store, *, rerun_old: bool = False) -> None:
    """Notes on each of the plan's arms which stored arm it continues or replaces. Nothing is written to the store."""
    stored = _StoredArms(plan, store)
    for planned in plan.arms:
        stored.identify(planned)
    stored.pair(rerun_old)


def short_list(changes: Sequence[str]) -> str:
    more = len(changes) - _NAMES_LISTED
    return ", ".join(changes[:_NAMES_LISTED]) + (f" and {more} more" if more > 0 else "")


def file_name(path: Path, root: Path) -> str:
    """The name under which a file is stored: relative if it is in the workspace, so that the workspace can move."""
    return (path.relative_to(root) if path.is_relative_to(root) else path).as_posix()


class _StoredArms:
    """The arms already in a run, matched against a new plan."""

    def __init__(self, plan: Plan, store: Store) -> None:
        self.plan, self.store = plan, store
        rows = store.db.execute(
            "SELECT key, arm, campaign, lineage, changes, inputs FROM arms"
            " ORDER BY key IN (SELECT arm FROM cells WHERE place NOTNULL) DESC, rowid DESC"
        )
        files_read = store.files_read()
        self.stored = {  # the latest first
            key: StoredArm(
                key,
                Arm.model_validate_json(arm),
                json.loads(campaign),
                lineage,
                json.loads(changes or "null"),
                json.loads(inputs or "{}"),
                files_read.get(key, {}),
            )
            for key, arm, campaign, lineage, changes, inputs in rows
        }
        self._by_axes = defaultdict[tuple[object, ...], list[StoredArm]](list)
        for each in self.stored.values():
            self._by_axes[_axes(each.arm)].append(each)
        self._on_disk: dict[str, str] = {}
        self._case_digests = {case.id: case.digest for case in plan.task.cases}

    def identify(self, planned: PlannedArm) -> None:
        """Finds the stored arm that is this very arm, including the data files that its plug-ins read.

        Those files are known only once the arm has run. So it gets a `files` stamp only when one of them is edited.
        """
        key = planned.arm.key
        if key in self.stored:  # it keeps an axis that is no longer swept, so that it still lines up with its rivals
            planned.arm = planned.arm.model_copy(update={"axes": self.stored[key].arm.axes | planned.arm.axes})
        arm = planned.arm
        versions = [
            each
            for each in self._by_axes[_axes(arm)]
            if each.key == key or ("files" in each.arm.stamps and _with_files(each.arm, None).key == key)
        ]
        versions.sort(key=lambda each: each.replaced_for is not None)
        if same := next((each for each in versions if not self._edited_files(each)), None):
            planned.arm, planned.lineage = _with_files(arm, same.arm.stamps.get("files")), same.lineage
        elif versions:
            files = {name: self._on_disk[name] for name in versions[0].files_read}
            planned.arm = _with_files(arm, digest([files, [each.key for each in versions]]))
            planned.lineage = planned.arm.key

    def pair(self, rerun_old: bool) -> None:
        """Gives each stored arm at most one successor: the planned arm with the fewest changes from it."""
        taken = {each.arm.key for each in self.plan.arms}
        for planned in self.plan.arms:
            if old := self._version_1_arm(planned, taken):
                taken.add(old.key)
                self._follow_version_1(planned, old, rerun_old)
        arriving = [each for each in self.plan.arms if not self._is_current(each.arm.key)]
        pairs = [
            (self._changes(old, planned), planned, old)
            for planned in arriving
            for old in self._by_axes[_axes(planned.arm)]
            if old.key not in taken and old.replaced_for is None and self._can_replace(planned.arm, old)
        ]
        paired = set()
        for changes, planned, old in sorted(pairs, key=lambda pair: len(pair[0])):
            if old.key not in taken and planned.arm.key not in paired:
                taken.add(old.key)
                paired.add(planned.arm.key)
                planned.replaces[old.key] = changes
                # A version-1 reply does not say which settings it was made with, so it goes no further than its arm.
                if version_1.is_version_1(old.arm):
                    planned.replays = False
                elif planned.arm.key not in self.stored:
                    planned.lineage = old.lineage
        gone = {key for each in self.plan.arms for key in (*each.replaces, each.old_arm)}
        staying = {key: each.lineage for key, each in self.stored.items() if self._is_current(key) and key not in gone}
        for planned in arriving:
            if planned.lineage in staying.values():  # it has come back as a rival of the arm that once replaced it
                # Rivals are independent draws, so it starts afresh if one has used its replies.
                if any(self._share_replies(planned.arm.key, rival) for rival in staying):
                    planned.arm = _with_files(planned.arm, digest([planned.arm.key, len(self.stored)]))
                planned.lineage = digest([planned.arm.key, planned.lineage])
            staying[planned.arm.key] = planned.lineage

    def _share_replies(self, key: str, other: str) -> bool:
        used = "SELECT reply FROM calls JOIN cells ON cell = cells.id WHERE arm = ?"
        return bool(self.store.db.execute(f"{used} INTERSECT {used}", (key, other)).fetchone())

    def _is_current(self, key: str) -> bool:
        return key in self.stored and self.stored[key].replaced_for is None

    def _can_replace(self, arm: Arm, old: StoredArm) -> bool:
        """False for a rival: an arm with another value on a sweep's axis, or one with other model settings, options
        or parameters, unless its campaign file was edited.
        """
        if any(old.arm.value_of(name) != arm.value_of(name) for name in old.arm.axes | arm.axes):
            return False
        started_as = self.plan.started_as
        is_edit = started_as is not None and started_as == old.inputs.get("origin") and old.arm.model == arm.model
        return (is_edit or self._same_settings(old, arm)) and self._same_corpus(old)

    def _same_settings(self, old: StoredArm, arm: Arm) -> bool:
        if version_1.is_version_1(old.arm):
            return version_1.same_settings(old.arm, old.campaign, arm, self.plan.campaign)
        before, now = old.arm.settings.get("models", {}), arm.settings["models"]
        if before.keys() != now.keys():  # the graph has gained or lost a role
            before, now = ({digest(model) for model in each.values()} for each in (before, now))
        params = old.arm.settings.get("params", {})
        same_params = all(params.get(name, value) == value for name, value in arm.settings.get("params", {}).items())
        return bool(before == now) and old.arm.options == arm.options and same_params

    def _same_corpus(self, old: StoredArm) -> bool:
        """Whether the data has the same name, or else the same cases: a corpus that has grown may be renamed."""
        if old.arm.data == self.plan.task.data_name or old.campaign.get("data") == self.plan.campaign.data:
            return True
        return all(self._is_unchanged(old, *cell[:3]) for cell in self._cells[old.key])

    def _is_unchanged(self, old: StoredArm, cell: str, case: str, repeat: int) -> bool:
        return cell == cell_id(old.key, case, self._case_digests.get(case), repeat)

    @cached_property
    def _cells(self) -> Mapping[str, list[tuple[str, str, int, bool]]]:
        cells = defaultdict(list)
        for arm, *cell in self.store.db.execute("SELECT arm, id, case_id, repeat, scored FROM cells"):
            cells[arm].append(tuple(cell))
        return cells

    def _edited_files(self, old: StoredArm) -> list[str]:
        for name in old.files_read.keys() - self._on_disk.keys():
            self._on_disk[name] = file_digest(self.plan.root / name)
        return [name for name, before in old.files_read.items() if self._on_disk[name] != before]

    def _changes(self, old: StoredArm, planned: PlannedArm) -> list[str]:
        arm = planned.arm
        files = _differing(old.inputs["sources"], planned.sources) if old.inputs else []
        files += self._edited_files(old)
        stamps = set(_differing(old.arm.stamps, arm.stamps)) - {"data"} - (_STAMPS_OF_SOURCES if files else set())
        before, now = (dotted({**it.settings, "options": it.options, "data": it.data}) for it in (old.arm, arm))
        return [*dict.fromkeys(files), *_differing(before, now), *(f"the {name} stamp" for name in sorted(stamps))]

    def _version_1_arm(self, planned: PlannedArm, taken: set[str]) -> StoredArm | None:
        """The version-1 arm that the user's files still match, even if it was replaced, or else the latest one."""
        found = [
            old
            for old in self._by_axes[_axes(planned.arm)]
            if version_1.is_version_1(old.arm) and old.key not in taken and old.replaced_for != [RERUN]
            if self._can_replace(planned.arm, old)
        ]
        unedited = [old for old in found if not self._users_edits(old, planned)]
        current = [old for old in found if old.replaced_for is None and not self._is_current(planned.arm.key)]
        return next(iter(unedited + current), None)

    def _users_edits(self, old: StoredArm, planned: PlannedArm) -> list[str]:
        """What the user has changed since a version-1 arm ran, leaving out what an upgrade changed."""
        limits = _differing(*(dotted({"limits": each.settings.get("limits", {})}) for each in (old.arm, planned.arm)))
        if not self._same_settings(old, planned.arm):
            return self._changes(old, planned)
        if not old.inputs:
            return limits + version_1.edits(old.arm, planned)
        files = _differing(old.inputs["sources"], planned.sources) + self._edited_files(old)
        return limits + [name for name in files if not name.startswith((BUILT_IN_PREFIX, LIBRARY_PREFIX))]

    def _follow_version_1(self, planned: PlannedArm, old: StoredArm, rerun_old: bool) -> None:
        if edits := self._users_edits(old, planned):
            planned.replaces[old.key], planned.replays = edits, False
            return
        if planned.arm.key not in self.stored:
            planned.lineage = old.lineage  # for the replies of its unfinished episodes
        if rerun_old or not any(scored for *_, scored in self._cells[old.key]):
            planned.replaces[old.key], planned.replays = [RERUN], False
            return
        planned.old_arm = old.key
        done = {(case, repeat) for _, case, repeat, scored in self._cells[planned.arm.key] if scored}
        has_shipped_data = is_shipped(self.plan.campaign.data)
        for cell, case, repeat, scored in self._cells[old.key]:
            is_same = has_shipped_data or self._is_unchanged(old, cell, case, repeat)
            if scored and is_same and (case, repeat) not in done:
                planned.old_cells[case, repeat] = cell


def _axes(arm: Arm) -> tuple[object, ...]:
    """What two arms must share for one to replace the other. Another seed asks for new draws."""
    return arm.task, arm.graph, arm.tools, arm.prompt, arm.settings.get("seed"), arm.stamps.get("fork")


def _with_files(arm: Arm, stamp: str | None) -> Arm:
    stamps = {name: value for name, value in arm.stamps.items() if name != "files"}
    return arm.model_copy(update={"stamps": stamps | ({"files": stamp} if stamp else {})})


def _differing(before: Mapping[str, Any], now: Mapping[str, Any]) -> list[str]:
    return sorted(name for name in {*before, *now} if before.get(name) != now.get(name))
