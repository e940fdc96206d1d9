"""Generates an OPF corpus. The result depends only on the recipe, not on the number of workers or on restarts."""

import asyncio
import json
import shutil
from collections.abc import Awaitable, Callable, Iterable, Sequence
from math import ceil
from operator import not_
from pathlib import Path
from random import Random
from typing import Any, TypeVar

from pydantic import Field

from gridwright.files import Settings, read_json, read_json_lines, write_whole
from gridwright.tasks.corpus import checkpoints_in
from gridwright.tasks.opf.corpus import (
    HEADER_FILE,
    LEVELS,
    SAMPLES_FILE,
    Header,
    Level,
    OpfCorpus,
    Sample,
    open_corpus,
    write_corpus,
)
from gridwright.tasks.opf.generation.drafting import Draft, Place, Scope, make_drafts
from gridwright.tasks.opf.generation.phrasebook import Phrasebook
from gridwright.tasks.opf.generation.rewriting import Writer, rewrite
from gridwright.tasks.opf.generation.systems import pool
from gridwright.tasks.opf.generation.wording import Wording, word
from gridwright.tasks.protocol import Compute

MAX_SAMPLES = 50_000  # a corpus must stay within the size of file that we read
MAX_WORDINGS = 8

T = TypeVar("T")
OnProgress = Callable[[int, int, str], None]

_LARGEST_BATCH = 20  # drafts, which is a second or two of work
_LEAST_BATCHES = 16  # so that a small corpus keeps several workers busy
_REWRITES_IN_FLIGHT = 16


class Recipe(Settings):
    count: int = Field(ge=1, le=MAX_SAMPLES)
    seed: int
    levels: tuple[Level, ...] = Field(LEVELS, min_length=1)
    systems: tuple[str, ...] = ()  # by default the paper's, up to `max_buses`
    max_buses: int = Field(300, ge=5)
    wordings: int = Field(1, ge=1, le=MAX_WORDINGS)  # samples for each specification
    model: str | None = None  # writes the requests, if the templates should not
    # These are stored only if they are set.
    entries: tuple[str, ...] = Field((), exclude_if=not_)  # of the catalogue, for levels 3 and 4; by default all
    idle_changes: bool = Field(False, exclude_if=not_)  # keep the changes that do not move the optimum
    held_out_wordings: bool = Field(False, exclude_if=not_)

    @property
    def places(self) -> list[Place]:
        """Each draft's level and number. Levels alternate, so the first few samples cover them all."""
        turns = (divmod(number, len(self.levels)) for number in range(ceil(self.count / self.wordings)))
        return [Place(self.levels[level], number + 1) for number, level in turns]


async def generate_corpus(
    recipe: Recipe,
    folder: Path,
    compute: Compute,
    workers: int,
    writer: Writer | None,
    on_progress: OnProgress,
) -> OpfCorpus:
    stored = recipe.model_dump(mode="json")
    if _is_finished(folder, stored):
        return open_corpus(str(folder.resolve()))
    scope = Scope(await compute(pool, recipe.systems, recipe.max_buses), recipe.entries, recipe.idle_changes)
    checkpoints, places = checkpoints_in(folder, stored), recipe.places
    size = min(max(len(places) // _LEAST_BATCHES, 1), _LARGEST_BATCH)
    drafts: dict[Place, Draft] = {}

    async def draft_from(start: int) -> None:
        if not (path := checkpoints / f"drafts-{start}.jsonl").is_file():
            batch = places[start : start + size]
            write_whole(path, await compute(make_drafts, batch, recipe.seed, scope, cache=False))
        drafts.update((draft.place, draft) for draft in read_json_lines(path, Draft))
        on_progress(len(drafts), len(places), "solving")

    await _each(range(0, len(places), size), draft_from, 2 * workers)
    wordings = _by_templates(recipe, [drafts[place] for place in places])
    if writer:
        await _by_model(drafts, wordings, writer, checkpoints, on_progress)
    samples = [
        _sample(drafts[place], number, wording) for place in places for number, wording in enumerate(wordings[place], 1)
    ]
    name = folder.resolve().name
    write_corpus(folder, name, stored, samples)
    shutil.rmtree(checkpoints)
    return OpfCorpus(name, stored, samples)


def _is_finished(folder: Path, recipe: dict[str, Any]) -> bool:
    return (folder / SAMPLES_FILE).is_file() and read_json(folder / HEADER_FILE, Header).recipe == recipe


async def _each(items: Iterable[T], work: Callable[[T], Awaitable[None]], at_once: int) -> None:
    """Runs `work` on each item, `at_once` at a time. After a failure, running items finish and no new one starts."""
    waiting, failures = iter(items), list[Exception]()

    async def take_turns() -> None:
        for item in waiting:
            try:
                await work(item)
            except Exception as error:
                failures.append(error)
            if failures:
                return

    await asyncio.gather(*(take_turns() for _ in range(at_once)))
    if failures:
        raise failures[0]


def _by_templates(recipe: Recipe, drafts: Sequence[Draft]) -> dict[Place, list[Wording]]:
    wordings, taken = dict[Place, list[Wording]](), set[str]()
    for number, draft in enumerate(drafts):
        rng = Random(f"{recipe.seed} {draft.place.level} {draft.place.number} words")
        count = min(recipe.wordings, recipe.count - number * recipe.wordings)
        wordings[draft.place] = [word(draft, Phrasebook(rng, recipe.held_out_wordings), taken) for _ in range(count)]
    return wordings


async def _by_model(
    drafts: dict[Place, Draft],
    wordings: dict[Place, list[Wording]],
    writer: Writer,
    checkpoints: Path,
    on_progress: OnProgress,
) -> None:
    """Has a model rewrite each wording. Each result is stored as it arrives, so none is paid for twice."""
    done = set[Place]()

    async def rewrite_at(place: Place) -> None:
        own = wordings[place]
        for number, wording in enumerate(own):
            if not (path := checkpoints / f"{_sample_id(place, number + 1)}.json").is_file():
                earlier, rng = [each.request for each in own[:number]], Random(wording.request)
                write_whole(path, json.dumps(await rewrite(drafts[place], wording, earlier, writer, rng)))
            own[number] = read_json(path, Wording)
        done.add(place)
        on_progress(len(done), len(wordings), "writing")

    await _each(wordings, rewrite_at, _REWRITES_IN_FLIGHT)


def _sample_id(place: Place, wording: int) -> str:
    return f"G{place.level}-{place.number:02d}" + (f".{wording}" if wording > 1 else "")


def _sample(draft: Draft, number: int, wording: Wording) -> Sample:
    return Sample(
        id=_sample_id(draft.place, number),
        level=draft.place.level,
        request=wording.request,
        specification=draft.specification,
        objectives=draft.objectives,
        python_code=draft.python_code,
        matpower_code=draft.matpower_code,
        origin=wording.origin,
    )
