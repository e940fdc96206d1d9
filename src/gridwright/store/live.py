"""Keeps the store current while a run goes on, so that other processes can show it."""

import asyncio
import json
import sqlite3
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

from gridwright.store.records import Span
from gridwright.store.store import HEARTBEAT_S, Store
from gridwright.store.tracing import OnChange

_SAVE_AFTER_S = 0.8  # an episode that ends sooner is stored only once


@contextmanager
def live_trace(store: Store | None, cell: str) -> Iterator[OnChange]:
    """Keeps an episode's trace in the store as it grows. If the episode is cut short, what it has so far stays."""
    if store is None:
        yield lambda _: None
        return
    trace = _LiveTrace(store, cell)
    try:
        yield trace.changed
    except BaseException:
        trace.save()
        raise


class _LiveTrace:
    """Stores an episode's trace so far, soon after each change. Make it inside the run's event loop.

    Write errors are ignored: the replies themselves are in the journal, whose failure stops the run.
    """

    def __init__(self, store: Store, cell: str) -> None:
        self._store, self._cell, self._loop = store, cell, asyncio.get_running_loop()
        self._spans: Callable[[], Sequence[Span]] | None = None  # set while a change is waiting to be saved
        self._rows: dict[tuple[str, int, int], str] = {}  # each span as it was stored
        self._texts: dict[str, str] = {}
        # An earlier try's trace is about to be replaced.
        store.try_write("UPDATE cells SET searchable = 0 WHERE id = ? AND searchable", cell)

    def changed(self, spans: Callable[[], Sequence[Span]]) -> None:
        """Any thread may call this."""
        if self._spans is None:
            self._spans = spans
            self._loop.call_soon_threadsafe(self._loop.call_later, _SAVE_AFTER_S, self.save)

    def save(self) -> None:
        spans, self._spans = self._spans, None
        if spans is None:
            return
        try:
            with self._store.db as db:
                if db.execute("SELECT 1 FROM cells WHERE id = ? AND searchable", (self._cell,)).fetchone():
                    return  # the episode has finished, and its whole trace is stored
                rows = ",".join(map(self._row, spans()))
                db.execute("INSERT OR REPLACE INTO traces VALUES (?, ?)", (self._cell, f"[{rows}]"))
        except sqlite3.Error:
            self._rows, self._texts = {}, {}  # they were rolled back

    def _row(self, span: Span) -> str:
        if (key := (span.span_id, span.end_ns, len(span.attributes))) not in self._rows:
            self._rows[key] = json.dumps(self._store.span_row(span, self._texts))
        return self._rows[key]


@contextmanager
def heartbeat(store: Store) -> Iterator[None]:
    """Marks the run as running. The mark is renewed every few seconds, so it lapses if the process is killed."""

    timer: asyncio.TimerHandle

    def beat() -> None:
        nonlocal timer
        store.try_write("UPDATE spend SET alive_at_s = ?", time.time())
        timer = loop.call_later(HEARTBEAT_S, beat)

    loop = asyncio.get_running_loop()
    store.try_write("UPDATE spend SET alive_at_s = ?, waiting = NULL", time.time())
    timer = loop.call_later(HEARTBEAT_S, beat)
    try:
        yield
    finally:
        timer.cancel()
        store.try_write("UPDATE spend SET alive_at_s = NULL")
