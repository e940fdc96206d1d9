"""The unfinished side of a run: which cells are waiting, and the replies already paid for."""

from collections.abc import Sequence
from typing import NamedTuple

from gridwright.episode.records import Arm
from gridwright.files import digest, to_json
from gridwright.sweep.store import Store
from gridwright.tasks.protocol import Case


class Cell(NamedTuple):
    id: str
    arm: str
    case: str
    repeat: int


def enqueue(store: Store, campaign_json: str, arms: Sequence[Arm], cases: Sequence[Case], repeats: int) -> None:
    """Queues the cells case by case, so that a run stopped early is still a fair comparison."""
    keys = [arm.key for arm in arms]
    cells = (
        (digest([key, case.id, case.digest, repeat]), key, case.id, repeat, to_json(case.tags))
        for case in cases
        for repeat in range(1, repeats + 1)
        for key in keys
    )
    with store.db as db:
        db.executemany(
            "INSERT INTO arms VALUES (?, ?, ?)"
            " ON CONFLICT DO UPDATE SET arm = excluded.arm, campaign = excluded.campaign",
            [(key, to_json(arm), campaign_json) for key, arm in zip(keys, arms, strict=True)],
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


class CellJournal(NamedTuple):
    store: Store
    cell: str

    def recall(self, key: str) -> str | None:
        row = self.store.db.execute("SELECT entry FROM journal WHERE cell = ? AND key = ?", (self.cell, key)).fetchone()
        return row[0] if row else None

    def record(self, key: str, entry: str) -> None:
        with self.store.db as db:
            db.execute("INSERT INTO journal VALUES (?, ?, ?)", (self.cell, key, entry))
