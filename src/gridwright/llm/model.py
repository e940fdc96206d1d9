"""The chat model that every call of an episode goes through.

It checks the episode's limits, reuses a stored reply or gets a new one from `dispatch`, and records a span.
"""

import asyncio
from collections.abc import Callable, Coroutine, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NoReturn, TypeVar

from langchain_core.language_models import BaseChatModel, LanguageModelInput
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.runnables import Runnable
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import InstanceOf

from gridwright.llm.binding import BoundModel, without_none
from gridwright.llm.dispatch import Dispatcher, NoReply, ProviderError
from gridwright.llm.history import History, JsonCache, message_json
from gridwright.llm.meter import Meter
from gridwright.llm.replies import finish_reason, has_token_counts, stop_of, tokens_of
from gridwright.llm.tool_calls import with_valid_calls
from gridwright.llm.wire import OUR_MODEL_TYPE
from gridwright.store import conventions as keys
from gridwright.store.journal import Journal
from gridwright.store.records import Entry
from gridwright.store.tracing import Tracing
from gridwright.tasks.endings import EpisodeEnded, EpisodeSuspended, RunSuspended
from gridwright.tasks.records import UNSCORED, Tokens

T = TypeVar("T")

_MAX_ENDINGS_IGNORED = 50  # parallel branches each meet one, and a loop that swallows them meets any number
_ENDINGS = {
    "refusal": "the model or its provider refused to go on",
    "overflow": "the conversation overflowed the model's context",
}


class UnmeteredCallError(RunSuspended):
    """A graph called a model of its own, outside the run's limits, costs and traces."""


@dataclass
class EpisodeCalls:
    """What one episode's model calls share. Make it inside the run's event loop."""

    meter: Meter
    journal: Journal
    traces: Tracing
    dispatcher: Dispatcher
    # The first failure that was not the model's fault. Even if a graph catches it, the episode is not scored.
    unscored_error: Exception | None = None
    ending: EpisodeEnded | None = None  # the first scored one, kept only if `endings_are_final`
    endings_are_final: bool = False  # for agents, whose libraries catch errors and go on
    cancel_graph: Callable[[], None] = lambda: None
    ignored_tool_choice: bool = False  # a graph required a tool call, and a reply had none
    longest_reply: int = 0  # in characters, without reasoning
    json_cache: JsonCache = field(default_factory=dict)
    loop: asyncio.AbstractEventLoop = field(default_factory=asyncio.get_running_loop)
    _n_endings_raised: int = 0

    def note(self, error: Exception) -> None:
        """Remembers an error that ends the episode, in case the graph catches it."""
        if isinstance(error, EpisodeSuspended) or (isinstance(error, EpisodeEnded) and error.status in UNSCORED):
            self.unscored_error = self.unscored_error or error
        elif isinstance(error, EpisodeEnded) and self.endings_are_final:
            self.ending = self.ending or error

    @contextmanager
    def noting(self) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            self.note(error)
            raise

    async def raise_if_ended(self) -> None:
        """Raises an ending that the graph has caught. After the last verdict, a closing turn may still follow."""
        ending = self.ending if self.ending and self.ending.status != "BUDGET_EXHAUSTED" else None
        if error := self.unscored_error or ending:
            await self.raise_ending(error)

    async def raise_ending(self, error: Exception) -> NoReturn:
        """Raises it, and cancels a graph that keeps going on regardless."""
        self.note(error)
        self._n_endings_raised += 1
        if self._n_endings_raised > _MAX_ENDINGS_IGNORED:
            self.cancel_graph()
            await asyncio.sleep(0)
        raise error

    async def on_own_loop(self, work: Coroutine[Any, Any, T]) -> T:
        """Awaits `work` on the run's event loop, from that loop or any other."""
        if asyncio.get_running_loop() is self.loop:
            return await work
        return await asyncio.wrap_future(asyncio.run_coroutine_threadsafe(work, self.loop))

    def wait_for(self, work: Callable[[], Coroutine[Any, Any, T]]) -> T:
        """The same, from a thread with no event loop."""
        if asyncio._get_running_loop() is self.loop:
            raise RuntimeError("a blocking call in an async node would stop the run. Use `await ainvoke(...)`.")
        return asyncio.run_coroutine_threadsafe(work(), self.loop).result()

    def refuse(self, graph: str, model: str) -> Exception:
        """The error for a graph that called a model of its own."""
        self.unscored_error = UnmeteredCallError(
            f"graph {graph} calls a model by itself ({model}), outside the caps and the trace. Name the model in the"
            " campaign, list a role in the Graph's roles, and use episode.ask(role) or episode.model(role)."
        )
        return self.unscored_error


