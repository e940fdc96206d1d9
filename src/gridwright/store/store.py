"""A run's SQLite file: its plan, its episodes, their spans, and every reply that was paid for."""

import hashlib
import json
import sqlite3
import time
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from gridwright.errors import InputError
from gridwright.files import to_json
from gridwright.store import search
from gridwright.store.conventions import CONTENT_KEYS, ITEM_SEPARATOR
from gridwright.store.records import Arm, Entry, Span, decode
from gridwright.store.schema import connect
from gridwright.tasks.endings import RunSuspended
from gridwright.tasks.records import UNSCORED, Outcome, Pictures, Tokens

FILE_NAME = "run.sqlite"
PENDING = "PENDING"
_REMOVED = "place ISNULL AND NOT scored AND NOT replaced"
HEARTBEAT_S = 4.0  # how often a running process says that it is alive

# A task's tags and results are exported beside these, and never in their place.
OWN_FIELDS = (
    *("id", "case", "repeat", "arm", "scored", "replaced"),
    *(name for name in Arm.model_fields if name != "axes"),
    *(name for name in Outcome.model_fields if name not in ("result", "pictures")),
    *(f"tokens_{bucket}" for bucket in Tokens().model_dump()),
    *("n_steps", "spans"),
)


@dataclass(frozen=True)
class StoredEpisode:
    """One episode of a run, whether or not it has been played.

    Attributes:
        id: The episode's id.
        arm_key: Its arm's id.
        arm: Its graph, model, tools, prompt and settings.
        case: Its case's id.
        repeat: Its number among the repeats, from 1.
        tags: Its case's tags.
        outcome: What happened, or None if it has not finished.
        started: Whether it was ever begun.
        pending_because: Why it was last left without an outcome.
        replaced: Whether its arm was replaced, or its case was edited or removed.
        case_digest: The hash of its case. None in a run stored by 0.1.0.
        removed: Whether it has no score and is no longer in the campaign.
    """

    id: str
    arm_key: str
    arm: Arm
    case: str
    repeat: int
    tags: dict[str, str]
    outcome: Outcome | None
    started: bool = False
    pending_because: str | None = None
    replaced: bool = False
    case_digest: str | None = None
    removed: bool = False

    @property
    def scored(self) -> bool:
        """Whether it has an outcome that counts in the success rate."""
        return self.outcome is not None and self.outcome.status not in UNSCORED

    def flat(self, result_names: Iterable[str] = ()) -> dict[str, Any]:
        """The episode as one flat record, as exports give it. No tag takes a name in `result_names`."""
        outcome = self.outcome.model_dump() if self.outcome else {"result": {}}
        head = {
            "id": self.id,
            "case": self.case,
            "repeat": self.repeat,
            "arm": self.arm_key,
            "scored": self.scored,
            "replaced": self.replaced,
        }
        result = _without_clashes("result", outcome.pop("result"), {*OWN_FIELDS})
        tags = _without_clashes("tag", self.tags, {*OWN_FIELDS, *result, *result_names})
        arm = self.arm.model_dump(exclude={"axes"}) | self.arm.axes
        return {**head, **tags, **arm, **result, **outcome}


def _storable(text: str) -> str:
    """SQLite refuses half a surrogate pair, which a model can emit."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()


def _without_clashes(prefix: str, fields: dict[str, Any], taken: set[str]) -> dict[str, Any]:
    """The fields, with a prefix added to each name that is taken."""

    def free(name: str) -> str:
        while (name := f"{prefix}_{name}") in fields or name in taken:
            pass
        return name

    return {free(name) if name in taken else name: value for name, value in fields.items()}


class EpisodeSummary(NamedTuple):
    """An episode in brief, for lists.

    Attributes:
        id: The episode's id.
        arm_key: Its arm's id.
        case: Its case's id.
        repeat: Its number among the repeats, from 1.
        status: Its status, or `PENDING` if it has not finished.
        n_steps: The slots that it spent.
        cost_usd: Its cost, if that is known.
        primary_cause: Why it failed.
        modes: The failure modes that were found in it.
        started: Whether it was ever begun.
        pending_because: Why it was last left without an outcome.
        replaced: Whether an edit has replaced it.
        tags: Its case's tags.
        blame: Each finding's mode and role, the primary cause first.
        removed: Whether it has no score and is no longer in the campaign.
    """

    id: str
    arm_key: str
    case: str
    repeat: int
    status: str
    n_steps: int | None
    cost_usd: float | None
    primary_cause: str | None
    modes: list[str]
    started: bool
    pending_because: str | None
    replaced: bool
    tags: dict[str, str]
    blame: list[tuple[str, str | None]]
    removed: bool


class RunState(NamedTuple):
    spent_usd: float
    at_risk_usd: float  # the most that calls could have cost whose bill was never seen
    cap_usd: float | None
    stopped: str | None  # why the latest start ended early
    waiting: str | None  # why calls are waiting for a provider
    running: bool


class StoredCall(NamedTuple):
    """A model's reply or a stored tool result, as an episode used it."""

    key: str  # of its request
    entry: Entry
    replayed: bool


