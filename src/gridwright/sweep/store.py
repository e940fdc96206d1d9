"""A run's SQLite file: its plan, its episodes, their spans, and the journal of paid replies."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple, Self

from gridwright.episode.conventions import CONTENT_KEYS, ITEM_SEPARATOR
from gridwright.episode.records import UNSCORED, Arm, Outcome, Span
from gridwright.errors import InputError
from gridwright.files import to_json
from gridwright.tasks.records import Pictures

FILE_NAME = "run.sqlite"
FORMAT_VERSION = 1
PENDING = "PENDING"

_SCHEMA = f"""
BEGIN;
CREATE TABLE arms (key TEXT PRIMARY KEY, arm TEXT NOT NULL, campaign TEXT NOT NULL);
CREATE TABLE cells (
    id TEXT PRIMARY KEY, arm TEXT NOT NULL, case_id TEXT NOT NULL, repeat INTEGER NOT NULL, tags TEXT NOT NULL,
    place INTEGER,  -- in the latest plan; NULL if only an earlier plan had the cell
    status TEXT, scored INTEGER NOT NULL DEFAULT 0
);
CREATE INDEX cells_by_place ON cells (place);
-- An episode is cut up by who reads it: lists read summaries, reports read outcomes, and few need the rest.
CREATE TABLE summaries (cell TEXT PRIMARY KEY, n_steps INTEGER, cost_usd REAL, primary_cause TEXT, modes TEXT);
CREATE TABLE outcomes (cell TEXT PRIMARY KEY, outcome TEXT NOT NULL);
CREATE TABLE turns (cell TEXT PRIMARY KEY, turns TEXT NOT NULL);
CREATE TABLE pictures (cell TEXT PRIMARY KEY, hashes TEXT NOT NULL);  -- the diagram, then the scenes
CREATE TABLE traces (cell TEXT PRIMARY KEY, spans TEXT NOT NULL);
CREATE TABLE texts (hash TEXT PRIMARY KEY, body TEXT NOT NULL);  -- each message once, however often it was sent
CREATE TABLE journal (cell TEXT NOT NULL, key TEXT NOT NULL, entry TEXT NOT NULL, PRIMARY KEY (cell, key));
CREATE TABLE spend (spent_usd REAL NOT NULL, at_risk_usd REAL NOT NULL);  -- one row, for every arm that it ever had
INSERT INTO spend VALUES (0, 0);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""


@dataclass(frozen=True)
class StoredEpisode:
    """A planned cell. `outcome` is None until it has been run."""

    id: str
    arm_key: str
    arm: Arm
    case: str
    repeat: int
    tags: dict[str, str]
    outcome: Outcome | None

    @property
    def scored(self) -> bool:
        return self.outcome is not None and self.outcome.status not in UNSCORED

    def in_brief(self) -> Self:
        """Without its steps, turns and what was found in them."""
        bulk: dict[str, list[Any]] = {"steps": [], "turns": [], "regret": [], "failure_modes": []}
        return replace(self, outcome=self.outcome and self.outcome.model_copy(update=bulk))

    def flat(self) -> dict[str, Any]:
        """The exported form."""
        outcome = self.outcome.model_dump() if self.outcome else {"result": {}}
        head = {
            "id": self.id,
            "case": self.case,
            "repeat": self.repeat,
            "arm": self.arm_key,
            "scored": self.scored,
        }
        return {**head, **self.tags, **self.arm.model_dump(), **outcome.pop("result"), **outcome}


class Listed(NamedTuple):
    """A planned cell, in as few words as a list needs."""

    id: str
    arm_key: str
    case: str
    repeat: int
    status: str  # PENDING until it has been run
    n_steps: int | None
    cost_usd: float | None
    primary_cause: str | None
    modes: list[str]


