"""`runtime.store`: what an arm remembers from one case to the next.

Each repeat of each arm has a memory of its own. The run keeps it as a log, with one row of writes for each episode that
used it, and a row counts only once its episode is scored.
"""

import json
import math
import threading
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from copy import deepcopy
from datetime import UTC, datetime, timedelta

from langgraph.store.base import BaseStore, GetOp, Item, Op, PutOp, Result, SearchItem, SearchOp
from langgraph.store.memory import InMemoryStore

from gridwright.store.queue import Cell
from gridwright.store.store import Store
from gridwright.tasks.endings import EpisodeSuspended

_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)
_TABLES_OF_AN_OUTCOME = ("summaries", "outcomes", "turns", "pictures", "traces", "mentions")


class OutOfTurn(EpisodeSuspended):
    """An episode used its arm's memory before the earlier cases were over. It is played again when they are."""


class Memory:
    """The items of one memory. They depend on its writes alone, so a resumed run reads exactly what it read before."""

    def __init__(self) -> None:
        self._items: dict[tuple[tuple[str, ...], str], Item] = {}
        self._searchable = InMemoryStore()
        self._n_writes = 0

    def write(self, namespace: Sequence[str], key: str, value: dict[str, object] | None) -> None:
        self._n_writes += 1
        # The real time would make a prompt that shows an item differ on every replay.
        now, place = _EPOCH + timedelta(seconds=self._n_writes), (tuple(namespace), key)
        before = self._items.pop(place, None)
        if value is not None:
            created = before.created_at if before else now
            self._items[place] = Item(namespace=place[0], key=key, value=value, created_at=created, updated_at=now)
        self._searchable.batch([PutOp(*place, value)])

    def replay(self, writes_json: str) -> None:
        """Repeats the writes of one row of the log."""
        for write in json.loads(writes_json):
            self.write(*write)

    def read(self, op: Op) -> Result:
        """The result is a copy, as changing an item in place must not change the memory."""
        if isinstance(op, GetOp):
            return deepcopy(self._items.get((tuple(op.namespace), op.key)))
        if not isinstance(op, SearchOp):
            return self._searchable.batch([op])[0]
        found = self._searchable.search(tuple(op.namespace_prefix), filter=op.filter, limit=op.limit, offset=op.offset)
        items = (self._items[each.namespace, each.key] for each in found)
        return [SearchItem(it.namespace, it.key, deepcopy(it.value), it.created_at, it.updated_at) for it in items]


class EpisodeStore(BaseStore):
    """One episode's access to a memory, as a LangGraph store. With no arguments it starts empty, as in a trial."""

    def __init__(self, memory: Memory | None = None, has_turn: Callable[[], bool] = lambda: True) -> None:
        self._memory, self._has_turn = memory or Memory(), has_turn
        self._writes: list[str] = []
        self._lock, self._is_over = threading.Lock(), False
        self.is_used = False
        self.on_refusal: Callable[[Exception], None] = lambda _: None  # so that a graph cannot catch it and go on

    def batch(self, ops: Iterable[Op]) -> list[Result]:
        with self._lock:
            self.is_used = True
            if self._is_over or not self._has_turn():
                self.on_refusal(refusal := OutOfTurn("It waits for its arm's earlier cases."))
                raise refusal
            return [self._apply(op) for op in ops]

    async def abatch(self, ops: Iterable[Op]) -> list[Result]:
        return self.batch(ops)

    def _apply(self, op: Op) -> Result:
        if not isinstance(op, PutOp):
            return self._memory.read(op)
        try:
            write = json.dumps([op.namespace, op.key, None if op.value is None else {**op.value}])
        except (TypeError, ValueError) as error:
            raise TypeError(f"the store keeps dicts of JSON data, and {op.key!r} is not one: {error}.") from error
        self._memory.write(*json.loads(write))  # read back, so that a resumed run sees exactly the same
        self._writes.append(write)
        return None

    def keep(self, store: Store, cell: Cell) -> None:
        """Logs the episode's writes. Call it just before the outcome is stored, which is what makes them count."""
        with self._lock:
            self._is_over = True  # a tool's thread may outlive its episode
        if self.is_used:
            with store.writing() as db:
                row = cell.arm, cell.repeat, cell.id, f"[{','.join(self._writes)}]"
                db.execute("INSERT INTO memories VALUES (NULL, ?, ?, ?, ?)", row)


