"""The OPF task's failure modes, and the paper's table by level and its six dimensions."""

import json
import textwrap
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest
from statistics import fmean
from typing import Any

from gridwright.tasks.common_rules import at
from gridwright.tasks.records import Finding
from gridwright.tasks.tables import Radar, Row, RowOf, Scored, Table, case_mean, grouped
from gridwright.tasks.task_analysis import Exhibit, Mode, Play, Rate, TaskAnalysis, figure

_MODES = (  # of several, the first takes the blame
    ("invented_objective", "The code reported the same objective when the case was changed.", "FM-1.1"),
    ("wrong_system", "The model was built on another network.", None),
    ("wrong_element", "A change was made to another bus, generator or branch.", None),
    ("wrong_parameter", "Another parameter of the right element was changed.", None),
    ("wrong_direction", "A value moved the wrong way, or was fixed where only a direction was given.", None),
    ("wrong_unit", "A number was in another unit: MW for p.u., degrees for radians, or a percentage.", None),
    ("wrong_value", "The right parameter was given a wrong value.", None),
    ("missing_patch", "A change that the request asks for was left out.", None),
    ("extra_patch", "A change was made that the request does not ask for.", None),
    ("code_does_not_run", "The code stopped with an error, or left no results.", None),
    ("does_not_fit", "The specification could not be applied to its case.", None),
    ("missing_structure", "A problem type, an objective term or a constraint was left out.", None),
    ("wrong_structure", "The problem, a term or a constraint was not the one asked for.", None),
    ("not_converged", "The solve did not converge.", None),
    ("wrong_objective", "The case data were right, and the objective missed the label.", None),
    ("wrong_solver_settings", "The tolerance or the solver was not the one asked for.", None),
)
MODES = tuple(Mode(*mode, precedence=43 + rank) for rank, mode in enumerate(_MODES))
SHOWN_EVIDENCE = 20  # in a finding. An answer may get every row of a table wrong, and its exhibit lists them all

LEVEL_ORDER = (1, 2, 3, 4)
IDLE = "changing nothing (no LLM)"


def mistakes(play: Play) -> Iterator[Finding]:
    for mode, found in grouped(play.result.get("differences", ()), lambda difference: difference[0]).items():
        more = [f"and {len(found) - SHOWN_EVIDENCE} more"] * (len(found) > SHOWN_EVIDENCE)
        yield at(play.steps[-1], mode, "; ".join([*(evidence for _, evidence in found[:SHOWN_EVIDENCE]), *more]))


def describe(answer: Mapping[str, Any]) -> str:
    if "code" in answer:
        return f"{len(answer['code'].splitlines())} lines of MATPOWER code"
    structure = answer.get("structural_modification", {})
    entries = [*structure.get("objective_modification", ()), *structure.get("constraint_modification", ())]
    names = [entry["name"] for entry in (structure.get("problem", {"name": "ACOPF"}), *entries)]
    count = len(answer.get("parameter_modifications", ()))
    text = f"{' + '.join(names)} on {answer['base_system']} with {count} patch{'es' * (count != 1)}"
    return textwrap.shorten(text, 120)


def exhibits(play: Play) -> Iterator[Exhibit]:
    if "labels" not in play.result:  # a request of the user's own has no reference
        return
    if differences := play.result["differences"]:
        yield Exhibit("Differences", ("mode", "difference"), differences)
    right = play.result.get("reference_answer")
    absent = "" if right else " This run does not hold the reference's answer. `gridwright rescore` adds it."
    labels, objectives = play.result["labels"], play.result["objectives"]
    names = ["as requested"] if len(labels) == 1 else [f"under strategy {n}" for n in range(1, len(labels) + 1)]
    yield Exhibit(
        "Objectives",
        ("solved", "answer", "reference", "relative gap"),
        [
            [name, "none" if found is None else f"{found:.9g}", f"{label:.9g}", _gap(found, label)]
            for name, found, label in zip_longest(names, objectives[: len(labels)], labels)
        ],
        note=f"The published score allows a gap of 0.0001. The strict score needs the right model too.{absent}",
    )
    answer = (play.steps[-1].proposal if play.steps else None) or {}
    if right and "code" in right:
        yield Exhibit("Code", ("answer", "reference"), [[answer.get("code", ""), right["code"]]], is_code=True)
    elif right:
        got, wanted = _parts(answer), _parts(right)
        parts = list(wanted | got)
        yield Exhibit(
            "Specification",
            ("part", "answer", "reference"),
            [[part[0], got.get(part, ""), wanted.get(part, "")] for part in parts],
            [n for n, part in enumerate(parts) if differences and got.get(part) != wanted.get(part)],
            "differs",
            note="A part that is written differently is a mistake only if it changes the model.",
            is_code=True,
        )


