"""Generates a restoration corpus. The result depends only on the seed, not on the number of workers or on restarts."""

import asyncio
import hashlib
import json
import math
import random
import shutil
from collections import deque
from collections.abc import Callable
from itertools import islice
from pathlib import Path
from typing import Any, Literal

from pydantic import TypeAdapter

from gridwright.errors import InputError
from gridwright.files import Settings, digest, read_bytes, read_text, user_path, write_whole
from gridwright.tasks.corpus import checkpoints_in, require_usable
from gridwright.tasks.protocol import Compute
from gridwright.tasks.restore.assessment import solver_stamp
from gridwright.tasks.restore.corpus import RestoreCorpus, Scenario, open_corpus, write_corpus
from gridwright.tasks.restore.generation.found import Found
from gridwright.tasks.restore.generation.recipes import GRID_NAMES, Ingredients, Pocket, gather
from gridwright.tasks.restore.generation.secure import try_secure
from gridwright.tasks.restore.generation.stable import try_mis_set, try_pocket
from gridwright.tasks.restore.maneuvers import Maneuver

HARD_SHARE = {"stable": 1 / 2, "secure": 5 / 8}
TRIALS_PER_SCENARIO = 12
FRUITLESS_HARD_TRIALS = 6  # a user's network may have no hard scenario, and each trial is a long search
_TRIAL = TypeAdapter[Found | None](Found | None)


class ScenarioKind(Settings):
    scenario_class: Literal["load_pocket", "mis_set"] = "load_pocket"
    goal: Literal["stable", "secure"] = "stable"

    def trial(self, ingredients: Ingredients, pocket: Pocket, hard: bool, seed: str) -> tuple[Any, ...]:
        """The function that makes one scenario, then its arguments."""
        shared = ingredients.base, ingredients.profiles, pocket, hard, seed
        if self.goal == "secure":
            return try_secure, *shared, self.scenario_class == "mis_set"
        return try_mis_set if self.scenario_class == "mis_set" else try_pocket, *shared

    @property
    def suffix(self) -> str:
        return "-secure" if self.goal == "secure" else "-mis-set" if self.scenario_class == "mis_set" else ""


async def generate_corpus(
    case: str,
    count: int,
    seed: int,
    folder: Path,
    compute: Compute,
    on_found: Callable[[int], None],
    *,
    kind: ScenarioKind,
    n_workers: int,
) -> RestoreCorpus:
    """Makes `count` scenarios from distinct pockets, the hard ones first, for as long as the network yields some.

    Hard means that no one or two moves solve it or, under the secure goal, that greedy does not.
    """
    case = {name: known for known, name in GRID_NAMES.items()}.get(case, case)
    is_file = case not in GRID_NAMES and (path := user_path(case)).is_file()
    grid_name = path.stem if is_file else GRID_NAMES.get(case, case)
    # A file is known by its content, so that an edited one is not taken for the one that was begun.
    identity = hashlib.sha256(read_bytes(path)).hexdigest()[:16] if is_file else case
    provenance = {"network": identity, "count": count, "seed": seed, **kind.model_dump(exclude_defaults=True)}
    if (folder / "corpus.json").is_file():
        finished = open_corpus(str(folder.resolve()))
        if json.loads(read_text(folder / "corpus.json")).get("generated") == provenance:
            return finished
    # Each checkpoint is named after its inputs, so any options may resume: a smaller count, for example.
    require_usable(folder, {})

    ingredients = await compute(gather, str(path.resolve()) if is_file else case, kind.goal, cache=False)
    if count > len(ingredients.pockets):
        raise InputError(f"--count: {case} has only {len(ingredients.pockets)} distinct pockets. Ask for fewer.")
    checkpoints = checkpoints_in(folder, {})
    rng = random.Random(seed)
    pockets = rng.sample(ingredients.pockets, len(ingredients.pockets))
    stamp = solver_stamp()

    async def trial(pocket: Pocket, hard: bool) -> tuple[Pocket, Found | None]:
        name = f"{identity} {seed} {pocket.anchor_bus} {pocket.scale_pu} {hard}"
        checkpoint = checkpoints / f"{digest([name, stamp, kind.model_dump()])}.json"
        if not checkpoint.is_file():
            made = await compute(*kind.trial(ingredients, pocket, hard, name), cache=False)
            write_whole(checkpoint, _TRIAL.dump_json(made).decode())
        return pocket, _TRIAL.validate_json(read_text(checkpoint))

    found: dict[Pocket, Found] = {}
    for hard, wanted in ((True, math.ceil(count * HARD_SHARE[kind.goal])), (False, count)):
        unused = iter([pocket for pocket in pockets if pocket not in found][: TRIALS_PER_SCENARIO * max(count, 4)])
        running: deque[asyncio.Task[tuple[Pocket, Found | None]]] = deque()
        n_tried, patience = 0, FRUITLESS_HARD_TRIALS if hard and case not in GRID_NAMES else math.inf
        while len(found) < wanted:
            # No more trials are started than could be used, and they are accepted in the seeded order.
            limit = min(4 * n_workers, wanted - len(found), math.inf if found else patience - n_tried)
            room = int(limit) - len(running)
            running.extend(asyncio.create_task(trial(pocket, hard)) for pocket in islice(unused, room))
            if not running:
                break
            pocket, made = await running.popleft()
            n_tried += 1
            if made:
                found[pocket] = made
                on_found(len(found))
    if len(found) < count:
        cure = "Ask for fewer." if found else "Try the other --class or --goal."
        raise InputError(f"--count: {case} ran out of pockets after {len(found)} scenarios. {cure}")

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
    name = grid_name + kind.suffix + (f"-seed{seed}" if seed else "")
    corpus = RestoreCorpus(name, grid_name, folder, kind.goal, {each.id: each for each in scenarios})
    recipes = [each.model_dump(include={"profile", "anchor_bus", "scale_pu", "stress"}) for each in chosen]
    write_corpus(corpus, provenance, recipes)
    shutil.rmtree(checkpoints)
    return corpus