class Store:
    def __init__(self, folder: Path, *, write: bool = False) -> None:
        self.folder, path = folder, folder / FILE_NAME
        if not write and not path.is_file():
            raise InputError(f"{folder}: holds no {FILE_NAME}. Name a folder that `gridwright run` wrote.")
        try:
            if write:
                folder.mkdir(parents=True, exist_ok=True)
            self.db = sqlite3.connect(path)
            (version,) = self.db.execute("PRAGMA user_version").fetchone()
            if write and not self.db.execute("SELECT 1 FROM sqlite_master").fetchone():
                self.db.execute("PRAGMA journal_mode = WAL")  # so that a run can be read while it is written
                self.db.executescript(_SCHEMA)
            elif version != FORMAT_VERSION:
                self.db.close()
                raise InputError(f"{path}: has format {version}, and this Gridwright reads {FORMAT_VERSION}.")
            self.db.execute("PRAGMA synchronous = NORMAL")
        except (OSError, sqlite3.Error) as error:
            raise InputError(f"{path}: cannot be opened as a run ({error}). Choose another folder.") from error

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.db.close()

    def finish(self, cell: str, outcome: Outcome, spans: Iterable[Span]) -> None:
        """Stores an episode whole or not at all. An unscored one keeps its journal, for the next try."""
        scored = outcome.status not in UNSCORED
        with self.db as db:
            keep = cache(self._keep_text)
            rows = [
                vars(span)
                | {
                    "attributes": {
                        key: [keep(item) for item in value.split(ITEM_SEPARATOR)] if key in CONTENT_KEYS else value
                        for key, value in span.attributes.items()
                    }
                }
                for span in spans
            ]
            db.execute("INSERT OR REPLACE INTO traces VALUES (?, ?)", (cell, json.dumps(rows)))
            db.execute("INSERT OR REPLACE INTO turns VALUES (?, ?)", (cell, to_json(outcome.turns)))
            self._put_outcome(cell, outcome)
            db.execute("UPDATE cells SET status = ?, scored = ? WHERE id = ?", (outcome.status, scored, cell))
            if scored:
                db.execute("DELETE FROM journal WHERE cell = ?", (cell,))

    def revise(self, cell: str, outcome: Outcome) -> None:
        """Replaces a stored episode's review."""
        with self.db:
            self._put_outcome(cell, outcome)

    def _put_outcome(self, cell: str, outcome: Outcome) -> None:
        modes = " ".join(dict.fromkeys(finding.mode for finding in outcome.failure_modes))
        summary = cell, len(outcome.steps), outcome.cost_usd, outcome.primary_cause, modes
        self.db.execute("INSERT OR REPLACE INTO summaries VALUES (?, ?, ?, ?, ?)", summary)
        without_turns = to_json(outcome.model_copy(update={"turns": []}))
        self.db.execute("INSERT OR REPLACE INTO outcomes VALUES (?, ?)", (cell, without_turns))
        if pictures := outcome.pictures:
            hashes = [self._keep_text(each.model_dump_json()) for each in (pictures.diagram, *pictures.scenes)]
            self.db.execute("INSERT OR REPLACE INTO pictures VALUES (?, ?)", (cell, json.dumps(hashes)))

    def _keep_text(self, text: str) -> str:
        content = text.encode(errors="backslashreplace")
        name = hashlib.sha256(content).hexdigest()[:32]
        self.db.execute("INSERT OR IGNORE INTO texts VALUES (?, ?)", (name, content.decode()))
        return name

    def _texts(self, hashes: Iterable[str]) -> dict[str, str]:
        wanted = json.dumps(list(set(hashes)))
        return dict(self.db.execute("SELECT * FROM texts WHERE hash IN (SELECT value FROM json_each(?))", (wanted,)))

    def arms(self) -> dict[str, Arm]:
        rows = self.db.execute("SELECT key, arm FROM arms ORDER BY rowid")
        return {key: Arm.model_validate_json(arm) for key, arm in rows}

    def campaign_of(self, arm_key: str) -> dict[str, Any]:
        """The campaign that last planned an arm."""
        (campaign,) = self.db.execute("SELECT campaign FROM arms WHERE key = ?", (arm_key,)).fetchone()
        return dict(json.loads(campaign))

    def listing(self, *, case: str | None = None) -> list[Listed]:
        rows = self.db.execute(
            "SELECT id, arm, case_id, repeat, coalesce(status, ?), n_steps, cost_usd, primary_cause, modes"
            " FROM cells LEFT JOIN summaries ON cell = id WHERE case_id = coalesce(?, case_id) ORDER BY cells.rowid",
            (PENDING, case),
        )
        return [Listed._make((*row, (modes or "").split())) for *row, modes in rows]

    def episodes(
        self, *, latest_plan: bool = False, id_prefix: str = "", turns: bool = True
    ) -> Iterator[StoredEpisode]:
        """Without `turns`, which are most of an outcome, that list is left empty."""
        arms = self.arms()
        # Naming the range lets SQLite use its index, and leaving it out lets it read in order with no sort.
        by_id = "id >= :prefix AND id < :prefix || '~'" if id_prefix else "TRUE"
        rows = self.db.execute(
            "SELECT id, arm, case_id, repeat, tags, outcome, (SELECT turns FROM turns WHERE :turns AND cell = id)"
            f" FROM cells LEFT JOIN outcomes ON cell = id WHERE (place IS NOT NULL OR NOT :latest) AND {by_id}"
            " ORDER BY cells.rowid",
            {"latest": latest_plan, "prefix": id_prefix, "turns": turns},
        )
        for cell, arm, case, repeat, tags, outcome, its_turns in rows:
            fields = json.loads(outcome) | {"turns": json.loads(its_turns or "[]")} if outcome else None
            parsed = Outcome.model_validate(fields) if fields else None
            yield StoredEpisode(cell, arm, arms[arm], case, repeat, json.loads(tags), parsed)

    def episode(self, id_prefix: str) -> StoredEpisode:
        """Any start of its id that is unique will do."""
        found = list(islice(self.episodes(id_prefix=id_prefix.lower()), 2))
        if len(found) != 1:
            count = "several episodes have" if found else "no episode has"
            raise InputError(
                f"{self.folder}: {count} an id that starts with {id_prefix!r}. `gridwright show` lists them."
            )
        return found[0]

    def pictures(self, cell: str) -> Pictures | None:
        if not (row := self.db.execute("SELECT hashes FROM pictures WHERE cell = ?", (cell,)).fetchone()):
            return None
        texts = self._texts(hashes := json.loads(row[0]))
        diagram, *scenes = (json.loads(texts[name]) for name in hashes)
        return Pictures(diagram=diagram, scenes=scenes)

    def spans(self, cell: str) -> list[Span]:
        """An episode's trace in order of starting, with its messages in full."""
        row = self.db.execute("SELECT spans FROM traces WHERE cell = ?", (cell,)).fetchone()
        spans = [Span(**span) for span in json.loads(row[0])] if row else []
        content = [(span, key) for span in spans for key in CONTENT_KEYS if key in span.attributes]
        texts = self._texts(name for span, key in content for name in span.attributes[key])
        for span, key in content:
            span.attributes[key] = ITEM_SEPARATOR.join(texts[name] for name in span.attributes[key])
        return sorted(spans, key=lambda span: span.start_ns)
