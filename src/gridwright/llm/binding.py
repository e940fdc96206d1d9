"""A model that is ready to call: its clients, its settings, and the tools that a role gives it."""

from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, TypeGuard

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, SystemMessage
from langchain_core.runnables import Runnable, RunnableBinding

from gridwright.files import digest, to_json
from gridwright.llm.history import History
from gridwright.store import conventions as keys
from gridwright.tasks.records import Tokens

_OUTPUT_LIMITS = ("max_tokens", "max_completion_tokens", "max_output_tokens")
_SERVERS_OUTPUT_LIMITS = ("n_predict", "num_predict", "max_new_tokens")
_REPLY_COUNTS = ("n", "best_of", "candidate_count")
_CALLS_PER_CLIENT = 16


@dataclass(eq=False)
class Client:
    chat: BaseChatModel
    close: Callable[[], Awaitable[None]] | None = None  # closes its HTTP connections, in the run's event loop
    in_flight: int = 0


@dataclass
class ClientPool:
    """A model's clients. httpx scans all its connections twice a request, so concurrent calls use several clients."""

    first: Client
    make_another: Callable[[], Client] | None = None
    max_tokens: int | None = None  # the output limit that the clients were made with
    call_options: Mapping[str, Any] = field(default_factory=dict)  # passed with every call
    system_options: Mapping[str, Any] = field(default_factory=dict)  # added to the system prompt's content block

    def __post_init__(self) -> None:
        self._clients = [self.first]

    @contextmanager
    def lend(self) -> Iterator[Client]:
        """Lend the first client that has room, so that a quiet run reuses a few connections."""
        client = next((each for each in self._clients if each.in_flight < _CALLS_PER_CLIENT), self.first)
        if client.in_flight >= _CALLS_PER_CLIENT and self.make_another:
            self._clients.append(client := self.make_another())
        client.in_flight += 1
        try:
            yield client
        finally:
            client.in_flight -= 1

    async def aclose(self) -> None:
        for client in self._clients:
            if client.close:
                await client.close()


@dataclass(frozen=True, eq=False)
class Model:
    provider: str  # as the GenAI conventions name it
    name: str
    connect: Callable[[], ClientPool] = field(repr=False)  # called on first use, as an SDK is slow to import
    price: Callable[[Tokens], float] | None  # in USD
    max_tokens: int | None = None
    concurrency: int | None = None
    account: tuple[str | None, ...] = field(default=(), repr=False)  # shared by models that share a key and a server
    secrets: Sequence[str] = field(default=(), repr=False)
    key_cure: str = ""  # advice to show if the key is refused
    timeout_s: float = 900.0  # for one request, from its start to the last byte of its reply
    identity: Mapping[str, Any] = field(default_factory=dict)  # the settings that shape a request, as JSON data

    @cached_property
    def clients(self) -> ClientPool:
        return self.connect()

    @property
    def is_connected(self) -> bool:
        return "clients" in vars(self)

    @property
    def is_free(self) -> bool:
        return self.price is not None and not self.price(Tokens(input=1, output=1))


