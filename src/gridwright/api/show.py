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
    """An episode with its trace.

    Attributes:
        episode: The episode and its outcome.
        label: Its arm's label.
        spans: One for each turn, model call, tool call and verdict. Each has a `name`, `attributes` and `events`, and
            the times `start_ns` and `end_ns`.
        unfinished: If the episode has no outcome, whether it `is_running`, and `why` it is pending.
    """

    episode: StoredEpisode
    label: str
    spans: list[Span]
    unfinished: Unfinished | None = None


def open_run(run: str | Path) -> Store:
    return Store(run_folder(run))


def run_folder(run: str | Path) -> Path:
    """Where a run would be, given its folder, its SQLite file, or the name of its campaign."""
    path = user_path(run)
    # From a folder inside a workspace, `run` stores it in that workspace.
    places = (path, *(root / "runs/results" / path for root in (Path(), *Path.cwd().parents)))
    path = next((each for each in places if (each / FILE_NAME).exists()), path)
    return path.parent if path.name == FILE_NAME else path


def episodes(run: str | Path, *, replaced: bool = True) -> Iterator[StoredEpisode]:
    """Read every episode of a run, including those that have not been played yet.

    Args:
        run: A run's folder, or its campaign's name.
        replaced: Include the episodes that an edit has replaced.
    """
    with open_run(run) as store:
        yield from store.episodes(replaced=replaced)


def list_episodes(run: str | Path, *, replaced: bool = False) -> tuple[list[EpisodeSummary], dict[str, str]]:
    """List a run's episodes in brief. This is far quicker than `episodes`.

    Args:
        run: A run's folder, or its campaign's name.
        replaced: Include the episodes that an edit has replaced.

    Returns:
        A summary of each episode, and each arm's label by its key.
    """
    with open_run(run) as store:
        return store.listing(replaced=replaced), labels_in(store)


def search(run: str | Path, text: str, *, replaced: bool = False) -> list[EpisodeSummary]:
    """Find the episodes whose messages, reasoning, tool calls or tool results hold some words.

    Args:
        run: A run's folder, or its campaign's name.
        text: The words, in order. Letter case and punctuation are ignored.
        replaced: Include the episodes that an edit has replaced.

    Raises:
        InputError: The text has no word or number in it.
    """
    if not any(map(str.isalnum, text)):
        raise InputError("--search: give at least one word or number. Punctuation is not searched.")
    with open_run(run) as store:
        found = store.find(text)
        return [each for each in store.listing(replaced=replaced) if each.id in found]


def show(run: str | Path, episode: str) -> Trace:
    """Read one episode with its trace.

    Args:
        run: A run's folder, or its campaign's name.
        episode: The episode's id, or any start of it that is unique.

    Raises:
        InputError: No episode, or more than one, has such an id.
    """
    with open_run(run) as store:
        found = store.episode(episode)
        spans = store.spans(found.id)
        return Trace(found, labels_in(store)[found.arm_key], spans, unfinished(store, found, spans))


def export(run: str | Path, *, traces: bool = False, replaced: bool = True) -> Iterator[dict[str, Any]]:
    """Give each finished episode as a dict of JSON data, as in the `jsonl` export.

    Args:
        run: A run's folder, or its campaign's name.
        traces: Add each episode's `spans`.
        replaced: Include the episodes that an edit has replaced.
    """
    with open_run(run) as store:
        axes = dict.fromkeys(name for arm in store.arms().values() for name in arm.axes)
        results = store.result_names()
        for episode in store.episodes(replaced=replaced):
            if episode.outcome:
                spans = {"spans": [span.model_dump() for span in store.spans(episode.id)]} if traces else {}
                yield episode.flat(results) | {name: episode.arm.value_of(name) for name in axes} | spans
