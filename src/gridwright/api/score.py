"""`score`: judges attempts that were made anywhere, on any task."""

import logging
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from gridwright.api.blocking import wait_for
from gridwright.errors import InputError, suggest
from gridwright.files import json_lines, parse_json, read_text, user_path, validated
from gridwright.llm.meter import Limits, Meter
from gridwright.store.records import SCHEMA_VERSION
from gridwright.sweep.workers import Workers, run_each
from gridwright.tasks.declaration import DEFAULT_TASK, part_of, task_of_corpus
from gridwright.tasks.protocol import Task
from gridwright.tasks.referee import Referee
from gridwright.tasks.scoring import AttemptRecord, Scoring
from gridwright.workspace.task_loading import load_task

_ATTEMPTS_AT_ONCE = 32
_LINES_SUFFIXES = (".jsonl", ".ndjson")


def score(
    attempts: str | Path | Mapping[str, Any] | Sequence[Mapping[str, Any]],
    *,
    data: str | Path | None = None,
    task: str | None = None,
    goal: str | None = None,
    options: Mapping[str, Any] | None = None,
) -> dict[str, Any]:
    """Judge proposals that were made elsewhere, by the same verdict as in a campaign.

    Args:
        attempts: One attempt, such as `{"case": "a", "proposals": [...]}`, or a list of them. Or the path of a JSON
            file, a JSON Lines file or a folder of them. A task may have its own form of attempt.
        data: A corpus folder, or a shipped corpus's name.
        task: The task's name. It is needed only if `data` does not show it.
        goal: Short for `options={"goal": goal}`.
        options: The task's options, as in a campaign.

    Returns:
        For one attempt, its report, with `success` and `steps`. For a list, a folder or JSON Lines, `{"attempts":
        [...], "summary": {...}}`.

    Raises:
        InputError: An attempt cannot be read, or names an unknown case. A malformed proposal only costs its slot.
    """
    name, scoring = scoring_for(data, task)
    found, is_batch = _gather(attempts)
    records = {place: validated(value, scoring.record_type, place) for place, value in found.items()}
    loaded = load_task(
        name, str(data) if data else None, {**(options or {}), **({} if goal is None else {"goal": goal})}
    )
    known = {case.id: case for case in loaded.cases}
    for place, record in records.items():
        if record.case not in known:
            problem = f"{loaded.data_name} has no {scoring.case_noun} {record.case!r}"
            raise InputError(f"{place}: {scoring.case_field}: {problem}. {suggest(record.case, known)}")
    for notice in loaded.notices:
        logging.getLogger("gridwright").warning(notice)

    reports = wait_for(run_each(partial(_report, loaded, scoring, Workers()), records.values(), _ATTEMPTS_AT_ONCE))
    return {"attempts": reports, "summary": scoring.summary(reports)} if is_batch else reports[0]


def scoring_for(data: str | Path | None, task: str | None) -> tuple[str, Scoring]:
    """The name of the task to score on, and its forms of attempt and report."""
    if not (data or task):
        raise InputError("Name the corpus with --data, or a task that has its own cases with --task.")
    name = task or task_of_corpus(str(data)) or DEFAULT_TASK
    return name, part_of(name, "scoring") or Scoring()


async def _report(task: Task, scoring: Scoring, workers: Workers, record: AttemptRecord) -> dict[str, Any]:
    meter = Meter(Limits())
    referee = Referee(task, await task.begin(record.case, meter.charging(workers.timed)))
    meter.clock_s = 0.0  # opening the case is no part of scoring it
    await referee.replay(record.proposals)
    return await scoring.report(record, referee) | {
        "scoring_runtime_seconds": meter.clock_s,
        "stamps": dict(task.stamps) | {"schema": SCHEMA_VERSION},
        "source": record.source,
    }


def _gather(attempts: str | Path | Mapping[str, Any] | Sequence[Mapping[str, Any]]) -> tuple[dict[str, Any], bool]:
    """Each attempt by where it was found, and whether they are a batch and not a single attempt."""
    if isinstance(attempts, Mapping):
        return {"attempt 1": attempts}, False
    if not isinstance(attempts, str | Path):
        if not (found := {f"attempt {number}": each for number, each in enumerate(attempts, 1)}):
            raise InputError("There is no attempt to score.")
        return found, True
    files = [path := user_path(attempts)]
    if path.is_dir():
        files = sorted(each for each in path.glob("[!.]*") if each.suffix.lower() in (".json", *_LINES_SUFFIXES))
    if not (found := {place: value for file in files for place, value in _entries(file)}):
        raise InputError(f"{path}: holds no attempt. Give a .json file, a .jsonl file or a folder of them.")
    return found, list(found) != [str(path)]


def _entries(file: Path) -> Iterator[tuple[str, Any]]:
    if file.suffix.lower() in _LINES_SUFFIXES:
        yield from json_lines(file)
    elif isinstance(value := parse_json(read_text(file), file), list):
        yield from ((f"{file}, item {number}", item) for number, item in enumerate(value, 1))
    else:
        yield str(file), value
