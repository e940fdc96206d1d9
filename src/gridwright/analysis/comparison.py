"""Paired comparisons between arms, and the check that results belong together at all."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, product
from statistics import fmean
from typing import Any, NamedTuple

from gridwright.analysis.statistics import Estimate, Interval, holm, mean_interval, paired_p_value, paired_per_success
from gridwright.analysis.success import MEASURES, ArmSummary, CaseResult, Results
from gridwright.analysis.text import cell_text, counted
from gridwright.errors import InputError
from gridwright.files import digest
from gridwright.store.records import Arm
from gridwright.store.store import Store

ALPHA = 0.05
_ARM_STAMPS = ("graph", "tools", "prompts", "files")  # these make another arm; the others make another experiment


@dataclass(frozen=True)
class SpendingGap:
    """What the first arm spends per success, less what the second does."""

    difference: float
    interval: Interval | None  # 95%, for this test alone
    p_value: float
    adjusted_p_value: float  # by Holm's method, over all the report's tests of spending
    significant: bool
    sentence: str


@dataclass(frozen=True)
class Comparison:
    """Two arms, compared on the cases that both have scored.

    Attributes:
        first: The label of the arm that did better.
        second: The other arm's label.
        differs_in: The one thing in which they differ, such as `model`.
        cases: The number of cases compared.
        difference: The first's success rate, less the second's.
        interval: The 95% interval of that difference, for this pair alone.
        p_value: For this pair alone.
        adjusted_p_value: Adjusted by Holm's method for all the report's comparisons.
        significant: Whether the adjusted p is under 0.05.
        sentence: The result, in words.
        unscored: The episodes of either arm that were started and have no score.
        per_success: The same test for each measure of spending that both arms have.
    """

    first: str
    second: str
    differs_in: str
    cases: int
    difference: float
    interval: Interval | None
    p_value: float
    adjusted_p_value: float
    significant: bool
    sentence: str
    unscored: int
    per_success: dict[str, SpendingGap]


def check_poolable(first: Store, second: Store) -> None:
    """Raises InputError if two runs were measured in different ways. Different corpora stay apart anyway."""

    def refusal(reason: str) -> InputError:
        return InputError(f"{first.folder} and {second.folder} cannot be pooled: {reason}. Report each run on its own.")

    mine, theirs = first.arms(replaced=False), second.arms(replaced=False)
    clashes = [_clash(one, other) for one, other in product(mine.values(), theirs.values())]
    if clashes and all(clashes):
        raise refusal(clashes[0])
    my_files, their_files = first.files_read(), second.files_read()
    for key in sorted(mine.keys() & theirs.keys()):
        for path, version in my_files[key].items():
            if their_files[key].get(path, version) != version:
                raise refusal(f"{path} was edited between them")


def _clash(one: Arm, other: Arm) -> str:
    """How two arms were measured differently, or nothing if they were measured alike."""
    mine, theirs = _conditions(one), _conditions(other)
    for name in mine | theirs:
        if mine.get(name) != theirs.get(name) and (name != "data" or one.data == other.data):
            return f"their {name} stamps differ ({mine.get(name)!r} and {theirs.get(name)!r})"
    return ""


def compare(summaries: Sequence[ArmSummary], results: Results) -> list[Comparison]:
    """Compares every two arms that differ in one thing, clearest difference first."""
    pairings = []
    for one, other in combinations(summaries, 2):
        axes = _differing_axes(one.arm, other.arm)
        pairs = [(mine, theirs) for case, mine in results[one.key].items() if (theirs := results[other.key].get(case))]
        if len(axes) == 1 and pairs and _same_experiment(one.arm, other.arm):
            pairings.append(_pairing(one, other, axes[0], pairs))
    pairings.sort(key=lambda pairing: pairing.p_value)

    # Two families of tests, so that asking about efficiency does not blunt the tests of success.
    adjusted = holm([each.p_value for each in pairings])
    adjusted_savings = iter(holm([p_value for each in pairings for _, p_value in each.spending.values()]))
    comparisons = []
    for each, adjusted_p in zip(pairings, adjusted, strict=True):
        first, second, cases = each.first.label, each.second.label, counted(len(each.differences), "case")
        difference, unscored = fmean(each.differences) + 0.0, each.first.unscored + each.second.unscored
        caveat = f" This may change with the {counted(unscored, 'started episode')} not yet scored." * bool(unscored)
        sentence = (
            f"{first} succeeds more often than {second}: by {100 * difference:.0f} points on {cases}"
            if adjusted_p < ALPHA
            else f"{first} against {second}: no difference can be shown on {cases}"
        )
        comparisons.append(
            Comparison(
                first=first,
                second=second,
                differs_in=each.axis,
                cases=len(each.differences),
                difference=difference,
                interval=each.interval,
                p_value=each.p_value,
                adjusted_p_value=adjusted_p,
                significant=adjusted_p < ALPHA,
                sentence=f"{sentence} (adjusted p = {adjusted_p:.2g}).{caveat}",
                unscored=unscored,
                per_success={name: _spending_gap(each, name, next(adjusted_savings), caveat) for name in each.spending},
            )
        )
    return comparisons


class _Pairing(NamedTuple):
    """Two arms' tests, before any is adjusted."""

    first: ArmSummary
    second: ArmSummary
    axis: str
    differences: Sequence[float]
    interval: Interval | None
    p_value: float
    spending: Mapping[str, tuple[Estimate, float]]  # by measure: the difference and its p-value


