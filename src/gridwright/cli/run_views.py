"""A run in the terminal: its table, its episodes, and one episode's trace."""

from __future__ import annotations

import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from gridwright.cli.terminal import dollars, print_table, say
from gridwright.episode import conventions as keys

if TYPE_CHECKING:
    from gridwright.analysis.success import ArmSummary
    from gridwright.api.reading import Trace
    from gridwright.episode.records import Arm, Span
    from gridwright.sweep.store import StoredEpisode

_BRIEF_CHARS = 400


def print_summary(summaries: Sequence[ArmSummary]) -> None:
    from gridwright.episode.records import UNSCORED

    first = summaries[0].arm
    say(", ".join([f"{first.task} on {first.data}", *(f"{name} {value}" for name, value in first.options.items())]))
    rates = list(dict.fromkeys(name for each in summaries for name in each.other_rates))
    rows = [
        [
            *_arm_cells(each.arm),
            f"{each.scored}/{each.planned}",
            "-"
            if each.interval is None or each.success_rate is None
            else "{:.0%} ({:.0%}-{:.0%})".format(each.success_rate, *each.interval),
            *(f"{each.other_rates[name]:.0%}" if name in each.other_rates else "-" for name in rates),
            dollars(each.cost_usd),
        ]
        for each in summaries
    ]
    print_table(["graph", "model", "tools", "scored", "success (95%)", *rates, "cost"], rows)
    for status in UNSCORED:
        if count := sum(each.statuses.get(status, 0) for each in summaries):
            say(f"{count} ended in {status}. They are not scored, and the same command tries them again.")


def print_episodes(episodes: Iterable[StoredEpisode]) -> None:
    rows = [
        [each.id, each.case, *_arm_cells(each.arm), each.repeat]
        + ([each.outcome.status, len(each.outcome.steps)] if each.outcome else ["pending", "-"])
        for each in episodes
    ]
    print_table(["episode", "case", "graph", "model", "tools", "repeat", "status", "steps"], rows)


def print_trace(trace: Trace, *, full: bool) -> None:
    episode, outcome = trace.episode, trace.episode.outcome
    say(f"Episode {episode.id}: {episode.case}, repeat {episode.repeat}, {', '.join(_arm_cells(episode.arm))}")
    if outcome is None:
        say("It has not been run yet.")
        return
    say(
        f"{outcome.status} after {len(outcome.steps)} steps, {outcome.n_model_calls} model calls, "
        f"{outcome.n_tool_calls} tool calls and {outcome.n_faults} slips; cost {dollars(outcome.cost_usd)}"
    )
    say(", ".join(f"{name} {value}" for name, value in outcome.result.items() if not isinstance(value, dict | list)))
    if outcome.ending:
        say(outcome.ending)
    depths: dict[str | None, int] = {None: -2}
    opened: set[str | None] = set()
    for span in trace.spans:
        depths[span.span_id] = depth = depths.get(span.parent_id, -1) + 1
        if span.parent_id is None:
            continue
        slot = span.attributes.get(keys.SLOT)
        say(f"{'  ' * depth}{f'[{slot}] ' if slot else ''}{span.name} ({(span.end_ns - span.start_ns) / 1e6:.0f} ms)")
        for label, text in _contents(span, with_prompt=full and span.parent_id not in opened):
            shown = text if full or len(text) <= _BRIEF_CHARS else f"{text[:_BRIEF_CHARS]}... (--full shows all)"
            say(textwrap.indent(f"{label}: {shown}", "  " * (depth + 1) + "| "))
        opened.add(span.parent_id)


def _arm_cells(arm: Arm) -> list[str]:
    model = " ".join(filter(None, [arm.model, "(no LLM)" if arm.no_llm else None]))
    variant = f" [{arm.prompt}]" if arm.prompt not in (None, "default") else ""
    return [arm.graph + variant, model, arm.tools or "-"]


def _contents(span: Span, *, with_prompt: bool) -> Iterator[tuple[str, str]]:
    attributes = span.attributes
    messages: list[dict[str, Any]] = json.loads(attributes.get(keys.OUTPUT_MESSAGES, "[]"))
    if keys.INPUT_MESSAGES in attributes:
        sent = json.loads(attributes[keys.INPUT_MESSAGES])
        if with_prompt:
            messages = [
                {"role": "system", "parts": json.loads(attributes[keys.SYSTEM_INSTRUCTIONS])},
                *sent,
                *messages,
            ]
        elif len(sent) > 1 and sent[-1]["role"] == "user":  # a correction
            messages = [sent[-1], *messages]
    for message in messages:
        for part in message["parts"]:
            if part["type"] == "tool_call":
                yield "calls", f"{part['name']} {json.dumps(part['arguments'], ensure_ascii=False)}"
            else:
                yield (
                    "reasoning" if part["type"] == "reasoning" else message["role"],
                    str(part.get("content")),
                )
    for label, key in (("result", keys.TOOL_RESULT), ("proposal", keys.PROPOSAL), ("error", keys.ERROR_TYPE)):
        if key in attributes:
            yield label, attributes[key]
    for event in span.events:
        if event["name"] == keys.EVALUATION_EVENT:
            said = event["attributes"]
            yield "outcome", f"{said[keys.EVALUATION_LABEL]} {said[keys.EVALUATION_EXPLANATION]}".strip()
