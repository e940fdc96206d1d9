"""Each provider's LangChain client, with its own retries off and a campaign's settings in its own words."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from gridwright.episode.clients import Client, Clients
from gridwright.episode.gate import MAX_IN_FLIGHT
from gridwright.errors import InputError
from gridwright.extras import require_extra
from gridwright.workspace.model_spec import ModelSpec

DEFAULT_MAX_TOKENS = 16_384
_LEAST_THINKING_TOKENS = 1024  # Anthropic's
# For models that take a budget of tokens and no effort: the share of the output limit.
_THINKING_SHARE = {"minimal": 0.0, "low": 0.125, "medium": 0.25, "high": 0.5, "xhigh": 0.625, "max": 0.75}
_CACHED = {"cache_control": {"type": "ephemeral"}}


class Access(NamedTuple):
    url: str | None
    key: str | None  # None leaves it to the client


@dataclass(frozen=True)
class Connection:
    clients: Clients
    max_tokens: int | None
    call_options: Mapping[str, Any] = field(default_factory=dict)
    system_options: Mapping[str, Any] = field(default_factory=dict)


def _anthropic(name: str, spec: ModelSpec, access: Access) -> Connection:
    from anthropic import DefaultAsyncHttpxClient
    from langchain_anthropic import ChatAnthropic

    settings: dict[str, Any] = {"model": name, "max_retries": 0, "timeout": spec.timeout_s}
    settings |= _given(base_url=access.url, api_key=access.key)
    profile = ChatAnthropic(**settings).profile or {}
    limit = _output_limit(spec, profile)
    settings |= _claude_thinking(spec, profile, limit) | _temperature(spec, profile)
    # The request's mark caches the conversation so far; the system prompt's outlives the conversation.
    options = _CACHED | _given(extra_body=spec.extra_body)

    def client() -> Client:
        http = DefaultAsyncHttpxClient()
        return Client(ChatAnthropic(**settings, max_tokens=limit, http_async_client=http), http.aclose)

    return Connection(Clients(client(), client), limit, options, _CACHED)


def _openai(name: str, spec: ModelSpec, access: Access) -> Connection:
    from langchain_openai import ChatOpenAI

    from gridwright.workspace.chat_completions import ChatCompletions

    if isinstance(spec.reasoning, int):
        raise InputError("reasoning: OpenAI's protocols take an effort, such as 'high', and no budget of tokens.")
    settings: dict[str, Any] = {"model": name, "max_retries": 0, "timeout": spec.timeout_s}
    settings |= _given(base_url=access.url, api_key=access.key, extra_body=spec.extra_body)
    profile = ChatOpenAI(**settings).profile or {}
    # Another server's context may be smaller than any limit that we could choose for it.
    limit = spec.max_tokens if access.url and not profile else _output_limit(spec, profile)
    settings |= _given(max_tokens=limit) | _temperature(spec, profile)
    if access.url:
        settings |= _given(reasoning_effort=spec.reasoning)
    elif spec.reasoning or profile.get("reasoning_output", True):
        # With nothing stored at OpenAI, reasoning comes back encrypted, to be sent again with the next turn.
        settings |= {"use_responses_api": True, "store": False, "include": ["reasoning.encrypted_content"]}
        settings |= _given(reasoning=spec.reasoning and {"effort": spec.reasoning})

    def client() -> Client:
        chat = (ChatCompletions if access.url else ChatOpenAI)(**settings)
        if settings["temperature"] not in (None, chat.temperature):  # the client dropped it
            raise InputError("temperature: this model samples only at 1. Remove it, or set reasoning to 'none'.")
        return Client(chat, chat.root_async_client.close)

    return Connection(Clients(client(), client), limit)


def _bedrock(name: str, spec: ModelSpec, access: Access) -> Connection:
    require_extra("bedrock", "langchain_aws")
    from botocore.config import Config
    from langchain_aws import ChatBedrockConverse

    config = Config(retries={"total_max_attempts": 1}, read_timeout=spec.timeout_s, max_pool_connections=MAX_IN_FLIGHT)
    settings: dict[str, Any] = {"model": name, "config": config, **_given(base_url=access.url)}
    if access.key == UNUSED_KEY:  # so that botocore does not go looking for credentials
        settings |= {"aws_access_key_id": access.key, "aws_secret_access_key": access.key, "region_name": "us-east-1"}
        # Each of the three keeps a token in the environment from being sent.
        settings |= {"aws_session_token": None, "api_key": "", "config": config.merge(Config(signature_version="v4"))}
    else:
        settings |= _given(api_key=access.key)
    plain = ChatBedrockConverse(**settings)
    profile, fields = plain.profile or {}, dict(spec.extra_body or {})
    limit = _output_limit(spec, profile)
    if "claude" in name:
        fields = _claude_thinking(spec, profile, limit) | fields
    elif isinstance(spec.reasoning, int):
        raise InputError("reasoning: on Bedrock only Claude takes a budget of tokens. Give an effort, such as 'high'.")
    elif profile.get("reasoning_effort_levels"):
        settings |= _given(reasoning_effort=spec.reasoning)
    else:
        fields = _given(reasoning_effort=spec.reasoning) | fields
    settings |= _temperature(spec, profile) | _given(additional_model_request_fields=fields or None)
    chat = ChatBedrockConverse(**settings, max_tokens=limit, client=plain.client, bedrock_client=plain.bedrock_client)
    # Other models refuse a request that has a cache point.
    return Connection(Clients(Client(chat)), limit, _CACHED if "claude" in name or "amazon.nova" in name else {})


def _gemini(name: str, spec: ModelSpec, access: Access) -> Connection:
    require_extra("gemini", "langchain_google_genai")
    from langchain_google_genai import ChatGoogleGenerativeAI

    if spec.extra_body:
        raise InputError("extra_body: Gemini's client takes none. Remove it.")
    # This client's `max_retries` counts attempts.
    settings: dict[str, Any] = {"model": name, "max_retries": 1, "timeout": spec.timeout_s}
    settings |= _given(base_url=access.url, api_key=access.key)
    profile = ChatGoogleGenerativeAI(**settings).profile or {}
    limit = _output_limit(spec, profile)
    if spec.reasoning == "none":
        settings["thinking_budget"] = 0
    elif isinstance(spec.reasoning, str) and not name.startswith("gemini-2"):
        settings |= {"thinking_level": spec.reasoning, "include_thoughts": True}
    elif spec.reasoning:
        settings |= {"thinking_budget": _thinking_budget(spec.reasoning, limit), "include_thoughts": True}
    chat = ChatGoogleGenerativeAI(**settings, **_temperature(spec, profile), max_tokens=limit)
    return Connection(Clients(Client(chat)), limit)


def _any_other(_: str, spec: ModelSpec, access: Access) -> Connection:
    from langchain.chat_models import init_chat_model

    if spec.reasoning or spec.extra_body:
        raise InputError(f"reasoning and extra_body work only with: {', '.join(PROVIDERS)}.")
    settings = _given(temperature=spec.temperature, max_tokens=spec.max_tokens, base_url=access.url, api_key=access.key)
    return Connection(Clients(Client(init_chat_model(spec.name, max_retries=0, **settings))), spec.max_tokens)


@dataclass(frozen=True)
class Provider:
    span_name: str  # in the GenAI conventions
    price_name: str  # in genai-prices
    connect: Callable[[str, ModelSpec, Access], Connection] = _any_other
    key_variables: tuple[str, ...] = ()
    url_variables: tuple[str, ...] = ()

    def access(self, spec: ModelSpec, *, offline: bool) -> Access:
        """`offline` is for a client that will make no call, and so needs no key."""
        url = spec.base_url or _first_set(self.url_variables)
        if offline:
            return Access(url, UNUSED_KEY)
        if spec.api_key_env:
            variables: tuple[str, ...] = (spec.api_key_env,)
        elif spec.base_url:  # the provider's key must not go to another host unasked
            return Access(url, UNUSED_KEY)
        elif not self.key_variables:
            return Access(url, None)
        else:
            variables = self.key_variables
        if not (key := _first_set(variables)) and (spec.api_key_env or not url):
            raise InputError(f"needs a key. Set {variables[0]} in the environment.")
        return Access(url, key or UNUSED_KEY)


UNUSED_KEY = "none"  # the clients insist on one, though a local server does not
_BEDROCK = Provider("aws.bedrock", "aws", _bedrock)
PROVIDERS = {
    "anthropic": Provider(
        "anthropic", "anthropic", _anthropic, ("ANTHROPIC_API_KEY",), ("ANTHROPIC_API_URL", "ANTHROPIC_BASE_URL")
    ),
    "openai": Provider("openai", "openai", _openai, ("OPENAI_API_KEY",), ("OPENAI_API_BASE", "OPENAI_BASE_URL")),
    "bedrock_converse": _BEDROCK,
    "bedrock": _BEDROCK,
    "google_genai": Provider(
        "gcp.gemini", "google", _gemini, ("GOOGLE_API_KEY", "GEMINI_API_KEY"), ("GOOGLE_GEMINI_BASE_URL",)
    ),
}


def _claude_thinking(spec: ModelSpec, profile: Mapping[str, Any], limit: int) -> dict[str, Any]:
    if spec.reasoning is None:
        return {}
    if spec.reasoning == "none":
        return {"thinking": {"type": "disabled"}}
    if spec.temperature not in (None, 1):
        raise InputError("temperature: Claude reasons only at a temperature of 1. Remove one of the two.")
    levels = profile.get("reasoning_effort_levels")
    if levels and spec.reasoning not in levels:
        raise InputError(f"reasoning: this model takes one of: {', '.join(levels)}.")
    if isinstance(spec.reasoning, str) and (levels or not profile):  # a model too new to be known is adaptive too
        return {"thinking": {"type": "adaptive", "display": "summarized"}, "output_config": {"effort": spec.reasoning}}
    return {"thinking": {"type": "enabled", "budget_tokens": _thinking_budget(spec.reasoning, limit)}}


def _thinking_budget(reasoning: str | int, limit: int) -> int:
    share = _THINKING_SHARE.get(str(reasoning), 0.0)
    budget = reasoning if isinstance(reasoning, int) else max(int(share * limit), _LEAST_THINKING_TOKENS)
    if budget >= limit:
        raise InputError(f"max_tokens: {limit} leaves no room after {budget} tokens of reasoning. Raise it.")
    return budget


def _output_limit(spec: ModelSpec, profile: Mapping[str, Any]) -> int:
    return spec.max_tokens or min(DEFAULT_MAX_TOKENS, int(profile.get("max_output_tokens") or DEFAULT_MAX_TOKENS))


def _temperature(spec: ModelSpec, profile: Mapping[str, Any]) -> dict[str, Any]:
    """A model that takes no temperature samples at 1. Some clients would drop another value without a word."""
    if profile.get("temperature", True) or spec.reasoning == "none":
        return {"temperature": spec.temperature}
    if spec.temperature not in (None, 1):
        raise InputError("temperature: this model samples only at 1. Remove it.")
    return {"temperature": None}


def _given(**settings: Any) -> dict[str, Any]:
    return {name: value for name, value in settings.items() if value is not None}


def _first_set(variables: tuple[str, ...]) -> str | None:
    return next(filter(None, (os.environ.get(name, "").strip() for name in variables)), None)