class MeteredModel(BaseChatModel):
    """A role's model in one episode. Streaming from it yields the whole reply as one chunk."""

    role: str
    calls: InstanceOf[EpisodeCalls]
    bound: InstanceOf[BoundModel]
    cache: bool = False  # LangChain's global cache would make repeats identical

    @property
    def _llm_type(self) -> str:
        return OUR_MODEL_TYPE

    def bind_tools(
        self, tools: Sequence[Any], *, tool_choice: Any = None, **options: Any
    ) -> Runnable[LanguageModelInput, AIMessage]:
        return self.bind(tools=[convert_to_openai_tool(tool) for tool in tools], tool_choice=tool_choice, **options)

    def _generate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        return self.calls.wait_for(lambda: self._agenerate(messages, stop, **options))

    async def _agenerate(
        self, messages: list[BaseMessage], stop: list[str] | None = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        options = without_none(**options, stop=stop)
        bound = self.bound.rebound(options.pop("tools", ()), options)
        reply = await self.calls.on_own_loop(self.reply_to(messages, bound))
        if options.get("tool_choice") not in (None, False, "auto", "none") and not reply.tool_calls:
            self.calls.ignored_tool_choice = True
        return ChatResult(generations=[ChatGeneration(message=reply)])

    async def reply_to(self, messages: Sequence[BaseMessage], bound: BoundModel) -> AIMessage:
        """Make one call, without LangChain's callbacks. The reply's tool calls are valid to send back."""
        with self.calls.noting():
            await self.calls.raise_if_ended()
            self.calls.meter.check_before_call()
            history = History(messages, self.calls.json_cache)
            while (reply := await self._call(bound, history)) is None:
                pass
            self.calls.meter.check_after_call()
            if ending := _ENDINGS.get(stop_of(reply)):
                raise EpisodeEnded("LLM_FAILURE", f"{ending} ({finish_reason(reply)})")
        await self.calls.dispatcher.turnstile.wait()  # only now, as the reply is stored and counted
        return reply

    async def _call(self, bound: BoundModel, history: History) -> AIMessage | None:
        """Reuse or request a reply. None means call again: the stored one lacks the token counts that limits need."""
        calls, model, is_replayed = self.calls, bound.model, True

        async def ask() -> Entry:
            nonlocal is_replayed
            is_replayed = False
            try:
                quotes_the_model = calls.longest_reply > history.size / 2
                answer = await calls.dispatcher.send(bound, history, quotes_the_model=quotes_the_model)
            except NoReply as ended:
                return {"ending": str(ended)}
            return answer._asdict() | {"reply": with_valid_calls(answer.reply, history.call_ids).model_dump()}

        with calls.traces.span("chat", model.name, without_none(**_request_attributes(bound, history))) as span:
            statuses = "".join(each.status[0] for each in history.messages if isinstance(each, ToolMessage))
            entry = await calls.journal.once(f"{self.role} {history.digest}", ask, context=bound.digest + statuses)
            if "ending" in entry:
                raise EpisodeEnded("LLM_FAILURE", entry["ending"])
            reply = AIMessage(**entry["reply"])
            if is_replayed:  # store version 1 kept replies before their tool calls were repaired
                reply = with_valid_calls(reply, history.call_ids)
            tokens = tokens_of(reply)
            if "given_by" in entry:  # a fork's earlier model, at its own price
                span.set_attributes(entry["given_by"])
                span.update_name(f"chat {entry['given_by'][keys.REQUEST_MODEL]}")
            elif is_replayed and model.price and has_token_counts(reply, tokens):  # use today's price
                entry["cost_usd"] = model.price(tokens)
            span.set_attributes(without_none(**_reply_attributes(reply, tokens, entry, is_replayed)))
        limits = calls.meter.limits
        needs_counts = (limits.tokens or limits.cost_usd) and model.provider != "builtin"
        if needs_counts and not has_token_counts(reply, tokens) and stop_of(reply) in ("finished", "truncated"):
            if is_replayed:
                return None
            raise ProviderError(f"{model.name} reports no token counts, so the limits on tokens and cost cannot hold.")
        calls.meter.charge(tokens, entry["cost_usd"], entry["latency_s"])
        written = len(reply.text) + sum(len(str(call["args"])) for call in reply.tool_calls)
        calls.longest_reply = max(calls.longest_reply, written)
        return reply


def _request_attributes(bound: BoundModel, history: History) -> dict[str, Any]:
    return {
        keys.PROVIDER: bound.model.provider,
        keys.REQUEST_MODEL: bound.model.name,
        keys.REQUEST_TEMPERATURE: bound.temperature,
        keys.REQUEST_MAX_TOKENS: bound.max_tokens,
        keys.SYSTEM_INSTRUCTIONS: history.system_json,
        keys.INPUT_MESSAGES: history.input_json,
        keys.TOOL_DEFINITIONS: bound.definitions_json,
    }


def _reply_attributes(reply: AIMessage, tokens: Tokens, entry: Entry, is_replayed: bool) -> dict[str, Any]:
    reason = finish_reason(reply)
    return {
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
        keys.REPLAYED: is_replayed or None,
    }
