"""The page of one episode, or of two side by side."""

import json
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any, NamedTuple

from gridwright.analysis import trace
from gridwright.analysis.labels import labels_in
from gridwright.analysis.pages import render_page
from gridwright.analysis.text import cell_text, dollars
from gridwright.analysis.trace import ComparedMove, Node
from gridwright.analysis.unfinished import Unfinished, progress, unfinished
from gridwright.analysis.viewer.markup import laid_out
from gridwright.analysis.viewer.runs import Run
from gridwright.errors import InputError
from gridwright.store import conventions as keys
from gridwright.store.store import Store, StoredEpisode
from gridwright.tasks.blame import modes_of
from gridwright.tasks.protocol import FLAGGED
from gridwright.tasks.records import Finding, Outcome, Pictures, Regret, Step
from gridwright.tasks.tables import grouped
from gridwright.tasks.task_analysis import Exhibit, Mode, analysis_of, figure


class Passage(NamedTuple):
    """Consecutive nodes of one slot: a verdict, a role's turn, or calls that an agent made outside any turn."""

    nodes: Sequence[Node]
    role: str
    turn: int | None


@dataclass(frozen=True)
class Slot:
    """What the page shows of one slot."""

    step: Step | None  # None if this slot has not been spent
    proposal: str
    succeeded: bool
    regret: Regret | None
    moves: Sequence[ComparedMove]
    findings: Sequence[Finding]
    passages: Sequence[Passage]
    caption: str | None  # of its picture, if it has one
    commands: Mapping[str, str]  # that fork the episode here, by what each does


@dataclass(frozen=True)
class Side:
    """What the page shows of one episode. A comparison has two sides."""

    episode: StoredEpisode
    label: str
    unfinished: Unfinished | None
    facts: Sequence[tuple[str, str]]
    modes: Mapping[str, Mode]
    exhibits: Sequence[Exhibit]
    nodes: Sequence[Node]
    slots: Mapping[int, Slot]
    plot_data: Mapping[str, Any] | None

    @property
    def is_running(self) -> bool:
        return bool(self.unfinished and self.unfinished.is_running)

    def step(self, number: int) -> Step | None:
        return self.slots[number].step if number in self.slots else None


def episode_page(run: Run, store: Store, asked: Mapping[str, str]) -> str:
    episodes = [store.episode(asked[name]) for name in ("first", "second") if name in asked]
    arms, first = store.arms(), episodes[0]
    if any((each.case, each.arm.data) != (first.case, first.arm.data) for each in episodes):
        raise InputError("Only two episodes of one case can be put side by side.")
    labels = labels_in(store)
    sides = [_side(store, episode, labels[episode.arm_key]) for episode in episodes]
    listed = store.listing(case=first.case, replaced=first.replaced)
    peers = [each for each in listed if each.id != first.id and (each.n_steps is not None or each.started)]
    numbers = sorted({number for side in sides for number in side.slots})
    return render_page(
        "episode.html" if len(sides) == 1 else "episode_comparison.html",
        run=run.folder.name,
        root=run.root,
        sides=sides,
        numbers=numbers,
        parting=next((number for number in numbers if _differ(sides[0], sides[-1], number)), None),
        peers=[each for each in peers if each.arm_key in arms and arms[each.arm_key].data == first.arm.data],
        labels=labels,
        trace=trace,
        laid_out=laid_out,
    )


def _differ(left: Side, right: Side, slot: int) -> bool:
    one, other = left.step(slot), right.step(slot)
    if one and other:
        return (one.proposal, one.outcome) != (other.proposal, other.outcome)
    # An episode that has not finished may yet make the same move.
    return bool((one and right.episode.outcome) or (other and left.episode.outcome))


