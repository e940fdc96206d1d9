"""Finds a workspace's runs, and keeps what pages need of each so that a request reads little."""

import gc
import json
import os
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from threading import Lock
from typing import NamedTuple

from gridwright.analysis.common_tables import blamed
from gridwright.analysis.labels import labels_in
from gridwright.analysis.selection import TAG, arm_values, is_scored, select, state_of
from gridwright.analysis.success import count_replaced
from gridwright.analysis.viewer.report_tables import Tables, draw_tables
from gridwright.child_processes import end_with_parent
from gridwright.store.records import Arm
from gridwright.store.store import FILE_NAME, EpisodeSummary, Store
from gridwright.tasks.protocol import FLAGGED
from gridwright.tasks.tables import CLUSTER, grouped

RESULTS = Path("runs/results")
_DEEPEST = 5  # folders below the workspace
_NOT_SEARCHED = ("node_modules", "site-packages", "__pycache__")
_MOST_IN_A_REQUEST = 400  # episodes. A larger run's tables are worked out in another process, and follow the page
_REST = 3  # times as long as the tables took, before that process starts on them again

_REVISION = """
SELECT json_array(count(*), total(replaced), total(place * rowid), total(length(tags)))
        || (SELECT json_group_array(arm) FROM arms),
    coalesce((SELECT max(rowid) FROM summaries), 0), count(*) FILTER (WHERE scored),
    (SELECT json_group_object(id, pending_because) FROM cells WHERE started AND NOT scored)
FROM cells
"""


class Revision(NamedTuple):
    """Changes when a listing would, and not with each turn of a running episode."""

    plan: str
    last_summary: int  # a summary's rowid grows each time that it is written
    n_scored: int
    unscored: str  # JSON: the started episodes with no score, and why


def find_runs(workspace: Path) -> dict[str, Path]:
    """The folder of each run, by the name in its address."""
    found = {}
    for top in (workspace, workspace / RESULTS):  # the second may be a link to another disk
        for path, folders, files in os.walk(top):
            here = Path(path).relative_to(workspace)
            ends = (FILE_NAME in files and here.parts) or len(here.parts) >= _DEEPEST
            linked = [
                name for name in folders if Path(path, name).is_symlink() and Path(path, name, FILE_NAME).exists()
            ]
            for run in [here] * (FILE_NAME in files) + [here / name for name in linked]:
                found[run.name if run.parent == RESULTS else "~" + "~".join(run.parts)] = workspace / run
            folders[:] = (
                [] if ends else sorted(name for name in folders if name[0] != "." and name not in _NOT_SEARCHED)
            )
    return found


@dataclass(frozen=True)
class Listing:
    """A run's episodes at one moment."""

    revision: Revision
    episodes: Sequence[EpisodeSummary]
    arms: Mapping[str, Arm]
    labels: Mapping[str, str]

    @cached_property
    def current(self) -> list[EpisodeSummary]:
        return select(self.episodes, self.arms, {})

    @cached_property
    def n_replaced(self) -> int:
        return count_replaced(self.episodes)

    @cached_property
    def by_arm(self) -> dict[str, list[EpisodeSummary]]:
        return grouped(self.current, lambda episode: episode.arm_key)

    @cached_property
    def states(self) -> dict[str, Counter[str]]:
        """By arm: how many episodes are in each state."""
        return {key: Counter(map(state_of, its)) for key, its in self.by_arm.items()}

    @property
    def all_states(self) -> Counter[str]:
        return sum(self.states.values(), Counter[str]())

    @cached_property
    def arm_choices(self) -> dict[str, dict[str, str]]:
        """By filter: the label of each value. These filters pick arms."""
        values = grouped((pair for arm in self.arms.values() for pair in arm_values(arm).items()), lambda it: it[0])
        choices = {name: {value: value for _, value in its} for name, its in values.items()}
        if len(choices.get("data", ())) < 2:
            choices.pop("data", None)
        return {"arm": {key: self.labels[key] for key in self.by_arm}, **choices}

    @cached_property
    def case_choices(self) -> dict[str, dict[str, str]]:
        pairs = {
            pair for tags in {id(each.tags): each.tags for each in self.episodes}.values() for pair in tags.items()
        }
        tags = grouped(sorted(pairs), lambda pair: pair[0])
        choices = {TAG + tag: {it: it for _, it in its} for tag, its in tags.items() if tag not in (FLAGGED, CLUSTER)}
        return choices | ({"flagged": {"yes": "yes", "no": "no"}} if FLAGGED in tags else {})

    @cached_property
    def blame_choices(self) -> dict[str, dict[str, str]]:
        blames = {(each.arm_key, *pair) for each in self.episodes for pair in each.blame}
        values = {
            "cause": {each.primary_cause for each in self.episodes if each.primary_cause},
            "mode": {mode for each in self.episodes for mode in each.modes},
            "role": {blamed(mode, role, self.arms[key]) for key, mode, role in blames},
        }
        return {name: {value: value for value in sorted(its)} for name, its in values.items()}