class BoundModel:
    """A model with a role's tools and call options. Binding tools is slow, so each client does it only once."""

    def __init__(
        self, model: Model, tool_schemas: Sequence[dict[str, Any]], options: Mapping[str, Any] | None = None
    ) -> None:
        options = dict(options or {})
        self.model, self.tool_schemas = model, {schema["function"]["name"]: schema for schema in tool_schemas}
        self.definitions_json = keys.json_list(
            [to_json({"type": "function", **schema["function"]}) for schema in tool_schemas]
        )
        self.size = len(self.definitions_json) + len(to_json(options))  # an answer's schema is billed as input too
        # Identifies everything in a request except its messages.
        self.digest = digest([model.provider, model.name, model.identity, self.definitions_json, to_json(options)])
        self.max_tokens = max(options.get(key) or model.max_tokens or 0 for key in _OUTPUT_LIMITS) or None
        # Built-in roles never force the answer tool: Anthropic refuses that while thinking is on.
        binding = {key: options.pop(key) for key in ("tool_choice", "strict", "parallel_tool_calls") if key in options}

        @cache
        def bound(client: Client) -> Runnable[Any, AIMessage]:
            return client.chat.bind_tools(tool_schemas, **binding) if tool_schemas else client.chat

        self._bound, self._own_options = bound, options
        self._variants: dict[str, BoundModel] = {}
        if model.is_connected:
            self.connect()

    def connect(self) -> None:
        """Builds a client with these tools, so that a model that takes none says so before anything is spent."""
        self._bound(self.model.clients.first)

    @cached_property
    def temperature(self) -> float | None:
        return getattr(self.model.clients.first.chat, "temperature", None)

    @cached_property
    def billable_output_tokens(self) -> int:
        return _billable_output_tokens(self.model.clients, self._own_options)

    @cached_property
    def _options(self) -> dict[str, Any]:
        return {**self.model.clients.call_options, **self._own_options}

    def rebound(self, tool_schemas: Sequence[dict[str, Any]], options: Mapping[str, Any]) -> "BoundModel":
        """The same model, with other tools and options."""
        if (key := to_json([tool_schemas, options])) not in self._variants:
            self._variants[key] = BoundModel(self.model, tool_schemas, options)
        return self._variants[key]

    def messages_for(self, history: History) -> list[BaseMessage]:
        """The conversation in a form that this model's server accepts."""
        model = self.model
        calls_only = model.provider == "aws.bedrock" and ("llama" in model.name or "mistral" in model.name)
        messages = history.repaired(has_tools=bool(self.tool_schemas), allows_text_with_calls=not calls_only)
        if model.clients.system_options and messages and isinstance(messages[0], SystemMessage):
            messages[0] = SystemMessage([{"type": "text", "text": messages[0].text, **model.clients.system_options}])
        return messages

    async def invoke(self, messages: Sequence[BaseMessage]) -> AIMessage:
        with self.model.clients.lend() as client:
            runnable, options = self._bound(client), self._options
            if isinstance(runnable, RunnableBinding) and not runnable.config:
                options = {**runnable.kwargs, **options}
                runnable = runnable.bound
            if not _can_skip_ainvoke(runnable):
                return await runnable.ainvoke(messages, {"callbacks": []}, **options)  # the graph's ran for our model
            # Skips a second round of callbacks, and LangChain's global cache, which would make repeats identical.
            result = await runnable._agenerate(list(messages), **options)
        reply, info = result.generations[0].message, result.generations[0].generation_info
        assert isinstance(reply, AIMessage)
        reply.response_metadata = {**(result.llm_output or {}), **(info or {}), **reply.response_metadata}
        return reply


def _billable_output_tokens(clients: ClientPool, options: Mapping[str, Any]) -> int:
    """The most output tokens that one request can be billed for: its output limit times its number of replies."""
    chat = clients.first.chat
    places: list[Mapping[str, Any]] = [{"max_tokens": clients.max_tokens}, clients.call_options, options]
    places += [vars(chat), getattr(chat, "model_kwargs", None) or {}]
    places += [body for each in places if isinstance(body := each.get("extra_body"), Mapping)]

    def largest(names: Sequence[str]) -> int:
        values = (each.get(name) for each in places for name in names)
        return max((int(value) for value in values if isinstance(value, int | float)), default=0)

    return largest(_OUTPUT_LIMITS + _SERVERS_OUTPUT_LIMITS) * max(largest(_REPLY_COUNTS), 1)


def _can_skip_ainvoke(chat: Runnable[Any, AIMessage]) -> TypeGuard[BaseChatModel]:
    """Whether the client has no callbacks, rate limiter, streaming or `ainvoke` of its own."""
    has_extras = any(getattr(chat, name, None) for name in ("callbacks", "rate_limiter", "streaming"))
    return type(chat).ainvoke is BaseChatModel.ainvoke and not has_extras


def without_none(**values: Any) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value is not None}
