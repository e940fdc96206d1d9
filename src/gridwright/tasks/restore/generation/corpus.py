"""Runs trials until a corpus is full. The result depends on the seed alone, not on workers or restarts."""

import asyncio
import json
import math
import random
import shutil
from collections import deque
from collections.abc import Callable
from itertools import islice
from pathlib import Path

from pydantic import TypeAdapter

from gridwright.errors import InputError, suggest
from gridwright.files import digest, read_text, write_whole
from gridwright.tasks.protocol import Compute
from gridwright.tasks.restore.assessment import solver_stamp
from gridwright.tasks.restore.corpus import Corpus, Scenario
from gridwright.tasks.restore.corpus_files import open_corpus, write_corpus
from gridwright.tasks.restore.generation.recipes import GRID_NAMES, Pocket, gather
from gridwright.tasks.restore.generation.trial import Found, try_pocket
from gridwright.tasks.restore.maneuvers import Maneuver

_TRIAL = TypeAdapter[Found | None](Found | None)
_CHECKPOINTS = "unfinished"


async def generate_corpus(
    case: str,
    count: int,
    seed: int,
    folder: Path,
    compute: Compute,
    workers: int,
    on_found: Callable[[int], None],
) -> Corpus:
    """Makes `count` scenarios from distinct pockets, half of them with no solution of one or two moves."""
    case = {name: known for known, name in GRID_NAMES.items()}.get(case, case)
    if case not in GRID_NAMES:
        raise InputError(f"--grid: unknown network {case!r}. {suggest(case, GRID_NAMES)}")
    provenance = {"network": case, "count": count, "seed": seed}
    if (folder / "corpus.json").is_file():
        finished = open_corpus(str(folder.resolve()))
        if json.loads(read_text(folder / "corpus.json")).get("generated") == provenance:
            return finished
    checkpoints = folder / _CHECKPOINTS
    if folder.exists() and not checkpoints.is_dir() and (folder.is_file() or any(folder.iterdir())):
        raise InputError(f"{folder}: is in use, and nothing there is overwritten. Choose another --out.")

    ingredients = await compute(gather, case)
    if count > len(ingredients.pockets):
        raise InputError(f"--count: {case} has only {len(ingredients.pockets)} distinct pockets. Ask for fewer.")
    checkpoints.mkdir(parents=True, exist_ok=True)
    rng = random.Random(seed)
    pockets = rng.sample(ingredients.pockets, len(ingredients.pockets))
    stamp = solver_stamp()

    async def trial(pocket: Pocket, deep: bool) -> tuple[Pocket, Found | None]:
        name = f"{case} {seed} {pocket.anchor_bus} {pocket.scale_pu} {deep}"
        path = checkpoints / f"{digest([name, stamp])}.json"
        if not path.is_file():
            made = await compute(try_pocket, ingredients.base, ingredients.profiles, pocket, deep, name, cache=False)
            write_whole(path, _TRIAL.dump_json(made).decode())
        return pocket, _TRIAL.validate_json(read_text(path))

    found: dict[Pocket, Found] = {}
    for deep, wanted in ((True, math.ceil(count / 2)), (False, count)):
        unused = iter([pocket for pocket in pockets if pocket not in found])
        running: deque[asyncio.Task[tuple[Pocket, Found | None]]] = deque()
        while len(found) < wanted:
            # No more trials are started than could be used, and they are accepted in the seeded order.
            room = min(4 * workers, wanted - len(found)) - len(running)
            running.extend(asyncio.create_task(trial(pocket, deep)) for pocket in islice(unused, room))
            if not running:
                raise InputError(f"--count: {case} ran out of pockets after {len(found)} scenarios. Ask for fewer.")
            pocket, made = await running.popleft()
            if made:
                found[pocket] = made
                on_found(len(found))

    # Shuffled, so that an id says nothing of difficulty and the first few are a fair sample.
    chosen = rng.sample(list(found.values()), count)
    scenarios = [
        Scenario(
            id=f"G{number:04d}",
            grid=ingredients.base.changed(each.changes),
            witness=tuple(Maneuver.of(change) for change in each.witness),
            difficulty=each.difficulty,
            leakage_group=f"bus{each.anchor_bus}-scale{each.scale_pu}",
        )
        for number, each in enumerate(chosen, 1)
    ]
    name = GRID_NAMES[case] + (f"-seed{seed}" if seed else "")
    corpus = Corpus(name, GRID_NAMES[case], folder, "stable", {each.id: each for each in scenarios})
    recipes = [each.model_dump(include={"profile", "anchor_bus", "scale_pu", "stress"}) for each in chosen]
    write_corpus(corpus, provenance, recipes)
    shutil.rmtree(checkpoints)
    return corpus