class Run:
    """One run, as the server keeps it between requests."""

    def __init__(self, folder: Path, root: str) -> None:
        self.folder = folder
        self.root = root  # the start of its pages' addresses
        self._lock = Lock()
        self._listing: Listing | None = None
        self._tables: Tables | None = None
        self._tables_revision: Revision | None = None
        self._job: Future[Tables] | None = None
        self._next_job_s = 0.0
        self._stop_job: Callable[[], None] = lambda: None

    def listing(self, store: Store) -> Listing:
        with self._lock, store.db:
            store.db.execute("BEGIN")  # so that every query sees the same moment
            revision, old = Revision(*store.db.execute(_REVISION).fetchone()), self._listing
            if old and old.revision == revision:
                return old
            episodes = _updated(old, store, revision) if old else None
            self._listing = Listing(revision, episodes or store.listing(), store.arms(), labels_in(store))
            return self._listing

    def tables(self, listing: Listing) -> tuple[Tables | None, bool]:
        """The latest tables, if any are ready, and whether they are of this listing."""
        with self._lock:
            if self._job and self._job.done():
                job, self._job = self._job, None
                self._tables = job.result()
                self._next_job_s = time.monotonic() + _REST * self._tables.took_s
            if not self._job and self._tables_revision != listing.revision:
                if len(listing.episodes) <= _MOST_IN_A_REQUEST:
                    self._tables, self._tables_revision = draw_tables(self.folder, self.root), listing.revision
                elif time.monotonic() >= self._next_job_s:
                    self._start_job()
                    self._tables_revision = listing.revision
            return self._tables, not self._job and self._tables_revision == listing.revision

    def _start_job(self) -> None:
        # A thread would hold the interpreter's lock, and slow every page.
        from loky import ProcessPoolExecutor

        self._stop_job()
        pool = ProcessPoolExecutor(1, timeout=1, initializer=_start_process, initargs=(os.getpid(),))
        self._job = pool.submit(draw_tables, self.folder, self.root)
        self._stop_job = lambda: pool.shutdown(kill_workers=True)

    def close(self) -> None:
        self._stop_job()


def _updated(old: Listing, store: Store, revision: Revision) -> list[EpisodeSummary] | None:
    """Reads again only the episodes that a sweep can have changed. None if more than that has changed."""
    if old.revision.plan != revision.plan:
        return None
    written = store.db.execute("SELECT cell FROM summaries WHERE rowid > ?", (old.revision.last_summary,))
    ids = {cell for (cell,) in written} | {*json.loads(old.revision.unscored), *json.loads(revision.unscored)}
    changed = {each.id: each for each in store.listing(ids=ids)}
    episodes = [changed.get(each.id, each) for each in old.episodes]
    return episodes if sum(map(is_scored, episodes)) == revision.n_scored else None


def _start_process(viewer_pid: int) -> None:
    gc.disable()  # the process ends with its one job, so it need not collect garbage
    end_with_parent(viewer_pid)
