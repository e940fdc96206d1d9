"""`export-chats`: a run's successful episodes, or a corpus's samples, as chats to tune a model on."""

import logging
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from gridwright.analysis.selection import arm_values
from gridwright.api.show import open_run, run_folder
from gridwright.episode.as_chats import chats_of
from gridwright.errors import InputError, suggest
from gridwright.files import digest, to_json, user_path
from gridwright.finetuning.chats import Chat, ExportedChats, write_chats
from gridwright.store.store import FILE_NAME, EpisodeSummary, Store
from gridwright.tasks.corpus import make_usable, require_usable
from gridwright.tasks.declaration import all_tasks, part_of, task_of_corpus
from gridwright.tasks.protocol import FLAGGED
from gridwright.tasks.tables import CLUSTER, grouped
from gridwright.workspace.finder import corpus_names

Names = str | Sequence[str]

_CALL_IDS: Any = {"tool_call_id": True, "tool_calls": {"__all__": {"id"}}}


def export_chats(
    source: str | Path,
    out: str | Path,
    *,
    held_out: float = 0.1,
    seed: int = 0,
    graphs: Names = (),
    models: Names = (),
    roles: Names = (),
    where: Mapping[str, Any] | None = None,
    track: str | None = None,
    prompts: str | None = None,
) -> ExportedChats:
    """Writes a run or a corpus as chats to train on and chats to hold out, which share no case.

    Of a run it takes the successful episodes, with their tool calls.

    Args:
        source: A run's folder or its campaign's name, or a corpus's folder.
        out: A new folder for the chats.
        held_out: The share of the cases to hold out.
        seed: The same seed gives the same split.
        graphs: Of a run: only these graphs' episodes.
        models: Of a run: only these models' episodes, by their names in tables.
        roles: Of a run: only these roles' chats.
        where: Of a run: a value, or a list of them, for `tools`, `prompt`, `case`, an axis or a tag.
        track: Of a corpus: `specification`, which is the default, or `matpower`.
        prompts: Of a corpus: `zero_shot`, which is the default, or `request_only`.

    Returns:
        The folder, and how many chats each side has.

    Raises:
        InputError: The source or an option is wrong, `out` is in use, or fewer than two cases have chats.
    """
    if not 0 < held_out < 1:
        raise InputError(f"--held-out: must be a share between 0 and 1, such as 0.1, not {held_out:g}.")
    wanted: dict[str, list[str]] = {}
    for name, values in (("graph", graphs), ("model", models), ("role", roles), *(where or {}).items()):
        for value in values if isinstance(values, list | tuple) else [values]:
            wanted.setdefault(name, []).append(value if isinstance(value, str) else to_json(value))
    task = task_of_corpus(str(source))
    if (user_path(source) / FILE_NAME).is_file() or (not task and (run_folder(source) / FILE_NAME).is_file()):
        if track or prompts:
            cure = "To select a run's episodes by their prompt, give --where prompt=NAME."
            raise InputError(f"--track and --prompts are for a corpus, and {source} is a run. {cure}")
        with open_run(source) as store:
            return _export_run(store, user_path(out), wanted, held_out, seed)
    if not task and (wanted or not user_path(source).exists()):
        raise InputError(f"{source}: no such run or corpus. Name a folder that `run` or `generate` wrote.")
    if wanted:
        raise InputError(f"{source}: is a corpus, and only a run's episodes are selected by {', '.join(wanted)}.")
    # If no task recognises the corpus, one that writes chats says what is wrong with it.
    task = task or next(name for name in all_tasks() if part_of(name, "chats"))
    if not (write := part_of(task, "chats")):
        raise InputError(f"{source}: is a corpus of task {task}, which writes no chats. Export a run on it instead.")
    track, prompts = track or "specification", prompts or "zero_shot"
    made: ExportedChats = write(source, out, track=track, prompts=prompts, held_out=held_out, seed=seed)
    return made