def _side(store: Store, episode: StoredEpisode, label: str) -> Side:
    task, outcome, spans = episode.arm.task, episode.outcome, store.spans(episode.id)
    analysis, nodes = analysis_of(task), trace.arrange(spans)
    pictures = store.pictures(episode.id) if outcome else None
    steps = {step.slot: step for step in (outcome.steps if outcome else filter(None, map(trace.step_of, nodes)))}
    regrets = {each.slot: each for each in (outcome.regret if outcome else ())}
    findings = grouped(outcome.failure_modes if outcome else (), lambda finding: finding.slot)
    by_slot = grouped(nodes, lambda node: node.slot)
    slots = {
        number: Slot(
            step=(step := steps.get(number)),
            proposal=trace.described(step.proposal, task) if step else "",
            succeeded=bool(outcome and outcome.success and number == len(steps)),
            regret=(regret := regrets.get(number)),
            moves=trace.weighed(regret, task) if regret else [],
            findings=findings.get(number, []),
            passages=_passages(by_slot.get(number, [])),
            caption=analysis.caption(pictures.scenes[min(number, len(steps))]) if pictures else None,
            commands=_fork_commands(store.folder.resolve(), episode, number),
        )
        for number in sorted({*steps, *findings, *by_slot})
    }
    return Side(
        episode=episode,
        label=label,
        unfinished=unfinished(store, episode, spans),
        facts=_facts(episode, nodes),
        modes=modes_of(analysis),
        exhibits=trace.exhibits(outcome, task) if outcome else [],
        nodes=nodes,
        slots=slots,
        plot_data=_plot_data(pictures, outcome) if pictures and outcome else None,
    )


def _passages(nodes: Sequence[Node]) -> list[Passage]:
    def owner(node: Node) -> Node | None:
        return node if node.operation == "verdict" else node.top if node.top.turn else None

    passages = []
    for head, group in groupby(nodes, owner):
        its = list(group)
        named = (node.span.attributes.get(keys.AGENT) for node in its)
        role = "verdict" if head and not head.turn else head.subject if head else next(filter(None, named), "agent")
        passages.append(Passage(its, role, head.turn if head else None))
    return passages


def _fork_commands(folder: Path, episode: StoredEpisode, slot: int) -> dict[str, str]:
    outcome = episode.outcome
    if not outcome or slot > min(len(outcome.steps) + (not outcome.success), outcome.slots or slot):
        return {}
    out = f"{folder}-fork-{episode.id[:8]}-{slot}"
    fork = ["gridwright", "fork", str(folder), episode.id, "--at", str(slot), "--out"]
    commands = {"Fork from here": shlex.join([*fork, out])}
    for finding in outcome.failure_modes:
        if finding.slot == slot and finding.plan:
            propose = ["--propose", json.dumps(finding.plan[0], separators=(",", ":"))]
            commands["Fork with the winning move"] = shlex.join([*fork, f"{out}-plan", *propose])
    return commands


def _facts(episode: StoredEpisode, nodes: Sequence[Node]) -> list[tuple[str, str]]:
    facts: list[tuple[str, object]] = [("repeat", episode.repeat)]
    if outcome := episode.outcome:
        tokens = outcome.tokens
        facts += [("steps", len(outcome.steps)), ("model calls", outcome.n_model_calls)]
        facts += [("tool calls", outcome.n_tool_calls), ("tokens in", f"{tokens.all_input:,}")]
        facts += [("cached", f"{tokens.cache_read:,}"), ("tokens out", f"{tokens.output:,}")]
        facts += [("cost", dollars(outcome.cost_usd)), ("time counted", f"{cell_text(outcome.clock_s)} s")]
    elif nodes:
        tokens_in, tokens_out, cost_usd = trace.usage(nodes)
        facts += [("so far", progress(nodes)), ("tokens in", f"{tokens_in:,}")]
        facts += [("tokens out", f"{tokens_out:,}"), ("cost", dollars(cost_usd))]
    facts += [(name, value) for name, value in episode.tags.items() if name != FLAGGED]
    if fork := episode.arm.settings.get("fork"):
        facts.append(("forked from", f"{fork['episode'][:8]} at slot {fork['slot']}"))
    if outcome:
        told = {finding.evidence for finding in outcome.failure_modes}
        facts += [
            fact for fact in outcome.result.items() if isinstance(fact[1], int | float | str) and fact[1] not in told
        ]
    worded = ((name, figure(value) if isinstance(value, float) else cell_text(value)) for name, value in facts)
    return list(dict.fromkeys(worded))


def _plot_data(pictures: Pictures, outcome: Outcome) -> dict[str, Any]:
    best = [
        scene.loadability + regret.best.gain if regret.measure == "loadability" else None
        for scene, regret in zip(pictures.scenes, outcome.regret, strict=False)
    ]
    drawn = pictures.model_dump(exclude={"scenes": {"__all__": {"caption"}}})
    return drawn | {"best_loadability": best, "slots": outcome.slots}
