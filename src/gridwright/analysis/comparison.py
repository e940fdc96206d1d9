"""Paired comparisons between arms, and the check that results belong together at all."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations
from statistics import fmean
from typing import Any

from gridwright.analysis.statistics import Tally, holm, mean_interval, paired_p_value
from gridwright.analysis.success import ArmSummary
from gridwright.analysis.text import counted
from gridwright.episode.records import Arm
from gridwright.errors import InputError
from gridwright.files import digest

ALPHA = 0.05
_ARM_STAMPS = ("graph", "tools", "prompts")  # these make another arm; the others make another experiment


@dataclass(frozen=True)
class Comparison:
    """`first` is the arm that did better on the cases that both have."""

    first: str
    second: str
    differs_in: str
    cases: int
    difference: float  # in success rate, averaged over cases
    interval: tuple[float, float] | None  # 95%, for this pair alone
    p_value: float
    adjusted_p_value: float  # by Holm's method, over all the comparisons of the report
    significant: bool
    sentence: str


def refuse_mixed_stamps(runs: Mapping[str, Sequence[Arm]]) -> None:
    """Raises InputError if two runs, by name, were measured in different ways. Different corpora stay apart anyway."""
    for (first, its_arms), (second, other_arms) in combinations(runs.items(), 2):
        pairs = [
            (_conditions(one), _conditions(other), one.data == other.data) for one in its_arms for other in other_arms
        ]
        clashes = [
            [name for name in one | other if one.get(name) != other.get(name) and (same_data or name != "data")]
            for one, other, same_data in pairs
        ]
        if clashes and all(clashes):
            name, (one, other, _) = clashes[0][0], pairs[0]
            raise InputError(
                f"{first} and {second} cannot be pooled: their {name} stamps differ "
                f"({one.get(name)!r} and {other.get(name)!r}). Report each run on its own."
            )


def compare(summaries: Sequence[ArmSummary], tallies: Mapping[str, Mapping[str, Tally]]) -> list[Comparison]:
    """Every two arms that differ in one thing, clearest difference first. `tallies` are by arm key, then case."""
    tests = []
    for one, other in combinations(summaries, 2):
        axes = _differing_axes(one.arm, other.arm)
        pairs = [(mine, theirs) for case, mine in tallies[one.key].items() if (theirs := tallies[other.key].get(case))]
        if len(axes) == 1 and pairs and _conditions(one.arm) == _conditions(other.arm):
            differences = [a.hits / a.n - b.hits / b.n for a, b in pairs]
            labels = one.label, other.label
            if fmean(differences) < 0:
                labels, differences = labels[::-1], [-each for each in differences]
            tests.append((paired_p_value(pairs), labels, axes[0], differences))
    tests.sort(key=lambda test: test[0])

    comparisons = []
    for (p_value, (first, second), axis, differences), adjusted in zip(tests, holm([t[0] for t in tests]), strict=True):
        difference, cases = fmean(differences) + 0.0, counted(len(differences), "case")
        sentence = (
            f"{first} succeeds more often than {second}: by {100 * difference:.0f} points on {cases}"
            if adjusted < ALPHA
            else f"{first} against {second}: no difference can be shown on {cases}"
        )
        comparisons.append(
            Comparison(
                first=first,
                second=second,
                differs_in=axis,
                cases=len(differences),
                difference=difference,
                interval=mean_interval(differences),
                p_value=p_value,
                adjusted_p_value=adjusted,
                significant=adjusted < ALPHA,
                sentence=f"{sentence} (adjusted p = {adjusted:.2g}).",
            )
        )
    return comparisons


def _conditions(arm: Arm) -> dict[str, Any]:
    stamps = {name: value for name, value in arm.stamps.items() if name not in _ARM_STAMPS}
    return {"task": arm.task, **stamps, **arm.options}


def _differing_axes(one: Arm, other: Arm) -> list[str]:
    """An axis that a graph lacks, as a baseline lacks a model, is no difference."""
    mine, theirs = _axes(one), _axes(other)
    if differing := [axis for axis in mine if None not in (mine[axis], theirs[axis]) and mine[axis] != theirs[axis]]:
        return differing
    # Alike by name, so a file was edited or the seed changed.
    return [name for name in _ARM_STAMPS if one.stamps.get(name) != other.stamps.get(name)][:1] or ["settings"]


def _axes(arm: Arm) -> dict[str, Any]:
    models = {digest(model) for model in arm.settings.get("models", {}).values()}
    return {
        "graph": arm.graph,
        "model": arm.model and (arm.model, models),
        "tools": arm.tools,
        "prompt": arm.prompt,
        "limits": arm.model and arm.settings.get("limits"),
    }
