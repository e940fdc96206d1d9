"""`show` and `export`: reading a stored run."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from gridwright.analysis.labels import labels_in
from gridwright.analysis.unfinished import Unfinished, unfinished
from gridwright.errors import InputError
from gridwright.files import user_path
from gridwright.store.records import Span
from gridwright.store.store import FILE_NAME, EpisodeSummary, Store, StoredEpisode


@dataclass(frozen=True)
class Trace:
    episode: StoredEpisode
    label: str  # of its arm
    spans: list[Span]
    unfinished: Unfinished | None = None


def open_run(run: str | Path) -> Store:
    return Store(run_folder(run))


def run_folder(run: str | Path) -> Path:
    """Where a run would be, given its folder, its SQLite file, or the name of its campaign."""
    path = user_path(run)
    by_name = Path("runs/results") / path
    if not (path / FILE_NAME).exists() and (by_name / FILE_NAME).exists():
        path = by_name
    return path.parent if path.name == FILE_NAME else path


def episodes(run: str | Path, *, replaced: bool = True) -> Iterator[StoredEpisode]:
    """Every cell of a run, with its outcome if it has been run. `replaced=False` drops those that an edit replaced."""
    with open_run(run) as store:
        yield from store.episodes(replaced=replaced)


def list_episodes(run: str | Path, *, replaced: bool = False) -> tuple[list[EpisodeSummary], dict[str, str]]:
    """A line for each cell of a run, and the label of each arm by its key. Far quicker than `episodes`.

    `replaced` adds the cells that an edit has replaced.
    """
    with open_run(run) as store:
        return store.listing(replaced=replaced), labels_in(store)


def search(run: str | Path, text: str, *, replaced: bool = False) -> list[EpisodeSummary]:
    """The episodes whose messages, reasoning, tool calls or results hold these words, in this order."""
    if not any(map(str.isalnum, text)):
        raise InputError("--search: give at least one word or number. Punctuation is not searched.")
    with open_run(run) as store:
        found = store.find(text)
        return [each for each in store.listing(replaced=replaced) if each.id in found]


def show(run: str | Path, episode: str) -> Trace:
    """One episode and its spans. Any start of its id that is unique will do."""
    with open_run(run) as store:
        found = store.episode(episode)
        spans = store.spans(found.id)
        return Trace(found, labels_in(store)[found.arm_key], spans, unfinished(store, found, spans))


def export(run: str | Path, *, traces: bool = False, replaced: bool = True) -> Iterator[dict[str, Any]]:
    """Each episode that has been run, as JSON data; with `traces`, its spans too."""
    with open_run(run) as store:
        axes = dict.fromkeys(name for arm in store.arms().values() for name in arm.axes)
        for episode in store.episodes(replaced=replaced):
            if episode.outcome:
                spans = {"spans": [span.model_dump() for span in store.spans(episode.id)]} if traces else {}
                yield episode.flat() | {name: episode.arm.value_of(name) for name in axes} | spans
