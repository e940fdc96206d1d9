"""An episode's spans, arranged for reading: by slot, each with what was sent and received in it, in order.

Every request holds its whole conversation. Each message is given once, where it was first sent or received.
"""

import json
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gridwright.store import conventions as keys
from gridwright.store.records import Span
from gridwright.tasks.records import Finding, Move, Outcome, Regret, Step
from gridwright.tasks.tables import grouped
from gridwright.tasks.task_analysis import Exhibit, Play, analysis_of

Message = Mapping[str, Any]

_USUAL_STOPS = ("stop", "end_turn", "tool_use", "tool_calls", "completed")
_SENT_KINDS = {"assistant": "history", "system": "system"}  # by a message's role


class Said(NamedTuple):
    """One piece of a transcript."""

    # Sent: system, tools, prompt, told, history or result. Received: reasoning, assistant, refusal or calls.
    # Neither: proposal, outcome or error.
    kind: str
    text: str
    tool: str = ""  # of a call or a result


@dataclass(eq=False)
class Node:
    """A span, with its place in the trace and what was said in it."""

    span: Span
    slot: int
    said: list[Said]
    parent: "Node | None" = field(default=None, repr=False)
    children: list["Node"] = field(default_factory=list)
    turn: int | None = None  # if it is a role's turn: its number in the episode, from 1

    @property
    def operation(self) -> str:
        return str(self.span.attributes.get(keys.OPERATION, ""))

    @property
    def subject(self) -> str:
        return self.span.name.partition(" ")[2]

    @property
    def depth(self) -> int:
        return self.parent.depth + 1 if self.parent else 0

    @property
    def top(self) -> "Node":
        return self.parent.top if self.parent else self

    @property
    def is_open(self) -> bool:
        """Whether it had not ended when it was stored."""
        return not self.span.end_ns

    @property
    def failed(self) -> bool:
        return keys.ERROR_TYPE in self.span.attributes and self.operation != "invoke_agent"

    @property
    def duration_ms(self) -> float:
        """A model call's latency is the provider's, even if its reply was replayed. A turn includes such calls."""
        if keys.LATENCY_S in self.span.attributes:
            return 1000 * float(self.span.attributes[keys.LATENCY_S])
        replayed_ms = sum(each.duration_ms for each in self.children if each.span.attributes.get(keys.REPLAYED))
        return max(self.span.end_ns - self.span.start_ns, 0) / 1e6 + replayed_ms

    @property
    def remarks(self) -> list[str]:
        """How long it took, and whatever was unusual."""
        attributes = self.span.attributes
        retries, reasons = attributes.get(keys.RETRIES), attributes.get(keys.FINISH_REASONS, ())
        remarks = [
            "not finished" if self.is_open else milliseconds(self.duration_ms),
            "replayed" if attributes.get(keys.REPLAYED) else "",
            f"after {retries} {'retry' if retries == 1 else 'retries'}" if retries else "",
            *(f"stop reason {reason}" for reason in reasons if reason and reason.lower() not in _USUAL_STOPS),
            attributes[keys.ERROR_TYPE] if self.failed and self.operation == "execute_tool" else "",
        ]
        return list(filter(None, remarks))


class ComparedMove(NamedTuple):
    who: str  # all who put it forward, such as "executor, submitted"
    proposal: str
    move: Move
    submitted: bool


class _Exchange(NamedTuple):
    node: Node
    system: str
    tools: str
    sent: list[Message]
    reply: list[Message]


def arrange(spans: Sequence[Span]) -> list[Node]:
    """Every span below the root, in reading order. The spans must be in order of starting, and some may be missing."""
    verdicts_ns = [span.start_ns for span in spans if span.attributes.get(keys.OPERATION) == "verdict"]
    nodes: dict[str | None, Node] = {}
    tops, transcript = list[Node](), _Transcript()
    for span in spans:
        if span.parent_id is None:
            continue
        slot = span.attributes.get(keys.SLOT, bisect_left(verdicts_ns, span.start_ns) + 1)
        nodes[span.span_id] = node = Node(span, slot, [], parent := nodes.get(span.parent_id))
        (parent.children if parent else tops).append(node)
        transcript.add(node)
    for number, node in enumerate((each for each in nodes.values() if each.operation == "invoke_agent"), 1):
        node.turn = number
    return [each for node in tops for each in _walk(node)]


