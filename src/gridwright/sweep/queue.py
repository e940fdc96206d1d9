"""The unfinished side of a run: which cells are waiting, and the replies already paid for."""

import sqlite3
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from gridwright.episode.budget import RunSuspended
from gridwright.episode.records import Arm
from gridwright.episode.wallet import Spend
from gridwright.files import digest, to_json
from gridwright.sweep.store import Store
from gridwright.tasks.protocol import Case


class Cell(NamedTuple):
    id: str
    arm: str
    case: str
    repeat: int


def planned_cells(arms: Sequence[Arm], cases: Sequence[Case], repeats: int) -> Iterator[tuple[Cell, Case]]:
    """Case by case, so that a run stopped early is still a fair comparison."""
    keys = [arm.key for arm in arms]
    for case in cases:
        for repeat in range(1, repeats + 1):
            for key in keys:
                yield Cell(digest([key, case.id, case.digest, repeat]), key, case.id, repeat), case


def enqueue(store: Store, campaign_json: str, arms: Sequence[Arm], cases: Sequence[Case], repeats: int) -> None:
    cells = ((*cell, to_json(case.tags)) for cell, case in planned_cells(arms, cases, repeats))
    with suspending_on_failure(store), store.db as db:
        db.executemany(
            "INSERT INTO arms VALUES (?, ?, ?)"
            " ON CONFLICT DO UPDATE SET arm = excluded.arm, campaign = excluded.campaign",
            [(arm.key, to_json(arm), campaign_json) for arm in arms],
        )
        db.execute("UPDATE cells SET place = NULL")
        db.executemany(
            "INSERT INTO cells (id, arm, case_id, repeat, tags, place) VALUES (?, ?, ?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET place = excluded.place",
            ((*cell, place) for place, cell in enumerate(cells)),
        )
        # An earlier arm that never got anywhere, say through a misspelt model, leaves no trace.
        db.execute(
            "DELETE FROM arms WHERE key NOT IN (SELECT arm FROM cells"
            " WHERE place IS NOT NULL OR status IS NOT NULL OR id IN (SELECT cell FROM journal))"
        )
        db.execute("DELETE FROM cells WHERE arm NOT IN (SELECT key FROM arms)")


def pending_cells(store: Store) -> list[Cell]:
    query = "SELECT id, arm, case_id, repeat FROM cells WHERE place IS NOT NULL AND NOT scored ORDER BY place"
    return [Cell(*row) for row in store.db.execute(query)]


def spend_of(store: Store) -> Spend:
    return Spend(*store.db.execute("SELECT spent_usd, at_risk_usd FROM spend").fetchone())


def keep_spend(store: Store, spend: Spend) -> None:
    with suspending_on_failure(store), store.db as db:
        db.execute("UPDATE spend SET spent_usd = ?, at_risk_usd = ?", spend)


@contextmanager
def suspending_on_failure(store: Store) -> Iterator[None]:
    """Nothing more may be paid for once replies cannot be kept."""
    try:
        yield
    except sqlite3.Error as error:
        raise RunSuspended(f"{store.folder} cannot be written ({error}). Check that its disk has room.") from error


class CellJournal(NamedTuple):
    store: Store
    cell: str

    def recall(self, key: str) -> str | None:
        with suspending_on_failure(self.store):
            query = "SELECT entry FROM journal WHERE cell = ? AND key = ?"
            row = self.store.db.execute(query, (self.cell, key)).fetchone()
        return row[0] if row else None

    def record(self, key: str, entry: str) -> None:
        with suspending_on_failure(self.store), self.store.db as db:
            db.execute("INSERT INTO journal VALUES (?, ?, ?)", (self.cell, key, entry))
