"""A run's work queue, and what it has spent. A cell is one planned episode: an arm, a case and a repeat."""

from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from gridwright.files import digest, to_json
from gridwright.store.records import Arm
from gridwright.store.store import Store
from gridwright.tasks.protocol import Case


class Cell(NamedTuple):
    id: str
    arm: str
    case: str
    repeat: int


Spend = tuple[float, float]  # USD spent, and USD at risk in calls with no known bill
StandIns = Mapping[str, Mapping[tuple[str, int], str]]  # by arm, then case and repeat: the id of a finished cell


def cell_id(arm_key: str, case_id: str, case_digest: str | None, repeat: int) -> str:
    return digest([arm_key, case_id, case_digest, repeat])


def planned_cells(
    arms: Sequence[Arm], cases: Sequence[Case], repeats: int, stand_ins: StandIns | None = None
) -> Iterator[tuple[Cell, Case]]:
    """Every cell of a plan, case by case, so that a run stopped early still compares its arms fairly."""
    keys = {arm.key: (stand_ins or {}).get(arm.key, {}) for arm in arms}
    for case in cases:
        for repeat in range(1, repeats + 1):
            for key, finished in keys.items():
                cell = finished.get((case.id, repeat)) or cell_id(key, case.id, case.digest, repeat)
                yield Cell(cell, key, case.id, repeat), case


def enqueue(
    store: Store,
    campaign_json: str,
    arms: Sequence[Arm],
    cases: Sequence[Case],
    repeats: int,
    stand_ins: StandIns | None = None,
    own_cases: Mapping[str, Mapping[str, Case]] | None = None,
) -> None:
    """Make these arms and cases the run's current plan. Finished cells keep their outcomes.

    `stand_ins` are cells of store version 1 that count in place of new ones.
    `own_cases` has each arm's cases by id, as a case's tags can depend on the arm's options.
    """
    planned = planned_cells(arms, cases, repeats, stand_ins)
    planned = ((cell, own_cases[cell.arm][case.id] if own_cases else case) for cell, case in planned)
    cells = ((*cell, to_json(case.tags), case.digest) for cell, case in planned)
    with store.writing() as db:
        db.executemany(
            "INSERT INTO arms (key, arm, campaign, lineage) VALUES (?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET arm = excluded.arm, campaign = excluded.campaign",
            [(arm.key, to_json(arm), campaign_json, arm.key) for arm in arms],
        )
        db.execute("UPDATE cells SET place = NULL")
        db.executemany(
            "INSERT INTO cells (id, arm, case_id, repeat, tags, case_digest, place) VALUES (?, ?, ?, ?, ?, ?, ?)"
            " ON CONFLICT DO UPDATE SET place = excluded.place, tags = excluded.tags, replaced = 0",
            ((*cell, place) for place, cell in enumerate(cells)),
        )
        # Forget earlier arms that have no outcome and no reply, such as one with a misspelt model.
        db.execute(
            "DELETE FROM arms WHERE key NOT IN (SELECT arm FROM cells"
            " WHERE place NOTNULL OR status NOTNULL OR id IN (SELECT cell FROM replies))"
            " AND key NOT IN (SELECT replaced_by FROM arms WHERE replaced_by NOTNULL)"
        )
        db.execute("DELETE FROM cells WHERE arm NOT IN (SELECT key FROM arms)")


def pending_cells(store: Store) -> list[Cell]:
    query = "SELECT id, arm, case_id, repeat FROM cells WHERE place IS NOT NULL AND NOT scored ORDER BY place"
    return [Cell(*row) for row in store.db.execute(query)]


def save_spend(store: Store, spend: Spend) -> None:
    with store.writing() as db:
        db.execute("UPDATE spend SET spent_usd = ?, at_risk_usd = ?", spend)


def save_pending_reason(store: Store, cell: str, reason: str) -> None:
    """Records why a cell has no outcome."""
    store.try_write("UPDATE cells SET pending_because = ? WHERE id = ?", reason, cell)


def save_stop_reason(store: Store, reason: str | None) -> None:
    store.try_write("UPDATE spend SET stopped = ?", reason)


def save_wait_reason(store: Store, reason: str | None) -> None:
    """Records why calls are waiting for a provider, or that none is."""
    store.try_write("UPDATE spend SET waiting = ?", reason)