def _walk(node: Node) -> Iterator[Node]:
    yield node
    for child in node.children:
        yield from _walk(child)


class _Transcript:
    """Fills in what each node said, leaving out what an earlier one has said already."""

    def __init__(self) -> None:
        self._calls: list[_Exchange] = []
        self._tool_nodes: list[Node] = []  # those whose result no request has held yet

    def add(self, node: Node) -> None:
        attributes = node.span.attributes
        if keys.INPUT_MESSAGES in attributes:
            node.said += self._exchange(node)
        if keys.TOOL_RESULT in attributes:
            node.said.append(Said("result", attributes[keys.TOOL_RESULT], node.subject))
            self._tool_nodes.append(node)
        elif node.failed:  # a turn only passes on the error that ended it, which the episode's ending gives
            _, _, reason = (node.span.error or "").partition(": ")
            node.said.append(Said("error", reason or attributes[keys.ERROR_TYPE]))
        if step := step_of(node):
            node.said += [Said("proposal", attributes[keys.PROPOSAL])] * (step.proposal is not None)
            node.said.append(Said("outcome", f"{step.outcome} {step.detail}".strip()))

    def _exchange(self, node: Node) -> Iterator[Said]:
        system, tools, sent, reply = (
            node.span.attributes.get(key, "[]")
            for key in (keys.SYSTEM_INSTRUCTIONS, keys.TOOL_DEFINITIONS, keys.INPUT_MESSAGES, keys.OUTPUT_MESSAGES)
        )
        call = _Exchange(node, system, tools, json.loads(sent), json.loads(reply))
        before = self._continued_by(call)
        self._calls.append(call)
        if not before or before.system != system:
            yield from said_in("system", json.loads(system))
        if (not before or before.tools != tools) and (definitions := json.loads(tools)):
            names = ", ".join(str(each.get("function", each).get("name")) for each in definitions)
            yield Said("tools", tools, names)
        for message in call.sent[len(before.sent) + _echoes(call, before) :] if before else call.sent:
            if message["role"] == "tool":
                yield from self._results(message, call)
            else:
                kind = _SENT_KINDS.get(message["role"], "told" if before else "prompt")
                yield from said_in(kind, message["parts"])
        for message in call.reply:
            yield from said_in("assistant", message["parts"] or [{"type": "text", "content": ""}])

    def _continued_by(self, call: _Exchange) -> _Exchange | None:
        """The latest call whose conversation this one carries on. Rival turns may open alike, so its own is first."""
        for earlier in sorted(self._calls, key=lambda each: _in_one_turn(each.node, call.node))[::-1]:
            is_start = len(earlier.sent) < len(call.sent) and call.sent[: len(earlier.sent)] == earlier.sent
            if is_start and (_in_one_turn(earlier.node, call.node) or _echoes(call, earlier)):
                return earlier
        return None

    def _results(self, message: Message, call: _Exchange) -> list[Said]:
        """A tool's result as it was sent. If the tool has a node, it goes there instead, over the text in its span."""
        response, *media = message["parts"]
        asked = (part for each in call.sent for part in each["parts"] if part["type"] == "tool_call")
        tool = {part["id"]: str(part["name"]) for part in asked}.get(response["id"], "")
        said = [Said("result", response["response"], tool), *said_in("result", media)]
        ran = [node for node in self._tool_nodes if node.span.attributes.get(keys.TOOL_CALL_ID) == response["id"]]
        if not ran:
            return said
        node = next((each for each in reversed(ran) if _in_one_turn(each, call.node)), ran[-1])
        node.said = [said[0]._replace(tool=node.subject), *said[1:]]
        self._tool_nodes.remove(node)
        return []