def load_memories(store: Store, arms: Iterable[str]) -> dict[tuple[str, int], Memory]:
    """The memories of those arms that have any, by arm and repeat."""
    memories = defaultdict[tuple[str, int], Memory](Memory)
    rows = store.db.execute(
        "SELECT memories.arm, memories.repeat, writes FROM memories LEFT JOIN cells ON cell = cells.id"
        " WHERE memories.arm IN (SELECT value FROM json_each(?)) AND (scored OR cell ISNULL) ORDER BY memories.id",
        (json.dumps(list(arms)),),
    )
    for arm, repeat, writes in rows:
        memories[arm, repeat].replay(writes)
    return memories


def memory_before(store: Store, cell: str) -> Memory:
    """The memory that an episode started with."""
    memory = Memory()
    for writes in _log_before(store, cell):
        memory.replay(writes)
    return memory


def inherit_memory(source: Store, cell: str, target: Store, arm: str, repeats: int) -> None:
    """Starts each repeat of another run's arm with the memory that an episode started with."""
    rows = [(arm, repeat, writes) for writes in _log_before(source, cell) for repeat in range(1, repeats + 1)]
    with target.writing() as db:
        db.execute("DELETE FROM memories WHERE arm = ? AND cell ISNULL", (arm,))
        db.executemany("INSERT INTO memories VALUES (NULL, ?, ?, NULL, ?)", rows)


def _log_before(store: Store, cell: str) -> list[str]:
    """The writes of each row before an episode's own. If it has none, the cases' order decides."""
    rows = store.db.execute(
        "SELECT log.writes FROM cells AS own"
        " JOIN memories AS log ON (log.arm, log.repeat) = (own.arm, own.repeat)"
        " LEFT JOIN cells AS other ON other.id = log.cell WHERE own.id = :cell AND (log.cell ISNULL OR other.scored"
        " AND coalesce(log.id < (SELECT id FROM memories WHERE cell = :cell), other.place < own.place,"
        " other.rowid < own.rowid)) ORDER BY log.id",
        {"cell": cell},
    )
    return [writes for (writes,) in rows]


def outdated_cells(store: Store) -> list[str]:
    """The cells of the planned arms whose rows in the log no longer count.

    A log holds up to its first episode that is unscored, has been replaced, or was played before a case that the plan
    now puts ahead of it. Every later episode may have learnt from that one.
    """
    outdated: list[str] = []
    planned = "SELECT DISTINCT arm, repeat FROM memories WHERE arm IN (SELECT arm FROM cells WHERE place NOTNULL)"
    pending = "SELECT arm, repeat, min(place) FROM cells WHERE place NOTNULL AND NOT scored GROUP BY arm, repeat"
    logs: dict[tuple[str, int], list[tuple[str, int | None, bool]]] = {each: [] for each in store.db.execute(planned)}
    first_pending = {(arm, repeat): place for arm, repeat, place in store.db.execute(pending)} if logs else {}
    for arm, repeat, cell, place, counts in store.db.execute(
        "SELECT cells.arm, cells.repeat, cell, place, scored AND NOT replaced FROM memories"
        " JOIN cells ON cell = cells.id ORDER BY memories.id"
    ):
        logs.get((arm, repeat), []).append((cell, place, counts))
    for owner, log in logs.items():
        n_kept, first_to_come = len(log), first_pending.get(owner, math.inf)
        for index, (_, place, counts) in reversed(list(enumerate(log))):
            if not counts or (place is not None and place > first_to_come):
                n_kept = index
            if place is not None:
                first_to_come = min(first_to_come, place)
        outdated += [cell for cell, _, _ in log[n_kept:]]
    return outdated


def rewind_memories(store: Store) -> int:
    """Drops the rows that no longer count, and makes their scored episodes pending. Returns how many those are."""
    cells = (json.dumps(outdated_cells(store)),)
    among = "IN (SELECT value FROM json_each(?))"
    with store.db as db:
        db.execute(f"DELETE FROM memories WHERE cell {among}", cells)
        scored = db.execute(f"SELECT id, replaced FROM cells WHERE scored AND id {among}", cells).fetchall()
        cells = (json.dumps([cell for cell, _ in scored]),)
        db.execute(f"UPDATE cells SET status = NULL, scored = 0 WHERE id {among}", cells)
        for table in _TABLES_OF_AN_OUTCOME:
            db.execute(f"DELETE FROM {table} WHERE cell {among}", cells)
    return sum(not replaced for _, replaced in scored)
