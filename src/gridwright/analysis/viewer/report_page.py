"""The viewer's list of runs, and a run's first page: how it is going, then its report."""

import sqlite3
from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import datetime
from math import fsum
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import quote

from gridwright.analysis.pages import render_page
from gridwright.analysis.selection import STATES, is_scored
from gridwright.analysis.success import CRASHES
from gridwright.analysis.viewer.runs import RESULTS, Run
from gridwright.errors import InputError
from gridwright.store.store import FILE_NAME, PENDING, EpisodeSummary, Store
from gridwright.tasks.protocol import FLAGGED

_MOST_RUNNING = 12
# The counts of `selection.state_of`, without reading each episode of each run.
_STATES = f"""
SELECT CASE WHEN scored THEN iif(status = 'SUCCESS', 'succeeded', 'failed') WHEN place ISNULL THEN 'removed'
    WHEN status IN {CRASHES} THEN 'crashed' ELSE 'pending' END, count(*)
FROM cells WHERE NOT replaced GROUP BY 1
"""


class KnownCost(NamedTuple):
    known_usd: float
    n_unpriced: int


def report_page(run: Run, store: Store, query: Mapping[str, str]) -> str:
    listing = run.listing(store)
    tables, are_current = run.tables(listing)
    unfinished = [each for each in listing.current if each.started and each.status == PENDING and not each.removed]
    running = [each for each in unfinished if not each.pending_because]
    return render_page(
        "run.html",
        run=run.folder.name,
        root=run.root,
        listing=listing,
        state=store.state(),
        names=STATES,
        states=listing.all_states,
        costs={key: _cost(its) for key, its in listing.by_arm.items()},
        cost=_cost(listing.current),
        flagged=sum(FLAGGED in each.tags and is_scored(each) for each in listing.current),
        running=running[:_MOST_RUNNING],
        n_running=len(running),
        left=Counter(each.pending_because for each in unfinished if each.pending_because).most_common(5),
        tables=tables,
        are_current=are_current,
    )


def runs_page(workspace: Path, folders: Mapping[str, Path]) -> str:
    runs = [_overview(name, folder, workspace) for name, folder in folders.items()]
    runs.sort(key=lambda run: run["changed"], reverse=True)
    return render_page("runs.html", run="", runs=runs, names=STATES)


def _cost(episodes: Sequence[EpisodeSummary]) -> KnownCost:
    costs = [each.cost_usd for each in episodes if each.status != PENDING]
    return KnownCost(fsum(filter(None, costs)), costs.count(None))


def _overview(name: str, folder: Path, workspace: Path) -> dict[str, Any]:
    path = folder.relative_to(workspace)
    overview: dict[str, Any] = {
        "root": f"/runs/{quote(name, safe='', errors='surrogateescape')}",
        "title": path.name if path.parent == RESULTS else str(path),
        "changed": datetime.min,
        "problem": None,
    }
    try:
        files = [each.stat() for each in (folder / FILE_NAME, folder / f"{FILE_NAME}-wal") if each.exists()]
        overview["changed"] = datetime.fromtimestamp(max((it.st_mtime for it in files if it.st_size), default=0))
        with Store(folder) as store:
            states = Counter(dict(store.db.execute(_STATES)))
            return overview | {"states": states, "state": store.state(), "arms": store.arms(replaced=False).values()}
    except (InputError, OSError, sqlite3.Error) as error:  # one damaged run must not hide the others
        return overview | {"problem": str(error)}