def _export_run(store: Store, folder: Path, wanted: dict[str, list[str]], share: float, seed: int) -> ExportedChats:
    require_usable(folder)
    planned, roles = store.listing(replaced=False), wanted.get("role")
    # Every case takes part in the split, so the held-out cases are not just those that the teacher solved.
    cluster_of = {each.case: each.tags.get(CLUSTER, each.case) for each in planned}
    clusters = sorted(set(cluster_of.values()), key=lambda cluster: digest([seed, cluster]))
    chosen = grouped(_successes(store, planned, wanted), lambda each: cluster_of[each.case])

    def chats_in(these: Iterable[str]) -> Iterator[Chat]:
        for cluster in these:
            chats = (chat for each in chosen.get(cluster, ()) for chat in _chats_of_episode(store, each.id))
            yield from _distinct(chat for chat in chats if not roles or (chat.origin or {})["role"] in roles)

    def first_with_chats(places: Iterable[int]) -> int:
        return next((at for at in places if next(chats_in([clusters[at]]), None)), -1)

    first, last = first_with_chats(range(len(clusters))), first_with_chats(reversed(range(len(clusters))))
    if first == last:
        found = "only one has any" if first >= 0 else "none has any"
        cure = "Run more cases, or select more episodes."
        raise InputError(f"{store.folder}: a split needs chats from two different cases, and {found}. {cure}")
    n_held = min(max(round(share * len(clusters)), first + 1), last)
    held = set(clusters[:n_held])
    cases = [case for case, cluster in cluster_of.items() if cluster in held]
    for data in sorted({arm.data for arm in store.arms(replaced=False).values()} & set(corpus_names())):
        warning = "These chats come from the benchmark %s. Score a model that learns them only on the held-out cases."
        logging.getLogger("gridwright").warning(warning, data)
    make_usable(folder)
    recipe = {"run": store.folder.resolve().name, "selected": wanted, "held_out": share, "seed": seed}
    counts = write_chats(folder, recipe, chats_in(clusters[n_held:]), chats_in(clusters[:n_held]), cases)
    return ExportedChats(folder, *counts, held_out_cases=cases)


def _successes(store: Store, planned: list[EpisodeSummary], wanted: dict[str, list[str]]) -> list[EpisodeSummary]:
    """The selected episodes that a model won. One with no LLM counts only if its model is asked for by name."""
    arms = store.arms(replaced=False)
    of_arm = {key: arm_values(arm) for key, arm in arms.items()}
    facts = [each.tags | of_arm[each.arm_key] | {"case": each.case} for each in planned]
    known = {name: {each[name] for each in facts if name in each} for name in {name for it in facts for name in it}}
    known["role"] = {role for arm in arms.values() for role in arm.settings.get("models", ())}
    for name, values in wanted.items():
        if name not in known:
            raise InputError(f"{store.folder}: its episodes have no {name!r} to select by. {suggest(name, known)}")
        if (value := next((each for each in values if each not in known[name]), None)) is not None:
            raise InputError(f"{store.folder}: no episode has the {name} {value!r}. {suggest(value, known[name])}")
    won = [
        episode
        for episode, its in zip(planned, facts, strict=True)
        if episode.status == "SUCCESS"
        and FLAGGED not in episode.tags  # its label is faulty, so its success may be too
        and all(its.get(name) in values for name, values in wanted.items() if name != "role")
        and arms[episode.arm_key].model
    ]
    if not won:
        raise InputError(f"{store.folder}: no model succeeded in a selected episode, so there is nothing to learn.")
    if not (by_llm := [each for each in won if "model" in wanted or not arms[each.arm_key].no_llm]):
        cure = f"To learn from a rule instead, give --model {arms[won[0].arm_key].model}."
        raise InputError(f"{store.folder}: no LLM succeeded in a selected episode. {cure}")
    return by_llm


def _chats_of_episode(store: Store, episode_id: str) -> Iterator[Chat]:
    episode = store.episode(episode_id)
    assert episode.outcome
    return chats_of(episode.outcome, store.spans(episode.id), {"episode": episode.id, "case": episode.case})


def _distinct(chats: Iterable[Chat]) -> Iterator[Chat]:
    """Without the copies that repeats, votes and forks make. A provider's ids for tool calls tell none apart."""
    seen = set()
    for chat in chats:
        if (key := digest(chat.model_dump(exclude={"origin": True, "messages": {"__all__": _CALL_IDS}}))) not in seen:
            seen.add(key)
            yield chat
