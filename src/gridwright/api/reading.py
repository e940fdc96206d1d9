"""`show` and `export`: reading a stored run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gridwright.episode.records import Span
from gridwright.errors import InputError
from gridwright.sweep.store import FILE_NAME, Store, StoredEpisode


@dataclass(frozen=True)
class Trace:
    episode: StoredEpisode
    spans: list[Span]


def open_run(run: str | Path) -> Store:
    """A run by its folder, its SQLite file, or the name of its campaign."""
    path = Path(run).expanduser()
    by_name = Path("runs/results") / path
    if not (path / FILE_NAME).exists() and (by_name / FILE_NAME).exists():
        path = by_name
    return Store(path.parent if path.name == FILE_NAME else path)


def episodes(run: str | Path) -> Iterator[StoredEpisode]:
    """Every cell of a run, with its outcome if it has been run."""
    with open_run(run) as store:
        yield from store.episodes()


def show(run: str | Path, episode: str) -> Trace:
    """One episode and its spans. Any start of its id that is unique will do."""
    with open_run(run) as store:
        found = list(store.episodes(id_prefix=episode.lower()))
        if len(found) != 1:
            count = f"{len(found)} episodes have" if found else "no episode has"
            raise InputError(f"{run}: {count} an id that starts with {episode!r}. `gridwright show {run}` lists them.")
        return Trace(found[0], store.spans(found[0].id))


def export(run: str | Path, *, traces: bool = False) -> Iterator[dict[str, Any]]:
    """Each episode that has been run, as JSON data; with `traces`, its spans too."""
    with open_run(run) as store:
        for episode in store.episodes():
            if episode.outcome:
                spans = {"spans": [span.model_dump() for span in store.spans(episode.id)]} if traces else {}
                yield episode.flat() | spans
