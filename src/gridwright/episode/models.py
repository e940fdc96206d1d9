"""A chat model as an episode calls it: journalled, priced and traced."""

import json
import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from langchain_core.exceptions import ContextOverflowError
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.runnables import Runnable

from gridwright.episode import conventions as keys
from gridwright.episode.budget import EpisodeEnded, Meter
from gridwright.episode.tokens import Tokens
from gridwright.episode.tracing import Tracing
from gridwright.episode.transcript import Transcript, message_json
from gridwright.files import to_json

_TRUNCATED = {"length", "max_tokens", "max_output_tokens"}


class ProviderError(Exception):
    """A call failed through no fault of the model. The episode stays pending."""


@dataclass(frozen=True)
class Model:
    provider: str  # as the GenAI conventions name it
    name: str
    chat: BaseChatModel
    price: Callable[[Tokens], float | None]  # in USD; None if unknown


class BoundModel:
    """A model with one role's tools. Binding is slow, so it is done once for a run."""

    def __init__(self, model: Model, tool_schemas: Sequence[dict[str, Any]]) -> None:
        self.model = model
        # The answer tool is never forced: Anthropic refuses that while thinking is on.
        self.runnable: Runnable[Any, AIMessage] = model.chat.bind_tools(tool_schemas) if tool_schemas else model.chat
        self.definitions_json = keys.json_list(
            [to_json({"type": "function", **schema["function"]}) for schema in tool_schemas]
        )


class Journal(Protocol):
    """One cell's paid replies. A killed episode resumes by running again from them."""

    def recall(self, key: str) -> str | None: ...

    def record(self, key: str, entry: str) -> None: ...


class Caller:
    """Makes one episode's model calls."""

    def __init__(
        self, meter: Meter, journal: Journal, traces: Tracing, on_spend: Callable[[float | None], None]
    ) -> None:
        self._meter, self._journal, self._traces, self._on_spend = meter, journal, traces, on_spend
        self._asked: Counter[str] = Counter()

    async def call(self, role: str, bound: BoundModel, transcript: Transcript) -> AIMessage:
        self._meter.check()
        model = bound.model
        attributes = {
            keys.PROVIDER: model.provider,
            keys.REQUEST_MODEL: model.name,
            keys.SYSTEM_INSTRUCTIONS: transcript.system_json,
            keys.INPUT_MESSAGES: transcript.input_json,
            keys.TOOL_DEFINITIONS: bound.definitions_json,
        }
        with self._traces.span("chat", model.name, attributes) as span:
            # Keyed by the request, not by its place, as parallel nodes may finish in another order.
            request = f"{role} {transcript.digest}"
            self._asked[request] += 1
            key = f"{request} {self._asked[request]}"
            if (stored := self._journal.recall(key)) is None:
                stored = await self._pay(key, bound, transcript)
            entry = json.loads(stored)  # a fresh reply takes this way too, so a resumed episode sees the same
            reply = AIMessage(**entry["reply"])
            tokens = tokens_of(reply)
            self._meter.charge(tokens, entry["cost_usd"], entry["latency_s"])
            span.set_attributes(_reply_attributes(reply, tokens, entry["cost_usd"], entry["latency_s"]))
        return reply

    async def _pay(self, key: str, bound: BoundModel, transcript: Transcript) -> str:
        started_s = time.perf_counter()
        reply = await _invoke(bound, transcript)
        latency_s, cost_usd = time.perf_counter() - started_s, bound.model.price(tokens_of(reply))
        entry = {"reply": reply.model_dump(), "latency_s": latency_s, "cost_usd": cost_usd}
        # Half a surrogate pair, which a model can emit, could be neither stored nor sent back.
        stored = json.dumps(entry, ensure_ascii=False, default=str).encode(errors="replace").decode()
        self._journal.record(key, stored)
        self._on_spend(cost_usd)
        return stored


def tokens_of(reply: AIMessage) -> Tokens:
    if not (usage := reply.usage_metadata):
        return Tokens()
    details: dict[str, Any] = dict(usage.get("input_token_details") or {})
    read = details.get("cache_read") or 0
    # Anthropic's client zeroes `cache_creation` when it fills the keys by lifetime.
    written = details.get("cache_creation") or sum(n or 0 for key, n in details.items() if key.startswith("ephemeral_"))
    fresh = max(usage["input_tokens"] - read - written, 0)
    return Tokens(input=fresh, cache_read=read, cache_write=written, output=usage["output_tokens"])


def finish_reason(reply: AIMessage) -> str:
    facts = reply.response_metadata
    reason = (facts.get("incomplete_details") or {}).get("reason")
    return str(reason or facts.get("finish_reason") or facts.get("stop_reason") or facts.get("stopReason") or "stop")


def is_truncated(reply: AIMessage) -> bool:
    return finish_reason(reply).lower() in _TRUNCATED


async def _invoke(bound: BoundModel, transcript: Transcript) -> AIMessage:
    try:
        reply = await bound.runnable.ainvoke(list(transcript.messages))
    except ContextOverflowError as error:
        raise EpisodeEnded("LLM_FAILURE", "the conversation overflowed the model's context") from error
    except Exception as error:
        raise ProviderError(f"{bound.model.name}: {type(error).__name__}: {error}") from error
    for number, call in enumerate((*reply.tool_calls, *reply.invalid_tool_calls)):
        call["id"] = call["id"] or f"call_{len(transcript.messages)}_{number}"  # some local servers send none
    return reply


def _reply_attributes(reply: AIMessage, tokens: Tokens, cost_usd: float | None, latency_s: float) -> dict[str, Any]:
    reason = finish_reason(reply)
    attributes = {
        keys.OUTPUT_MESSAGES: keys.json_list([message_json(reply, finish_reason=reason)]),
        keys.FINISH_REASONS: [reason],
        keys.RESPONSE_MODEL: reply.response_metadata.get("model_name"),
        keys.RESPONSE_ID: reply.response_metadata.get("id"),
        keys.INPUT_TOKENS: tokens.input + tokens.cache_read + tokens.cache_write,
        keys.CACHE_READ_TOKENS: tokens.cache_read,
        keys.CACHE_WRITE_TOKENS: tokens.cache_write,
        keys.OUTPUT_TOKENS: tokens.output,
        keys.COST_USD: cost_usd,
        keys.LATENCY_S: latency_s,
    }
    return {key: value for key, value in attributes.items() if value is not None}
