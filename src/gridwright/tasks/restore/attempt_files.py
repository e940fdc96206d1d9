"""Attempts made anywhere, and their score reports, in RestoreBench's forms."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any

from pydantic import BaseModel, ValidationError

from gridwright.errors import InputError
from gridwright.files import parse_json, read_text, validated
from gridwright.tasks.protocol import INVALID_ACTION, MALFORMED_OUTPUT
from gridwright.tasks.restore.assessment import solver_settings
from gridwright.tasks.restore.maneuvers import Maneuver

_LINES_SUFFIXES = (".jsonl", ".ndjson")


class AttemptRecord(BaseModel):
    scenario_id: str
    maneuvers: list[Any]  # a malformed one is the agent's fault: it costs a slot and does not spoil the file
    source: Any = None


def read_attempts(path: Path) -> tuple[list[tuple[str, AttemptRecord]], bool]:
    """Each attempt with where it stands, and whether the path is a batch and not one attempt."""
    files = [path]
    if path.is_dir():
        files = sorted(each for each in path.glob("[!.]*") if each.suffix.lower() in (".json", *_LINES_SUFFIXES))
    found = [entry for file in files for entry in _entries(file)]
    if not found:
        raise InputError(f"{path}: holds no attempt. Give a .json file, a .jsonl file or a folder of them.")
    attempts = [(place, validated(value, AttemptRecord, place)) for place, value in found]
    return attempts, [place for place, _ in found] != [str(path)]


def step_report(entry: Any, outcome: str, detail: str, measures: Mapping[str, Any]) -> dict[str, Any]:
    try:
        action = Maneuver.model_validate(entry).published()
    except ValidationError:
        action = entry
    return {
        "action": action,
        "outcome": INVALID_ACTION if outcome == MALFORMED_OUTPUT else outcome,
        "detail": detail,
        **{name: measures.get(name) for name in ("iterations", "tolerance_used", "loadability")},
    }


def summarise_reports(reports: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    successes = [report for report in reports if report["success"]]
    lengths = [report["n_maneuvers"] for report in successes]
    n_steps = sum(len(report["steps"]) for report in reports)
    splits = {report["memory_split"] for report in reports}
    return {
        **_rates(reports),
        "n_maneuvers_success": {
            "mean": fmean(lengths) if lengths else None,
            "distribution": {str(length): count for length, count in sorted(Counter(lengths).items())},
        },
        "mean_scoring_time_seconds": fmean(report["scoring_runtime_seconds"] for report in reports),
        "quality_clean_rate": fmean(report["quality"]["clean"] for report in successes) if successes else None,
        "invalid_action_rate": sum(report["n_invalid"] for report in reports) / n_steps if n_steps else 0.0,
        "solver_settings": solver_settings(),
        "by_memory_split": {
            split: _rates([report for report in reports if report["memory_split"] == split]) for split in sorted(splits)
        },
    }


def _rates(reports: Sequence[Mapping[str, Any]]) -> dict[str, float]:
    rates = {f"{name}_rate": fmean(report[name] for report in reports) for name in ("success", "stable", "secure")}
    return {"n_attempts": len(reports), **rates}


def _entries(file: Path) -> Iterator[tuple[str, Any]]:
    text = read_text(file)
    if file.suffix.lower() in _LINES_SUFFIXES:
        for number, line in enumerate(text.split("\n"), 1):
            if line.strip():
                yield (place := f"{file}, line {number}"), parse_json(line, place)
    elif isinstance(value := parse_json(text, file), list):
        yield from ((f"{file}, item {number}", item) for number, item in enumerate(value, 1))
    else:
        yield str(file), value
