"""Stores each model reply and tool result before it is used, so that an episode can run again without paying again."""

import asyncio
import json
from collections import Counter
from collections.abc import Awaitable, Callable, Mapping

from gridwright.files import digest
from gridwright.store.records import Entry, decode, encode
from gridwright.store.store import Store

# A cell's own entries match whatever their history, because parallel nodes can reorder it.
# Version 1 stored no context, so its entries pass only to an arm with the same settings and files.
_FIND = (
    "SELECT id, entry FROM replies WHERE lineage = ? AND case_id = ? AND repeat = ? AND key = ?"
    " AND coalesce(context = ? AND (history = ? OR cell = ?), TRUE) ORDER BY cell = ? DESC, id LIMIT 1"
)


class Journal:
    """One episode's journal. It reuses the cell's own entries, and those of its case and repeat in replaced arms.

    Making one marks the cell as started. With no store, as in a trial episode, it keeps nothing.
    """

    def __init__(self, store: Store | None, cell: str) -> None:
        self._store, self._cell = store, cell
        self._times_asked: Counter[tuple[str, str]] = Counter()
        self._inherited: Mapping[str, Entry] = {}
        self._before_obtaining: Callable[[], None] = lambda: None
        if store:
            with store.writing() as db:
                db.execute("UPDATE cells SET started = 1, pending_because = NULL WHERE id = ?", (cell,))
                db.execute("DELETE FROM calls WHERE cell = ?", (cell,))
                query = "SELECT lineage, case_id, repeat FROM cells JOIN arms ON cells.arm = key WHERE id = ?"
                self._scope: tuple[str, str, int] = db.execute(query, (cell,)).fetchone()
                query = "SELECT 1 FROM replies WHERE lineage = ? AND case_id = ? AND repeat = ?"
                self._has_earlier_entries = bool(db.execute(query, self._scope).fetchone())

    def inherit(self, entries: Mapping[str, Entry], before_obtaining: Callable[[], None]) -> None:
        """Answers from another episode's entries, by key. `before_obtaining` may raise to refuse any other request."""
        self._inherited, self._before_obtaining = entries, before_obtaining

    async def once(
        self, request: str, obtain: Callable[[], Awaitable[Entry]], *, context: str = "", history: str = ""
    ) -> Entry:
        """The stored answer to a request, or else the one from `obtain`. Raises RunSuspended if it cannot be stored.

        `context` hashes whatever else the answer depends on, such as a model's settings and tools.
        `history` hashes the earlier calls, for a tool that may remember them.
        """
        # Keyed by the request and not by its position, as parallel nodes may finish in another order.
        self._times_asked[request, context] += 1
        key = f"{request} {self._times_asked[request, context]}"
        stored = self._reuse(key, context, history)
        if stored or key in self._inherited:
            await asyncio.sleep(0)  # as a live call does, so that parallel calls pass the limits before any is charged
        else:
            self._before_obtaining()
        if not stored:
            stored = encode(self._inherited[key] if key in self._inherited else await obtain())
            self._save(key, context, history, stored)
        return decode(stored)  # read back, so that a resumed episode sees exactly the same

    def _reuse(self, key: str, context: str, history: str) -> str | None:
        """The stored entry, if there is one. It is then listed among the cell's calls."""
        if self._store and self._has_earlier_entries:
            with self._store.writing() as db:
                if row := db.execute(_FIND, (*self._scope, key, context, history, self._cell, self._cell)).fetchone():
                    db.execute("INSERT INTO calls VALUES (NULL, ?, ?, TRUE)", (self._cell, row[0]))
                    return str(row[1])
        return None

    def _save(self, key: str, context: str, history: str, stored: str) -> None:
        if not self._store:
            return
        if history:
            self._store.before_write()
        row, is_inherited = (*self._scope, key, context, history, self._cell, stored), key in self._inherited
        with self._store.writing() as db:
            db.execute("INSERT INTO replies VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)", row)
            db.execute("INSERT INTO calls VALUES (NULL, ?, last_insert_rowid(), ?)", (self._cell, is_inherited))

    def tool_context(self, tool_set: str) -> str:
        """A hash of the case and the code that a tool set's results depend on."""
        if not self._store:
            return ""
        query = "SELECT case_digest, arms.arm, inputs FROM cells JOIN arms ON cells.arm = key WHERE id = ?"
        with self._store.writing() as db:
            case_digest, arm_json, inputs = db.execute(query, (self._cell,)).fetchone()
        arm, code = json.loads(arm_json), json.loads(inputs or "{}").get("tool_code", {})
        return digest([case_digest, arm["options"], *map(arm["stamps"].get, ("files", "task")), code.get(tool_set)])