def _pairing(one: ArmSummary, other: ArmSummary, axis: str, pairs: Sequence[tuple[CaseResult, CaseResult]]) -> _Pairing:
    if fmean(a.tally.rate - b.tally.rate for a, b in pairs) < 0:
        one, other, pairs = other, one, [(b, a) for a, b in pairs]
    tallies, clusters = [(a.tally, b.tally) for a, b in pairs], [a.cluster for a, _ in pairs]
    differences, spending = [a.rate - b.rate for a, b in tallies], {}
    for name in MEASURES:
        spent = [(a.spent[name], b.spent[name]) for a, b in pairs if name in a.spent and name in b.spent]
        if len(spent) == len(pairs) and any(map(any, spent)) and (test := paired_per_success(spent, tallies, clusters)):
            spending[name] = test
    interval, p_value = mean_interval(differences, clusters), paired_p_value(tallies, clusters)
    return _Pairing(one, other, axis, differences, interval, p_value, spending)


def _spending_gap(pairing: _Pairing, measure: str, adjusted_p: float, caveat: str) -> SpendingGap:
    (gap, p_value), unit = pairing.spending[measure], MEASURES[measure]
    first, second, cases = pairing.first.label, pairing.second.label, counted(len(pairing.differences), "case")
    leaner, dearer = (first, second) if gap.value < 0 else (second, first)
    sentence = (
        f"{leaner} spends less per success than {dearer}: by {cell_text(abs(gap.value))} {unit} on {cases}"
        if adjusted_p < ALPHA
        else f"{first} against {second}: no difference in {unit} per success can be shown on {cases}"
    )
    sentence += f" (adjusted p = {adjusted_p:.2g}).{caveat}"
    return SpendingGap(gap.value, gap.interval, p_value, adjusted_p, adjusted_p < ALPHA, sentence)


def _conditions(arm: Arm) -> dict[str, Any]:
    stamps = {name: value for name, value in arm.stamps.items() if name not in _ARM_STAMPS}
    return {"task": arm.task, **stamps, **arm.options}


def _same_experiment(one: Arm, other: Arm) -> bool:
    """Whether two arms were measured alike. The corpus may have changed: only identical cases are paired."""
    swept = {name.removeprefix("options.") for name in one.axes | other.axes if name.startswith("options.")}
    if any(one.options.get(name) != other.options.get(name) for name in swept):
        swept |= {"actions", "task"}  # a task may stamp what its options change
    mine, theirs = (_without(_conditions(arm), swept) | {"data": arm.data} for arm in (one, other))
    return mine == theirs


def _without(table: Mapping[str, Any], names: Collection[str], prefix: str = "") -> dict[str, Any]:
    """The table less the entries that have these dotted names, and less any inner table that this leaves empty."""
    kept = {
        key: _without(value, names, f"{prefix}{key}.") if isinstance(value, dict) else value
        for key, value in table.items()
        if prefix + key not in names
    }
    return {key: value for key, value in kept.items() if value != {}}


def _differing_axes(one: Arm, other: Arm) -> list[str]:
    """The settings in which two arms differ. One that an arm lacks, such as a baseline's model, is skipped."""
    swept = list(one.axes | other.axes)
    mine, theirs = _axes(one, swept), _axes(other, swept)
    differing = [axis for axis in mine if None not in (mine[axis], theirs[axis]) and mine[axis] != theirs[axis]]
    differing += [
        name for name in swept if _has(one, name) and _has(other, name) and one.value_of(name) != other.value_of(name)
    ]
    mine, theirs = (_without(arm.settings.get("params", {}), swept, "params.") for arm in (one, other))
    differing += [
        f"params.{name}" for name in mine if one.graph == other.graph and mine[name] != theirs.get(name, mine[name])
    ]
    if differing := differing + ["model"] * _models_differ(one, other, swept):
        return differing
    # Alike by name, so a file was edited or the seed changed.
    return [name for name in _ARM_STAMPS if one.stamps.get(name) != other.stamps.get(name)][:1] or ["settings"]


def _has(arm: Arm, axis: str) -> bool:
    """Whether a sweep key can affect an arm. One from before the key was swept has the setting but not the axis."""
    group, _, key = axis.partition(".")
    if group == "params":
        return key in arm.settings.get("params", {})
    has_no_use = axis == "model.json_schema" or (axis == "limits.tool_calls" and arm.tools is None)
    return axis in arm.axes or group == "options" or (arm.model is not None and not has_no_use)


def _axes(arm: Arm, swept: Collection[str]) -> dict[str, Any]:
    limits = arm.model and _without(arm.settings.get("limits", {}), swept, "limits.")
    return {"graph": arm.graph, "tools": arm.tools, "prompt": arm.prompt, "limits": limits}


def _models_differ(one: Arm, other: Arm, swept: Collection[str]) -> bool:
    """Whether different models play the roles. The models' settings decide, not their labels."""
    mine, theirs = (
        {role: digest(_without(its, swept, "model.")) for role, its in arm.settings.get("models", {}).items()}
        for arm in (one, other)
    )
    recast = any(mine[role] != theirs[role] for role in mine.keys() & theirs.keys())
    return bool(mine and theirs) and (recast or set(mine.values()) != set(theirs.values()))