class Store:
    """An open run. Use it in a `with` block."""

    def __init__(self, folder: Path, *, write: bool = False) -> None:
        self.folder, path = folder, folder / FILE_NAME
        self.before_write: Callable[[], None] = lambda: None  # runs before a tool result or episode is stored
        try:
            if write:
                folder.mkdir(parents=True, exist_ok=True)
            elif not path.is_file():
                problem = f"holds no {FILE_NAME}" if folder.exists() else f"there is no such run in {Path.cwd()}"
                raise InputError(f"{folder}: {problem}. Name a folder that `gridwright run` wrote.")
            with ExitStack() as cleanup:
                self.db = connect(path, cleanup, write=write)
                (self._version,) = self.db.execute("PRAGMA user_version").fetchone()
                self._cleanup = cleanup.pop_all()
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"{path}: cannot be opened as a run ({error}). Choose another folder.") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @contextmanager
    def writing(self) -> Iterator[sqlite3.Connection]:
        """A transaction. If it fails the run is suspended, so that no reply is paid for and then lost."""
        try:
            with self.db as db:
                yield db
        except sqlite3.Error as error:
            raise RunSuspended(f"{self.folder} cannot be written ({error}). Check that its disk has room.") from error

    def try_write(self, statement: str, *values: object) -> None:
        """A write that only informs readers. Its failure is ignored, as a full disk may be the very news."""
        with suppress(sqlite3.Error), self.db as db:
            db.execute(statement, [_storable(each) if isinstance(each, str) else each for each in values])

    def finish(self, cell: str, outcome: Outcome, spans: Iterable[Span]) -> None:
        """Stores an episode whole or not at all."""
        self.before_write()
        scored = outcome.status not in UNSCORED
        spans, hashes = list(spans), dict[str, str]()
        with self.writing() as db:
            rows = [self.span_row(span, hashes) for span in spans]
            said = {name for row in rows for key in search.SEARCHED_KEYS for name in row["attributes"].get(key, ())}
            if db.execute("SELECT 1 FROM summaries WHERE cell = ?", (cell,)).fetchone():  # an earlier try
                db.execute("DELETE FROM mentions WHERE cell = ?", (cell,))
            search.index(db, cell, (_storable(text) for text, name in hashes.items() if name in said))
            db.execute("INSERT OR REPLACE INTO traces VALUES (?, ?)", (cell, json.dumps(rows)))
            db.execute("INSERT OR REPLACE INTO turns VALUES (?, ?)", (cell, to_json(outcome.turns)))
            self._save_outcome(cell, outcome)
            db.execute(
                "UPDATE cells SET status = ?, scored = ?, started = 1, pending_because = NULL, searchable = 1"
                " WHERE id = ?",
                (outcome.status, scored, cell),
            )

    def span_row(self, span: Span, hashes: dict[str, str]) -> dict[str, Any]:
        """A span as it is stored: each message is saved apart, and its hash put in its place.

        `hashes` remembers the messages that are already saved.
        """
        attributes = dict(span.attributes)
        for key in (key for key in CONTENT_KEYS if key in attributes):
            texts = attributes[key].split(ITEM_SEPARATOR)
            hashes |= {text: self._save_text(text) for text in texts if text not in hashes}
            attributes[key] = [hashes[text] for text in texts]
        return vars(span) | {"attributes": attributes}

    def revise(self, cell: str, outcome: Outcome) -> None:
        """Replaces a stored episode's review."""
        try:
            with self.db:
                self._save_outcome(cell, outcome)
        except sqlite3.OperationalError as error:
            raise InputError(f"{self.folder}: cannot be written ({error}). Work on a copy of it.") from error

    def _save_outcome(self, cell: str, outcome: Outcome) -> None:
        modes = " ".join(dict.fromkeys(finding.mode for finding in outcome.failure_modes))
        summary = cell, len(outcome.steps), outcome.cost_usd, outcome.primary_cause, modes
        columns = "cell, n_steps, cost_usd, primary_cause, modes"
        self.db.execute(f"INSERT OR REPLACE INTO main.summaries ({columns}) VALUES (?, ?, ?, ?, ?)", summary)
        if outcome.failure_modes and self._version > 1:  # version 1 has no such column, and its view reads the outcome
            findings = sorted(outcome.failure_modes, key=lambda finding: not finding.primary)
            blame = to_json([(finding.mode, finding.role) for finding in findings])
            self.db.execute("UPDATE main.summaries SET blame = ? WHERE cell = ?", (blame, cell))
        without_turns = to_json(outcome.model_copy(update={"turns": []}))
        self.db.execute("INSERT OR REPLACE INTO outcomes VALUES (?, ?)", (cell, without_turns))
        if pictures := outcome.pictures:
            hashes = [self._save_text(each.model_dump_json()) for each in (pictures.diagram, *pictures.scenes)]
            self.db.execute("INSERT OR REPLACE INTO pictures VALUES (?, ?)", (cell, json.dumps(hashes)))

    def _save_text(self, text: str) -> str:
        """Store a text once, however often it is used, and return its hash."""
        name = hashlib.sha256((text := _storable(text)).encode()).hexdigest()[:32]
        self.db.execute("INSERT OR IGNORE INTO texts VALUES (?, ?)", (name, text))
        return name

    def _texts(self, hashes: Iterable[str]) -> dict[str, str]:
        wanted = json.dumps(list(set(hashes)))
        return dict(self.db.execute("SELECT * FROM texts WHERE hash IN (SELECT value FROM json_each(?))", (wanted,)))

    def arms(self, *, replaced: bool = True) -> dict[str, Arm]:
        rows = self.db.execute(
            "SELECT key, arm FROM arms WHERE (? OR replaced_by ISNULL) AND key IN (SELECT arm FROM cells)"
            " ORDER BY rowid",
            (replaced,),
        )
        return {key: Arm.model_validate_json(arm) for key, arm in rows}

    def replacements(self) -> dict[str, list[str]]:
        """By the key of each replaced arm: what had changed in the arm that took its place."""
        rows = self.db.execute("SELECT key, changes FROM arms WHERE replaced_by NOTNULL ORDER BY rowid")
        return {key: json.loads(changes) for key, changes in rows}

    def files_read(self) -> dict[str, dict[str, str]]:
        """By arm key: the hash of each file that its plug-ins were seen to read."""
        files = defaultdict[str, dict[str, str]](dict)
        for key, name, its_digest in self.db.execute("SELECT arm, name, digest FROM files_read"):
            files[key][name] = its_digest
        return files

    def state(self) -> RunState:
        query = "SELECT spent_usd, at_risk_usd, cap_usd, stopped, waiting, alive_at_s FROM spend"
        spent_usd, at_risk_usd, cap_usd, stopped, waiting, alive_at_s = self.db.execute(query).fetchone()
        running = time.time() - (alive_at_s or 0) < 4 * HEARTBEAT_S
        return RunState(spent_usd, at_risk_usd, cap_usd, stopped, waiting if running else None, running)

    def calls(self, cell: str) -> list[StoredCall]:
        """The replies and tool results that an episode has used so far, in order, even if it is still running."""
        rows = self.db.execute(
            "SELECT key, entry, replayed FROM calls JOIN replies ON reply = replies.id"
            " WHERE calls.cell = ? ORDER BY calls.id",
            (cell,),
        )
        return [StoredCall(key, decode(entry), bool(replayed)) for key, entry, replayed in rows]

    def campaign_of(self, arm_key: str) -> dict[str, Any]:
        """The campaign that last planned an arm."""
        (campaign,) = self.db.execute("SELECT campaign FROM arms WHERE key = ?", (arm_key,)).fetchone()
        return dict(json.loads(campaign))

    def result_names(self) -> set[str]:
        """The names of the task's results in any episode. One that got no verdict may lack them."""
        return {
            name for (name,) in self.db.execute("SELECT DISTINCT key FROM outcomes, json_each(outcome, '$.result')")
        }

    def listing(
        self, *, case: str | None = None, replaced: bool = True, ids: Iterable[str] | None = None
    ) -> list[EpisodeSummary]:
        """A summary of each episode, or of those in `ids`. Summaries share their lists and tags, so change none."""
        by_id = "TRUE" if ids is None else "id IN (SELECT value FROM json_each(:ids))"
        rows = self.db.execute(
            "SELECT id, arm, case_id, repeat, coalesce(status, :pending), n_steps, cost_usd, primary_cause, modes,"
            f" started, pending_because, replaced, tags, blame, {_REMOVED} FROM cells LEFT JOIN summaries ON cell = id"
            f" WHERE case_id = coalesce(:case, case_id) AND (:replaced OR NOT replaced) AND {by_id}"
            " ORDER BY cells.rowid",
            {"pending": PENDING, "case": case, "replaced": replaced, "ids": json.dumps(list(ids or ()))},
        )

        @cache  # few episodes differ in these
        def parsed(*columns: Any) -> tuple[Any, ...]:
            modes, started, because, is_replaced, tags, blame, removed = columns
            pairs = list(dict.fromkeys(map(tuple, json.loads(blame or "[]"))))
            progress = bool(started), because, bool(is_replaced)
            return (modes or "").split(), *progress, parsed_tags(tags), pairs, bool(removed)

        parsed_tags = cache(json.loads)
        return [EpisodeSummary._make(row[:8] + parsed(*row[8:])) for row in rows]

    def episodes(
        self, *, latest_plan: bool = False, id_prefix: str = "", turns: bool = True, replaced: bool = True
    ) -> Iterator[StoredEpisode]:
        """The planned episodes, in order. `turns=False` leaves their turns empty, which is much faster."""
        arms = self.arms()
        # Naming the range lets SQLite use its index, and leaving it out lets it read in order with no sort.
        by_id = "id >= :prefix AND id < :prefix || '~'" if id_prefix else "TRUE"
        rows = self.db.execute(
            "SELECT id, arm, case_id, repeat, tags, outcome, (SELECT turns FROM turns WHERE :turns AND cell = id),"
            f" started, pending_because, replaced, case_digest, {_REMOVED} FROM cells LEFT JOIN outcomes ON cell = id"
            f" WHERE (place IS NOT NULL OR NOT :latest) AND (:replaced OR NOT replaced) AND {by_id}"
            " ORDER BY cells.rowid",
            {"latest": latest_plan, "prefix": id_prefix, "turns": turns, "replaced": replaced},
        )
        for cell, arm, case, repeat, tags, outcome, its_turns, started, because, is_replaced, its_digest, gone in rows:
            fields = json.loads(outcome) | {"turns": json.loads(its_turns or "[]")} if outcome else None
            parsed = Outcome.model_validate(fields) if fields else None
            progress = bool(started), because, bool(is_replaced), its_digest, bool(gone)
            yield StoredEpisode(cell, arm, arms[arm], case, repeat, json.loads(tags), parsed, *progress)

    def episode(self, id_prefix: str) -> StoredEpisode:
        """The one episode whose id starts with `id_prefix`."""
        found = list(islice(self.episodes(id_prefix=id_prefix.lower()), 2))
        if len(found) != 1:
            count = "several episodes have" if found else "no episode has"
            raise InputError(
                f"{self.folder}: {count} an id that starts with {id_prefix!r}. `gridwright show` lists them."
            )
        return found[0]

    def find(self, text: str) -> set[str]:
        """The ids of the episodes whose messages, reasoning, tool calls or results hold these words."""
        return search.find(self.db, text)

    def first_match(self, cell: str, text: str) -> search.Match | None:
        return search.first_match(self.db, cell, text)

    def pictures(self, cell: str) -> Pictures | None:
        if not (row := self.db.execute("SELECT hashes FROM pictures WHERE cell = ?", (cell,)).fetchone()):
            return None
        texts = self._texts(hashes := json.loads(row[0]))
        diagram, *scenes = (json.loads(texts[name]) for name in hashes)
        return Pictures(diagram=diagram, scenes=scenes)

    def spans(self, cell: str) -> list[Span]:
        """An episode's trace in order of starting, with its messages in full. An open span's `end_ns` is 0."""
        row = self.db.execute("SELECT spans FROM traces WHERE cell = ?", (cell,)).fetchone()
        spans = [Span(**span) for span in json.loads(row[0])] if row else []
        content = [(span, key) for span in spans for key in CONTENT_KEYS if key in span.attributes]
        texts = self._texts(name for span, key in content for name in span.attributes[key])
        for span, key in content:
            span.attributes[key] = ITEM_SEPARATOR.join(texts[name] for name in span.attributes[key])
        return sorted(spans, key=lambda span: span.start_ns)