def _in_one_turn(node: Node, other: Node) -> bool:
    return node.span.parent_id == other.span.parent_id


def _echoes(call: _Exchange, earlier: _Exchange) -> bool:
    """Whether the call sends the earlier one's reply back as it came."""
    following = call.sent[len(earlier.sent)]
    return following["role"] == "assistant" and [following["parts"]] == [each["parts"] for each in earlier.reply]


def said_in(kind: str, parts: Sequence[Mapping[str, Any]]) -> Iterator[Said]:
    for part in parts:
        if part["type"] == "tool_call":
            arguments = part["arguments"]
            text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
            yield Said("calls" if kind == "assistant" else kind, text, str(part["name"]))
        elif part["type"] in ("text", "reasoning", "refusal"):
            is_special = kind == "assistant" and part["type"] != "text"
            yield Said(part["type"] if is_special else kind, str(part.get("content")))
        else:  # an image, or other media
            yield Said(kind, json.dumps(part, ensure_ascii=False))


def step_of(node: Node) -> Step | None:
    """A verdict's step. It is all there is of the steps of an episode that has not finished."""
    for event in node.span.events:
        if event["name"] == keys.EVALUATION_EVENT:
            verdict, proposal = event["attributes"], json.loads(node.span.attributes[keys.PROPOSAL])
            outcome, detail = verdict[keys.EVALUATION_LABEL], verdict[keys.EVALUATION_EXPLANATION]
            return Step(slot=node.slot, role=None, proposal=proposal, outcome=outcome, detail=detail)
    return None


def usage(nodes: Sequence[Node]) -> tuple[int, int, float | None]:
    """The tokens in, the tokens out and the cost in USD (if known) of the model calls among these nodes."""
    calls = [node.span.attributes for node in nodes if keys.INPUT_TOKENS in node.span.attributes]
    costs_usd = [call.get(keys.COST_USD) for call in calls]
    tokens_in, tokens_out = (sum(call.get(key, 0) for call in calls) for key in (keys.INPUT_TOKENS, keys.OUTPUT_TOKENS))
    return tokens_in, tokens_out, None if None in costs_usd else sum(filter(None, costs_usd), 0.0)


def milliseconds(duration_ms: float) -> str:
    return "under 1 ms" if duration_ms < 1 else f"{duration_ms:,.0f} ms"


def weighed(regret: Regret, task: str) -> list[ComparedMove]:
    """The distinct moves of one step, side by side: each role's, a tool's, the one submitted and the best.

    Empty if the step's verdict already says it all: only success was measured, and there was no other move.
    """
    moves: list[tuple[str, Move]] = [(offer.role, offer) for offer in regret.offers if len(regret.offers) > 1]
    moves += [("tool", regret.best_shown)] if regret.best_shown else []
    moves += [("submitted", regret.chosen)] + ([("best legal", regret.best)] if regret.best.proposal else [])
    rows = []
    for alike in grouped(moves, lambda pair: repr(pair[1].proposal)).values():
        names, move = dict.fromkeys(who for who, _ in alike), alike[0][1]
        rows.append(ComparedMove(", ".join(names), described(move.proposal, task), move, "submitted" in names))
    return [] if regret.measure == "success" and len(rows) == 1 else rows


def exhibits(outcome: Outcome, task: str) -> list[Exhibit]:
    """The task's own drawing of the answer beside the reference."""
    analysis = analysis_of(task)
    return list(analysis.exhibits(Play.model_construct(**vars(outcome), describe=analysis.describe)))


def described(proposal: Mapping[str, Any] | None, task: str) -> str:
    return "no usable proposal" if proposal is None else analysis_of(task).describe(proposal)


def turn_numbers(finding: Finding) -> str:
    """The turns that it blames, counted from 1 as traces show them."""
    return ", ".join(str(index + 1) for index in finding.turns)