def _gap(objective: float | None, label: float) -> str:
    return "" if objective is None or not label else figure(abs(objective - label) / abs(label), 3)


def _parts(specification: Mapping[str, Any]) -> dict[tuple[str, int], str]:
    """Each part as JSON, keyed so that the answer's and the reference's pair up: by its name, and its number."""
    if not specification:
        return {}
    structure = specification.get("structural_modification", {})
    named = [
        ("base system", specification["base_system"]),
        *((_patch_name(patch), patch) for patch in specification.get("parameter_modifications", ())),
        ("problem", structure.get("problem", {"name": "ACOPF"})),
        *((f"objective {entry['name']}", entry) for entry in structure.get("objective_modification", ())),
        *((f"constraint {entry['name']}", entry) for entry in structure.get("constraint_modification", ())),
        ("solver settings", specification.get("solving_requirements", {})),
    ]
    parts, seen = {}, Counter[str]()
    for name, value in named:
        seen[name] += 1
        parts[name, seen[name]] = json.dumps(value, ensure_ascii=False)
    return parts


def _patch_name(patch: Mapping[str, Any]) -> str:
    buses = "-".join(str(value) for key, value in patch.items() if "bus" in key)
    return f"{patch.get('target_parameter')} of {patch.get('component')} {buses}"


def tables(episodes: Sequence[Scored]) -> Iterator[Table]:
    arms = grouped((episode for episode in episodes if "level" in episode.result), lambda episode: episode.arm)
    once_each = list({(each.case, *each.result["labels"]): each for its in arms.values() for each in its}.values())
    yield Table(
        "opf_by_level",
        "Passes by level, in % of cases",
        [row for arm, its in arms.items() for row in _by_level(arm, its)] + [*_by_level(IDLE, once_each, "unchanged_")],
        note="Published: the objective is within 1e-4 of the label, over all cases, with the flagged episodes "
        "that are counted beside it. Strict: the right model, "
        "converged, over the cases that are not flagged. Changing nothing solves the base system as it is, on the "
        "right kind of network.",
        printed=True,
    )
    dimensions = {arm: _dimensions(_unflagged(its)) for arm, its in arms.items()}
    yield Table(
        "opf_dimensions",
        "Six capabilities, in %",
        [RowOf(_unflagged(arms[arm]), {"arm": arm, **scores}) for arm, scores in dimensions.items()],
        note="By the paper's formulas, with the strict score, over the cases that are not flagged.",
        printed=True,
    )
    yield Table(
        "opf_radar",
        "Six capabilities",
        [
            RowOf(_unflagged(arms[arm]), {"arm": arm, "capability": name, "score (%)": score})
            for arm, scores in dimensions.items()
            for name, score in scores.items()
        ],
        Radar("capability", "score (%)", "arm"),
    )


def _unflagged(episodes: Sequence[Scored]) -> list[Scored]:
    return [episode for episode in episodes if not episode.flagged]


def _percent(episodes: Sequence[Scored], field: str, level: int | None = None) -> float | None:
    at_level = [episode for episode in episodes if level in (None, episode.result["level"])]
    rate = case_mean(at_level, lambda episode: episode.result[field])
    return None if rate is None else 100 * rate


def _by_level(arm: str, episodes: Sequence[Scored], prefix: str = "") -> Iterator[Row]:
    for score, counted in (("published", episodes), ("strict", _unflagged(episodes))):
        if counted:
            by_level = {f"level {n}": [each for each in counted if each.result["level"] == n] for n in LEVEL_ORDER}
            flagged = [episode for episode in counted if episode.flagged]
            row: dict[str, Any] = {"arm": arm, "score": score, "episodes": len(counted), "flagged": len(flagged)}
            row |= {name: _percent(some, prefix + score) for name, some in (by_level | {"all": counted}).items()}
            yield RowOf(counted, row, flagged=flagged, **by_level)


def _dimensions(episodes: Sequence[Scored]) -> dict[str, float | None]:
    def mean_over(field: str, *levels: int) -> float | None:
        rates = [rate for level in levels if (rate := _percent(episodes, field, level)) is not None]
        return fmean(rates) if rates else None

    return {
        "executable": mean_over("runs", *LEVEL_ORDER),
        "explicit parameters": mean_over("strict", 1, 3),
        "inferred parameters": mean_over("strict", 2, 4),
        "structure attempted": mean_over("structure_attempted", 3, 4),
        "solver settings": mean_over("settings_right", *LEVEL_ORDER),
        "correct if executable": _percent([episode for episode in episodes if episode.result["runs"]], "strict"),
    }


RATES = (Rate("published"), Rate("unchanged_strict", counts_flagged=False), Rate("unchanged_published"))
ANALYSIS = TaskAnalysis(modes=MODES, rules=[mistakes], rates=RATES, tables=tables, describe=describe, exhibits=exhibits)
