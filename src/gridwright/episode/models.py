"""A model call as an episode makes it: limited, journalled and traced."""

from dataclasses import dataclass
from typing import Any

from langchain_core.messages import AIMessage

from gridwright.episode import conventions as keys
from gridwright.episode.budget import EpisodeEnded, Meter
from gridwright.episode.chat import BoundModel, tokens_of
from gridwright.episode.dispatch import Dispatcher, ProviderError
from gridwright.episode.journal import Entry, Replay
from gridwright.episode.tokens import Tokens
from gridwright.episode.tracing import Tracing
from gridwright.episode.transcript import Transcript, message_json

_TRUNCATED = {"length", "max_tokens", "max_output_tokens"}
# By LangChain's `normalized_finish_reason`.
_FAILURES = {
    "refusal": "the model refused",
    "content_filter": "the provider's filter refused the reply",
    "context_exceeded": "the conversation overflowed the model's context",
}


@dataclass(frozen=True)
class Caller:
    """Makes one episode's model calls."""

    meter: Meter
    replay: Replay
    traces: Tracing
    dispatcher: Dispatcher

    async def call(self, role: str, bound: BoundModel, transcript: Transcript) -> AIMessage:
        self.meter.check_before_call()
        model = bound.model
        attributes = {
            keys.PROVIDER: model.provider,
            keys.REQUEST_MODEL: model.name,
            keys.REQUEST_TEMPERATURE: model.temperature,
            keys.REQUEST_MAX_TOKENS: model.max_tokens,
            keys.SYSTEM_INSTRUCTIONS: transcript.system_json,
            keys.INPUT_MESSAGES: transcript.input_json,
            keys.TOOL_DEFINITIONS: bound.definitions_json,
        }

        async def pay() -> Entry:
            answer = await self.dispatcher.send(bound, transcript)
            return answer._asdict() | {"reply": answer.reply.model_dump()}

        with self.traces.span("chat", model.name, _present(attributes)) as span:
            entry = await self.replay.once(f"{role} {transcript.digest}", pay)
            reply = AIMessage(**entry["reply"])
            tokens = tokens_of(reply)
            self.meter.charge(tokens, entry["cost_usd"], entry["latency_s"])
            span.set_attributes(_reply_attributes(reply, tokens, entry))
        limits = self.meter.limits
        if (limits.tokens or limits.cost_usd) and not reply.usage_metadata and model.provider != "builtin":
            raise ProviderError(f"{model.name} reports no token counts, so the limits on tokens and cost cannot hold.")
        self.meter.check_after_call()
        if failure := _failure_in(reply):
            raise EpisodeEnded("LLM_FAILURE", failure)
        return reply


def finish_reason(reply: AIMessage) -> str:
    facts = reply.response_metadata
    reason = (facts.get("incomplete_details") or {}).get("reason")
    return str(reason or facts.get("finish_reason") or facts.get("stop_reason") or facts.get("stopReason") or "stop")


def is_truncated(reply: AIMessage) -> bool:
    return finish_reason(reply).lower() in _TRUNCATED


def _failure_in(reply: AIMessage) -> str | None:
    facts = reply.response_metadata
    if (facts.get("prompt_feedback") or {}).get("block_reason"):  # Gemini's, which comes with no finish reason
        return "the provider refused the conversation"
    return _FAILURES.get(facts.get("normalized_finish_reason", ""))


def _reply_attributes(reply: AIMessage, tokens: Tokens, entry: Entry) -> dict[str, Any]:
    reason = finish_reason(reply)
    attributes = {
        keys.OUTPUT_MESSAGES: keys.json_list([message_json(reply, finish_reason=reason)]),
        keys.FINISH_REASONS: [reason],
        keys.RESPONSE_MODEL: reply.response_metadata.get("model_name"),
        keys.RESPONSE_ID: reply.response_metadata.get("id"),
        keys.INPUT_TOKENS: tokens.all_input,
        keys.CACHE_READ_TOKENS: tokens.cache_read,
        keys.CACHE_WRITE_TOKENS: tokens.cache_write,
        keys.OUTPUT_TOKENS: tokens.output,
        keys.COST_USD: entry["cost_usd"],
        keys.LATENCY_S: entry["latency_s"],
        keys.RETRIES: entry["retries"] or None,
    }
    return _present(attributes)


def _present(attributes: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in attributes.items() if value is not None}
